"""The Gibbs kernel of a grid under the squared distance: a product of one small kernel per axis.

Plain products underflow at a small reg. So an axis is cut into blocks, within which its kernel
spans less than float64's range. Each line of the grid has its own scale in each block, and each
output its own weight for each block. With one block that is the plain product, and with one bin in
each it is a stored log-sum-exp. Blocks of negligible weight are skipped, and no pass takes an
exponential.

A stage takes an array of shape (bins, lines), 16 lines at a time, and gives (lines, bins). That is
the next stage's input.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import compiled_form, inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    Vector,
    exp,
    full_like,
    lanes_at_most,
    load,
    load_some,
    log,
    maximum,
    minimum,
    store,
    where_less,
)
from wassermap.runtime.polling import poll
from wassermap.runtime.threads import Workers
from wassermap.transport.entropic.sinkhorn_newton import add_pass, rebuild
from wassermap.transport.entropic.structured.any_kernel import add_paid
from wassermap.transport.problem.constraint import row_weight

LONGEST_AXIS = 2048
_SPAN = 280.0  # of a block's exponents
_FLOOR = -_SPAN - 60  # the exponent of what no longer counts
_NEGLIGIBLE = 1e-21  # share of an output
_NONE = -1e300  # stands for minus infinity, so that differences are numbers
_ENTRIES_AT_ONCE = 2**22  # of one task. Fewer are not worth a thread
_UNPOLLED = 2**27

_KERNEL, _TRANSPOSED, _TIMES_COSTS, _LEAST = range(4)  # an axis's tables
_BUILD = 4


class Grid(NamedTuple):
    """All arrays have an entry for each axis, and the room that the longest needs."""

    sizes: Ints
    positions: Floats
    blocks: Ints  # bins in a block
    tables: Floats
    scaled: Floats  # by group of lines and bin: the exp of the input less its block's greatest
    outputs: Ints  # by group and block: the range of those that it reaches
    weights: Floats  # by group, block and output
    buffers: Floats  # two, of the grid's size
    tops: Floats
    state: Floats  # the tables' reg, and the work since the last look for Ctrl-C


def new_grid(axes: tuple[Floats, ...], outputs_per_bin: int) -> Grid:
    sizes = np.array([len(own) for own in axes])
    count, size, longest = len(axes), sizes.prod(), _in_fours(sizes.max())
    positions = np.array([np.pad(own, (0, longest - len(own)), "edge") for own in axes])
    groups = -(-size // sizes // LANES)
    room = (groups * _in_fours(sizes)).max()
    return Grid(
        sizes, positions, sizes.copy(), np.zeros((count, 4, longest + 4, longest)),
        np.empty((count, room * LANES)), np.empty((count, room, 2), np.int32),
        np.empty((count, room * LANES * outputs_per_bin)), np.empty((2, size)), np.empty(size),
        np.zeros(2),
    )  # fmt: skip


class GridKernel:
    """A `Grid` whose stages run on threads, and whose weights take the room that they need."""

    is_whole = True

    def __init__(self, axes: tuple[Floats, ...], workers: Workers) -> None:
        self.grid = new_grid(axes, 4)
        self.workers = workers
        self.tops = self.grid.tops
        self.entries = len(self.tops) * int(self.grid.sizes.sum())

    def rebuild(self, g: Floats, b: Floats, reg: float, tol: float) -> None:
        while not _rebuild(self.grid, self.workers, g, reg):
            count, capacity = self.grid.weights.shape
            self.grid = self.grid._replace(weights=np.empty((count, 2 * capacity)))

    def add_pass(self, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
        _add_pass(self.grid, self.workers, a, x, is_scaling, sums, out)

    def paid(self) -> Floats:
        costs = np.zeros(len(self.tops))
        _add_paid(self.grid, self.workers, costs)
        return costs


@compiled_form(rebuild, Grid)
def _rebuild_alone(grid: Any, g: Floats, b: Floats, reg: float, tol: float) -> None:
    _rebuild(grid, None, g, reg)


@compiled_form(add_pass, Grid)
def _add_pass_alone(
    grid: Any, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats
) -> None:
    _add_pass(grid, None, a, x, is_scaling, sums, out)
    grid.state[1] += len(a) * grid.sizes.sum()
    if grid.state[1] > _UNPOLLED:
        grid.state[1] = 0
        poll()


@compiled_form(add_paid, Grid)
def _add_paid_alone(grid: Any, out: Floats) -> None:
    _add_paid(grid, None, out)


def _run(grid: Grid, workers: Any, axis: int, job: int, given: Floats, found: Floats) -> bool:
    """One stage. Returns whether its weights had room."""
    groups = _groups(grid, axis)
    size = _ENTRIES_AT_ONCE // (LANES * int(grid.sizes[axis]) ** 2) + 1

    def work(first: int) -> bool:
        return _stage(grid, axis, job, first, min(first + size, groups), given, found)

    return all(workers.map(work, range(0, groups, size)))


@compiled_form(_run)
def _run_alone(grid: Grid, workers: Any, axis: int, job: int, given: Floats, found: Floats) -> bool:
    return _stage(grid, axis, job, 0, _groups(grid, axis), given, found)


@register_jitable(_nrt=True)
def _rebuild(grid: Grid, workers: Any, g: Floats, reg: float) -> bool:
    if reg != grid.state[0]:
        _fill_tables(grid, reg)
    given = np.maximum(g[: len(grid.tops)] / reg, _NONE)
    for axis in range(len(grid.sizes)):
        if not _run(grid, workers, axis, _BUILD, given, grid.buffers[axis % 2]):
            return False
        given = grid.buffers[axis % 2]
    np.multiply(given, reg, grid.tops)
    return True


@register_jitable(_nrt=True)
def _forward(grid: Grid, workers: Any, x: Floats, costly_axis: int) -> Floats:
    """The rows' means of x. The result is a buffer."""
    for axis in range(len(grid.sizes)):
        job = _TIMES_COSTS if axis == costly_axis else _KERNEL
        _run(grid, workers, axis, job, x, grid.buffers[axis % 2])
        x = grid.buffers[axis % 2]
    return x


@register_jitable(_nrt=True)
def _add_pass(
    grid: Grid, workers: Any, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats
) -> None:
    given = _forward(grid, workers, x, -1)
    if not _weigh_rows(a, sums, is_scaling, given):
        return
    for axis in range(len(grid.sizes) - 1, -1, -1):
        _run(grid, workers, axis, _TRANSPOSED, given, grid.buffers[(axis + 1) % 2])
        given = grid.buffers[(axis + 1) % 2]
    np.add(out[: len(given)], given, out[: len(given)])


@kernel
def _weigh_rows(a: Floats, sums: Floats, is_scaling: bool, products: Floats) -> bool:
    """Returns whether any row has a weight."""
    for i in range(len(a)):
        products[i] = row_weight(a, sums, i, products[i], is_scaling)
    return bool(a.any())


@register_jitable(_nrt=True)
def _add_paid(grid: Grid, workers: Any, out: Floats) -> None:
    for axis in range(len(grid.sizes)):
        out += _forward(grid, workers, np.ones(len(out)), axis)


@register_jitable
def _in_fours(size: Any) -> Any:
    return (size + 3) // 4 * 4


@register_jitable
def _groups(grid: Grid, axis: int) -> int:
    return -(-len(grid.tops) // grid.sizes[axis] // LANES)


@kernel
def _fill_tables(grid: Grid, reg: float) -> None:
    grid.state[0] = reg
    for axis, size in enumerate(grid.sizes):
        positions, tables = grid.positions[axis], grid.tables[axis]
        step = np.abs(np.diff(positions)).max()
        # The steepest that an exponent can be, from one bin to the next.
        slope = 2 * (positions.max() - positions.min()) * step / reg
        block = int(min(_SPAN / max(slope, 1e-9) + 1, size))
        grid.blocks[axis] = block = block if block < 4 or block == size else block // 4 * 4
        for i in range(size):
            for first in range(0, size, block):
                least = np.inf
                for j in range(first, min(first + block, size)):
                    least = min(least, (positions[i] - positions[j]) ** 2)
                tables[_LEAST, i, first // block] = least / reg
                for j in range(first, min(first + block, size)):
                    cost = (positions[i] - positions[j]) ** 2
                    entry = np.exp((least - cost) / reg) if cost > least else 1.0
                    tables[_KERNEL, i, j] = tables[_TRANSPOSED, j, i] = entry
                    tables[_TIMES_COSTS, i, j] = entry * cost


@inlined
def _four_sums(
    table: Floats, row: int, first: int, stop: int, vectors: Floats
) -> tuple[Vector, Vector, Vector, Vector]:
    """Four rows of the table, from `first` to `stop`, times the vectors at those places."""
    s0 = s1 = s2 = s3 = full_like(vectors, 0)
    for at in range(np.uint64(first), np.uint64(stop)):
        vector = load(vectors, at * LANES)
        s0 += table[np.uint64(row), at] * vector
        s1 += table[np.uint64(row + 1), at] * vector
        s2 += table[np.uint64(row + 2), at] * vector
        s3 += table[np.uint64(row + 3), at] * vector
    return s0, s1, s2, s3


@kernel
def _stage(
    grid: Grid, axis: int, job: int, start: int, stop: int, given: Floats, found: Floats
) -> bool:
    size = grid.sizes[axis]
    lines = len(grid.tops) // size
    room = _in_fours(size)
    capacity = grid.weights.shape[1] // _groups(grid, axis) // LANES * LANES
    length = (room + 4) * LANES
    vectors = np.zeros(3 * length + LANES)
    vectors = vectors[-np.int64(vectors.ctypes.data) % 64 // 8 :]  # on a cache line
    by_bin, by_output, spare = vectors[:length], vectors[length : 2 * length], vectors[2 * length :]
    for group in range(start, stop):
        scaled = grid.scaled[axis, group * room * LANES :]
        outputs = grid.outputs[axis, group * room :]
        weights = grid.weights[axis, group * capacity : (group + 1) * capacity]
        table, block = grid.tables[axis], grid.blocks[axis]
        first = group * LANES
        count = min(LANES, lines - first)
        if job == _TRANSPOSED:
            for line in range(count):
                for i in range(size):
                    by_output[np.uint64(i * LANES + line)] = given[
                        np.uint64((first + line) * size + i)
                    ]
            _back(table[job], size, block, outputs, weights, by_output, spare, by_bin)
            for j in range(size):
                store(by_bin, j * LANES, load(by_bin, j * LANES) * load(scaled, j * LANES))
                if count == LANES:
                    store(found, j * lines + first, load(by_bin, j * LANES))
                for line in range(count % LANES):
                    found[j * lines + first + line] = by_bin[j * LANES + line]
            continue
        for j in range(size):
            own = load_some(given, j * lines + first, count, _NONE if job == _BUILD else 0)
            store(by_bin, j * LANES, own if job == _BUILD else own * load(scaled, j * LANES))
        if job != _BUILD:
            _ahead(table[job], size, block, outputs, weights, by_bin, by_output)
        elif not _build(table, size, block, outputs, weights, by_bin, scaled, by_output):
            return False
        for line in range(count):
            for i in range(size):
                found[np.uint64((first + line) * size + i)] = by_output[np.uint64(i * LANES + line)]
    return True


@kernel
def _ahead(
    table: Floats, size: int, block: int, outputs: Ints, weights: Floats, by_bin: Floats,
    by_output: Floats,
) -> None:  # fmt: skip
    by_output[:] = 0
    at = 0
    for index, first in enumerate(range(0, size, block)):
        for i in range(outputs[index, 0], outputs[index, 1], 4):
            place = i * LANES
            for sums in _four_sums(table, i, first, min(first + block, size), by_bin):
                store(by_output, place, load(by_output, place) + sums * load(weights, at))
                place += LANES
                at += LANES


@kernel
def _back(
    table: Floats, size: int, block: int, outputs: Ints, weights: Floats, by_output: Floats,
    weighted: Floats, by_bin: Floats,
) -> None:  # fmt: skip
    at = 0
    for index, first in enumerate(range(0, size, block)):
        low, high = outputs[index, 0], outputs[index, 1]
        for i in range(low, high):
            store(weighted, i * LANES, load(by_output, i * LANES) * load(weights, at))
            at += LANES
        # The next block overwrites what this one writes past its end.
        for j in range(first, min(first + block, size), 4):
            place = j * LANES
            for sums in _four_sums(table, j, low, high, weighted):
                store(by_bin, place, sums)
                place += LANES


@inlined
def _floored_exp(exponents: Vector) -> Vector:
    return where_less(exponents, _FLOOR, 0, exp(maximum(exponents, _FLOOR)))


@kernel
def _build(
    tables: Floats, size: int, block: int, outputs: Ints, weights: Floats, exponents: Floats,
    scaled: Floats, log_sums: Floats,
) -> bool:  # fmt: skip
    """For 16 lines. Returns whether the weights had room."""
    blocks = -(-size // block)
    peaks = np.empty(blocks * LANES)
    for index in range(blocks):
        peak = full_like(peaks, _NONE)
        for j in range(index * block, min((index + 1) * block, size)):
            peak = maximum(load(exponents, j * LANES), peak)
        store(peaks, index * LANES, peak)
        for j in range(index * block, min((index + 1) * block, size)):
            store(scaled, j * LANES, _floored_exp(load(exponents, j * LANES) - peak))
        outputs[index, 0], outputs[index, 1] = size, 0

    least = tables[_LEAST]
    shares = np.empty(blocks * LANES)
    tops = np.zeros(_in_fours(size) * LANES)
    inverses = np.zeros(len(tops))
    near = np.empty(blocks, np.int64)
    for i in range(size):
        top = full_like(peaks, _NONE)
        for index in range(blocks):
            top = maximum(load(peaks, index * LANES) - least[i, index], top)
        top = where_less(top, _NONE / 2, 0, top)  # a line without mass gets no weights
        sums = full_like(peaks, 0)
        count = 0
        for index in range(blocks):
            below = load(peaks, index * LANES) - least[i, index] - top
            if lanes_at_most(_FLOOR, below):
                share = full_like(peaks, 0)
                for j in range(index * block, min((index + 1) * block, size)):
                    share += tables[_KERNEL, i, j] * load(scaled, j * LANES)
                share *= _floored_exp(below)
                store(shares, count * LANES, share)
                sums += share
                near[count] = index
                count += 1
        inverse = where_less(0, sums, 1 / sums, 0)
        store(tops, i * LANES, top)
        store(inverses, i * LANES, inverse)
        store(log_sums, i * LANES, where_less(0, sums, top + log(maximum(sums, 1e-300)), _NONE))
        for at in range(count):
            if lanes_at_most(_NEGLIGIBLE, load(shares, at * LANES) * inverse):
                outputs[near[at], 0] = min(outputs[near[at], 0], i // 4 * 4)
                outputs[near[at], 1] = _in_fours(i + 1)

    at = 0
    for index in range(blocks):
        outputs[index, 0] = min(outputs[index, 0], outputs[index, 1])
        if at + (outputs[index, 1] - outputs[index, 0]) * LANES > len(weights):
            return False
        for i in range(outputs[index, 0], outputs[index, 1]):
            below = load(peaks, index * LANES) - least[i, index] - load(tops, i * LANES)
            store(weights, at, _floored_exp(minimum(below, 0)) * load(inverses, i * LANES))
            at += LANES
    return True
