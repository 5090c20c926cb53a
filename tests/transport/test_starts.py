"""Both loops take any start. A good one saves steps, and a bad one costs nothing else."""

import numpy as np
import pytest

import wassermap as wm
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.dense import HeldRows
from wassermap.transport.entropic.attempt import without_light_columns
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.sinkhorn_newton import anneal
from wassermap.transport.exact.basis import new_basis, plan_cost
from wassermap.transport.exact.network_simplex import optimise
from wassermap.transport.exact.pricing import Candidates
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.start import Start


def starts(result, cost, b, reg):
    """The solution's own potentials, and noise."""
    rng = np.random.default_rng(0)
    f, g = result.potentials
    yield Start(f.copy(), pad_potentials(g - reg * np.log(b)), 1e-6)
    yield Start(rng.random(len(f)), pad_potentials(rng.random(len(g))), np.ptp(cost))


def test_the_entropic_loop(clouds):
    cost, a, b = clouds
    result, passes = wm.solve(cost, a, b, reg=1e-3, tol=1e-9), []
    for start in starts(result, cost, b, 1e-3):
        gibbs = LargeKernel(HeldRows(cost, Workers()), np.float64)
        constraint = without_light_columns(Constraint(a, b), 1e-8)
        passes.append(anneal(gibbs, constraint, start, 1e-3, 1e-8, False, 10**6))
        assert np.ptp(start.g[: len(b)] - result.potentials[1]) < 1e-5
    assert passes[0] == 1 < passes[1]


def test_the_simplex(clouds):
    cost, a, b = clouds
    result, pivots = wm.solve(cost, a, b), []
    for start in starts(result, cost, b, 0):
        arcs, basis = Candidates(HeldRows(cost, Workers())), new_basis(*cost.shape)
        status, count = optimise(arcs, basis, Constraint(a, b), start, 1.0, 1e-14, 10**6)
        assert status == 0
        assert plan_cost(basis) == pytest.approx(result.cost, rel=1e-12)
        pivots.append(count)
    assert pivots[0] < pivots[1]
