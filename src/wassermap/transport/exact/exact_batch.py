"""Exact transport for a batch: each item by the solver that suits its costs."""

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.protocols import PointPair, Structure
from wassermap.transport.entropic.c_transform import extend_columns
from wassermap.transport.exact.basis import Basis, new_basis, plan_cost
from wassermap.transport.exact.flows import Flows, Optimum, marginal_error, read_basis
from wassermap.transport.exact.given_arcs import solve_sparse
from wassermap.transport.exact.multiscale import solve_clouds
from wassermap.transport.exact.network_simplex import Task, resume_matrix, solve_matrix
from wassermap.transport.exact.relaxed.by_rule import solve_dense, solve_held
from wassermap.transport.exact.staircase import solve_line
from wassermap.transport.problem.batch import INVALID, Batch, Chunk, Solutions
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.marginals import constraint_of
from wassermap.transport.problem.start import earlier_of


def solve_exact(batch: Batch, items: Ints, budget: int) -> tuple[Solutions, Flows]:
    sizes = len(batch.items), *batch.costs.shape
    solutions = Solutions.blank(*sizes)
    flows = Flows.blank(*sizes)
    relaxed = batch.relaxed

    def task(t: int) -> Task:
        return Task(batch.marginals.rounding, budget, batch.earlier(t), batch.rules(t))

    def large(t: int) -> None:
        keep(t, solve_dense(*batch.item(t), task(t)))

    def structured(t: int, costs: Structure, constraint: Constraint, workers: Workers) -> None:
        if not isinstance(costs, PointPair):
            keep(t, solve_sparse(costs, constraint, task(t), workers))
        elif costs.x.shape[1] == 1 and not relaxed:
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
        a, b = constraint = constraint_of(batch.marginals, t)
        if relaxed:
            a[:], b[:] = found.flows.marginals(len(a), len(b))
        else:
            solutions.error[t] = marginal_error(flows.part(t), constraint)

    def small(chunk: Chunk) -> None:
        (_resume_small if chunk.starts.size else _solve_small)(chunk, budget, solutions, flows)

    def small_relaxed(chunk: Chunk) -> None:
        for t, at in zip(chunk.items, chunk.of_item, strict=True):
            costs, constraint = chunk.matrices[at], constraint_of(batch.marginals, t)
            if found := solve_held(costs, constraint, task(t)):
                _fill_in_empty(costs, constraint, found.f, found.g)
            keep(t, found)

    if relaxed:
        relaxed.restore(items)
    batch.each(items, small_relaxed if relaxed else small, large, structured, is_exact=True)
    if relaxed:
        relaxed.measure(items[solutions.status[items] != INVALID], solutions, 0.0)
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
        _fill_in_empty(costs, constraint, solutions.f[t], solutions.g[t])


@kernel
def _fill_in_empty(costs: Floats, constraint: Constraint, f: Floats, g: Floats) -> None:
    extend_columns(costs, f, constraint.b, 0.0, g)
    extend_columns(costs.T, g, constraint.a, 0.0, f)
