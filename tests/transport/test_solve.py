import dataclasses
import pickle
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import wassermap as wm

REGS = [0, 0.1, 1e-3]


def test_the_tutorials_two_gaussians():
    bins = np.arange(20)
    a, b = (np.exp(-((bins - mean) ** 2) / (2 * sd**2)) for mean, sd in [(12, 2), (6, 4)])
    problem = np.abs(bins[:, None] - bins) / 19, a / a.sum(), b / b.sum()
    assert wm.solve(*problem).cost == pytest.approx(0.29249999, abs=1e-8)
    result = wm.solve(*problem, reg=0.01, tol=1e-10)
    assert (result.cost, result.objective) == pytest.approx((0.29250030, 0.24632654), abs=1e-8)


def test_two_by_two_in_closed_form():
    crossing = 1 / (1 + np.exp(1 / 0.5))
    result = wm.solve([[0, 1], [1, 0]], reg=0.5)
    np.testing.assert_allclose(2 * result.plan[0], [1 - crossing, crossing])


@pytest.mark.parametrize("reg", [0, 10, 0.1, 1e-2, 1e-3, 1e-4, 1e-5])
def test_optimal_at_every_reg(clouds, reg, assert_solved):
    assert_solved(wm.solve(*clouds, reg=reg), *clouds, reg)


@pytest.mark.parametrize("reg", [0.1, 1e-3])
@pytest.mark.parametrize("tol", [1e-2, 1e-12])
def test_loose_and_tight_tolerances(clouds, reg, tol, assert_solved):
    assert_solved(wm.solve(*clouds, reg=reg, tol=tol), *clouds, reg, tol)


@pytest.mark.parametrize("n", [40, 1200])
@pytest.mark.parametrize("levels", [2, 10, 10**9])
def test_assignments_with_ties(n, levels, assert_solved):
    cost = np.random.default_rng(0).integers(0, levels, (n, n))
    result = wm.solve(cost)
    assert result.cost == pytest.approx(cost[linear_sum_assignment(cost)].mean(), rel=1e-12)
    assert_solved(result, cost, np.full(n, 1 / n), np.full(n, 1 / n))


@pytest.mark.parametrize("reg", REGS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (5, 960), (3, 60_000), (60_000, 3)])
def test_lopsided_shapes(shape, reg, assert_solved):
    cost = np.random.default_rng(0).random(shape)
    assert_solved(wm.solve(cost, reg=reg), cost, *(np.full(n, 1 / n) for n in shape), reg)


@pytest.mark.parametrize("reg", REGS)
def test_float32_in_gives_float32_out(clouds, reg):
    single = wm.solve(*(array.astype(np.float32) for array in clouds), reg=reg)
    arrays = single.cost, single.objective, single.plan, single.error, *single.potentials
    assert {array.dtype for array in arrays} == {np.dtype(np.float32)}
    assert np.abs(single.plan.sum(axis=0, dtype=float) - clouds[2]).sum() <= 1e-4
    assert single.cost == pytest.approx(wm.solve(*clouds, reg=reg).cost, abs=1e-4)


@pytest.mark.parametrize("reg", REGS)
@pytest.mark.parametrize("batches", [((2, 3), (2, 3), (2, 3)), ((), (2, 1), (3,)), ((3,), (), ())])
def test_a_batch_equals_a_loop(shape, reg, batches):
    rng = np.random.default_rng(0)
    cost = rng.random(batches[0] + shape)
    a, b = (rng.dirichlet(np.ones(n), batch) for n, batch in zip(shape, batches[1:], strict=True))
    together, batch = wm.solve(cost, a, b, reg=reg, n_jobs=3), np.broadcast_shapes(*batches)
    assert together.plan.shape == batch + shape
    for index in np.ndindex(batch):
        arrays = zip((cost, a, b), (shape, shape[:1], shape[1:]), strict=True)
        item = (np.broadcast_to(array, batch + own)[index] for array, own in arrays)
        alone = wm.solve(*item, reg=reg, n_jobs=1)
        assert together.cost[index] == alone.cost
        np.testing.assert_allclose(together.plan[index], alone.plan, rtol=1e-11)
        np.testing.assert_array_equal(together.potentials[1][index], alone.potentials[1])


@pytest.mark.parametrize("reg", [0, 1])
def test_an_empty_batch(reg):
    result = wm.solve(np.empty((0, 3, 4)), reg=reg)
    assert (result.cost.shape, result.plan.shape) == ((0,), (0, 3, 4))


def test_a_broadcast_cost_is_not_copied():
    cost = np.broadcast_to(1 - np.eye(100), (2000, 100, 100))
    wm.solve(cost, reg=1)  # a smaller batch would leave the threads' imports to be counted
    tracemalloc.start()
    wm.solve(cost, reg=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cost.nbytes / 10


@pytest.mark.parametrize("reg", REGS)
def test_the_layout_of_the_input_does_not_matter(clouds, reg):
    cost, a, b = clouds
    changed = np.asfortranarray(cost), a.tolist(), np.repeat(b, 2)[::2]
    assert wm.solve(*changed, reg=reg).cost == wm.solve(*clouds, reg=reg).cost


@pytest.mark.parametrize("reg", REGS)
def test_the_free_constant_is_fixed(clouds, reg):
    f, g = wm.solve(*clouds, reg=reg).potentials
    assert clouds[1] @ f == pytest.approx(clouds[2] @ g, abs=1e-12)


def test_missing_weights_take_the_others_mass():
    assert wm.solve(np.ones((2, 4)), [1, 5]).plan.sum(axis=0) == pytest.approx([1.5] * 4)


def test_the_sparse_plan(clouds):
    result = wm.solve(*clouds)
    np.testing.assert_array_equal(result.sparse_plan.toarray(), result.plan)
    assert result.sparse_plan.nnz < sum(result.plan.shape)
    assert wm.solve(np.ones((2, 3, 4, 5))).sparse_plan[1, 2].shape == (4, 5)
    with pytest.raises(wm.InputError, match="exact"):
        _ = wm.solve(*clouds, reg=1).sparse_plan


@pytest.mark.parametrize("reg", [0, 0.1])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_result_never_changes(clouds, reg, batch):
    cost, a, b = clouds[0].copy(), np.tile(clouds[1], (*batch, 1)), clouds[2].copy()
    expected, result = wm.solve(cost, a, b, reg=reg).plan, wm.solve(cost, a, b, reg=reg)
    cost[:], a[:], b[:] = 0, 0, 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).plan, expected)
    np.testing.assert_array_equal(result.plan, expected)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.cost = 0
    for array in result.plan, *result.potentials:
        assert not array.flags.writeable


@pytest.mark.parametrize("reg", [0, 1e-3])
def test_max_iter_stops_early_with_a_warning(clouds, reg):
    with pytest.warns(wm.ConvergenceWarning, match="max_iter=5") as caught:
        result = wm.solve(*clouds, reg=reg, max_iter=5)
    assert caught[0].filename == __file__
    assert not result.converged
    assert result.error > 1e-3
    assert result.n_iter <= 6
    assert wm.solve(*clouds, reg=reg, max_iter=wm.solve(*clouds, reg=reg).n_iter).converged


def test_an_unreachable_tolerance_raises(clouds):
    with pytest.raises(wm.ConvergenceError, match="reg=0"):
        wm.solve(*clouds, reg=1e-16)


ENDLESS = {
    "exact clouds": "wm.solve_sample(x[:n], y[:n])",
    "entropic clouds": "wm.solve_sample(x[:n], y[:n], reg=1e-3)",
    "a large grid": "A = np.resize(x[:9], (n // 100,) * 2).cumsum(0); wm.solve_grid(A, A.T, reg=1)",
    "pivots in one compiled call": "wm.solve(np.stack([x[:n, :1].T] * (n // 2000)))",
    # With this tol, the short call compiles the float64 kernel that the long one's retry takes.
    "passes on two threads": (
        "wm.solve(np.stack([small] * (n // 1000)), reg=(n < 9000) + 1e-13, tol=1e-9)"
    ),
    "a pair of images on each thread": "wm.pairwise_wasserstein(images[..., : n // 500])",
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize("call", ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_stops_a_long_solve(call):
    code = (
        "import numpy as np, wassermap as wm\n"
        "import wassermap.transport.pairwise.any_cost\n"  # whose kernel must compile the true rule
        "import wassermap.transport.problem.batch as batch\n"
        "batch.is_small = lambda n, m, is_exact: n * m <= 2**17\n"
        "rng = np.random.default_rng(0)\n"
        "x, y = rng.random((2, 100_000, 3))\n"
        "small, images = rng.random((360, 360)), x.reshape(3, 250, -1)\n"
        f"n = 6000; {call}\n"
        "print(flush=True)\n"
        f"n = 100_000; {call}"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        child.stdout.readline()
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        try:
            assert "KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()
