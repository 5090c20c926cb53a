"""Exact transport for a batch, by the network simplex.

Undelivered mass pays a penalty, which starts small and is raised until all is delivered. A cost
far above what the solution needs therefore never enters, and cannot spoil the prices' precision.
The solve ends on a scan of all costs that finds no arc to bring in: that is its certificate.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from wassermap.arrays import Floats, Ints
from wassermap.runtime.lanes import padded
from wassermap.runtime.threads import HELPER_OPTIONS, Workers, kernel
from wassermap.transport.costs.cost_range import Survey, survey, survey_rows
from wassermap.transport.costs.row_blocks import CostRows, probed_rows
from wassermap.transport.entropic.attempt import kept_weights
from wassermap.transport.entropic.c_transform import (
    extend_columns,
    fill_left_out,
    potentials_of_rows,
)
from wassermap.transport.entropic.gibbs import dense_pass, fill_dense, row_potentials
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.sinkhorn_newton import anneal
from wassermap.transport.exact.basis import (
    PARENT,
    Tree,
    new_tree,
    plan_cost,
    plant,
    reprice,
    undelivered,
)
from wassermap.transport.exact.pricing import Candidates, pivot_on_matrix
from wassermap.transport.problem.batch import FLAWED, INFEASIBLE, STOPPED, Answers, Batch, is_small
from wassermap.transport.problem.marginals import EQUAL_MASSES

_PENALTY_GROWTH = 8
_LONGEST_SMALL = 4096  # bins on a side: past that, a good start is worth more than a compiled loop
_ROUGH_REG, _ROUGH_TOL, _ROUGH_PASSES = 1e-3, 0.02, 300
_WARM_FROM, _WARM_STEPS = 32, 14  # bins on each side; passes
_WARM_REG, _WARM_PENALTY = 0.01, 6  # of the costs' spread; of that


class Flows(NamedTuple):
    """Per item, one entry for each of the n + m bins; most plans need all but one."""

    sources: Ints
    targets: Ints
    amounts: Floats

    @classmethod
    def blank(cls, count: int, n: int, m: int) -> "Flows":
        sources, targets = np.zeros((2, count, n + m), np.int32)
        return cls(sources, targets, np.zeros((count, n + m)))


def solve_items(
    batch: Batch, items: Ints, budget: int, answers: Answers, flows: Flows, workers: Workers
) -> None:
    rounding = batch.rounding
    if is_small(*batch.costs.shape) and max(batch.costs.shape) <= _LONGEST_SMALL:

        def solve(chunk: Ints) -> None:
            _solve_small(chunk, *batch.arrays(chunk), rounding, budget, answers, flows)

        batch.in_chunks(items, solve, workers)
    else:
        for t in items:
            _solve_large(batch, t, rounding, budget, answers, flows, workers)


def _improve(arcs: Any, tree: Tree, penalty: float, most: int) -> int:
    """Make some pivots, and return how many. None means that no arc lowers the cost."""
    return arcs.improve(tree, penalty, most)


@overload(_improve, jit_options=HELPER_OPTIONS, strict=False)
def _improve_small(*_: Any) -> Any:
    return lambda arcs, tree, penalty, most: pivot_on_matrix(arcs, tree, penalty, most)


@register_jitable
def _optimise(
    arcs: Any, tree: Tree, penalty: float, spread: float, rounding: float, budget: int
) -> tuple[int, int]:
    """Pivot to the optimum. Returns the status and the number of pivots.

    Once all is delivered, a penalty of zero closes the root.
    """
    # No path through the bins can cost more than this, even with its rounding.
    decisive = min(4 * tree.root * (spread + reprice(tree, penalty)[0]), 1e304)
    pivots = 0
    while True:
        # One pivot past the budget is tried, as a solve that ends right on it is finished.
        made = _improve(arcs, tree, penalty, max(budget - pivots, 1))
        pivots += made
        if made == 0 and not penalty:
            return 0, pivots
        if pivots > budget:
            reprice(tree, penalty)
            return STOPPED, pivots
        if not penalty or undelivered(tree) <= rounding:
            penalty = 0.0
        elif penalty <= decisive:
            penalty *= _PENALTY_GROWTH
        elif made == 0:
            if undelivered(tree) > EQUAL_MASSES:
                return INFEASIBLE, pivots
            penalty = 0.0


@kernel
def _first_penalty(found: Survey, entries: int) -> float:
    """About the costs' spread if they are evenly spread, but blind to a few huge ones."""
    return min(found.finest * entries, found.spread) if found.spread else 1.0


@kernel
def solve_matrix(
    costs: Floats, a: Floats, b: Floats, tree: Tree, rounding: float, budget: int
) -> tuple[int, int]:
    """Leave a small problem's optimal plan in `tree`. Returns the status and the pivots."""
    n, m = costs.shape
    f, g = np.empty(n), np.full(padded(m), np.inf)
    found = Survey(*survey_rows(costs, np.inf, f, g))
    if found.flawed:
        return FLAWED, 0
    penalty = _first_penalty(found, n * m)
    # A start at the scale of a few huge costs would spoil the prices' precision.
    if min(n, m) >= _WARM_FROM and not found.forbidden and 0 < found.spread <= 16 * penalty:
        reg = _WARM_REG * found.spread
        _warm_start(costs, a, b, reg, f, g)
        penalty = _WARM_PENALTY * reg
    plant(tree, a, b, f, g)
    return _optimise(costs, tree, penalty, found.spread, rounding, budget)


@kernel
def _warm_start(costs: Floats, a: Floats, b: Floats, reg: float, f: Floats, g: Floats) -> None:
    """Improve f and g by a few overshooting Sinkhorn steps, which spare many pivots.

    They need not converge: any finite potentials lead to the optimum.
    """
    (n, m), width = costs.shape, len(g)
    room, scaling = np.empty((n + 2, width), np.float32), np.ones(width)
    gibbs, scratch, column_sums = room[:n], room[n:].reshape(-1), np.zeros(width)
    g[m:], lightest = -np.inf, 1e-4 * b.sum() / m
    fill_dense(costs, g, reg, gibbs)
    for step in range(_WARM_STEPS):
        dense_pass(gibbs, a, scaling, True, f, scratch, column_sums)
        for j in range(m):
            ratio = max(b[j], lightest) / (column_sums[j] * scaling[j] + 1e-300)
            further = np.sqrt(min(max(ratio, 0.5), 2.0)) if step > 1 else 1.0
            scaled = scaling[j] * ratio * further * np.sqrt(further)
            scaling[j], column_sums[j] = min(max(scaled, 1e-12), 1e12), 0
    for j in range(m):
        g[j] += reg * np.log(scaling[j] * lightest / max(b[j], lightest))
    row_potentials(costs, a, g, 0.0, f)


@kernel
def _solve_small(
    items: Ints, matrices: Floats, of_item: Ints, all_a: Floats, all_b: Floats, of_a: Ints,
    of_b: Ints, masses: Floats, rounding: float, budget: int, answers: Answers, flows: Flows,
) -> None:  # fmt: skip
    _, n, m = matrices.shape
    tree = new_tree(n, m)
    for at, t in enumerate(items):
        costs, a, b = matrices[of_item[at]], all_a[of_a[t]], all_b[of_b[t]]
        f, g = answers.f[t], answers.g[t]
        answers.status[t], answers.n_iter[t] = solve_matrix(costs, a, b, tree, rounding, budget)
        if answers.status[t] == FLAWED:
            continue
        _record(tree, a, b, t, answers, flows)
        extend_columns(costs, f, b, 0.0, g)
        extend_columns(costs.T, g, a, 0.0, f)


def _solve_large(
    batch: Batch,
    t: int,
    rounding: float,
    budget: int,
    answers: Answers,
    flows: Flows,
    workers: Workers,
) -> None:
    costs, (a, b) = batch.costs.single(t, workers), batch.marginals.item(t)
    found, _, g = survey(costs, np.inf, workers)
    if found.flawed:
        answers.status[t] = FLAWED
        return
    tree = new_tree(*costs.shape)
    f, g, penalty = _rough_start(costs, a, b, g, workers)
    plant(tree, a, b, f, g)
    answers.status[t], answers.n_iter[t] = _optimise(
        Candidates(costs, workers), tree, penalty, found.spread, rounding, budget
    )
    _record(tree, a, b, t, answers, flows)
    f, g = answers.f[t], answers.g[t]
    fill_left_out(costs, b, f, 0.0, g, workers)
    if not a.all():
        f[a == 0] = potentials_of_rows(costs, a, g, 0.0, workers)[a == 0]


def _rough_start(
    costs: CostRows, a: Floats, b: Floats, g: Floats, workers: Workers
) -> tuple[Floats, Floats, float]:
    """Potentials from a loose entropic solve, and a penalty of about their error.

    The arcs that are cheapest under them hold most of the optimal plan.
    """
    spread = _usual_spread(costs)
    reg = spread * min(_ROUGH_REG, 4 / min(costs.shape))
    gibbs, kept = LargeKernel(costs, np.float32, workers, None), kept_weights(b, _ROUGH_TOL)
    anneal(gibbs, a, kept, g, spread, reg, _ROUGH_TOL, False, _ROUGH_PASSES)
    f = potentials_of_rows(costs, a, g, 0.0, workers)
    fill_left_out(costs, b, f, 0.0, g, workers)
    return f, g, 30 * reg


def _usual_spread(costs: CostRows) -> float:
    """How far costs lie above their row's least, from some rows, leaving out huge ones."""
    rows = probed_rows(costs).astype(np.float64)
    with np.errstate(invalid="ignore"):
        above = rows - rows.min(axis=1, keepdims=True)
    above = above[(above > 0) & (above < 1e300)]
    return float(above[above / 1e6 <= np.quantile(above, 0.01)].max()) if len(above) else 1.0


@kernel
def _record(tree: Tree, a: Floats, b: Floats, t: int, answers: Answers, flows: Flows) -> None:
    n, moved, cost, error = tree.n, np.zeros(tree.root), plan_cost(tree), 0.0
    for node in range(tree.root):
        parent, amount = np.int64(tree.links[PARENT, node]), tree.flow[node]
        if parent != tree.root:
            flows.sources[t, node] = node if node < n else parent
            flows.targets[t, node] = (parent if node < n else node) - n
            flows.amounts[t, node] = amount
            moved[node] += amount
            moved[parent] += amount
    for i in range(n):
        answers.f[t, i], error = tree.price[i], error + abs(moved[i] - a[i])
    for j in range(tree.root - n):
        answers.g[t, j], error = -tree.price[n + j], error + abs(moved[n + j] - b[j])
    answers.cost[t], answers.objective[t], answers.error[t] = cost, cost, error
