"""`passes.row_means` as one kernel: an online log-sum-exp over tiles that are never stored."""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from wassermap.transport.tensors.device.passes import FORBIDDEN, DeviceCosts, Matrices, Means

_FORBIDDEN = tl.constexpr(FORBIDDEN)
_HELD_AXES = 64  # a tile of x with no more than these is loaded once


def on_device_of(tensor: Tensor) -> AbstractContextManager[Any]:
    """Triton launches on the current device, whichever holds the tensors."""
    return torch.cuda.device(tensor.device) if tensor.is_cuda else nullcontext()


def row_means(
    costs: DeviceCosts, own: Tensor, other: Tensor, shift: Tensor, reg: float,
    values: Tensor | None = None, with_logits: bool = False,
) -> Means:  # fmt: skip
    count, n, m = costs.shape
    out = own.new_empty((3, *own.shape))
    lengths = [own, other]
    precision = "ieee"
    rows = 32
    columns = 512 // own.itemsize
    warps = 8
    if isinstance(costs, Matrices):
        x = costs.matrices
        y = costs.matrices
        kind = "matrix"
        dims = 1
    else:
        x = costs.x
        y = costs.y
        kind = costs.metric
        dims = costs.x.shape[2]
        if costs.by_products and own.dtype == torch.float32:
            lengths = costs.lengths
            kind = "products"
            rows = 64
            columns = 64
            warps = 4
            # Three products in TF32 are as accurate as float32. One is the user's choice.
            precision = "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "tf32x3"
    vectors = *lengths, own, other, shift, shift if values is None else values
    with on_device_of(own):
        _row_means[(count * triton.cdiv(n, rows),)](
            x, *x.stride(), y, *y.stride(), *(vector.contiguous() for vector in vectors), *out,
            n, m, 1 / reg, KIND=kind, DIMS=dims, PRECISION=precision, ROWS=rows, COLUMNS=columns,
            AXES=max(triton.next_power_of_2(dims), 16) if dims <= _HELD_AXES else _HELD_AXES // 2,
            WITH_VALUES=values is not None, WITH_LOGITS=with_logits, num_warps=warps,
            num_stages=2,  # a third would not fit the shared memory of smaller cards
        )  # fmt: skip
    return Means(*out)


@triton.jit
def logits_of(costs, own, other, inverse):
    """As `passes.logits`. A maximum would turn NaN into a forbidden pair."""
    logits = (own[:, None] + other[None, :] - costs) * inverse
    return tl.where(logits < _FORBIDDEN, _FORBIDDEN, logits)


@triton.jit
def _row_means(
    x, x_item, x_row, x_axis, y, y_item, y_row, y_axis, x_lengths, y_lengths, row_bases, bases,
    shifts, values, log_sums, of_values, of_logits, n, m, inverse: tl.float64,
    KIND: tl.constexpr, DIMS: tl.constexpr, PRECISION: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, AXES: tl.constexpr, WITH_VALUES: tl.constexpr, WITH_LOGITS: tl.constexpr,
):  # fmt: skip
    dtype: tl.constexpr = bases.dtype.element_ty
    program = tl.program_id(0).to(tl.int64)
    per_item = tl.cdiv(n, ROWS)
    t = program // per_item
    i = program % per_item * ROWS + tl.arange(0, ROWS)
    x, y = x + t * x_item + i[:, None] * x_row, y + t * y_item
    is_row = i < n
    axes = tl.arange(0, AXES)
    own = tl.load(row_bases + t * n + i, is_row, 0)
    inverse = tl.full((), inverse, dtype)
    if KIND == "products":
        own_length = tl.load(x_lengths + t * n + i, is_row, 0)
        own_part = tl.load(x + axes[None, :] * x_axis, is_row[:, None] & (axes < DIMS)[None, :], 0)

    top = tl.full((ROWS,), -float("inf"), dtype)
    total = tl.zeros((ROWS,), dtype)
    value_sum = tl.zeros((ROWS,), dtype)
    logit_sum = tl.zeros((ROWS,), dtype)
    for start in range(0, m, COLUMNS):
        j = (start + tl.arange(0, COLUMNS)).to(tl.int64)
        is_column = j < m
        costs = tl.zeros((ROWS, COLUMNS), dtype)
        if KIND == "matrix":
            costs = tl.load(x + j[None, :] * x_axis, is_row[:, None] & is_column[None, :], 0)
        elif KIND == "products":
            for first in range(0, DIMS, AXES):
                k = first + axes
                part = own_part
                if DIMS > AXES:
                    part = tl.load(
                        x + k[None, :] * x_axis, is_row[:, None] & (k < DIMS)[None, :], 0
                    )
                at = y + j[None, :] * y_row + k[:, None] * y_axis
                others = tl.load(at, is_column[None, :] & (k < DIMS)[:, None], 0)
                costs = tl.dot(part, others, costs, input_precision=PRECISION)
            length = tl.load(y_lengths + t * m + j, is_column, 0)
            costs = own_length[:, None] + length[None, :] - 2 * costs
        else:
            for axis in range(DIMS):
                others = tl.load(y + j * y_row + axis * y_axis, is_column, 0)
                gaps = tl.load(x + axis * x_axis, is_row[:, None], 0) - others[None, :]
                costs += tl.abs(gaps) if KIND == "cityblock" else gaps * gaps
            if KIND == "euclidean":
                costs = tl.sqrt(costs)

        logits = logits_of(costs, own, tl.load(bases + t * m + j, is_column, 0), inverse)
        exponents = logits + tl.load(shifts + t * m + j, is_column, -float("inf"))[None, :]
        new_top = tl.maximum(top, tl.max(exponents, 1))
        weights = tl.exp(exponents - new_top[:, None])
        decay = tl.exp(top - new_top)
        top = new_top
        total = total * decay + tl.sum(weights, 1)
        if WITH_VALUES:
            value = tl.load(values + t * m + j, is_column, 0)
            value_sum = value_sum * decay + tl.sum(weights * value[None, :], 1)
        if WITH_LOGITS:
            logit_sum = logit_sum * decay + tl.sum(weights * logits, 1)
    tl.store(log_sums + t * n + i, top + tl.log(total), is_row)
    tl.store(of_values + t * n + i, value_sum / total, is_row)
    tl.store(of_logits + t * n + i, logit_sum / total, is_row)
