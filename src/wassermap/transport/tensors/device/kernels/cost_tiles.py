"""A tile of the costs, and of the logits. Every kernel takes them from here, in one arithmetic.

A tile has the shape (rows, columns), or (layers, rows, lanes) with a lane for each thread. Sums
over the layers then stay inside a thread.
"""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code=assignment

import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from wassermap.transport.tensors.device import passes
from wassermap.transport.tensors.device.kernels import tilings

LOG2_E = tl.constexpr(1 / math.log(2))
_FORBIDDEN = tl.constexpr(passes.FORBIDDEN)
_UNROLLED_AXES = tl.constexpr(tilings.UNROLLED_AXES)
_SPLIT_POINTS = 16  # of a program


class Points(NamedTuple):
    """An array of three axes with its strides, and the size of the second. Or a stack of costs."""

    start: Any
    item: Any
    row: Any
    axis: Any
    size: Any
    norms: Any  # of split points: their squared lengths, then their scales


class Clouds(passes.Clouds):
    """In float32, products run on tensor cores, whatever PyTorch's setting for TF32.

    A point is split into a high and a low part in float16, with a scale of its own. Three products
    of those have 22 bits, and take about as long as one in TF32, which has 11.
    """

    def __init__(self, x: Tensor, y: Tensor, metric: str) -> None:
        super().__init__(x, y, metric)
        self.floats_per_entry = 1
        is_split = tilings.form_of(self)[0] == "products"
        self.operands = [_split(side) if is_split else as_points(side) for side in (self.x, self.y)]

    def transposed(self) -> Clouds:
        other = super().transposed()
        other.operands = self.operands[::-1]
        return other

    def rows(self, part: slice) -> Tensor:
        count, n, m = self.shape
        chosen = range(n)[part]
        out = self.x.new_empty((count, len(chosen), m))
        tiling = tilings.for_passes(self)
        programs = count * -(-len(chosen) // tiling.rows) * -(-m // tiling.columns)
        where = chosen.start, chosen.step, len(chosen)
        tilings.launch(_write_costs, programs, tiling, *self.operands, out, *where)
        return out


def operands(costs: passes.DeviceCosts) -> list[Points]:
    """What `cost_tile` takes for x and y."""
    if isinstance(costs, Clouds):
        return costs.operands
    assert isinstance(costs, passes.Matrices)
    return [as_points(costs.matrices), Points(None, None, None, None, costs.shape[2], None)]


def as_points(array: Tensor, norms: Tensor | None = None) -> Points:
    item, row, axis = array.stride()
    return Points(array, item, row, axis, array.shape[1], norms)


def _split(points: Tensor) -> Points:
    count, size, dims = points.shape
    tiling = tilings.Tiling("products", dims, False, _SPLIT_POINTS, 0, 4)
    width = -(-dims // tiling.axes) * tiling.axes
    parts = points.new_empty((count, size, 2 * width), dtype=torch.float16)
    split = as_points(parts, points.new_empty((count, 2, size)))
    tilings.launch(_write_parts, count * -(-size // tiling.rows), tiling, as_points(points), split)
    return split


@triton.jit
def row_range(TILING: tl.constexpr):
    i = tl.arange(0, TILING.rows).to(tl.int64)[:, None]
    if TILING.lanes > 1:
        i = i[None, :, :]
    return i


@triton.jit
def column_range(first, TILING: tl.constexpr):
    if TILING.lanes > 1:
        layers = tl.arange(0, TILING.columns // TILING.lanes) * TILING.lanes
        j = first + layers[:, None, None] + tl.arange(0, TILING.lanes)[None, None, :]
        j = tl.multiple_of(j, [1, 1, 1])  # wide loads would give a thread several lanes
    else:
        j = first + tl.arange(0, TILING.columns)[None, :]
    return j.to(tl.int64)


@triton.jit
def own_rows(size, TILING: tl.constexpr):
    """The item and the rows of this program."""
    program = tl.program_id(0).to(tl.int64)
    per_item = tl.cdiv(size, TILING.rows)
    return program // per_item, program % per_item * TILING.rows + row_range(TILING)


@triton.jit
def coordinates(points, t, i, axes, is_axis):
    at = points.start + t * points.item + i * points.row + axes * points.axis
    return tl.load(at, (i < points.size) & is_axis, 0)


@triton.jit
def _write_parts(points, split, TILING: tl.constexpr):
    t, i = own_rows(points.size, TILING)
    is_point = i < points.size
    axes = tl.arange(0, TILING.axes)[None, :]
    peak = tl.full(i.shape, 2.0**-100, tl.float32)
    length = tl.zeros(i.shape, tl.float64)
    for first in range(0, TILING.dims, TILING.axes):
        values = coordinates(points, t, i, first + axes, first + axes < TILING.dims)
        peak = tl.maximum(peak, tl.max(tl.abs(values), 1, keep_dims=True))
        length += tl.sum(values.to(tl.float64) * values, 1, keep_dims=True)
    # A power of two, which leaves the low parts clear of float16's underflow.
    exponent = (peak.to(tl.int32, bitcast=True) >> 23) - 10
    scale = (exponent << 23).to(tl.float32, bitcast=True)
    inverse = ((254 - exponent) << 23).to(tl.float32, bitcast=True)
    tl.store(split.norms + 2 * t * split.size + i, length, is_point)
    tl.store(split.norms + (2 * t + 1) * split.size + i, scale, is_point)
    for first in range(0, TILING.dims, TILING.axes):
        values = inverse * coordinates(points, t, i, first + axes, first + axes < TILING.dims)
        high = values.to(tl.float16)
        at = split.start + t * split.item + i * split.row + 2 * first + axes
        tl.store(at, high, is_point)
        tl.store(at + TILING.axes, values - high.to(tl.float32), is_point)


@triton.jit
def _parts(points, t, i, first, axes, TILING: tl.constexpr):
    """The high and the low part."""
    high = coordinates(points, t, i, 2 * first + axes, True)
    return high, coordinates(points, t, i, 2 * first + TILING.axes + axes, True)


@triton.jit
def _norms(points, t, i):
    at = points.norms + 2 * t * points.size + i
    return tl.load(at, i < points.size, 0), tl.load(at + points.size, i < points.size, 0)


@triton.jit
def held_rows(x, t, i, TILING: tl.constexpr):
    """What the tiles of these rows share, to be loaded once."""
    held = ()
    if TILING.kind == "products":
        high, low = _parts(x, t, i, 0, tl.arange(0, TILING.axes)[None, :], TILING)
        length, scale = _norms(x, t, i)
        held = high, low, length, -2 * scale
    elif TILING.dims <= _UNROLLED_AXES:
        for axis in tl.static_range(TILING.dims):
            held += (coordinates(x, t, i, axis, True),)
    return held


@triton.jit
def _add_products(sums, high, low, y, t, j, first, TILING: tl.constexpr):
    other_high, other_low = _parts(y, t, j, first, tl.arange(0, TILING.axes)[:, None], TILING)
    if TILING.is_transposed:  # the same terms in the same order
        sums = tl.dot(low, other_high, tl.dot(high, other_low, sums))
    else:
        sums = tl.dot(high, other_low, tl.dot(low, other_high, sums))
    return tl.dot(high, other_high, sums)


@triton.jit
def _add_axis(sums, gaps, TILING: tl.constexpr):
    return sums + tl.abs(gaps) if TILING.kind == "cityblock" else tl.fma(gaps, gaps, sums)


@triton.jit
def cost_tile(x, y, held, t, i, j, TILING: tl.constexpr):
    """The costs of item t between the rows i and the columns j."""
    if TILING.kind == "matrix":
        costs = coordinates(x, t, i, j, j < y.size)
    elif TILING.kind == "products":
        sums = tl.zeros((TILING.rows, TILING.columns), tl.float32)
        if TILING.dims <= TILING.axes:
            sums = _add_products(sums, held[0], held[1], y, t, j, 0, TILING)
        else:
            for first in range(0, TILING.dims, TILING.axes):
                high, low = _parts(x, t, i, first, tl.arange(0, TILING.axes)[None, :], TILING)
                sums = _add_products(sums, high, low, y, t, j, first, TILING)
        length, scale = _norms(y, t, j)
        costs = fma(sums * scale, held[3], held[2] + length)
    else:
        costs = tl.zeros((i + j).shape, x.start.dtype.element_ty)
        if TILING.dims <= _UNROLLED_AXES:
            for axis in tl.static_range(TILING.dims):
                costs = _add_axis(costs, held[axis] - coordinates(y, t, j, axis, True), TILING)
        else:
            for axis in range(TILING.dims):
                gaps = coordinates(x, t, i, axis, True) - coordinates(y, t, j, axis, True)
                costs = _add_axis(costs, gaps, TILING)
        if TILING.kind == "euclidean":
            costs = tl.sqrt(costs)
    return costs


@triton.jit
def fma(tile, factor, term):
    return tl.fma(tile, tl.broadcast_to(factor, tile.shape), tl.broadcast_to(term, tile.shape))


@triton.jit
def exponents_of(gaps, inverse, shift, TILING: tl.constexpr):
    """L + shift, to the base of two. `gaps` is reg * L, and `shift` is that of the columns."""
    exponents = fma(gaps, inverse * LOG2_E, shift * LOG2_E)
    if TILING.kind == "matrix":  # NaN must not become a forbidden pair
        exponents = tl.maximum(exponents, (shift + _FORBIDDEN) * LOG2_E, tl.PropagateNan.ALL)
    return exponents


@triton.jit(do_not_specialize=["first", "step", "count"])
def _write_costs(x, y, out, first, step, count, TILING: tl.constexpr):
    program = tl.program_id(0).to(tl.int64)
    strips = tl.cdiv(y.size, TILING.columns)
    per_item = tl.cdiv(count, TILING.rows)
    t = program // strips // per_item
    k = program // strips % per_item * TILING.rows + row_range(TILING)
    j = column_range(program % strips * TILING.columns, TILING)
    i = first + step * k
    costs = cost_tile(x, y, held_rows(x, t, i, TILING), t, i, j, TILING)
    tl.store(out + (t * count + k) * y.size + j, costs, (k < count) & (j < y.size))
