"""Exact transport for a batch: each item by the solver that suits its costs."""

from functools import partial

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.cost_range import range_of_blocks
from wassermap.transport.costs.protocols import PointPair, Structure
from wassermap.transport.costs.row_blocks import WIDE, CostRows
from wassermap.transport.entropic.c_transform import c_transform, extend_columns, fill_left_out
from wassermap.transport.exact.arc_lists import Candidates
from wassermap.transport.exact.basis import Basis, new_basis, plan_cost
from wassermap.transport.exact.dense_scan import scan_matrix
from wassermap.transport.exact.flows import Flows, Optimum, marginal_error, read_basis
from wassermap.transport.exact.given_arcs import solve_sparse
from wassermap.transport.exact.multiscale import solve_clouds
from wassermap.transport.exact.network_simplex import Task, resume_matrix, solve_large, solve_matrix
from wassermap.transport.exact.staircase import solve_line
from wassermap.transport.exact.warm_starts import followed_start, large_start
from wassermap.transport.problem.batch import INVALID, Batch, Chunk, Solutions
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.marginals import constraint_of
from wassermap.transport.problem.start import earlier_of


def solve_exact(batch: Batch, items: Ints, budget: int) -> tuple[Solutions, Flows]:
    sizes = len(batch.items), *batch.costs.shape
    solutions = Solutions.blank(*sizes)
    flows = Flows.blank(*sizes)

    def task(t: int) -> Task:
        return Task(batch.marginals.rounding, budget, batch.earlier(t))

    def large(t: int) -> None:
        keep(t, _solve_dense(*batch.item(t), task(t)))

    def structured(t: int, costs: Structure, constraint: Constraint, workers: Workers) -> None:
        if not isinstance(costs, PointPair):
            keep(t, solve_sparse(costs, constraint, task(t), workers))
        elif costs.x.shape[1] == 1:
            keep(t, solve_line(costs, constraint))
        else:
            keep(t, solve_clouds(costs, constraint, task(t), workers))

    def keep(t: int, found: Optimum | None) -> None:
        if found is None:
            solutions.status[t] = INVALID
            return
        solutions.status[t], solutions.n_iter[t], solutions.cost[t] = found[:3]
        solutions.f[t], solutions.g[t] = found.f, found.g
        for whole, part in zip(flows, found.flows, strict=True):
            whole[t, : len(part)] = part
        solutions.error[t] = marginal_error(flows.part(t), constraint_of(batch.marginals, t))

    def small(chunk: Chunk) -> None:
        (_resume_small if chunk.starts.size else _solve_small)(chunk, budget, solutions, flows)

    batch.each(items, small, large, structured, is_exact=True)
    solutions.objective[:] = solutions.cost
    return solutions, flows


@kernel
def _solve_small(chunk: Chunk, budget: int, solutions: Solutions, flows: Flows) -> None:
    basis = new_basis(*chunk.matrices.shape[1:])
    for at, t in enumerate(chunk.items):
        costs = chunk.matrices[chunk.of_item[at]]
        constraint = constraint_of(chunk.marginals, t)
        outcome = solve_matrix(costs, constraint, basis, chunk.marginals.rounding, budget)
        _record(costs, basis, constraint, outcome, t, solutions, flows)


@kernel
def _resume_small(chunk: Chunk, budget: int, solutions: Solutions, flows: Flows) -> None:
    n, m = chunk.matrices.shape[1:]
    basis = new_basis(n, m)
    for at, t in enumerate(chunk.items):
        costs = chunk.matrices[chunk.of_item[at]]
        constraint = constraint_of(chunk.marginals, t)
        earlier = earlier_of(chunk.starts, t, n)
        outcome = resume_matrix(costs, constraint, basis, chunk.marginals.rounding, budget, earlier)
        _record(costs, basis, constraint, outcome, t, solutions, flows)


@kernel
def _record(
    costs: Floats, basis: Basis, constraint: Constraint, outcome: tuple[int, int], t: int,
    solutions: Solutions, flows: Flows,
) -> None:  # fmt: skip
    solutions.status[t], solutions.n_iter[t] = outcome
    if solutions.status[t] != INVALID:
        own = Flows(flows.sources[t], flows.targets[t], flows.amounts[t])
        read_basis(basis, solutions.f[t], solutions.g[t], own)
        solutions.cost[t] = plan_cost(basis)
        solutions.error[t] = marginal_error(own, constraint)
        extend_columns(costs, solutions.f[t], constraint.b, 0.0, solutions.g[t])
        extend_columns(costs.T, solutions.g[t], constraint.a, 0.0, solutions.f[t])


def _solve_dense(costs: CostRows, constraint: Constraint, task: Task) -> Optimum | None:
    """None if a cost is not valid."""
    n, m = costs.shape
    a, b = constraint
    if m > WIDE * n:
        turned = task._replace(earlier=task.earlier and task.earlier.transposed())
        found = _solve_dense(costs.columns(np.arange(m)), Constraint(b, a), turned)
        return found and found.transposed()
    extent, f, g = range_of_blocks(costs, np.inf)
    if extent.invalid:
        return None
    if earlier := task.exact_earlier:
        start, followed = followed_start(costs, a, earlier)
    else:
        start, followed = large_start(costs, constraint, f, g, task.earlier), None
    candidates = Candidates((n, m), partial(scan_matrix, costs))
    found = solve_large(candidates, constraint, start, extent.spread, task, followed)
    fill_left_out(costs, b, found.f, 0.0, found.g)
    if not a.all():
        found.f[a == 0] = c_transform(costs, a, found.g, 0.0)[a == 0]
    return found
