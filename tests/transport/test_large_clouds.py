"""Clouds of few dimensions, from coarse to fine, against the dense solvers and POT."""

import numpy as np
import ot
import pytest
from large_problems import KINDS, clouds
from scipy import sparse
from scipy.spatial.distance import cdist

import wassermap as wm
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.levels import Level, SortedCloud
from wassermap.transport.costs.tree_walks import METRIC_CODES


def uneven(rng, *shape):
    weights = rng.random(shape) * (rng.random(shape) < 0.9)
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cityblock"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_walk_finds_what_a_scan_does(kind, metric):
    x, y = (SortedCloud.of(own, np.ones(len(own))) for own in clouds(4500, 3, kind))
    costs = cdist(x.points[::20], y.points, metric)
    g = costs[:9].min(axis=0) + np.random.default_rng(0).normal(size=len(y)) * costs.std() / 100
    level = Level(x, y, METRIC_CODES[metric], Workers())
    found = level.least_reduced(g, 4, x.points[::20].copy())[1]
    np.testing.assert_allclose(found, np.sort(costs - g)[:, :4], atol=1e-13 * costs.max())


@pytest.mark.parametrize("kind", KINDS)
def test_the_exact_cost_is_pots(kind, assert_solved):
    rng = np.random.default_rng(0)
    x, y = clouds(15_000 if kind == "unequal sizes" else 1500, 2, kind)
    a, b = uneven(rng, len(x)), uneven(rng, len(y))
    costs = cdist(x, y, "sqeuclidean")
    result = wm.solve_sample(x, y, a, b)
    assert_solved(result, costs, a, b)
    assert result.cost == pytest.approx(ot.emd2(a, b, costs, numItermax=10**8), rel=1e-9)


def test_a_stretched_and_shuffled_cloud_is_matched_with_itself():
    rng = np.random.default_rng(0)
    x = clouds(20_000, 2)[0]
    moved = x @ [[2, 0.5], [0.5, 1]] + np.tanh(x)  # the gradient of a convex function
    result = wm.solve_sample(x, rng.permutation(moved))
    assert sparse.issparse(result.plan)
    np.testing.assert_allclose(result.barycentric_map(), moved, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_a_line_is_a_sort(metric):
    x, y = np.random.default_rng(0).normal(size=(2, 200_000))
    result = wm.solve_sample(x, y + 0.01, metric=metric)
    gaps = np.abs(np.sort(x) - np.sort(y + 0.01))
    assert result.cost == pytest.approx(np.mean(gaps ** (1 + (metric == "sqeuclidean"))), rel=1e-9)
    assert result.n_iter == 0


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cosine"])
@pytest.mark.parametrize("share", [1e-2, 1e-4])
def test_the_stated_error_is_that_of_the_whole_kernel(as_if_large, metric, share):
    rng = np.random.default_rng(0)
    x, y = clouds(1200, 3)
    a, b = uneven(rng, 2, 1200)
    costs = cdist(x, y, metric)
    reg = share * costs.max()
    result = wm.solve_sample(x, y, a, b, metric=metric, reg=reg, tol=1e-4)
    f, g = result.potentials
    plan = np.exp((f[:, None] + g - costs) / reg)
    assert np.abs(plan.sum(0) - b).sum() + np.abs(plan.sum(1) - a).sum() <= result.error <= 1e-4
    assert result.cost == pytest.approx((plan * costs).sum(), rel=1e-6)
    for values in y, rng.random((1200, 50)):  # by the kernel, and by all pairs
        np.testing.assert_allclose(result.plan @ values, plan @ values, atol=1e-9)
        np.testing.assert_allclose(result.plan.T @ values, plan.T @ values, atol=1e-8)


@pytest.mark.parametrize("reg", [0, 0.05])
def test_threads_and_batches_change_nothing(as_if_large, reg):
    x, y = clouds(3000, 2)
    together = wm.solve_sample(np.stack([x, -x]), y, reg=reg, n_jobs=2)
    for n_jobs in 1, 3:
        alone = wm.solve_sample(-x, y, reg=reg, n_jobs=n_jobs)
        assert together.cost[1] == alone.cost
        np.testing.assert_array_equal(together.barycentric_map()[1], alone.barycentric_map())


@pytest.mark.parametrize("reg", [0, 0.01])
def test_max_iter_stops_with_a_warning(as_if_large, reg):
    with pytest.warns(wm.ConvergenceWarning):
        assert not wm.solve_sample(*clouds(500, 2), reg=reg, max_iter=3).converged


def test_too_many_pairs_with_mass_are_refused_before_the_fine_level(monkeypatch):
    monkeypatch.setattr("wassermap.transport.costs.clouds.MOST_PAIRS", 10**7)
    with pytest.raises(wm.InputError, match="pairs carry mass"):
        wm.solve_sample(*clouds(6000, 2), reg=10)


def test_progress_is_drawn_only_when_asked(capsys):
    for verbose in False, True:
        wm.solve_sample(*clouds(1500, 2), verbose=verbose)
        assert ("100%" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize("reg", [0, 0.1])
def test_plans_are_applied_in_a_batch(reg):
    rng = np.random.default_rng(0)
    x, y, a = rng.random((4, 7, 2)), rng.random((9, 2)), uneven(rng, 4, 7)
    a[:, 1] += a[:, 0]
    a[:, 0] = 0
    result = wm.solve_sample(x, y, a, reg=reg)
    for values in y[:, 0], y, rng.random((4, 9, 3)):
        np.testing.assert_allclose(result.apply(values), result.plan @ values, atol=1e-15)
    with np.errstate(invalid="ignore"):
        expected = result.plan @ y / a[..., None]
    y += 1
    np.testing.assert_allclose(result.barycentric_map(), expected)
    with pytest.raises(wm.InputError, match="a row for each target"):
        result.apply(x)
    with pytest.raises(wm.InputError, match="no points"):
        wm.solve(np.ones((2, 2))).barycentric_map()


def test_heavy_tails_converge(as_if_large):
    x, y = clouds(3000, 2, "heavy tails")
    result = wm.solve_sample(x, y, reg=0.01, tol=1e-4)
    assert np.abs(result.plan.T @ np.ones(3000) - 1 / 3000).sum() <= 1e-4
    assert result.cost == pytest.approx(wm.solve_sample(x, y).cost, abs=0.05, rel=1e-3)
