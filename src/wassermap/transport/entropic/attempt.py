"""One attempt at entropic problems under dense costs: solve fast, then check against all costs.

A first attempt keeps its kernel in float32. Every answer is recomputed from its potentials, so an
item that misses its tolerance is known, and can be tried again with care and in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, aligned_empty
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import padded
from wassermap.transport.costs.cost_range import CostRange, range_of_blocks, range_of_rows
from wassermap.transport.costs.row_blocks import WIDE, CostRows
from wassermap.transport.entropic.c_transform import (
    c_transform,
    extend_columns,
    fill_left_out,
    pad_potentials,
)
from wassermap.transport.entropic.gibbs import copy_into, plan_rows, row_potentials
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.plans import plan_blocks
from wassermap.transport.entropic.relaxed_steps import LIGHT, cold_start, new_relaxation
from wassermap.transport.entropic.sinkhorn_newton import anneal, small_kernel
from wassermap.transport.entropic.step_rule import AIM, USED_COSTS
from wassermap.transport.problem.batch import FORBIDDEN, INVALID, Batch, Chunk, Solutions
from wassermap.transport.problem.constraint import Constraint, column_error
from wassermap.transport.problem.marginals import constraint_of
from wassermap.transport.problem.relaxation import Rules, rules_of
from wassermap.transport.problem.start import Start, earlier_of, resumed

_MUTUAL_STEPS = 5


class Attempt(NamedTuple):
    reg: float
    tol: float
    budget: int
    careful: bool
    is_feasible: bool  # known to be, although some pairs may be forbidden


def kernel_buffer(chunk: Chunk, dtype: Any) -> Floats:
    _, n, m = chunk.matrices.shape
    return aligned_empty((n + 2, padded(m)), dtype)


@kernel
def solve_small(
    chunk: Chunk, attempt: Attempt, buffer: Floats, solutions: Solutions, plans: Floats,
    relaxation: Any, rules: Any,
) -> None:  # fmt: skip
    """`rules` is the batch's table of them, if there is a `relaxation`."""
    reg, _, budget, careful, is_feasible = attempt
    m = chunk.matrices.shape[2]
    g = np.empty(padded(m))
    received = np.empty(padded(m))
    unpolled = np.zeros(1)
    for at, t in enumerate(chunk.items):
        costs = chunk.matrices[chunk.of_item[at]]
        a, b = constraint = constraint_of(chunk.marginals, t)
        f = solutions.f[t]
        g[:] = np.inf
        found = CostRange(*range_of_rows(costs, USED_COSTS * reg, f, g))
        solutions.status[t] = _obstacle(found, is_feasible)
        if solutions.status[t]:
            continue
        start = Start(f, g, found.spread)
        if relaxation is not None:
            copy_into(relaxation.table.reshape(-1), rules[t].reshape(-1))
            start = cold_start(rules_of(rules, t), start, found.forbidden > 0)
        if chunk.starts.size and not careful:
            earlier = earlier_of(chunk.starts, t, len(a))
            row_potentials(costs, a, pad_potentials(earlier.g), 0.0, f)
            start = resumed(start, earlier, f, a)
        solutions.n_iter[t] += anneal_item(
            small_kernel(costs, buffer, f, unpolled), constraint, start, attempt,
            budget - solutions.n_iter[t], relaxation,
        )  # fmt: skip
        if g[:m].min() == -np.inf:
            row_potentials(costs, a, g, reg, f)
            extend_columns(costs, f, b, reg, g)
        received[:] = 0
        plan = plans[t] if len(plans) else plans.reshape(0, m)
        cost = plan_rows(costs, a, g, reg, chunk.marginals.mass[t], f, received, plan)
        record(solutions, t, constraint, g, received, cost, relaxation is not None)


def solve_large(
    batch: Batch, t: int, attempt: Attempt, dtype: Any, solutions: Solutions, plans: Floats
) -> None:
    reg, _, budget, careful, is_feasible = attempt
    costs, constraint = batch.item(t)
    a, b = constraint
    found, f, g = range_of_blocks(costs, USED_COSTS * reg)
    solutions.status[t] = _obstacle(found, is_feasible)
    if solutions.status[t]:
        return
    start = Start(f, g, found.spread)
    rules = batch.rules(t)
    if rules:
        start = cold_start(rules, start, found.forbidden > 0)
    has_time = not (careful or rules) and budget > 2 * _MUTUAL_STEPS
    if not careful and (earlier := batch.earlier(t)):
        start = resumed(start, earlier, c_transform(costs, a, earlier.g, 0.0), a)
    elif has_time and batch.costs.are_mutual and np.array_equal(a, b):
        start = _mutual_start(costs, a, reg)
        solutions.n_iter[t] += _MUTUAL_STEPS
    g, passes = _anneal_large(
        costs, constraint, start, attempt, budget - solutions.n_iter[t], dtype, plans, rules
    )
    solutions.n_iter[t] += passes
    if g[: len(b)].min() == -np.inf:
        fill_left_out(costs, b, c_transform(costs, a, g, reg), reg, g)
    plan = plans.reshape(-1, len(b))
    cost, received = plan_blocks(costs, a, g, reg, batch.marginals.mass[t], solutions.f[t], plan)
    record(solutions, t, constraint, g, received, cost, rules is not None)


def _anneal_large(
    costs: CostRows, constraint: Constraint, start: Start, attempt: Attempt, budget: int,
    dtype: Any, buffer: Floats, rules: Rules | None,
) -> tuple[Floats, int]:  # fmt: skip
    """Returns g and the passes. The steps' vectors should be over the side with fewer bins."""
    reg, _, _, careful, _ = attempt
    n, m = costs.shape
    if m > WIDE * n and not careful:
        turned = costs.columns(np.arange(m))
        f = pad_potentials(c_transform(costs, constraint.a, start.g, 0.0))
        start = Start(start.g[:m], f, start.uncertainty)
        f, passes = _anneal_large(
            turned, Constraint(*constraint[::-1]), start, attempt, budget, dtype, buffer,
            rules and rules[::-1],
        )  # fmt: skip
        return pad_potentials(c_transform(turned, constraint.b, f, reg)), passes
    gibbs = LargeKernel(costs, dtype, buffer)  # fresh memory is slow to touch
    relaxation = new_relaxation(rules, n, m)
    return start.g, anneal_item(gibbs, constraint, start, attempt, int(budget), relaxation)


@register_jitable
def anneal_item(
    gibbs: Any, constraint: Constraint, start: Start, attempt: Attempt, budget: int, relaxation: Any
) -> int:
    """`anneal` from the item's own weights, over which a `relaxation` writes the marginals."""
    reg, tol, _, careful, _ = attempt
    kept = without_light_columns(constraint, tol)
    if relaxation is not None:
        relaxation.begin(constraint, tol)
    passes = anneal(gibbs, kept, start, reg, AIM * tol, careful, budget, relaxation)
    if relaxation is not None:
        relaxation.finish(kept.b, constraint)
    return passes


def _mutual_start(costs: CostRows, a: Floats, reg: float) -> Start:
    """For a cloud against itself, where f = g.

    Averaging g with the f that it gives is quickest just where Sinkhorn's step is slowest: when
    most mass stays in place.
    """
    logs = reg * np.log(np.maximum(a, 1e-300))
    g = logs / 2
    for _ in range(_MUTUAL_STEPS):
        g = (g + c_transform(costs, a, g, reg)) / 2
    return Start(g, pad_potentials(g - logs), 0.0)


@kernel
def _obstacle(found: CostRange, is_feasible: bool) -> int:
    return INVALID if found.invalid else FORBIDDEN if found.forbidden and not is_feasible else 0


@register_jitable
def without_light_columns(constraint: Constraint, tol: float) -> Constraint:
    """With b padded, and zero where its columns would underflow in the kernel."""
    a, b = constraint
    kept = np.zeros(padded(len(b)))
    _keep_above(b, LIGHT * min(tol, 1) / len(b), kept)
    return Constraint(a, kept)


@kernel
def _keep_above(b: Floats, smallest: float, kept: Floats) -> None:
    for j in range(len(b)):
        kept[j] = b[j] if b[j] > smallest else 0
    mass = kept.sum()
    for j in range(len(b)):
        kept[j] /= mass


@kernel
def record(
    solutions: Solutions, t: int, constraint: Constraint, g: Floats, received: Floats, cost: float,
    is_relaxed: bool,
) -> None:  # fmt: skip
    """The objective is <f, a> + <g, received>, since reg * log P = f + g - M.

    A relaxed item keeps what its columns receive as their marginal, for its rule to judge.
    """
    objective = sent = 0.0
    for j in range(len(constraint.b)):
        objective += g[j] * received[j]
        sent += received[j]
        solutions.g[t, j] = g[j]
        if is_relaxed and constraint.b[j]:
            constraint.b[j] = max(received[j], 1e-300)
    for i in range(len(constraint.a)):
        objective += solutions.f[t, i] * constraint.a[i]
    solutions.cost[t] = cost
    solutions.objective[t] = objective
    solutions.error[t] = column_error(constraint, received, received) + abs(1 - sent) * (
        not is_relaxed
    )
