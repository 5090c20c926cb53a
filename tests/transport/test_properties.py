"""Seeded random problems, with ties, empty bins and forbidden pairs."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import wassermap as wm


def random_problem(seed, sizes=(1, 25)):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(*sizes, 2)
    cost = [
        rng.normal(size=(n, m)),
        rng.integers(0, 3, (n, m)).astype(float),
        np.abs(rng.integers(0, 9, n)[:, None] - rng.integers(0, 9, m)) / 8,
        np.square(rng.random((n, 1, 2)) - rng.random((m, 2))).sum(axis=2),
    ][seed % 4]
    # Whole numbers make degenerate bases; a hidden plan keeps the problem feasible.
    hidden = np.zeros((n, m))
    amounts = rng.random(n + m) if seed % 3 else 1.0
    np.add.at(hidden, (rng.integers(0, n, n + m), rng.integers(0, m, n + m)), amounts)
    if seed % 5 == 0:
        cost[(rng.random((n, m)) < 0.4) & (hidden == 0)] = np.inf
    return cost, hidden.sum(axis=1), hidden.sum(axis=0)


def linear_programme(cost, a, b):
    rows, columns = np.nonzero(np.isfinite(cost))
    arcs = np.arange(len(rows))
    ends = np.concatenate([rows, len(a) + columns]), np.concatenate([arcs, arcs])
    sums = sparse.coo_array((np.ones(2 * len(arcs)), ends), (len(a) + len(b), len(arcs)))
    return linprog(cost[rows, columns], A_eq=sums, b_eq=np.concatenate([a, b])).fun


def test_exact_agrees_with_linear_programming(assert_solved):
    for seed in range(300):
        problem = random_problem(seed)
        result = wm.solve(*problem)
        assert_solved(result, *problem)
        assert result.cost == pytest.approx(linear_programme(*problem), abs=1e-8)


@pytest.mark.parametrize("reg", [0, 1, 1e-2, 1e-4])
@pytest.mark.parametrize(("sizes", "count"), [((1, 25), 300), ((25, 150), 60), ((370, 450), 20)])
def test_results_prove_themselves_optimal(reg, sizes, count, assert_solved):
    for seed in range(count):
        problem = random_problem(seed, sizes)
        assert_solved(wm.solve(*problem, reg=reg), *problem, reg)


@pytest.mark.parametrize("reg", [0, 0.05])
def test_order_and_direction_do_not_matter(reg):
    for seed in range(60):
        cost, a, b = random_problem(seed)
        rows, columns = (np.random.default_rng(seed).permutation(n) for n in cost.shape)
        turned = wm.solve(cost[np.ix_(rows, columns)].T, b[columns], a[rows], reg=reg, tol=1e-9)
        assert turned.cost == pytest.approx(wm.solve(cost, a, b, reg=reg, tol=1e-9).cost, abs=1e-6)


@pytest.mark.parametrize("reg", [0, 0.05])
@pytest.mark.parametrize(("unit", "mass"), [(1e-30, 1), (1e30, 1), (1, 1e-100), (1e-8, 1e12)])
def test_units_of_cost_and_mass_do_not_matter(reg, unit, mass):
    for seed, sizes in [*((seed, (1, 25)) for seed in range(30)), (3, (370, 450))]:
        cost, a, b = random_problem(seed, sizes)
        scaled = wm.solve(cost * unit, a * mass, b * mass, reg=reg * unit, tol=1e-9)
        plain = wm.solve(cost, a, b, reg=reg, tol=1e-9)
        assert scaled.cost / (unit * mass) == pytest.approx(plain.cost, abs=1e-6)
