"""One item's solve under the task's rules, or under none."""

from functools import partial

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.cost_range import range_of_blocks
from wassermap.transport.costs.dense import HeldRows
from wassermap.transport.costs.row_blocks import WIDE, CostRows
from wassermap.transport.entropic.c_transform import c_transform, fill_left_out
from wassermap.transport.exact.arc_lists import Candidates
from wassermap.transport.exact.basis import new_basis, set_artificial_basis
from wassermap.transport.exact.dense_scan import scan_matrix
from wassermap.transport.exact.flows import Optimum
from wassermap.transport.exact.network_simplex import Task, optimise, solve_large, solve_matrix
from wassermap.transport.exact.relaxed import spare_bins
from wassermap.transport.exact.relaxed.forest import optimise_forest
from wassermap.transport.exact.warm_starts import Followed, followed_start, large_start
from wassermap.transport.problem.batch import INVALID
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.start import Start


def solve_held(costs: Floats, constraint: Constraint, task: Task) -> Optimum | None:
    """A small matrix. None if a cost is not valid."""
    if task.is_unbalanced:
        return solve_dense(HeldRows(costs, Workers(1)), constraint, task)
    whole, weights, rounding = costs, constraint, task.rounding
    if task.rules and task.is_partial:
        whole = spare_bins.spare_matrix(costs)
        weights = spare_bins.spare_weights(constraint, task.rules)
        rounding *= float(weights.a.sum())
    basis = new_basis(*whole.shape)
    status, pivots = solve_matrix(whole, weights, basis, rounding, task.budget)
    if status == INVALID:
        return None
    found = Optimum.of(basis, status, pivots)
    if not task.is_partial:
        return found
    found = spare_bins.without_spares(found)
    sources, targets, amounts = found.flows
    return found._replace(cost=float(amounts @ costs[sources, targets]))


def solve_dense(costs: CostRows, constraint: Constraint, task: Task) -> Optimum | None:
    """None if a cost is not valid."""
    n, m = costs.shape
    a, b = constraint
    if m > WIDE * n:
        found = solve_dense(costs.columns(np.arange(m)), Constraint(b, a), task.transposed())
        return found and found.transposed()
    extent, f, g = range_of_blocks(costs, np.inf)
    if extent.invalid:
        return None
    if earlier := task.exact_earlier:
        start, followed = followed_start(costs, a, earlier)
    else:
        start, likely = large_start(costs, constraint, f, g, task.earlier, task.rules)
        task, followed = task._replace(likely=likely), None
    candidates = Candidates((n, m), partial(scan_matrix, costs))
    found = solve_listed(candidates, constraint, start, extent.spread, task, followed)
    fill_left_out(costs, b, found.f, 0.0, found.g)
    if not a.all():
        found.f[a == 0] = c_transform(costs, a, found.g, 0.0)[a == 0]
    return found


def solve_listed(
    arcs: Candidates, constraint: Constraint, start: Start, spread: float, task: Task,
    followed: Followed | None = None,
) -> Optimum:  # fmt: skip
    if task.rules and task.is_partial:
        weights = spare_bins.spare_weights(constraint, task.rules)
        for rough in start.f, start.g:  # the spare arcs' costs differ from the others by that
            spread += np.abs(rough[np.isfinite(rough)]).max(initial=0)
        start = spare_bins.spare_start(start, constraint, task.rules)
        task = task._replace(rounding=task.rounding * float(weights.a.sum()))
        found = solve_large(spare_bins.spare_candidates(arcs), weights, start, spread, task)
        return spare_bins.without_spares(found)
    if task.rules and task.likely and task.is_unbalanced:
        basis = new_basis(*arcs.shape)
        a, b = (
            np.where(own > 0, np.maximum(likely, 1e-200), 0)
            for own, likely in zip(constraint, task.likely, strict=True)
        )
        set_artificial_basis(basis, a / a.sum(), b / b.sum(), start.f, start.g)
        pivots = optimise(arcs, basis, start.uncertainty, spread, task.rounding, task.budget)[1]
        return optimise_forest(arcs, basis, constraint, task.rules, spread, pivots, task.budget)
    return solve_large(arcs, constraint, start, spread, task, followed)
