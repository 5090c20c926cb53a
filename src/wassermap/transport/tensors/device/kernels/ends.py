"""The two ends of an item's solve: from the user's weights, and to the outputs.

They do the work of `unit_weights` and `masked_attempt` inside a kernel. Op by op, that would take
the host longer than a small batch takes the device.
"""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any, NamedTuple

import triton
import triton.language as tl

from wassermap.transport.tensors.device import passes
from wassermap.transport.tensors.device.kernels import work as w
from wassermap.transport.tensors.device.kernels.cost_tiles import (
    column_range,
    cost_tile,
    held_rows,
    row_range,
)
from wassermap.transport.tensors.device.kernels.work import get, put, received_by, rule

COUNTS = ["is_careful", "patience", "budget", "most_cg_steps"]  # no reason to compile anew
_NO_PARTNER = tl.constexpr(passes.FORBIDDEN / 10)
CONVERGED, STALLED, STOPPED, SUSPECT, RUNNING = map(tl.constexpr, map(int, passes.Status))


class Weights(NamedTuple):
    """The user's, with their strides. `start` is None if they are uniform."""

    start: Any
    item: Any
    step: Any


class Answers(NamedTuple):
    """The first fields of `Outputs`, with a row for each item, and its `Status`."""

    cost: Any
    objective: Any
    f: Any
    g: Any
    converged: Any
    error: Any
    n_iter: Any
    state: Any
    status: Any


@triton.jit
def _given(weights, t, at, size, dtype: tl.constexpr):
    if weights.start is None:
        values = tl.where(at < size, 1, 0)
    else:
        values = tl.load(weights.start + t * weights.item + at * weights.step, at < size, 0)
    return values.to(dtype)


@triton.jit
def _take_weights(weights, t, side, BLOCK: tl.constexpr):
    """Bring them to unit mass. Returns their mass, or NaN if they are not valid."""
    dtype: tl.constexpr = side.vectors.dtype.element_ty
    totals = tl.zeros((BLOCK,), tl.float64)
    for first in range(0, side.size, BLOCK):
        values = _given(weights, t, first + tl.arange(0, BLOCK).to(tl.int64), side.size, dtype)
        totals += tl.where(values >= 0, values, float("nan"))
    mass = tl.sum(totals)
    for first in range(0, side.size, BLOCK):
        at = first + tl.arange(0, BLOCK).to(tl.int64)
        shares = _given(weights, t, at, side.size, tl.float64) / mass
        logarithms = tl.maximum(tl.log(shares), w.LOG_OF_ZERO)
        put(side, w.WEIGHT, at, shares)
        put(side, w.LOG_WEIGHT, at, logarithms)
        put(side, w.SHIFT + w.TRIAL, at, logarithms)
        put(side, w.BASE, at, tl.zeros((BLOCK,), dtype))
    return tl.where((mass > 0) & (mass.to(dtype) < float("inf")), mass, float("nan"))


@triton.jit
def _spread(x, y, t, reg, TILING: tl.constexpr):
    """Of one tile's worth of costs, from all over the matrix."""
    i = row_range(TILING) * x.size // TILING.rows
    j = column_range(0, TILING) * y.size // TILING.columns
    costs = cost_tile(x, y, held_rows(x, t, i, TILING), t, i, j, TILING)
    above = costs - tl.min(costs, 1, keep_dims=True)
    return tl.max(tl.where(above < rule.USED_COSTS * reg, above, 0))


@triton.jit
def start(
    x, y, a, b, t, rows, columns, numbers, last_reg, tol, allowed, is_careful, patience, budget,
    most_cg_steps, BLOCK: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """The masses may differ by the share `allowed`."""
    mass = _take_weights(a, t, rows, BLOCK)
    other = _take_weights(b, t, columns, BLOCK)
    if a.start is None:
        mass = tl.full((), 1, tl.float64) if b.start is None else other
    if a.start is None or b.start is None:
        other = mass
    reg = tl.full((), last_reg, tl.float64)
    spread = _spread(x, y, t, reg, TILING)
    stage = 0
    while reg * rule.ONE_STAGE_UP_TO < spread:
        reg *= rule.STAGE_RATIO
        stage += 1
    for name in tl.static_range(w.NUMBERS):
        tl.store(numbers + name, 0)
    tl.debug_barrier()
    tl.store(numbers + w.MASS, mass)
    tl.store(numbers + w.IS_VALID, (tl.abs(mass - other) <= allowed * mass).to(tl.int32))
    tl.store(numbers + w.LAST_TOL, tl.full((), tol, tl.float64) * rule.AIM)
    tl.store(numbers + w.IS_CAREFUL, is_careful)
    tl.store(numbers + w.PATIENCE, patience)
    tl.store(numbers + w.BUDGET, budget)
    tl.store(numbers + w.MOST_CG_STEPS, most_cg_steps)
    tl.store(numbers + w.PHASE, w.FIRST)
    tl.store(numbers + w.STAGE, stage)
    tl.store(numbers + w.REG, reg)
    tl.debug_barrier()


@triton.jit
def _final_shift(side, at, IS_COLUMNS: tl.constexpr):
    """The steps may leave a light column's shift behind, as it hardly shows in the error."""
    shift = get(side, w.SHIFT, at)
    if IS_COLUMNS:
        scaled = get(side, w.LOG_WEIGHT, at) - get(side, w.FOUND, at)
        shift = tl.where(get(side, w.WEIGHT, at) > rule.NEGLIGIBLE, shift, scaled)
    return shift


@triton.jit
def _potential(side, at, reg, IS_COLUMNS: tl.constexpr):
    return get(side, w.BASE, at) + reg * _final_shift(side, at, IS_COLUMNS)


@triton.jit
def _write_side(
    side, state, layer, potentials, reg, lift, IS_COLUMNS: tl.constexpr, BLOCK: tl.constexpr
):
    for first in range(0, side.size, BLOCK):
        at = first + tl.arange(0, BLOCK)
        tl.store(state + at, get(side, w.BASE, at), at < side.size)
        tl.store(state + layer + at, _final_shift(side, at, IS_COLUMNS), at < side.size)
        tl.store(potentials + at, _potential(side, at, reg, IS_COLUMNS) + lift, at < side.size)


@triton.jit
def finish(answers, t, rows, columns, numbers, BLOCK: tl.constexpr):
    """The sums are in float64. The objective is <f, a> + <g, received>, as on the CPU."""
    reg = tl.load(numbers + w.REG)
    mass = tl.load(numbers + w.MASS)
    paid = tl.zeros((BLOCK,), tl.float64)
    of_f = paid
    of_g = paid
    errors = paid
    surplus = paid
    of_surplus = paid
    lonely = tl.zeros((BLOCK,), tl.int32)
    for first in range(0, tl.maximum(rows.size, columns.size), BLOCK):
        at = first + tl.arange(0, BLOCK)
        a = get(rows, w.WEIGHT, at)
        b = get(columns, w.WEIGHT, at)
        g = _potential(columns, at, reg, True)
        more = received_by(columns, at, 0) - b
        paid += a * get(rows, w.FOUND, at)
        of_f += a * _potential(rows, at, reg, False)
        of_g += b * g
        errors += tl.abs(more)
        surplus += more
        of_surplus += more * g
        log_sum = tl.minimum(-w.drift(rows, at), get(columns, w.FOUND, at))
        lonely += (log_sum < _NO_PARTNER).to(tl.int32)
    cost = tl.sum(paid)
    error = tl.sum(errors)
    mean_f = tl.sum(of_f)
    mean_g = tl.sum(of_g)
    # The surplus sums to zero but for rounding, which a constant in g would magnify.
    objective = mean_f + mean_g + tl.sum(of_surplus) - mean_g * tl.sum(surplus)
    lift = reg * tl.log(mass)

    size = rows.size + columns.size
    state = answers.state + t * 2 * size
    gap = mean_f - mean_g
    _write_side(rows, state, size, answers.f + t * rows.size, reg, (lift - gap) / 2, False, BLOCK)
    g = answers.g + t * columns.size
    _write_side(columns, state + rows.size, size, g, reg, (lift + gap) / 2, True, BLOCK)

    budget = tl.load(numbers + w.BUDGET)
    spent = tl.minimum(tl.load(numbers + w.SPENT), budget)
    has_converged = error * rule.AIM <= tl.load(numbers + w.LAST_TOL)
    is_finite = tl.abs(objective + cost + error) < float("inf")
    is_valid = (tl.load(numbers + w.IS_VALID) > 0) & is_finite & (tl.sum(lonely) == 0)
    status = tl.where(has_converged, CONVERGED, tl.where(spent < budget, STALLED, STOPPED))
    tl.store(answers.cost + t, mass * cost)
    tl.store(answers.objective + t, mass * (objective + lift))
    tl.store(answers.converged + t, has_converged)
    tl.store(answers.error + t, error)
    tl.store(answers.n_iter + t, spent.to(tl.int64))
    tl.store(answers.status + t, tl.where(is_valid, status, SUSPECT))
