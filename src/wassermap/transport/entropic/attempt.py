"""Entropic transport for a batch: each item is solved fast, checked, and if need be solved again.

The first attempt keeps its kernel in float32. Every answer is then recomputed from its potentials,
against all costs. An item that misses its tolerance there is solved again, with care and
in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints, aligned_empty
from wassermap.runtime.lanes import padded
from wassermap.runtime.threads import Workers, kernel
from wassermap.transport.costs.cost_range import Survey, survey, survey_rows
from wassermap.transport.costs.row_blocks import Blocks, CostRows, sweep
from wassermap.transport.entropic.c_transform import (
    extend_columns,
    fill_left_out,
    potentials_of_rows,
)
from wassermap.transport.entropic.gibbs import plan_rows, row_potentials
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.sinkhorn_newton import SmallKernel, anneal
from wassermap.transport.entropic.step_rule import AIM, USED_COSTS
from wassermap.transport.problem.batch import FLAWED, FORBIDDEN, Answers, Batch, is_small

_MUTUAL_STEPS = 5
_FLOAT32_REACHES = 5e-7
_NEGLIGIBLE = 1e-3  # of the tolerance: the total of the columns that are filled in afterwards


class Settings(NamedTuple):
    reg: float
    tol: float
    budget: int
    careful: bool
    is_feasible: bool  # known to be, although some pairs may be forbidden


def solve_items(
    batch: Batch, items: Ints, settings: Settings, answers: Answers, plans: Floats, workers: Workers
) -> None:
    """Fill in these items' answers, and their plans unless `plans` is empty."""
    precise = settings.careful or settings.tol < _FLOAT32_REACHES
    dtype = np.float64 if precise else np.float32
    n, m = batch.costs.shape
    if not is_small(n, m):
        for t in items:
            _solve_large(batch, t, settings, dtype, answers, plans[t : t + 1], workers)
        return

    def solve(chunk: Ints) -> None:
        room = aligned_empty((n + 2, padded(m)), dtype)
        _solve_small(chunk, *batch.arrays(chunk), settings, room, answers, plans)

    batch.in_chunks(items, solve, workers)


@kernel
def _solve_small(
    items: Ints, matrices: Floats, of_item: Ints, all_a: Floats, all_b: Floats, of_a: Ints,
    of_b: Ints, masses: Floats, settings: Settings, room: Floats, answers: Answers, plans: Floats,
) -> None:  # fmt: skip
    (reg, tol, budget, careful, is_feasible), (_, n, m) = settings, matrices.shape
    g, received, row_least = np.empty(padded(m)), np.empty(padded(m)), np.empty(n)
    unpolled = np.zeros(1)
    for at, t in enumerate(items):
        costs, a, b, f = matrices[of_item[at]], all_a[of_a[t]], all_b[of_b[t]], answers.f[t]
        g[:] = np.inf
        found = Survey(*survey_rows(costs, USED_COSTS * reg, row_least, g))
        answers.status[t] = _obstacle(found.flawed, found.forbidden, is_feasible)
        if answers.status[t]:
            continue
        gibbs = SmallKernel(costs, room[:n], room[n:].ravel(), unpolled)
        kept = kept_weights(b, tol)
        budget_left = budget - answers.n_iter[t]
        answers.n_iter[t] += anneal(
            gibbs, a, kept, g, found.spread, reg, AIM * tol, careful, budget_left
        )
        if g[:m].min() == -np.inf:
            row_potentials(costs, a, g, reg, f)
            extend_columns(costs, f, b, reg, g)
        received[:] = 0
        plan = plans[t] if len(plans) else plans.reshape(0, m)
        cost = plan_rows(costs, a, g, reg, masses[t], f, received, plan)
        _record(answers, t, a, b, g, received, cost)


def _solve_large(
    batch: Batch, t: int, settings: Settings, dtype: Any, answers: Answers, plans: Floats,
    workers: Workers,
) -> None:  # fmt: skip
    reg, tol, budget, careful, is_feasible = settings
    costs, (a, b), f = batch.costs.single(t, workers), batch.marginals.item(t), answers.f[t]
    found, _, g = survey(costs, USED_COSTS * reg, workers)
    answers.status[t] = _obstacle(found.flawed, found.forbidden, is_feasible)
    if answers.status[t]:
        return
    spread, has_time = found.spread, not careful and budget > 2 * _MUTUAL_STEPS
    if has_time and batch.costs.are_mutual and np.array_equal(a, b):
        g[: len(b)], spread = _mutual_start(costs, a, reg, workers), 0.0
        answers.n_iter[t] += _MUTUAL_STEPS
    gibbs = LargeKernel(costs, dtype, workers, room=plans)  # fresh memory is slow to touch
    kept, budget_left = kept_weights(b, tol), int(budget - answers.n_iter[t])
    answers.n_iter[t] += anneal(gibbs, a, kept, g, spread, reg, AIM * tol, careful, budget_left)
    del gibbs
    if g[: len(b)].min() == -np.inf:
        fill_left_out(costs, b, potentials_of_rows(costs, a, g, reg, workers), reg, g, workers)
    plan = plans.reshape(-1, len(b))
    cost, received = sweep_plan(costs, a, g, reg, batch.marginals.mass[t], f, plan, workers)
    _record(answers, t, a, b, g, received, cost)


def _mutual_start(costs: CostRows, a: Floats, reg: float, workers: Workers) -> Floats:
    """A start for a cloud against itself, where f = g, in the form that `anneal` takes.

    Averaging g with the f that it gives is quickest just where Sinkhorn's step is slowest: when
    most mass stays in place.
    """
    logs = reg * np.log(np.maximum(a, 1e-300))
    g = logs / 2
    for _ in range(_MUTUAL_STEPS):
        g = (g + potentials_of_rows(costs, a, g, reg, workers)) / 2
    return g - logs


def sweep_plan(
    costs: CostRows, a: Floats, g: Floats, reg: float, mass: float, f: Floats, plan: Floats,
    workers: Workers,
) -> tuple[float, Floats]:  # fmt: skip
    """`plan_rows` over a large matrix: the cost, and what the columns receive."""

    def work(blocks: Blocks) -> tuple[float, Floats]:
        own = np.zeros(len(g))
        each = (plan_rows(rows, a[p], g, reg, mass, f[p], own, plan[p]) for p, rows in blocks)
        return sum(each), own

    cost, received = 0.0, np.zeros(len(g))
    for own_cost, own in sweep(costs, work, workers):
        cost += own_cost
        received += own
    return cost, received


@kernel
def _obstacle(flawed: float, forbidden: float, is_feasible: bool) -> int:
    return FLAWED if flawed else FORBIDDEN if forbidden and not is_feasible else 0


@register_jitable
def kept_weights(b: Floats, tol: float) -> Floats:
    """b, padded, without weights so small that their columns would underflow in the kernel."""
    kept = np.zeros(padded(len(b)))
    _keep_above(b, _NEGLIGIBLE * min(tol, 1) / len(b), kept)
    return kept


@kernel
def _keep_above(b: Floats, smallest: float, kept: Floats) -> None:
    for j in range(len(b)):
        kept[j] = b[j] if b[j] > smallest else 0
    mass = kept.sum()
    for j in range(len(b)):
        kept[j] /= mass


@kernel
def _record(
    answers: Answers, t: int, a: Floats, b: Floats, g: Floats, received: Floats, cost: float
) -> None:
    """The objective is <f, a> + <g, received>, since reg * log P = f + g - M."""
    error, objective, sent = 0.0, 0.0, 0.0
    for j in range(len(b)):
        error, objective = error + abs(received[j] - b[j]), objective + g[j] * received[j]
        answers.g[t, j], sent = g[j], sent + received[j]
    for i in range(len(a)):
        objective += answers.f[t, i] * a[i]
    answers.cost[t], answers.objective[t], answers.error[t] = cost, objective, error + abs(1 - sent)
