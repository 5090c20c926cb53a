"""A small item's whole solve inside one program, which stops by itself.

A tile holds whole rows, so one exponential for each entry serves both halves of a pass. Its shape
is (layers, threads): a few neighbouring threads share a row, and each has a column in every layer.
"""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl

from wassermap.transport.tensors.device.kernels import ends, steps
from wassermap.transport.tensors.device.kernels import work as w
from wassermap.transport.tensors.device.kernels.cost_tiles import (
    LOG2_E,
    cost_tile,
    exponents_of,
    fma,
)
from wassermap.transport.tensors.device.kernels.work import get, put

_UNDERFLOWN = tl.constexpr(1e-35)


@triton.jit(do_not_specialize=ends.COUNTS)
def solve_small(
    x, y, work, answers, a, b, reg: tl.float64, tol: tl.float64, allowed, is_careful, patience,
    budget, most_cg_steps, SAMPLE: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    t = tl.program_id(0).to(tl.int64)
    rows, columns, numbers = w.of_item(work, t, x.size, y.size)
    ends.start(
        x, y, a, b, t, rows, columns, numbers, reg, tol, allowed, is_careful, patience, budget,
        most_cg_steps, TILING.columns, SAMPLE,
    )  # fmt: skip
    phase = tl.full((), w.FIRST, tl.int32)
    while phase != w.DONE:
        _pass(x, y, t, rows, columns, numbers, phase == w.PRODUCT, TILING)
        phase = steps.advance(rows, columns, numbers, TILING.columns)
    _last_pass(x, y, t, rows, columns, numbers, TILING)
    ends.finish(answers, t, rows, columns, numbers, TILING.columns)


@triton.jit(do_not_specialize=["most"])
def solve_small_hessian(x, y, work, reg: tl.float64, ridge, goal, most, TILING: tl.constexpr):
    t = tl.program_id(0).to(tl.int64)
    rows, columns, numbers = w.of_item(work, t, x.size, y.size)
    steps.pose_hessian(columns, numbers, reg, ridge, goal, most, TILING.columns)
    goes_on = most > 0
    while goes_on:
        _pass(x, y, t, rows, columns, numbers, True, TILING)
        goes_on = steps.cg_step(columns, numbers, TILING.columns)
        tl.debug_barrier()


@triton.jit
def _places(TILING: tl.constexpr):
    """Each thread's row, and its columns."""
    thread = tl.arange(0, TILING.rows * TILING.lanes)[None, :]
    j = tl.arange(0, TILING.columns // TILING.lanes)[:, None] * TILING.lanes + thread % TILING.lanes
    # Wide loads would give a thread several lanes.
    return (thread // TILING.lanes).to(tl.int64), tl.multiple_of(j, [1, 1]).to(tl.int64)


@triton.jit
def _by_rows(values, TILING: tl.constexpr):
    return tl.reshape(values, (TILING.rows, TILING.lanes))


@triton.jit
def _for_threads(of_rows, TILING: tl.constexpr):
    spread = tl.broadcast_to(of_rows[:, None], (TILING.rows, TILING.lanes))
    return tl.reshape(spread, (1, TILING.rows * TILING.lanes))


@triton.jit
def _row_sums(tile, TILING: tl.constexpr):
    return _for_threads(tl.sum(_by_rows(tl.sum(tile, 0), TILING), 1), TILING)


@triton.jit
def _by_columns(tile, TILING: tl.constexpr):
    return tl.reshape(tile, (TILING.columns // TILING.lanes, TILING.rows, TILING.lanes))


@triton.jit
def _column_sums(tile, TILING: tl.constexpr):
    return tl.reshape(tl.sum(_by_columns(tile, TILING), 1), (TILING.columns,))


@triton.jit
def _softmax(exponents, TILING: tl.constexpr):
    """Weights, their rows' sums, and the exponent that those were taken relative to."""
    top = _for_threads(tl.max(_by_rows(tl.max(exponents, 0), TILING), 1), TILING)
    weights = tl.exp2(exponents - top)
    return weights, _row_sums(weights, TILING), top


@triton.jit
def _pass(x, y, t, rows, columns, numbers, is_product, TILING: tl.constexpr):
    """As two `half_step`s, without the mean costs."""
    row, j = _places(TILING)
    other = get(columns, w.BASE, j)
    inverse = w.inverse_reg(numbers, other.dtype)
    shift = tl.where(j < y.size, get(columns, w.SHIFT + w.TRIAL, j), -float("inf"))
    direction = get(columns, w.DIRECTION, j)
    sums = tl.zeros(j.shape, other.dtype)
    for first in range(0, x.size, TILING.rows):
        i = first + row
        gaps = get(rows, w.BASE, i) + other - cost_tile(x, y, (), t, i, j, TILING)
        weights, total, top = _softmax(exponents_of(gaps, inverse, shift, TILING), TILING)
        factor = get(rows, w.WEIGHT, i) / total
        if is_product:
            factor *= _row_sums(weights * direction, TILING) / total
        else:
            log_sum = (top + tl.log2(total)) / LOG2_E
            put(rows, w.SHIFT + w.TRIAL, i, get(rows, w.LOG_WEIGHT, i) - log_sum)
        sums = fma(weights, factor, sums)
    arrived = _column_sums(sums, TILING)
    at = tl.arange(0, TILING.columns)
    if is_product:
        put(columns, w.ECHO, at, arrived)
    else:
        # A column at which nothing arrives takes a shorter step than Sinkhorn's, or none.
        logarithm = tl.log(tl.maximum(arrived, _UNDERFLOWN, tl.PropagateNan.ALL))
        least = tl.minimum(logarithm, get(columns, w.LOG_WEIGHT, at))
        logarithm = tl.where(arrived < _UNDERFLOWN, least, logarithm)
        put(columns, w.FOUND + w.TRIAL, at, logarithm - get(columns, w.SHIFT + w.TRIAL, at))
    tl.debug_barrier()


@triton.jit
def _last_pass(x, y, t, rows, columns, numbers, TILING: tl.constexpr):
    """Finds the rows' mean costs, and the columns' sums in logarithms, where none underflows."""
    row, j = _places(TILING)
    other = get(columns, w.BASE, j)
    inverse = w.inverse_reg(numbers, other.dtype)
    shift = tl.where(j < y.size, get(columns, w.SHIFT, j), -float("inf"))
    tops = tl.full(j.shape, -3e38, other.dtype)
    sums = tl.zeros(j.shape, other.dtype)
    for first in range(0, x.size, TILING.rows):
        i = first + row
        costs = cost_tile(x, y, (), t, i, j, TILING)
        gaps = get(rows, w.BASE, i) + other - costs
        weights, total, _ = _softmax(exponents_of(gaps, inverse, shift, TILING), TILING)
        paid = _row_sums(tl.where(costs < float("inf"), weights * costs, 0), TILING)
        put(rows, w.FOUND, i, paid / total)
        row_shift = tl.where(i < x.size, get(rows, w.SHIFT, i), -float("inf"))
        exponents = exponents_of(gaps, inverse, row_shift, TILING)
        smaller = tl.exp2(-tl.abs(exponents - tops))
        sums = tl.where(exponents > tops, sums * smaller + 1, sums + smaller)
        tops = tl.maximum(tops, exponents)
    top = tl.max(_by_columns(tops, TILING), 1)
    shares = tl.exp2(_by_columns(tops, TILING) - top[:, None, :]) * _by_columns(sums, TILING)
    log_sum = tl.reshape(top + tl.log2(tl.sum(shares, 1)), (TILING.columns,)) / LOG2_E
    put(columns, w.FOUND, tl.arange(0, TILING.columns), log_sum)
    tl.debug_barrier()
