import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import wassermap as wm

RNG = np.random.default_rng(0)
M, X, Y = RNG.random((4, 5)), RNG.random((4, 2)), RNG.random((5, 2))
A, B = RNG.dirichlet(np.ones(4), 3), RNG.dirichlet(np.ones(5))


@pytest.mark.parametrize("reg", [0.0, 0.1])
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float64, 1e-5), (torch.float32, 1e-3), (torch.float16, 1e-2), (torch.bfloat16, 5e-2)],
    ids=str,
)
def test_results_are_numpys_in_the_same_dtype(fast_tensor, dtype, tolerance, reg):
    inputs = [fast_tensor(own, dtype, grad=True) for own in (M, 2 * A, 2 * B)]
    found, expected = wm.solve(*inputs, reg=reg), wm.solve(M, 2 * A, 2 * B, reg=reg)
    pairs = [
        (getattr(found, name), getattr(expected, name)) for name in ("cost", "objective", "plan")
    ]
    for own, true in [*pairs, *zip(found.potentials, expected.potentials, strict=True)]:
        assert (own.dtype, own.device) == (dtype, inputs[0].device)
        np.testing.assert_allclose(own.detach().cpu().double(), true, atol=tolerance)
    assert found.converged.tolist() == [True] * 3
    assert all(own.dtype == dtype for own in torch.autograd.grad(found.cost.sum(), inputs))


def test_one_tensor_among_arrays_is_enough():
    a = torch.tensor(A[0], dtype=torch.float32, requires_grad=True)
    for costs in M, M.tolist(), torch.tensor(10 * M).long():
        cost = wm.solve(costs, a, B).cost
        assert (cost.dtype, cost.requires_grad) == (torch.float32, True)
        assert cost.item() == pytest.approx(wm.solve(np.asarray(costs), A[0], B).cost, rel=1e-5)


def test_an_exact_plan_is_sparse_on_request():
    result = wm.solve(torch.tensor(M), torch.tensor(A))
    assert result.sparse_plan.is_sparse
    assert len(result.sparse_plan.values()) <= 3 * (4 + 5 - 1)
    assert torch.equal(result.sparse_plan.to_dense(), result.plan)


@pytest.mark.parametrize("reg", [0.0, 0.1])
def test_an_empty_batch(fast_tensor, reg):
    costs = fast_tensor(np.empty((0, 4, 5)), grad=True)
    result = wm.solve(costs, reg=reg)
    result.cost.sum().backward()
    assert result.plan.shape == costs.grad.shape == (0, 4, 5)


def test_cpu_costs_are_not_copied():
    costs = torch.rand(2000, 32, 32)
    wm.solve(costs[:2], reg=0.1)
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True) as profile:
        wm.solve(costs, reg=0.1)
    in_numpy = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert in_numpy < 0.6 * costs.nbytes
    assert max(event.cpu_memory_usage for event in profile.events()) < costs.nbytes / 10


def test_autograd_stays_off_under_no_grad():
    costs = torch.tensor(M, requires_grad=True)
    with torch.no_grad():
        result = wm.solve(costs, reg=0.1)
        assert not torch.is_grad_enabled()
    assert not result.cost.requires_grad
    assert not result.plan.requires_grad
    with torch.inference_mode():
        assert wm.solve(costs * 1, reg=0.1).plan.sum().item() == pytest.approx(1)


def test_a_plan_first_seen_under_no_grad_keeps_its_gradient():
    result = wm.solve(torch.tensor(M, requires_grad=True), reg=0.1)
    with torch.no_grad():
        assert result.plan.requires_grad


def test_an_optimisers_step_cannot_reach_the_plan():
    x, a, costs = torch.tensor(X), torch.tensor(A), torch.tensor(M)
    of_points, shared = wm.solve_sample(x, Y, a, reg=0.1), wm.solve(costs, a, reg=0.1)
    own = wm.solve(costs, reg=0.1)
    for changed in x, a, costs:
        changed.square_()
    np.testing.assert_allclose(of_points.plan, wm.solve_sample(X, Y, A, reg=0.1).plan)
    np.testing.assert_allclose(shared.plan, wm.solve(M, A, reg=0.1).plan)
    with pytest.raises(wm.InputError, match="changed in place"):
        _ = own.plan


def flawed(values, at, value):
    values = np.array(values)
    values[at] = value
    return values


@pytest.mark.parametrize(
    ("solve", "given", "message"),
    [
        (wm.solve, (flawed(M, (1, 2), np.nan),), r"M\[1, 2\] is nan"),
        (wm.solve, (flawed(M, (1, 2), -np.inf),), r"M\[1, 2\] is -inf"),
        (wm.solve, (flawed(M, 1, np.inf),), "No plan exists"),
        (wm.solve, (flawed(M, (slice(None), 1), np.inf),), "No plan exists"),
        (wm.solve, (M, flawed(A, (1, 2), -0.1)), r"a\[1, 2\] is -0.1"),
        (wm.solve, (M, A, 2 * B), "equal masses"),
        (wm.solve, (M, B), "a must end in 4 weights"),
        (wm.solve, (M, A, np.stack([B, B])), "do not broadcast"),
        (wm.solve, (B,), "M must have the shape"),
        (wm.solve_sample, (X, M), "equally many coordinates"),
        (wm.solve_sample, (X, flawed(Y, (2, 0), np.inf)), r"y\[2, 0\] is inf"),
    ],
)
def test_bad_input_is_named_on_every_device(tensor, solve, given, message):
    with pytest.raises(wm.InputError, match=message):
        solve(*map(tensor, given), reg=0.1)


def test_rows_that_share_too_few_columns_have_no_plan(fast_tensor):
    with pytest.raises(wm.InputError, match="No plan exists"):
        wm.solve(fast_tensor(flawed(M, (slice(3), slice(3)), np.inf)), reg=0.1)


def test_tensors_on_two_devices_are_refused():
    with pytest.raises(wm.InputError, match="M is on cpu and a on meta"):
        wm.solve(torch.tensor(M), torch.ones(4, device="meta"))


@pytest.mark.parametrize("p", [1, 2, 3.5, np.inf])
@pytest.mark.parametrize("weighted", ["", "a", "ab"])
def test_on_a_line(fast_tensor, p, weighted):
    given = [RNG.normal(size=(3, 4)), RNG.normal(size=5), A, B][: 2 + len(weighted)]
    inputs = [fast_tensor(own, grad=True) for own in given]

    def distance(x, y, a=None, b=None):
        b = None if b is None else b / b.sum() * a.sum(-1, keepdim=True)
        return wm.wasserstein_1d(x, y, a, b, p=p)

    expected = wm.wasserstein_1d(*given, p=p)
    np.testing.assert_allclose(distance(*inputs).detach().cpu(), expected, rtol=1e-12)
    with torch.no_grad():
        np.testing.assert_allclose(distance(*inputs).cpu(), expected, rtol=1e-12)
    assert gradcheck(distance, inputs, nondet_tol=1e-12)


@pytest.mark.parametrize("p", [1, 2, 50, np.inf])
def test_equal_distributions_on_a_line_are_at_rest(fast_tensor, p):
    x = fast_tensor([0, 1e10, 3, 7], torch.float32, grad=True)
    a = fast_tensor([0.1, 0.7, 0.2, 0], torch.float32, grad=True)
    b = fast_tensor([0.3, 0.1, 0.2, 0.4], torch.float32)
    distance = wm.wasserstein_1d(x, fast_tensor([1e10, 0, 3, 1e10], torch.float32), a, b, p=p)
    distance.backward()
    assert (distance.item(), distance.dtype) == (0, torch.float32)
    assert not x.grad.any()
    assert a.grad.isfinite().all()


def test_bad_positions_on_a_line_are_named(fast_tensor):
    with pytest.raises(wm.InputError, match=r"x\[1\] is nan"):
        wm.wasserstein_1d(fast_tensor([0, np.nan], grad=True), fast_tensor([1.0]))


def test_everything_else_works_without_torch():
    script = """
import sys
sys.modules["torch"] = None
import wassermap as wm
assert wm.solve([[0, 1], [1, 0]]).cost == wm.wasserstein_1d([1, 2], [2, 1]) == 0
import wassermap.nn
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.strip().endswith('pip install ".[torch]"')


def test_options_and_columns_may_be_tensors():
    x, y = torch.rand(2, 20, 1, dtype=torch.float64, requires_grad=True)
    assert (
        wm.solve_sample(x, y, reg=torch.tensor(0.25)).cost == wm.solve_sample(x, y, reg=0.25).cost
    )
    assert wm.wasserstein_1d(x, y) == wm.wasserstein_1d(x[:, 0], y[:, 0])
    with pytest.raises(wm.InputError, match="no gradient in reg"):
        wm.solve_sample(x, y, reg=x.mean())
