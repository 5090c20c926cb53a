"""Tensors on the paths of large clouds and grids."""

import numpy as np
import pytest
import torch
from large_problems import clouds

import wassermap as wm
from wassermap.nn import SinkhornDivergence


def leaves(*arrays, dtype=torch.float64):
    return [torch.tensor(own, dtype=dtype, requires_grad=True) for own in arrays]


@pytest.mark.parametrize("output", ["cost", "objective"])
@pytest.mark.parametrize("reg", [0, 0.02, 1])
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cityblock", "cosine"])
def test_gradients_are_those_of_the_dense_path(request, metric, reg, output):
    rng = np.random.default_rng(0)
    x, y = clouds(500, 2 + (metric == "cosine"))
    a, b = (2 * rng.dirichlet(np.ones(size)) for size in (500, 430))
    found = []
    for is_large in False, True:
        if is_large:
            request.getfixturevalue("as_if_large")
        inputs = leaves(x, y[:430], a, b)
        value = getattr(wm.solve_sample(*inputs, metric=metric, reg=reg), output)
        found.append([value, *torch.autograd.grad(value, inputs)])
    has_one_plan = reg or metric != "cityblock"
    for own, true in zip(*found if has_one_plan else (own[:1] for own in found), strict=True):
        assert (own - true).abs().max() <= 1e-5 * true.abs().max()


@pytest.mark.parametrize("reg", [0, 0.3, 5])
def test_a_grids_gradients_match_differences(reg):
    rng = np.random.default_rng(0)
    logits, direction = rng.normal(size=(2, 2, 110))

    def loss(logits):
        A, B = logits.softmax(-1).view(2, 10, 11)
        result = wm.solve_grid(A, B, spacing=(1, 0.7), reg=reg, tol=1e-11)
        return result.cost + result.objective / 2

    (given,) = leaves(logits)
    slope = (torch.autograd.grad(loss(given), given)[0].numpy() * direction).sum()
    ends = [loss(torch.tensor(logits + step * direction)).item() for step in (-1e-6, 1e-6)]
    assert slope == pytest.approx((ends[1] - ends[0]) / 2e-6, rel=1e-4)


@pytest.mark.parametrize("reg", [0, 1])
def test_grids_in_float32_give_what_arrays_do(tensor, reg):
    masses = np.random.default_rng(0).dirichlet(np.ones(144), 4).reshape(2, 2, 12, 12)
    A, B = (tensor(own, torch.float32, grad=True) for own in masses)
    result, expected = (wm.solve_grid(*own, ndim=2, reg=reg) for own in ((A, B), masses))
    result.cost.sum().backward()
    assert result.cost.dtype == A.grad.dtype == torch.float32
    assert result.cost.device == A.device
    np.testing.assert_allclose(result.cost.tolist(), expected.cost, rtol=1e-3)
    if not reg:  # a grid has many optimal plans
        return
    np.testing.assert_allclose(
        result.barycentric_map().tolist(), expected.barycentric_map(), atol=0.01
    )


@pytest.mark.parametrize("reg", [0, 0.1])
def test_a_large_plan_is_applied_without_being_made(as_if_large, monkeypatch, reg):
    for name in "HELD_UP_TO", "MOST_PLAN_ENTRIES":
        monkeypatch.setattr(f"wassermap.transport.tensors.tensor_results.{name}", 0)
    x, y = clouds(300, 2)
    result = wm.solve_sample(*leaves(x, y), reg=reg)
    with torch.no_grad():
        moved = result.barycentric_map()
    np.testing.assert_allclose(moved, wm.solve_sample(x, y, reg=reg).barycentric_map(), atol=1e-4)
    if reg:
        with pytest.raises(wm.InputError, match="no_grad"):
            result.barycentric_map()


@pytest.mark.parametrize("reg", [0, 0.05])
def test_a_flow_starts_each_step_from_the_last(reg):
    x, y = leaves(*clouds(200, 2))
    first = wm.solve_sample(x, y, reg=reg)
    moved = x - 0.01 * torch.autograd.grad(first.objective, x)[0]
    cold, warm = (wm.solve_sample(moved, y, reg=reg, init=init) for init in (None, first))
    assert warm.n_iter < 0.8 * cold.n_iter
    torch.testing.assert_close(
        *(torch.autograd.grad(own.objective, x, retain_graph=True)[0] for own in (cold, warm))
    )


@pytest.mark.parametrize("dims", [3, 300])
def test_the_divergence_of_nearly_equal_clouds_keeps_its_digits(dims):
    x, noise = torch.randn(2, 100, dims, generator=torch.Generator().manual_seed(0))
    y = x + 1e-3 * noise
    expected = SinkhornDivergence(tol=1e-11)(x.double(), y.double()).item()
    assert SinkhornDivergence()(x, y).item() == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("reg", [None, 0, 40.0])
def test_wide_clouds_give_what_the_general_path_does(monkeypatch, reg):
    rng = np.random.default_rng(0)
    given = rng.normal(size=(2, 20, 130)), rng.random((2, 25, 130)), rng.dirichlet(np.ones(20))
    found = []
    for _ in range(2):
        inputs = leaves(*given)
        value = SinkhornDivergence(reg=reg)(*inputs)
        found.append([value, *torch.autograd.grad(value, inputs[: 3 if reg != 0 else 2])])
        monkeypatch.setattr("wassermap.nn.divergence.are_wide", lambda x, y: False)
    torch.testing.assert_close(*found, rtol=1e-6, atol=1e-6)
