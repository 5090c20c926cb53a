"""A slice of benchmarks/soak.py, and the kinds of problem that once hung or stalled."""

import numpy as np
import pytest
import soak

import wassermap as wm


@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_random_problems_prove_themselves(first):
    asked_pot = [soak.check(seed)[1] for seed in range(first, first + 500)]
    assert sum(asked_pot) > 15


def test_trees_grids_and_sparse_costs_prove_themselves():
    asked_pot = [soak.check(seed, is_structured=True)[1] for seed in range(1000)]
    assert sum(asked_pot) > 30


@pytest.mark.parametrize(("n", "seeds"), [(4000, range(40)), (6000, [13, 22]), (150_000, [0])])
def test_many_points_go_to_two_depots(n, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        x, y = rng.random((n, 2)), rng.random((2, 2))
        cost = np.square(x[:, None] - y).sum(axis=2)
        first, second = np.split(np.argsort(cost[:, 0] - cost[:, 1]), 2)
        best = (cost[first, 0].sum() + cost[second, 1].sum()) / n
        for pair in (x, y), (y, x):
            result = wm.solve_sample(*pair, max_iter=3 * n)
            assert result.n_iter < 2 * n
            assert result.cost == pytest.approx(best, rel=1e-10)


def test_prices_that_drift_are_renewed(monkeypatch):
    """The compiled loop shifts the root's price by thousands of times the costs here."""
    monkeypatch.setattr("wassermap.transport.problem.batch.is_small", lambda *_: True)
    for seed in 13, 22:
        rng = np.random.default_rng(seed)
        result = wm.solve_sample(rng.random((6000, 2)), rng.random((2, 2)), max_iter=50_000)
        assert result.n_iter < 12_000


@pytest.mark.parametrize("shape", [(50_000, 3), (3, 50_000), (9000, 40)])
def test_thin_problems_with_ties(shape, assert_solved):
    cost = np.random.default_rng(0).integers(0, 3, shape).astype(float)
    assert_solved(wm.solve(cost), cost, *(np.full(n, 1 / n) for n in shape), tol=1e-11)


def test_two_gaussians_on_a_hundred_bins(assert_solved):
    bins = np.arange(100.0)
    a, b = (np.exp(-((bins - mean) ** 2) / 200) for mean in (30, 40))
    problem = (bins[:, None] - bins) ** 2, a / a.sum(), b / b.sum()
    result = wm.solve(*problem, reg=0.1)
    assert_solved(result, *problem, 0.1)
    assert result.cost == pytest.approx(wm.solve(*problem).cost, abs=0.01)


@pytest.mark.parametrize(("reg", "tol"), [(1e-4, 1e-9), (1e-5, 1e-6), (1e-6, 1e-6), (1e-7, 1e-3)])
def test_thin_tails_converge(thin_tails, reg, tol):
    cost, a, b = thin_tails(400, 100)
    plans = wm.solve(cost, a, b, reg=reg, tol=tol).plan
    assert (np.abs(plans.sum(1) - b).sum(1) + np.abs(plans.sum(2) - a).sum(1)).max() <= tol


def test_columns_that_underflow_do_not_stall_a_thin_problem():
    problem = soak.draw(1849)
    assert problem.cost.shape == (3, 11579)
    assert wm.solve(problem.cost, problem.a, problem.b, reg=problem.reg).n_iter < 2000
