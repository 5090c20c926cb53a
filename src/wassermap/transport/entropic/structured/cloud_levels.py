"""An attempt at clouds of few dimensions, from coarse to fine."""

import math
from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.runtime.lanes import padded
from wassermap.transport.costs import clouds
from wassermap.transport.costs.levels import Level
from wassermap.transport.costs.row_blocks import WIDE
from wassermap.transport.costs.tree_walks import SQUARED
from wassermap.transport.entropic.attempt import Attempt, anneal_item
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.relaxed_steps import cold_start, new_relaxation, relaxed_reply
from wassermap.transport.entropic.step_rule import ONE_STAGE_UP_TO, STAGE_RATIO
from wassermap.transport.entropic.structured.any_item import (
    ROUGH_TOL,
    Item,
    measure,
    resume,
    smooth_reply,
)
from wassermap.transport.entropic.structured.any_kernel import (
    FINELY,
    scale_rows,
)
from wassermap.transport.entropic.structured.tree_kernel import TreeKernel
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import Rules
from wassermap.transport.problem.start import Earlier, Start

COARSEST = 2**19  # pairs


def solve_clouds(level: Level, item: Item, attempt: Attempt, dtype: Any) -> None:
    constraint, rules, earlier, solutions, t = item
    is_first = not attempt.is_feasible
    if is_first and earlier is None and _is_nearly_exact(level, attempt.reg, attempt.tol):
        solutions.error[t] = np.inf  # the next attempt starts from the exact solution
        return
    n, m = level.shape
    a, b = constraint
    gibbs, turned = TreeKernel(level, np.float64), TreeKernel(level.transposed(), np.float64)
    if m > WIDE * n and not attempt.careful:  # as for a dense cost
        earlier = earlier and earlier.transposed()
        f, passes, found = _anneal_levels(
            level.transposed(), attempt, dtype, earlier, n * m, rules and rules[::-1]
        )
        b[:], a[:] = level.y.in_given_order(found.a), level.x.in_given_order(found.b)
        f = pad_potentials(level.x.in_given_order(f))
        g = scale_rows(turned, b, a, f, attempt.reg, FINELY * attempt.tol)[0]
    else:
        g, passes, found = _anneal_levels(level, attempt, dtype, earlier, n * m, rules)
        a[:], b[:] = level.x.in_given_order(found.a), level.y.in_given_order(found.b)
        g = level.y.in_given_order(g)
    solutions.n_iter[t] += passes
    measure(gibbs, turned, constraint, pad_potentials(g), attempt, solutions, t, rules is not None)


def _anneal_levels(
    level: Level, attempt: Attempt, dtype: Any, earlier: Earlier | None, pairs: int,
    rules: Rules | None,
) -> tuple[Floats, int, Constraint]:  # fmt: skip
    """g, its passes and the marginals, in the level's order. `pairs` is of the finest level."""
    n, m = level.shape
    x, y = level.x, level.y
    level = level._replace(x=x.as_given(), y=y.as_given())
    constraint = Constraint(x.weights.copy(), y.weights.copy())
    gibbs = TreeKernel(level, dtype)
    start = Start(np.zeros(n), np.zeros(padded(m)), level.spread())
    if rules:
        start = cold_start(rules, start, False)
    if earlier is not None:
        earlier = earlier._replace(f=earlier.f[x.order], g=earlier.g[y.order])
        start = resume(gibbs, constraint, start, earlier, attempt.reg)
    near = ONE_STAGE_UP_TO * max(attempt.reg, _grain(level))
    is_near = earlier is not None and start.uncertainty <= near
    if n * m > COARSEST and not (is_near or attempt.careful):
        coarse = level.coarser(4 if x.points.shape[1] < 3 else 8)[0]
        reg = max(attempt.reg, _grain(coarse))
        rough = attempt._replace(reg=reg, tol=max(attempt.tol / 2, ROUGH_TOL))
        g, _, (sent, received) = _anneal_levels(coarse, rough, dtype, None, pairs, rules)
        own = TreeKernel(coarse, dtype)
        f = scale_rows(own, np.ones(len(coarse.x)), received, g, reg, ROUGH_TOL)[0]
        if reg == attempt.reg:
            _check_entries(own.entries / math.prod(coarse.shape) * pairs)
        between = TreeKernel(level.transposed()._replace(y=coarse.x), dtype)
        g = smooth_reply(between, Constraint(y.weights, sent), f, reg)
        if rules:
            g = relaxed_reply(rules[1], y.weights, g, reg)
        # The first stage is the one after the coarse level's.
        start = Start(start.f, pad_potentials(g), 0.999 * ONE_STAGE_UP_TO * reg / STAGE_RATIO)
    relaxation = new_relaxation(rules, n, m)
    passes = anneal_item(gibbs, constraint, start, attempt, attempt.budget, relaxation)
    return start.g, passes, constraint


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
