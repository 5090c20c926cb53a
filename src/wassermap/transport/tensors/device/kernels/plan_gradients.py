"""The gradient in the costs or the points, from tiles of the plan that are never stored."""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from wassermap.transport.tensors.device.kernels import tilings
from wassermap.transport.tensors.device.kernels.cost_tiles import (
    LOG2_E,
    as_points,
    column_range,
    coordinates,
    cost_tile,
    exponents_of,
    held_rows,
    operands,
    own_rows,
)
from wassermap.transport.tensors.device.passes import DeviceCosts, Factors, Matrices


class _Vectors(NamedTuple):
    state: Any
    direct: Any
    on_cost: Any
    own: Any  # lam or mu
    other: Any


def gradients(costs: DeviceCosts, state: Tensor, factors: Factors, reg: float) -> Tensor:
    """In each item's matrix, or in the points of the rows. For those of y, transpose the costs."""
    count, n, _ = costs.shape
    direct, on_cost, *sides = (None if own is None else own.contiguous() for own in factors)
    vectors = _Vectors(state, direct, on_cost, *sides[:: -1 if costs.is_transposed else 1])
    tiling = tilings.for_gradients(costs)
    if isinstance(costs, Matrices):
        out = state.new_empty(costs.shape)
        points = None
    else:
        out = state.new_empty(costs.x.shape)
        points = as_points(costs.x), as_points(costs.y)
    programs = count * -(-n // tiling.rows)
    tilings.launch(_gradients, programs, tiling, *operands(costs), points, vectors, out, 1 / reg)
    return out


@triton.jit
def _gradients(x, y, points, vectors, out, inverse: tl.float64, TILING: tl.constexpr):
    dtype: tl.constexpr = out.dtype.element_ty
    t, i = own_rows(x.size, TILING)
    is_row = i < x.size
    inverse = tl.full((), inverse, dtype)
    layer = x.size + y.size
    own_state = vectors.state + 2 * t * layer + (y.size if TILING.is_transposed else 0)
    other_state = vectors.state + 2 * t * layer + (0 if TILING.is_transposed else x.size)
    own = tl.load(own_state + i, is_row, 0)
    own_shift = tl.load(own_state + layer + i, is_row, -float("inf")) * LOG2_E
    factor = tl.load(vectors.direct + t)
    held = held_rows(x, t, i, TILING)
    if TILING.kind == "products":
        axes = tl.arange(0, TILING.axes)[None, :]
        pulls = tl.zeros((TILING.rows, TILING.axes), dtype)
        totals = tl.zeros(i.shape, dtype)
    elif TILING.kind != "matrix":
        axes = tl.arange(0, TILING.axes)[:, None, None]
        pulls = tl.zeros((TILING.axes, TILING.rows, TILING.lanes), dtype)

    for start in range(0, y.size, TILING.columns):
        j = column_range(start, TILING)
        is_column = j < y.size
        costs = cost_tile(x, y, held, t, i, j, TILING)
        gaps = own + tl.load(other_state + j, is_column, 0) - costs
        shift = tl.load(other_state + layer + j, is_column, -float("inf"))
        in_costs = tl.exp2(exponents_of(gaps, inverse, shift, TILING) + own_shift)
        if vectors.on_cost is None:
            in_costs *= factor
        else:
            of_rows = factor + tl.load(vectors.own + t * x.size + i, is_row, 0)
            of_columns = tl.load(vectors.other + t * y.size + j, is_column, 0)
            of_logits = tl.load(vectors.on_cost + t) * tl.maximum(gaps * inverse, -1e4)
            in_costs *= of_rows + of_columns + of_logits

        if TILING.kind == "matrix":
            tl.store(out + (t * x.size + i) * y.size + j, in_costs, is_row & is_column)
        elif TILING.kind == "products":
            k = start + tl.arange(0, TILING.columns).to(tl.int64)[:, None]
            others = coordinates(points[1], t, k, axes, axes < TILING.dims)
            pulls += tl.dot(in_costs, others, input_precision="tf32x3")
            totals += tl.sum(in_costs, 1, keep_dims=True)
        else:
            if TILING.kind == "euclidean":
                in_costs = tl.where(costs > 0, in_costs / costs, 0)
            for axis in tl.static_range(TILING.dims):
                slopes = held[axis] - coordinates(y, t, j, axis, True)
                if TILING.kind == "cityblock":
                    slopes = (slopes > 0).to(dtype) - (slopes < 0).to(dtype)
                added = pulls + tl.sum(in_costs * slopes, 0, keep_dims=True)
                pulls = tl.where(axes == axis, added, pulls)

    if TILING.kind != "matrix":
        if TILING.kind == "products":
            found = totals * coordinates(points[0], t, i, axes, axes < TILING.dims) - pulls
        else:
            found = tl.sum(pulls, 2, keep_dims=True)
        if TILING.kind != "euclidean" and TILING.kind != "cityblock":
            found *= 2
        tl.store(out + (t * x.size + i) * TILING.dims + axes, found, is_row & (axes < TILING.dims))
