import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import wassermap as wm

METRICS = ["sqeuclidean", "euclidean", "cityblock", "cosine"]


def uneven(*shape, seed=0):
    return np.random.default_rng(seed).random(shape) + 0.1


def unit(weights):
    return weights / weights.sum(-1)[..., None]


def outputs(result, reg):
    return (result.cost, result.objective, result.plan) if reg else (result.cost, result.objective)


@pytest.mark.parametrize("reg", [0.0, 0.1])
@pytest.mark.parametrize(
    "batches",
    [((), (), ()), ((2,), (2,), (2,)), ((), (3,), (3,)), ((2, 1), (2,), ())],
    ids=["single", "batch", "shared", "broadcast"],
)
def test_gradcheck_in_costs_and_weights(fast_tensor, batches, reg):
    sizes = (3, 4), (3,), (4,)
    inputs = [
        fast_tensor(uneven(*batch, *size, seed=seed), grad=True)
        for seed, (batch, size) in enumerate(zip(batches, sizes, strict=True))
    ]

    def solve(M, a, b):  # the mass varies too
        return outputs(wm.solve(M, a, unit(b) * a.sum(-1, keepdim=True), reg=reg), reg)

    assert gradcheck(solve, inputs, fast_mode=fast_tensor.name != "cpu", nondet_tol=1e-12)


@pytest.mark.parametrize("reg", [0.0, 0.1])
@pytest.mark.parametrize("side", "ab")
def test_gradcheck_with_one_side_uniform(fast_tensor, side, reg):
    M = fast_tensor(uneven(4, 4, seed=1))

    def solve(weights):
        return outputs(wm.solve(M, **{side: weights}, reg=reg), reg)

    assert gradcheck(solve, fast_tensor(uneven(4), grad=True), nondet_tol=1e-12)


@pytest.mark.parametrize("reg", [0.0, 0.1])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dims", [2, 17])
def test_gradcheck_in_points(fast_tensor, metric, dims, reg):
    shapes = (2, 3, dims), (4, dims), (2, 3), (4,)
    inputs = [
        fast_tensor(uneven(*shape, seed=seed), grad=True) for seed, shape in enumerate(shapes)
    ]

    def solve(x, y, a, b):
        return outputs(wm.solve_sample(x, y, unit(a), unit(b), metric=metric, reg=reg), reg)

    assert gradcheck(solve, inputs, fast_mode=True, nondet_tol=1e-12)


def unrolled(M, a, b, reg, steps=400):
    """Sinkhorn's loop, for autograd to follow."""
    g = torch.zeros_like(b)
    for _ in range(steps):
        f = a.log() - (g - M / reg).logsumexp(1)
        g = b.log() - (f[:, None] - M / reg).logsumexp(0)
    log_plan = f[:, None] + g - M / reg
    cost = (log_plan.exp() * M).sum()
    return cost, cost + reg * (log_plan.exp() * log_plan).sum(), log_plan.exp()


@pytest.mark.parametrize("shape", [(21, 37), (370, 400)], ids=["small", "large"])
@pytest.mark.parametrize("form", ["matrix", "points"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_gradients_match_an_unrolled_loop(shape, form, dtype):
    rng = np.random.default_rng(0)
    # Some weights are so light that the solver leaves their bins out.
    given = [rng.random((size, 2)) for size in shape] + [rng.normal(size=size) for size in shape]
    given[2][:3] = given[3][:3] = -5, -25, -70
    slopes = torch.tensor(rng.normal(size=shape))

    def gradients(dtype, solve):
        x, y, *logits = (torch.tensor(own, dtype=dtype, requires_grad=True) for own in given)
        a, b = (own.softmax(0) for own in logits)
        cost, objective, plan = solve(x, y, (x[:, None] - y).square().sum(-1), a, b)
        alone = torch.autograd.grad(objective, [x, y], retain_graph=True)
        found = torch.autograd.grad(cost - 2 * objective + (plan * slopes).sum(), [x, y, a, b])
        return [*alone, *found[:2], *(own - own[5] for own in found[2:])]

    def ours(x, y, M, a, b):
        problem = (wm.solve, M) if form == "matrix" else (wm.solve_sample, x, y)
        return outputs(problem[0](*problem[1:], a, b, reg=0.1), 0.1)

    expected = gradients(torch.float64, lambda x, y, M, a, b: unrolled(M, a, b, 0.1, 60))
    for found, true in zip(gradients(dtype, ours), expected, strict=True):
        error = (found - true).abs().max() / true.abs().max()
        assert error < (1e-3 if dtype == torch.float32 else 1e-5)


def test_the_cost_and_the_objective_have_their_own_slopes(tensor):
    t = tensor(1.0, grad=True)
    result = wm.solve(t * tensor([[0, 1], [1, 0]]), reg=0.5)
    in_cost, in_objective = (
        torch.autograd.grad(value, t, retain_graph=True)[0].item()
        for value in (result.cost, result.objective)
    )
    assert (in_cost, in_objective) == pytest.approx((-0.0908, 0.1192), abs=5e-5)


@pytest.mark.parametrize("reg", [1e-3, 1e-5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_gradient_tends_to_the_exact_plan(fast_tensor, reg, dtype):
    M, a, b = 1 + uneven(6, 8), unit(uneven(6, seed=1)), unit(uneven(8, seed=2))
    exact, M = wm.solve(M, a, b), fast_tensor(M, dtype, grad=True)
    wm.solve(M, a, b, reg=reg).cost.backward()
    np.testing.assert_allclose(M.grad.cpu(), exact.plan, atol=2e-3)


@pytest.mark.parametrize("reg", [0.0, 0.05])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_empty_and_tiny_weights_have_finite_gradients(tensor, reg, dtype):
    M = tensor(uneven(5, 6), dtype, grad=True)
    a = tensor(torch.tensor([0, -230.0, -690, -1, -np.inf]).double().softmax(0), dtype, grad=True)
    b = tensor([0.5, 0, 0.25, 1e-300, 0.25, 0], dtype, grad=True)
    result = wm.solve(M, a, b, reg=reg)
    for output in outputs(result, reg):
        found = torch.autograd.grad(output.square().sum(), [M, a, b], retain_graph=True)
        assert all(own.isfinite().all() for own in (*found, *result.potentials))


@pytest.mark.parametrize("side", [0, 1])
def test_an_empty_bin_has_its_one_sided_slope(tensor, side):
    M, sides = uneven(4, 4), [np.array([0.5, 0, 0.2, 0.3]), np.array([0.1, 0, 0.6, 0.3])]
    weights = [tensor(own, grad=True) for own in sides]
    wm.solve(tensor(M), *weights, reg=0.1, tol=1e-10).cost.backward()
    before = wm.solve(M, *sides, reg=0.1, tol=1e-13).cost
    sides[side] += [-1e-7, 1e-7, 0, 0]
    slope = (wm.solve(M, *sides, reg=0.1, tol=1e-13).cost - before) / 1e-7
    assert (weights[side].grad[1] - weights[side].grad[0]).item() == pytest.approx(slope, abs=1e-5)


@pytest.mark.parametrize("reg", [0.0, 0.05])
@pytest.mark.parametrize("unused", [1e32, np.inf])
def test_unused_costs_have_no_gradient(tensor, unused, reg):
    def gradient(value):
        M = uneven(4, 5)
        M[0, 1] = M[2, 3] = value
        M = tensor(M, torch.float32, grad=True)
        return torch.autograd.grad(wm.solve(M, reg=reg).cost, M)[0]

    torch.testing.assert_close(gradient(unused), gradient(9.0), atol=1e-3, rtol=0)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("count", "reg"), [(1, 0.0), (1, 0.1), (7, 0.0)])
def test_equal_clouds_are_at_zero_and_at_rest(fast_tensor, metric, count, reg):
    x, y = (fast_tensor(uneven(count, 20), torch.float32, grad=True) for _ in range(2))
    cost = wm.solve_sample(x, y, metric=metric, reg=reg).cost
    cost.backward()
    assert cost == 0
    assert not x.grad.any()
    assert not y.grad.any()


@pytest.mark.parametrize("dims", [2, 20])
def test_far_clouds_have_the_gradient_of_centred_ones(fast_tensor, dims):
    def gradient(offset):
        x, y = (np.round(8 * uneven(size, dims, seed=size)) / 8 + offset for size in (9, 12))
        x = fast_tensor(x, torch.float32, grad=True)
        cost = wm.solve_sample(x, fast_tensor(y, torch.float32), reg=0.1).cost
        return torch.autograd.grad(cost, x)[0]

    torch.testing.assert_close(gradient(2**16), gradient(0), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("factor", [-3, 1e-25, 1e25])
@pytest.mark.parametrize("reg", [0.0, 0.05])
def test_the_gradient_scales_with_the_loss(fast_tensor, reg, factor):
    M = fast_tensor(uneven(5, 6), torch.float32, grad=True)
    for output in outputs(wm.solve(M, reg=reg), reg):
        plain, scaled = (
            torch.autograd.grad(own * output.flatten()[0], M, retain_graph=True)[0]
            for own in (1, factor)
        )
        torch.testing.assert_close(scaled / factor, plain, atol=1e-5, rtol=1e-4)


def test_the_backward_pass_keeps_no_more_after_many_steps(fast_tensor):
    def kept(reg):
        sizes = []
        M = fast_tensor(uneven(40, 40), grad=True)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            n_iter = wm.solve(M, reg=reg, tol=1e-10).n_iter
        return n_iter, sum(sizes)

    (few, little), (many, much) = kept(10), kept(1e-3)
    assert few <= 10
    assert many >= 500
    assert much == little < 2 * 40 * 40


def test_a_second_derivative_is_refused():
    M = torch.rand(3, 3, requires_grad=True)
    (gradient,) = torch.autograd.grad(wm.solve(M, reg=0.1).cost, M, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        gradient.square().sum().backward()


@pytest.mark.parametrize("shape", [(30, 40), (700, 800)], ids=["small", "large"])
def test_gradients_do_not_depend_on_the_thread_count(shape):
    def gradient(n_jobs):
        x, y = (torch.tensor(uneven(size, 2, seed=size), requires_grad=True) for size in shape)
        M, a = torch.cdist(x, y), unit(uneven(max(200_000 // shape[0] ** 2, 1), shape[0]))
        options = {"reg": 0.1, "n_jobs": n_jobs}
        loss = wm.solve_sample(x, y, a, **options).cost + wm.solve(M, a, **options).cost
        return torch.autograd.grad(loss.sum(), y)[0]

    assert torch.equal(gradient(1), gradient(3))
