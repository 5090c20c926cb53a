"""`passes.row_means` as one kernel: an online log-sum-exp over tiles that are never stored."""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl
from torch import Tensor

from wassermap.transport.tensors.device.kernels import tilings
from wassermap.transport.tensors.device.kernels.cost_tiles import (
    LOG2_E,
    column_range,
    cost_tile,
    exponents_of,
    held_rows,
    operands,
    own_rows,
)
from wassermap.transport.tensors.device.passes import DeviceCosts, Means


def row_means(
    costs: DeviceCosts, own: Tensor, other: Tensor, shift: Tensor, reg: float,
    values: Tensor | None = None, with_logits: bool = False,
) -> Means:  # fmt: skip
    count, n, _ = costs.shape
    out = own.new_empty((3, count, n))
    tiling = tilings.for_passes(costs)
    vectors = (v.contiguous() for v in (own, other, shift, shift if values is None else values))
    programs = count * -(-n // tiling.rows)
    tilings.launch(
        _row_means, programs, tiling, *operands(costs), *vectors, out, count * n, 1 / reg
    )
    return Means(*out.unbind())


@triton.jit
def _row_means(
    x, y, row_bases, bases, shifts, values, out, layer, inverse: tl.float64, TILING: tl.constexpr
):
    t, i = own_rows(x.size, TILING)
    is_row = i < x.size
    at = t * x.size + i
    own = tl.load(row_bases + at, is_row, 0)
    inverse = tl.full((), inverse, own.dtype)
    first = t * y.size
    log_sum, of_values, of_gaps = means_of_rows(
        x, y, t, i, own, bases + first, shifts + first, values + first, inverse, "gaps", TILING
    )
    tl.store(out + at, log_sum, is_row)
    tl.store(out + layer + at, of_values, is_row)
    tl.store(out + layer + layer + at, of_gaps * inverse, is_row)


@triton.jit
def means_of_rows(
    x, y, t, i, own, bases, shifts, values, inverse, SECOND: tl.constexpr, TILING: tl.constexpr
):
    """Each row's log-sum-exp, its mean of the columns' `values`, and of the "costs" or "gaps".

    `own` holds the rows' bases. The next three point at the columns' vectors. Means that the caller
    does not use are not computed. Each lane has running sums of its own, which meet at the end.
    """
    axis: tl.constexpr = 0 if TILING.lanes > 1 else 1
    shape: tl.constexpr = (1, TILING.rows, TILING.lanes) if TILING.lanes > 1 else i.shape
    top = tl.full(shape, -3e38, own.dtype)
    total = tl.zeros(shape, own.dtype)
    first = tl.zeros(shape, own.dtype)
    second = tl.zeros(shape, own.dtype)
    held = held_rows(x, t, i, TILING)
    for start in range(0, y.size, TILING.columns):
        j = column_range(start, TILING)
        is_column = j < y.size
        costs = cost_tile(x, y, held, t, i, j, TILING)
        gaps = own + tl.load(bases + j, is_column, 0) - costs
        shift = tl.load(shifts + j, is_column, -float("inf"))
        exponents = exponents_of(gaps, inverse, shift, TILING)
        new_top = tl.maximum(top, tl.max(exponents, axis, keep_dims=True))
        weights = tl.exp2(exponents - new_top)
        decay = tl.exp2(top - new_top)
        top = new_top
        total = total * decay + tl.sum(weights, axis, keep_dims=True)
        weighted = weights * tl.load(values + j, is_column, 0)
        first = first * decay + tl.sum(weighted, axis, keep_dims=True)
        others = costs if SECOND == "costs" else gaps
        if TILING.kind == "matrix":
            others = tl.where(costs < float("inf"), others, 0)
        second = second * decay + tl.sum(weights * others, axis, keep_dims=True)
    if TILING.lanes > 1:
        shares = tl.exp2(top - tl.max(top, 2, keep_dims=True))
        top = tl.max(top, 2, keep_dims=True)
        total = tl.sum(total * shares, 2, keep_dims=True)
        first = tl.sum(first * shares, 2, keep_dims=True)
        second = tl.sum(second * shares, 2, keep_dims=True)
    return (top + tl.log2(total)) / LOG2_E, first / total, second / total
