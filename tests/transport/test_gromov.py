import numpy as np
import ot
import pytest
import soak_gromov
from family_problems import GROMOV
from scipy import sparse

import wassermap as wm


def test_random_problems_prove_themselves():
    for seed in range(250):
        soak_gromov.check(seed)


@pytest.mark.parametrize("n", [40, 400])
@pytest.mark.parametrize("kind", GROMOV)
def test_a_shuffled_copy_is_matched(kind, n):
    rng = np.random.default_rng(0)
    matrix, order = GROMOV[kind](rng, n)[0], rng.permutation(n)
    result = wm.solve_gromov(matrix, matrix[order][:, order])
    assert result.cost < 1e-14
    np.testing.assert_allclose(n * result.plan[order, np.arange(n)], 1)


def test_a_sparse_directed_graph_is_matched():
    graph = sparse.random_array((60, 60), density=0.1, rng=0, format="csr") > 0
    order = np.random.default_rng(0).permutation(60)
    assert wm.solve_gromov(graph, graph[order][:, order]).cost < 1e-14


def test_the_cost_is_no_worse_than_pots_on_average():
    ratios = []
    for seed in range(30):
        problem = list(GROMOV.values())[seed % len(GROMOV)](np.random.default_rng(seed), 50)
        ratios.append(wm.solve_gromov(*problem).cost / ot.solve_gromov(*problem).value)
    assert np.log(ratios).mean() < 0


@pytest.mark.parametrize("is_fused", [False, True])
def test_from_pots_start_the_entropic_plan_is_pots(is_fused):
    first, second, *costs = GROMOV["fused"](np.random.default_rng(0), 20)[: 2 + is_fused]
    solve = (
        ot.gromov.entropic_fused_gromov_wasserstein
        if costs
        else ot.gromov.entropic_gromov_wasserstein
    )
    theirs = solve(*costs, first, second, epsilon=0.02, tol=1e-12)
    ours = wm.solve_gromov(first, second, *costs, reg=0.02, init=np.ones((20, 20)), tol=1e-9)
    np.testing.assert_allclose(ours.plan, theirs, atol=1e-7)


@pytest.mark.parametrize("reg", [0, 0.01])
def test_at_alpha_zero_it_is_solve(reg):
    problem = GROMOV["fused"](np.random.default_rng(0), 20)
    ours, linear = wm.solve_gromov(*problem, alpha=0, reg=reg), wm.solve(problem[2], reg=reg)
    assert (ours.cost, ours.objective) == pytest.approx((linear.cost, linear.objective), rel=1e-5)


def test_a_result_as_the_start_stays():
    problem = GROMOV["graphs"](np.random.default_rng(0), 50)
    first = wm.solve_gromov(*problem)
    again = wm.solve_gromov(*problem, init=first)
    assert (again.n_iter, again.cost) == (1, pytest.approx(first.cost))


def test_a_batch_in_float32():
    first, second = (
        own.astype(np.float32) for own in GROMOV["two draws"](np.random.default_rng(0), 20)
    )
    result = wm.solve_gromov(np.stack([first, second]), second)
    assert (result.plan.shape, result.plan.dtype) == ((2, 20, 20), np.float32)
    assert result.cost[0] == wm.solve_gromov(first, second).cost
    np.testing.assert_allclose(result.apply(np.ones(20)), 0.05, rtol=1e-6)
    assert result.sparse_plan[1].diagonal().sum() == pytest.approx(1)


@pytest.mark.parametrize("reg", [0, 1e-3])
def test_stopping_early_is_not_silent(reg):
    problem = GROMOV["graphs"](np.random.default_rng(0), 60)
    with pytest.warns(wm.ConvergenceWarning):
        assert not wm.solve_gromov(*problem, reg=reg, max_iter=2).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Ca": np.ones((2, 3))}, r"Ca must have the shape \(\.\.\., n, n\)"),
        ({"Ca": [[0, np.inf], [1, 0]]}, r"Ca\[0, 1\] is inf"),
        ({"Cb": sparse.eye_array(10**6)}, "past the limit"),
        ({"M": [0.5, 0.5]}, "weights come after M"),
        ({"M": np.ones((2, 3)), "alpha": 2}, "alpha must be"),
        ({"a": [1, 1], "b": [1, 1, 1]}, r"equal masses.* its sum\.$"),
        ({"init": -np.ones((2, 3))}, "init must be a plan"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.solve_gromov(**{"Ca": np.ones((2, 2)), "Cb": np.ones((3, 3))} | options)
