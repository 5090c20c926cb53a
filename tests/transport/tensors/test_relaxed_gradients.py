"""Unbalanced and partial transport between tensors."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import wassermap as wm
from wassermap.nn import SinkhornDivergence, WassersteinLoss


def leaves(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [torch.tensor(rng.uniform(0.2, 1, shape), requires_grad=True) for shape in shapes]


def outputs(result, reg):
    return (result.cost, result.objective, *[result.plan] * bool(reg))


@pytest.mark.parametrize("reg", [0, 0.1])
@pytest.mark.parametrize("option", ["unbalanced", "mass"])
def test_gradients_in_every_input(option, reg):
    def solve(cost, a, b, term):
        return outputs(wm.solve(cost, a, b, reg=reg, **{option: term}), reg)

    *given, term = leaves((3, 4), (2, 3), 4, 2)
    assert gradcheck(solve, [*given, term], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("reg", [0, 0.1])
@pytest.mark.parametrize("rho", [(np.inf, 0.3), (0.3, np.inf), 0.02, 1e3])
def test_gradients_in_points_and_in_one_sides_weights(rho, reg):
    def solve(x, y, b):
        return outputs(wm.solve_sample(x, y, None, b, reg=reg, unbalanced=rho), reg)

    assert gradcheck(solve, leaves((3, 2), (4, 2), 4), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("option", [{"unbalanced": (0.3, 2.0)}, {"mass": 100.0}])
@pytest.mark.parametrize("path", ["large", "trees"])
def test_large_paths_give_the_slope_along_a_line(option, path, request):
    if path == "trees":
        request.getfixturevalue("as_if_large")
    given = leaves((520, 2), (530, 2), 520, 530)
    given[3].data[:5] *= 1e-4
    moves = [
        own.detach() * (own.detach() - 0.6) for own in leaves(*(own.shape for own in given), seed=1)
    ]
    moves[3][:5] *= 1e-3

    def cost(step):
        moved = (own + step * move for own, move in zip(given, moves, strict=True))
        return wm.solve_sample(*moved, reg=0.01, tol=1e-11, **option).cost

    for gradient, at in zip(torch.autograd.grad(cost(0), given), range(4), strict=True):
        whole, moves = moves, [move * (side == at) for side, move in enumerate(moves)]
        slope = (cost(1e-5) - cost(-1e-5)).item() / 2e-5
        assert (gradient * moves[at]).sum().item() == pytest.approx(slope, rel=1e-4, abs=1e-7)
        moves = whole


def test_grids_and_devices(fast_tensor):
    A, B = (fast_tensor(own.detach(), grad=True) for own in leaves((10, 11), (10, 11)))

    def solve(A, B):
        return outputs(wm.solve_grid(A, B, reg=1.0, unbalanced=4.0), 0)

    assert gradcheck(solve, (A, B), fast_mode=True, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("reg", [0, 0.1])
def test_empty_bins_and_outliers_have_finite_gradients(reg):
    x, y, a = (own.detach().float() for own in leaves((5, 2), (6, 2), 5))
    x[0], a[1] = 1e4, 0
    given = [own.requires_grad_() for own in (x, y, a)]
    for option in {"unbalanced": 0.05}, {"mass": 0.5}:
        result = wm.solve_sample(*given, torch.ones(6), reg=reg, **option)
        for value in result.cost, result.objective:
            gradients = torch.autograd.grad(value, given, retain_graph=True)
            assert all(own.isfinite().all() for own in gradients)
            assert gradients[0][0].abs().max() < 1e-9


@pytest.mark.parametrize("reg", [0, 0.1])
def test_the_histogram_loss_is_the_cost_and_the_kl_terms(reg):
    cost, prediction, target = leaves((3, 4), (2, 3), (2, 4))
    loss = WassersteinLoss(cost.detach(), reg=reg, unbalanced=0.5, reduction="none")
    result = wm.solve(cost, prediction, target, reg=reg, unbalanced=0.5)
    sides = (result.plan.sum(-1), prediction), (result.plan.sum(-2), target)
    penalty = sum((sums * (sums / own).log() - sums + own).sum(-1) for sums, own in sides)
    torch.testing.assert_close(loss(prediction, target), result.cost + 0.5 * penalty)
    assert gradcheck(loss, (prediction, target), atol=1e-4)
    classes = torch.tensor([3, 1])
    one_hot = torch.eye(4, dtype=torch.float64)[classes]
    torch.testing.assert_close(loss(prediction, classes), loss(prediction, one_hot))


def test_the_histogram_loss_tends_to_the_balanced_one():
    cost, prediction, target = leaves((3, 4), (2, 3), (2, 4))
    sides = prediction.softmax(-1), target.softmax(-1)
    values = [WassersteinLoss(cost.detach(), unbalanced=rho)(*sides) for rho in (None, 1e8)]
    torch.testing.assert_close(*values)


@pytest.mark.parametrize("reg", [None, 0, 0.1])
def test_the_divergence(reg):
    x, y, a, b = given = leaves((2, 4, 2), (5, 2), 4, 5)
    loss = SinkhornDivergence(reg=reg, unbalanced=0.4)
    assert loss(y, y, b, b).abs() < 1e-12
    assert loss(y, y, b, 2 * b) > 0.1
    assert gradcheck(loss, given, atol=1e-4)
    halves = torch.cat([y, y]), a, torch.cat([b, b]) / 2  # the same measure
    torch.testing.assert_close(loss(x, *halves), loss(*given))
    plain = SinkhornDivergence(reg=reg)(x, y)
    torch.testing.assert_close(
        SinkhornDivergence(reg=reg, unbalanced=1e7)(x, y), plain, atol=1e-6, rtol=0
    )


def test_the_losses_compile():
    x, y = (own.detach().float().requires_grad_() for own in leaves((4, 3), (4, 3)))
    for loss in SinkhornDivergence(unbalanced=0.4), WassersteinLoss(1 - torch.eye(3), unbalanced=1):
        compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
        found, expected = (torch.autograd.grad(own(x, y), x) for own in (compiled, loss))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_the_divergence_refuses_what_it_cannot_be():
    with pytest.raises(wm.InputError, match="symmetric"):
        SinkhornDivergence(unbalanced=(1, 2))
    with pytest.raises(wm.InputError, match="at most 20 times"):
        SinkhornDivergence(unbalanced=1, reg=50)
