"""One attempt at an item with a structure: its kernel, its start, and the measure of its plan."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import padded
from wassermap.runtime.threads import Workers
from wassermap.transport.costs import clouds
from wassermap.transport.costs.levels import Level, SortedCloud
from wassermap.transport.costs.protocols import PointPair, Structure
from wassermap.transport.costs.row_blocks import WIDE
from wassermap.transport.costs.sparse_pairs import least_in_rows, rows_of_entries
from wassermap.transport.costs.tree_walks import SQUARED
from wassermap.transport.entropic.attempt import Attempt, record, without_light_columns
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.large_kernel import DROPPED
from wassermap.transport.entropic.sinkhorn_newton import anneal, copy_into
from wassermap.transport.entropic.step_rule import AIM, ONE_STAGE_UP_TO, STAGE_RATIO, USED_COSTS
from wassermap.transport.entropic.structured.any_kernel import (
    FINELY,
    Kernel,
    add_paid,
    row_means,
    scale_rows,
)
from wassermap.transport.entropic.structured.arc_kernel import ArcKernel
from wassermap.transport.entropic.structured.grid_kernel import (
    LONGEST_AXIS,
    Grid,
    GridKernel,
    new_grid,
)
from wassermap.transport.entropic.structured.tree_kernel import TreeKernel
from wassermap.transport.problem.batch import FORBIDDEN, Solutions
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.start import Earlier, Start, resumed

COARSEST = 2**19  # pairs
_COARSE_TOL = 2e-3
SMALL_GRID = 2**19  # its size times its longest axis: one compiled call can solve it
COMPILED_FROM = 256  # items


def kernels(costs: Structure, constraint: Constraint, workers: Workers) -> tuple[Kernel, Kernel]:
    """Of the costs and of their transpose, in float64."""
    if isinstance(costs, sparse.csr_array):
        return ArcKernel(costs, np.float64, workers), ArcKernel(
            costs.T.tocsr(), np.float64, workers
        )
    if _is_separable(costs):
        return GridKernel(costs.axes, workers), GridKernel(costs.axes, workers)
    level = _level(costs, constraint, workers)
    return TreeKernel(level, np.float64), TreeKernel(level.transposed(), np.float64)


def solve_structured(
    costs: Structure, constraint: Constraint, workers: Workers, attempt: Attempt, dtype: Any,
    earlier: Earlier | None, solutions: Solutions, t: int,
) -> None:  # fmt: skip
    attempt = attempt._replace(budget=int(attempt.budget - solutions.n_iter[t]))
    n, m = len(constraint.a), len(constraint.b)
    gibbs: Any
    pair: tuple[Kernel, Kernel]
    if isinstance(costs, PointPair) and not _is_separable(costs):
        level = _level(costs, constraint, workers)
        if (
            not attempt.is_feasible
            and earlier is None
            and _is_nearly_exact(level, attempt.reg, attempt.tol)
        ):
            solutions.error[t] = np.inf  # the next attempt starts from the exact solution
            return
        pair = TreeKernel(level, np.float64), TreeKernel(level.transposed(), np.float64)
        if m > WIDE * n and not attempt.careful:  # as for a dense cost
            earlier = earlier and earlier.transposed()
            f, passes = _anneal_levels(level.transposed(), attempt, dtype, earlier, n * m)
            f = pad_potentials(level.x.in_given_order(f))
            g = scale_rows(
                pair[1], constraint.b, constraint.a, f, attempt.reg, FINELY * attempt.tol
            )[0]
        else:
            g, passes = _anneal_levels(level, attempt, dtype, earlier, n * m)
            g = level.y.in_given_order(g)
        solutions.n_iter[t] += passes
        _measure(*pair, constraint, pad_potentials(g), attempt, solutions, t)
        return
    if isinstance(costs, PointPair):
        spread = sum(np.ptp(own) ** 2 for own in costs.axes)
        start = Start(np.zeros(n), np.zeros(padded(m)), float(spread))
        longest = max(map(len, costs.axes))
        is_worth_compiling = len(solutions.status) >= COMPILED_FROM and earlier is None
        if n * longest <= SMALL_GRID and is_worth_compiling:
            _solve_small_grid(
                new_grid(costs.axes, longest), constraint, start, attempt, solutions, t
            )
            return
        gibbs = GridKernel(costs.axes, workers)
        pair = gibbs, gibbs
    elif attempt.is_feasible:
        f = least_in_rows(costs, np.zeros(m))
        above = costs.data - f[rows_of_entries(costs)]
        spread = above[above < USED_COSTS * attempt.reg].max(initial=0)
        start = Start(f, np.zeros(padded(m)), float(spread))
        gibbs = ArcKernel(costs, dtype, workers)
        pair = kernels(costs, constraint, workers)
    else:
        solutions.status[t] = FORBIDDEN
        return
    if earlier is not None:
        start = _resumed(gibbs, constraint, start, earlier, attempt.reg)
    solutions.status[t] = 0
    solutions.n_iter[t] += _anneal(gibbs, constraint, start, attempt)
    _measure(*pair, constraint, start.g, attempt, solutions, t)


def _is_separable(pair: PointPair) -> bool:
    return len(pair.axes) > 1 and max(map(len, pair.axes)) <= LONGEST_AXIS


def _level(pair: PointPair, constraint: Constraint, workers: Workers) -> Level:
    x, y = SortedCloud.of(pair.x, constraint.a), SortedCloud.of(pair.y, constraint.b)
    return Level(x, y, pair.metric, workers)


@kernel
def _solve_small_grid(
    grid: Grid, constraint: Constraint, start: Start, attempt: Attempt, solutions: Solutions, t: int
) -> None:
    solutions.n_iter[t] += _anneal(grid, constraint, start, attempt)
    _measure(grid, grid, constraint, start.g, attempt, solutions, t)


@register_jitable
def _anneal(gibbs: Any, constraint: Constraint, start: Start, attempt: Attempt) -> int:
    reg, tol, budget, careful, _ = attempt
    return anneal(
        gibbs, without_light_columns(constraint, tol), start, reg, AIM * tol, careful, budget
    )


@register_jitable
def _measure(
    gibbs: Any, turned: Any, constraint: Constraint, g: Floats, attempt: Attempt,
    solutions: Solutions, t: int,
) -> None:  # fmt: skip
    """The error includes the most that the skipped pairs could add to it."""
    a, b = constraint
    tol = FINELY * attempt.tol
    f, sums, received = scale_rows(gibbs, a, b, g, attempt.reg, tol)
    if g[: len(b)].min() == -np.inf:
        reply = scale_rows(turned, b, a, pad_potentials(f), attempt.reg, tol)[0]
        copy_into(g, np.where(g[: len(b)] == -np.inf, reply, g[: len(b)]))
        f, sums, received = scale_rows(gibbs, a, b, g, attempt.reg, tol)
    copy_into(solutions.f[t], f)
    paid = np.zeros(len(a))
    add_paid(gibbs, paid)
    record(solutions, t, constraint, g, received, (a * row_means(paid, sums)).sum())
    solutions.error[t] += 2 * DROPPED * min(tol, 1)


def _smooth_reply(gibbs: Kernel, constraint: Constraint, smooth: Floats, reg: float) -> Floats:
    """The soft c-transform, with neither side's term in reg * log."""
    a, b = constraint
    with np.errstate(divide="ignore"):
        g = pad_potentials(smooth + reg * np.log(b))
    return scale_rows(gibbs, np.ones(len(a)), b, g, reg, _COARSE_TOL)[0]


def _resumed(
    gibbs: Kernel, constraint: Constraint, cold: Start, earlier: Earlier, reg: float
) -> Start:
    return resumed(cold, earlier, _smooth_reply(gibbs, constraint, earlier.g, reg), constraint.a)


def _anneal_levels(
    level: Level, attempt: Attempt, dtype: Any, earlier: Earlier | None, pairs: int
) -> tuple[Floats, int]:
    """g in the level's order, and its passes. `pairs` is of the finest level."""
    n, m = level.shape
    x, y = level.x, level.y
    level = level._replace(x=x.as_given(), y=y.as_given())
    constraint = Constraint(x.weights, y.weights)
    gibbs = TreeKernel(level, dtype)
    start = Start(np.zeros(n), np.zeros(padded(m)), level.spread())
    if earlier is not None:
        earlier = earlier._replace(f=earlier.f[x.order], g=earlier.g[y.order])
        start = _resumed(gibbs, constraint, start, earlier, attempt.reg)
    is_near = earlier is not None and start.uncertainty <= ONE_STAGE_UP_TO * max(
        attempt.reg, _grain(level)
    )
    if n * m > COARSEST and not (is_near or attempt.careful):
        coarse = level.coarser(4 if x.points.shape[1] < 3 else 8)[0]
        reg = max(attempt.reg, _grain(coarse))
        rough = attempt._replace(reg=reg, tol=max(attempt.tol / 2, _COARSE_TOL))
        g = _anneal_levels(coarse, rough, dtype, None, pairs)[0]
        own = TreeKernel(coarse, dtype)
        f = scale_rows(own, np.ones(len(coarse.x)), coarse.y.weights, g, reg, _COARSE_TOL)[0]
        if reg == attempt.reg:
            _check_entries(own.entries / math.prod(coarse.shape) * pairs)
        between = TreeKernel(level.transposed()._replace(y=coarse.x), dtype)
        g = _smooth_reply(between, Constraint(y.weights, coarse.x.weights), f, reg)
        start = Start(start.f, pad_potentials(g), 0.999 * ONE_STAGE_UP_TO * reg / STAGE_RATIO)
    return start.g, _anneal(gibbs, constraint, start, attempt)


def _is_nearly_exact(level: Level, reg: float, tol: float) -> bool:
    """Whether the blur is too fine for a coarse start: for most points, or in the tails."""
    return reg < 4 * _grain(level) or ONE_STAGE_UP_TO * reg < 4 * _grain(level, 1 - min(tol, 0.01))


def _grain(level: Level, quantile: float = 0.5) -> float:
    """About the regulariser that blurs a point over its neighbours."""
    spacings = level.x.spacing(quantile), level.y.spacing(quantile)
    return math.prod(spacings) if level.metric == SQUARED else min(spacings) / 2


def _check_entries(entries: float) -> None:
    if entries > clouds.MOST_PAIRS:
        raise InputError(
            f"At this reg about {entries:.0e} pairs carry mass, past the limit of "
            f"{clouds.MOST_PAIRS:.0e}. Use a smaller reg, reg=0, or a subset."
        )
