"""Barycentres, sliced and Gromov transport between tensors."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import wassermap as wm


def leaves(*shapes):
    rng = np.random.default_rng(0)
    return [torch.tensor(rng.uniform(0.2, 1, shape), requires_grad=True) for shape in shapes]


def shares(weights):
    return weights / weights.sum(-1, keepdim=True)


@pytest.mark.parametrize("options", [{"reg": 0.05}, {"reg": 0.05, "debiased": False}, {"reg": 0}])
@pytest.mark.parametrize("dims", [1, 2])
def test_barycentres_of_histograms(dims, options):
    def solve(H, weights, offsets, mass):
        positions = 0.2 * torch.arange(5)[:, None] + 0.1 * offsets
        return wm.barycenter(mass * shares(H), weights=weights, positions=positions, **options)

    assert gradcheck(solve, leaves((3, 5), (2, 3), (5, dims), ()), atol=2e-4)


def test_a_barycentres_gradient_in_any_cost():
    def solve(H, cost):
        return wm.barycenter(shares(H), cost=cost, reg=0.1, debiased=False)

    assert gradcheck(solve, leaves((2, 4), (4, 4)), atol=2e-4)


def test_barycentres_of_images(fast_tensor):
    H, weights = (fast_tensor(own.detach(), grad=True) for own in leaves((2, 10, 11), 2))

    def solve(H, weights):
        return wm.barycenter(H / H.sum((1, 2), keepdim=True), weights=weights, shape=(10, 11))

    assert gradcheck(solve, (H, weights), fast_mode=True, atol=1e-5)
    assert solve(H.float(), weights).dtype == torch.float32


@pytest.mark.parametrize("options", [{}, {"reg": 0.02}, {"reg": 0.02, "debiased": False}])
def test_barycentres_of_clouds(options):
    *given, masses = leaves((4, 2), (5, 2), 2, 5)

    def solve(x, y, weights, masses):
        return wm.barycenter_sample(
            [x, y], size=3, weights=weights, masses=[None, masses], **options
        )

    masses.requires_grad_(bool(options))
    assert gradcheck(solve, [*given, masses], atol=2e-4, fast_mode=True)


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("at_once", [2**22, 30])
def test_sliced(p, at_once, monkeypatch):
    monkeypatch.setattr("wassermap.transport.tensors.sliced_autograd._AT_ONCE", at_once)

    def distance(x, y, a, b, directions):
        return wm.sliced_wasserstein(x, y, shares(a), shares(b), p=p, projections=directions)

    given = leaves((2, 4, 3), (5, 3), 4, (2, 5), (6, 3))
    assert gradcheck(distance, given, fast_mode=True)
    with torch.no_grad():
        plain = distance(*given)
    torch.testing.assert_close(distance(*given), plain)


def test_sliced_between_equal_clouds_has_a_finite_gradient(fast_tensor):
    x = fast_tensor(np.random.default_rng(0).random((5, 2)), torch.float32, grad=True)
    distance = wm.sliced_wasserstein(x, x.detach())
    assert (distance.item(), distance.dtype) == (0, torch.float32)
    assert not torch.autograd.grad(distance, x)[0].any()


@pytest.mark.parametrize("reg", [0, 0.02])
def test_gromov(reg):
    def solve(Ca, Cb, M, a, b, mass):
        result = wm.solve_gromov(Ca, Cb, M, mass * shares(a), mass * shares(b), alpha=0.7, reg=reg)
        return result.cost, result.objective, *[result.plan] * bool(reg)

    assert gradcheck(solve, leaves((2, 3, 3), (4, 4), (3, 4), 3, 4, ()), atol=2e-4, fast_mode=True)


def test_gromov_gives_tensors_of_the_inputs_kind(fast_tensor):
    matrix = fast_tensor(np.random.default_rng(0).random((5, 5)), torch.float32)
    result = wm.solve_gromov(matrix, matrix.flip(0, 1))
    torch.testing.assert_close(5 * result.plan, torch.eye(5).flip(0).to(matrix))
    assert result.sparse_plan.is_sparse
    assert wm.solve_gromov(matrix, matrix.flip(0, 1), init=result).cost < 1e-7
