"""Exact transport for a batch, by the network simplex.

Undelivered mass pays a penalty, which starts small and is raised until all is delivered. A cost
far above what the solution needs therefore never enters, and cannot spoil the potentials'
precision. The solve ends on a scan of all costs that finds no arc to bring in: its certificate.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import compiled_form, kernel
from wassermap.runtime.lanes import padded
from wassermap.transport.costs.cost_range import CostRange, range_of_blocks, range_of_rows
from wassermap.transport.entropic.c_transform import c_transform, extend_columns, fill_left_out
from wassermap.transport.exact.basis import (
    PARENT,
    Basis,
    new_basis,
    plan_cost,
    set_artificial_basis,
    undelivered,
    update_potentials,
)
from wassermap.transport.exact.flows import Flows
from wassermap.transport.exact.pricing import Candidates, pivot_on_matrix
from wassermap.transport.exact.warm_starts import large_start, small_start
from wassermap.transport.problem.batch import INFEASIBLE, INVALID, STOPPED, Batch, Chunk, Solutions
from wassermap.transport.problem.constraint import Constraint, column_error
from wassermap.transport.problem.marginals import constraint_of
from wassermap.transport.problem.start import Start
from wassermap.transport.problem.weights import EQUAL_MASSES

_PENALTY_GROWTH = 8


def solve_exact(batch: Batch, items: Ints, budget: int) -> tuple[Solutions, Flows]:
    sizes = len(batch.items), *batch.costs.shape
    solutions = Solutions.blank(*sizes)
    flows = Flows.blank(*sizes)
    batch.each(
        items,
        lambda chunk: _solve_small(chunk, budget, solutions, flows),
        lambda t: _solve_large(batch, t, budget, solutions, flows),
        is_exact=True,
    )
    return solutions, flows


def _improve(arcs: Any, basis: Basis, penalty: float, most: int) -> int:
    """Make some pivots, and return how many. None means that no arc lowers the cost."""
    return arcs.improve(basis, penalty, most)


@compiled_form(_improve)
def _improve_small(arcs: Any, basis: Basis, penalty: float, most: int) -> int:
    return pivot_on_matrix(arcs, basis, penalty, most)


@register_jitable
def optimise(
    arcs: Any, basis: Basis, constraint: Constraint, start: Start, spread: float, rounding: float,
    budget: int,
) -> tuple[int, int]:  # fmt: skip
    """Pivot to the optimum. Returns the status and the number of pivots.

    Once all but `rounding` is delivered, a penalty of zero closes the root.
    """
    set_artificial_basis(basis, constraint.a, constraint.b, start.f, start.g)
    penalty = start.uncertainty
    rounding += 1e-16 * basis.root  # each pivot through a busy bin rounds its flow once more
    # No path through the bins can cost more than this, even with its rounding.
    decisive = min(4 * basis.root * (spread + update_potentials(basis, penalty)[0]), 1e304)
    pivots = 0
    while True:
        # One pivot past the budget is tried, as a solve that ends right on it is finished.
        made = _improve(arcs, basis, penalty, max(budget - pivots, 1))
        pivots += made
        if made == 0 and not penalty:
            return 0, pivots
        if pivots > budget:
            update_potentials(basis, penalty)
            return STOPPED, pivots
        if not penalty or undelivered(basis) <= rounding:
            penalty = 0.0
        elif penalty <= decisive:
            penalty *= _PENALTY_GROWTH
        elif made == 0:
            if undelivered(basis) > EQUAL_MASSES:
                return INFEASIBLE, pivots
            penalty = 0.0


@kernel
def solve_matrix(
    costs: Floats, constraint: Constraint, basis: Basis, rounding: float, budget: int
) -> tuple[int, int]:
    """Leave a small problem's optimal plan in `basis`. Returns the status and the pivots."""
    n, m = costs.shape
    f, g = np.empty(n), np.full(padded(m), np.inf)
    found = CostRange(*range_of_rows(costs, np.inf, f, g))
    if found.invalid:
        return INVALID, 0
    start = small_start(costs, constraint, found, f, g)
    return optimise(costs, basis, constraint, start, found.spread, rounding, budget)


@kernel
def _solve_small(chunk: Chunk, budget: int, solutions: Solutions, flows: Flows) -> None:
    basis = new_basis(*chunk.matrices.shape[1:])
    for at, t in enumerate(chunk.items):
        costs = chunk.matrices[chunk.of_item[at]]
        constraint = constraint_of(chunk.marginals, t)
        outcome = solve_matrix(costs, constraint, basis, chunk.marginals.rounding, budget)
        solutions.status[t], solutions.n_iter[t] = outcome
        if solutions.status[t] != INVALID:
            _record(basis, constraint, t, solutions, flows)
            extend_columns(costs, solutions.f[t], constraint.b, 0.0, solutions.g[t])
            extend_columns(costs.T, solutions.g[t], constraint.a, 0.0, solutions.f[t])


def _solve_large(batch: Batch, t: int, budget: int, solutions: Solutions, flows: Flows) -> None:
    costs, constraint = batch.item(t)
    found, f, g = range_of_blocks(costs, np.inf)
    if found.invalid:
        solutions.status[t] = INVALID
        return
    basis = new_basis(*costs.shape)
    start = large_start(costs, constraint, f, g)
    solutions.status[t], solutions.n_iter[t] = optimise(
        Candidates(costs), basis, constraint, start, found.spread, batch.marginals.rounding, budget
    )
    _record(basis, constraint, t, solutions, flows)
    a, b = constraint
    f, g = solutions.f[t], solutions.g[t]
    fill_left_out(costs, b, f, 0.0, g)
    if not a.all():
        f[a == 0] = c_transform(costs, a, g, 0.0)[a == 0]


@kernel
def _record(
    basis: Basis, constraint: Constraint, t: int, solutions: Solutions, flows: Flows
) -> None:
    n = basis.n
    moved = np.zeros(basis.root)
    for node in range(basis.root):
        parent = np.int64(basis.links[PARENT, node])
        if parent != basis.root:
            flows.sources[t, node] = node if node < n else parent
            flows.targets[t, node] = (parent if node < n else node) - n
            flows.amounts[t, node] = basis.flow[node]
            moved[node] += basis.flow[node]
            moved[parent] += basis.flow[node]
    error = column_error(constraint, moved[n:], moved[n:])
    for i in range(n):
        solutions.f[t, i] = basis.potential[i]
        error += abs(moved[i] - constraint.a[i])
    for j in range(basis.root - n):
        solutions.g[t, j] = -basis.potential[n + j]
    solutions.cost[t] = solutions.objective[t] = plan_cost(basis)
    solutions.error[t] = error
