"""Starts for the simplex, from rough entropic solves. They spare it most of its pivots."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.runtime.polling import poll
from wassermap.transport.costs.cost_range import CostRange
from wassermap.transport.costs.row_blocks import CostRows
from wassermap.transport.entropic.attempt import Attempt, anneal_item
from wassermap.transport.entropic.c_transform import c_transform, fill_left_out, pad_potentials
from wassermap.transport.entropic.gibbs import dense_pass, fill_dense, row_potentials
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.relaxed_steps import cold_start, new_relaxation
from wassermap.transport.entropic.step_rule import AIM
from wassermap.transport.exact.basis import Basis, exchange, find_cycle
from wassermap.transport.exact.pricing import VISITS_AT_ONCE
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import Rules
from wassermap.transport.problem.start import Earlier, Start, resumed

_ROUGH_REG = 1e-3  # of the costs' spread
_ROUGH_TOL = 0.02
_ROUGH_PASSES = 300
_FAR = 100  # times the usual range: an arc so dear would spoil the potentials' precision
_WARM_FROM = 32  # bins on each side
_WARM_STEPS = 14
_WARM_REG = 0.01  # of the costs' spread
_WARM_UNCERTAINTY = 6  # times that regulariser


class Followed(NamedTuple):
    """An earlier plan's arcs, from the leaves up, at their present costs."""

    sources: Ints
    targets: Ints
    costs: Floats
    usual_range: float


@register_jitable
def usual_range(found: CostRange, count: int) -> float:
    """About the costs' spread if they are evenly spread, but blind to a few huge ones."""
    return min(found.finest * count, found.spread) if found.spread else 1.0


@kernel
def follow(basis: Basis, plan: Followed) -> None:
    """Bring the arcs into an artificial basis. Under the earlier weights, that is the plan."""
    visits = 0
    for at, cost in enumerate(plan.costs):
        source, target = plan.sources[at], basis.n + plan.targets[at]
        if cost - basis.anchor[source] + basis.anchor[target] < _FAR * plan.usual_range:
            cycle = find_cycle(basis, source, target, False)
            exchange(basis, cycle, cost)
            visits += cycle.length
        if visits > VISITS_AT_ONCE:
            poll()
            visits = 0


@register_jitable
def small_start(
    costs: Floats, constraint: Constraint, found: CostRange, f: Floats, g: Floats
) -> Start:
    """From the rows' and the columns' least costs, f and g, which it may change."""
    spread = usual_range(found, costs.size)
    # A start at the scale of a few huge costs would spoil the potentials' precision.
    if min(costs.shape) < _WARM_FROM or found.forbidden or not 0 < found.spread <= 16 * spread:
        return Start(f, g, spread)
    reg = _WARM_REG * found.spread
    _overrelaxed_sinkhorn(costs, constraint.a, constraint.b, reg, f, g)
    return Start(f, g, _WARM_UNCERTAINTY * reg)


@kernel
def _overrelaxed_sinkhorn(
    costs: Floats, a: Floats, b: Floats, reg: float, f: Floats, g: Floats
) -> None:
    """Improve f and g by a few overshooting Sinkhorn steps.

    They need not converge: any finite potentials lead to the optimum.
    """
    n, m = costs.shape
    width = len(g)
    buffer = np.empty((n + 2, width), np.float32)
    scaling = np.ones(width)
    gibbs = buffer[:n]
    scratch = buffer[n:].reshape(-1)
    column_sums = np.zeros(width)
    g[m:] = -np.inf
    lightest = 1e-4 * b.sum() / m
    fill_dense(costs, g, reg, gibbs, f)
    for step in range(_WARM_STEPS):
        dense_pass(gibbs, a, scaling, True, f, scratch, column_sums)
        for j in range(m):
            ratio = max(b[j], lightest) / (column_sums[j] * scaling[j] + 1e-300)
            further = np.sqrt(min(max(ratio, 0.5), 2.0)) if step > 1 else 1.0
            scaled = scaling[j] * ratio * further * np.sqrt(further)
            scaling[j] = min(max(scaled, 1e-12), 1e12)
            column_sums[j] = 0
    for j in range(m):
        g[j] += reg * np.log(scaling[j] * lightest / max(b[j], lightest))
    row_potentials(costs, a, g, 0.0, f)


def large_start(
    costs: CostRows, constraint: Constraint, f: Floats, g: Floats, earlier: Earlier | None,
    rules: Rules | None,
) -> tuple[Start, Constraint]:  # fmt: skip
    """As `small_start`. The arcs that are cheapest under it hold most of the optimal plan.

    Also the marginals of its rough plan.
    """
    spread = _usual_spread(costs)
    reg = spread * min(_ROUGH_REG, 4 / min(costs.shape))
    gibbs = LargeKernel(costs, np.float32)
    start = Start(f, g, spread)
    if rules:
        start = cold_start(rules, start, False)
        reg = float(np.clip((rules[0].rho + rules[1].rho) / 4, reg / 100, reg))
    if earlier is not None:
        start = resumed(
            start, earlier, c_transform(costs, constraint.a, earlier.g, 0.0), constraint.a
        )
    likely = anneal_roughly(gibbs, constraint, start, reg, _ROUGH_TOL, _ROUGH_PASSES, rules)
    f = c_transform(costs, constraint.a, g, 0.0)
    fill_left_out(costs, constraint.b, f, 0.0, g)
    return Start(f, g, 30 * reg), likely


def anneal_roughly(
    gibbs: Any, constraint: Constraint, start: Start, reg: float, tol: float, passes: int,
    rules: Rules | None,
) -> Constraint:  # fmt: skip
    """Improve `start.g`. Returns the marginals that it found."""
    own = Constraint(constraint.a.copy(), constraint.b.copy())
    attempt = Attempt(reg, tol / AIM, passes, False, True)
    anneal_item(gibbs, own, start, attempt, passes, new_relaxation(rules, *map(len, own)))
    return own


def followed_start(costs: CostRows, a: Floats, earlier: Earlier) -> tuple[Start, Followed]:
    spread = _usual_spread(costs)
    g = np.clip(earlier.g - np.median(earlier.g), -spread, spread)
    order = np.argsort(earlier.sources, kind="stable")
    paid = np.empty(len(order))
    f = np.empty(len(a))
    padded_g = pad_potentials(g)

    def look(part: slice, rows: Floats) -> None:
        own = order[slice(*np.searchsorted(earlier.sources, (part.start, part.stop), sorter=order))]
        paid[own] = rows[earlier.sources[own] - part.start, earlier.targets[own]]
        row_potentials(rows, a[part], padded_g, 0.0, f[part])

    costs.each_block(look)
    return Start(f, g, _ROUGH_REG * spread), Followed(
        earlier.sources, earlier.targets, paid, spread
    )


def _usual_spread(costs: CostRows) -> float:
    """How far costs lie above their row's least, from some rows, leaving out huge ones."""
    rows = costs.probe().astype(np.float64)
    with np.errstate(invalid="ignore"):
        above = rows - rows.min(axis=1, keepdims=True)
    above = above[(above > 0) & (above < 1e300)]
    return float(above[above / 1e6 <= np.quantile(above, 0.01)].max()) if len(above) else 1.0
