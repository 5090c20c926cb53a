"""Passes over a tree's kernel in tiles of 16 neighbouring rows by one leaf."""

from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    depth_of,
    dot,
    exp,
    full_like,
    greatest,
    is_less,
    load,
    maximum,
    point,
    store,
    total,
    where_less,
)
from wassermap.transport.costs.tree_walks import (
    CITYBLOCK,
    EUCLIDEAN,
    SQUARED,
    Targets,
    has_more,
    leaf_costs,
    near_leaves,
    new_list,
    next_child,
)
from wassermap.transport.problem.constraint import row_weight

GROUP = 16  # rows
_FOUR = depth_of(4)  # rows at once
_TILE = GROUP * LANES
_MOST_TILT = 100.0  # of an exponent across a group, for float32 to hold it


class Rows(NamedTuple):
    targets: Targets  # with the potentials g - reg * log(b), which are smooth
    x: Floats
    g: Floats
    inverse: float  # of reg
    tops: Floats
    reach: float  # how far below its row's top a smooth potential less its cost still counts


class Leaves(NamedTuple):
    """Those that some row of each group needs, in the form of `near_leaves`."""

    starts: Ints
    entries: Ints


@inlined
def walk(rows: Rows, i: int, found: Ints) -> int:
    return near_leaves(rows.targets, rows.x, i, rows.reach - rows.tops[i], found)


@kernel
def list_leaves(start: int, stop: int, rows: Rows, counts: Ints, entries: Ints) -> None:
    """Count the entries of these groups, and write them while there is room."""
    found = new_list(rows.targets)
    merged = np.zeros(found.shape[1], np.int64)
    touched = np.empty(len(merged) + 1, np.int64)
    written = 0
    for group in range(start, stop):
        count = 0
        for i in range(group * GROUP, min((group + 1) * GROUP, len(rows.x))):
            for at in range(walk(rows, i, found)):
                touched[count] = parent = (found[0, at] >> LANES) // LANES
                count += merged[parent] == 0
                merged[parent] |= found[0, at]
        for parent in touched[:count]:
            if written < len(entries):
                entries[written] = merged[parent]
            merged[parent] = 0
            written += 1
        counts[group - start] = count


@inlined
def _unpack(leaves: Leaves, group: int, firsts: Ints) -> int:
    count = 0
    for entry in leaves.entries[leaves.starts[group] : leaves.starts[group + 1]]:
        while has_more(entry):
            firsts[count], entry = next_child(entry)
            count += 1
    return count


@inlined
def _frame(rows: Rows, group: int, first: int, frame: Floats, offsets: Floats) -> None:
    """Under the squared metric, an exponent is a row's term, a column's, and a product of offsets.

    Those are from the group's first point, and from a leaf that it reaches. `frame` gets the leaf's
    place and the group's extent, and `offsets` those of the rows, then their terms.
    """
    dims = rows.x.shape[1]
    origin = group * GROUP
    for axis in range(dims):
        frame[0, axis] = rows.targets.tree.axes[axis, first]
        frame[1, axis] = 0
    for row in range(GROUP):
        i = min(origin + row, len(rows.x) - 1)
        term = rows.tops[origin] - rows.tops[i]
        for axis in range(dims):
            offset = rows.x[i, axis] - rows.x[origin, axis]
            offsets[axis, row] = offset
            frame[1, axis] = max(frame[1, axis], abs(offset))
            term += offset * (2 * (frame[0, axis] - rows.x[origin, axis]) - offset)
        offsets[dims, row] = term * rows.inverse
        if abs(term) * rows.inverse > _MOST_TILT:
            frame[1, 0] = np.inf


@inlined
def _exponents(
    rows: Rows, group: int, first: int, frame: Floats, offsets: Floats, slopes: Floats, tile: Floats
) -> None:
    """Of the leaf that starts at `first`, row after row."""
    tree = rows.targets.tree
    dims = rows.x.shape[1]
    origin = group * GROUP
    tilt = 0.0
    for axis in range(dims):
        away = abs(tree.centres[axis, first // LANES] - frame[0, axis])
        tilt += (away + tree.halves[axis, first // LANES]) * frame[1, axis]
    if rows.targets.metric != SQUARED or not 2 * tilt * rows.inverse <= _MOST_TILT:
        for row in range(GROUP):
            i = min(origin + row, len(rows.x) - 1)
            gains = load(rows.g, first) - leaf_costs(rows.targets, rows.x, i, first)
            store(tile, row * LANES, (gains - rows.tops[i]) * rows.inverse)
        return
    gains = load(rows.g, first) - leaf_costs(rows.targets, rows.x, origin, first)
    store(slopes, dims * LANES, (gains - rows.tops[origin]) * rows.inverse)
    for axis in range(dims):
        own = load(tree.axes, axis * tree.axes.shape[1] + first) - frame[0, axis]
        store(slopes, axis * LANES, own * (2 * rows.inverse))
    for row in range(0, GROUP, 4):
        exponents = point(offsets, dims * GROUP + row, _FOUR) + load(slopes, dims * LANES)
        for axis in range(dims):
            exponents += point(offsets, axis * GROUP + row, _FOUR) * load(slopes, axis * LANES)
        store(tile, row * LANES, exponents)


@inlined
def _best_leaf(rows: Rows, group: int, firsts: Ints, count: int) -> int:
    """Among a few, for the group's first point."""
    best = firsts[0]
    most = -np.inf
    for first in firsts[: count : count // 16 + 1]:
        gain = greatest(
            load(rows.targets.g, first) - leaf_costs(rows.targets, rows.x, group * GROUP, first)
        )
        if gain > most:
            best, most = first, gain
    return best


@kernel
def add_tiles(
    start: int, stop: int, rows: Rows, leaves: Leaves, a: Floats, x: Floats, is_scaling: bool,
    sums: Floats, tiles: Floats, out: Floats,
) -> None:  # fmt: skip
    """`dense_pass` for these groups. `tiles` has room for any, in the precision of x."""
    dims = rows.x.shape[1]
    firsts = np.zeros(len(x) // LANES, np.int64)
    frame = np.empty((2, dims))
    offsets, slopes = np.empty((dims + 1, GROUP), x.dtype), np.empty((dims + 1, LANES), x.dtype)
    recent = np.zeros(_TILE, x.dtype)
    products = np.empty(_TILE)
    weights = np.empty(GROUP, x.dtype)
    for group in range(start, stop):
        count = _unpack(leaves, group, firsts)
        _frame(rows, group, _best_leaf(rows, group, firsts, count), frame, offsets)
        products[:] = 0
        for at in range(count):
            tile = tiles[at * _TILE : (at + 1) * _TILE]
            _exponents(rows, group, firsts[at], frame, offsets, slopes, tile)
            for place in range(0, _TILE, 4 * LANES):
                entries = exp(load(tile, place, _FOUR))
                store(tile, place, entries)
                store(recent, place, load(recent, place, _FOUR) + entries * load(x, firsts[at]))
            if at % 32 == 31 or at == count - 1:  # float32 sums of more would lose digits
                for place in range(0, _TILE, LANES):
                    store(products, place, load(products, place) + load(recent, place))
                    store(recent, place, full_like(recent, 0))
        weights[:] = 0
        for i in range(group * GROUP, min((group + 1) * GROUP, len(a))):
            product = total(load(products, i % GROUP * LANES))
            weights[i % GROUP] = row_weight(a, sums, i, product, is_scaling)
        for at in range(count if weights.any() else 0):
            sent = full_like(x, 0)
            for row in range(0, GROUP, 4):
                sent += dot(
                    load(tiles, at * _TILE + row * LANES, _FOUR), point(weights, row, _FOUR)
                )
            store(out, firsts[at], load(out, firsts[at]) + sent)


@kernel
def sum_tiles(
    start: int, stop: int, rows: Rows, leaves: Leaves, of_rows: Floats, of_columns: Floats,
    of_exponents: float, by_axis: bool, out: Floats,
) -> None:  # fmt: skip
    """Each row's sum of K_ij * (of_rows_i + of_columns_j + of_exponents * log K_ij).

    `by_axis` puts the gradient of M_ij in x_i into the sum.
    """
    dims = rows.x.shape[1]
    axes = rows.targets.tree.axes
    metric = rows.targets.metric
    firsts = np.zeros(len(of_columns) // LANES, np.int64)
    frame = np.empty((2, dims))
    offsets, slopes = np.empty((dims + 1, GROUP)), np.empty((dims + 1, LANES))
    tile = np.empty(_TILE)
    sums = np.empty((out.shape[1], _TILE))
    for group in range(start, stop):
        count = _unpack(leaves, group, firsts)
        _frame(rows, group, _best_leaf(rows, group, firsts, count), frame, offsets)
        sums[:] = 0
        for first in firsts[:count]:
            _exponents(rows, group, first, frame, offsets, slopes, tile)
            for row in range(min(GROUP, len(out) - group * GROUP)):
                i = group * GROUP + row
                exponents = maximum(load(tile, row * LANES), -1e4)
                terms = exp(exponents) * (
                    load(of_columns, first) + of_rows[i] + of_exponents * exponents
                )
                if by_axis and metric == EUCLIDEAN:
                    lengths = leaf_costs(rows.targets, rows.x, i, first)
                    terms = where_less(0, lengths, terms / maximum(lengths, 1e-150), 0)
                for axis in range(out.shape[1]):
                    slope = full_like(tile, 1)
                    if by_axis:
                        slope = rows.x[i, axis] - load(axes, axis * axes.shape[1] + first)
                    if metric == CITYBLOCK:
                        slope = is_less(0, slope) - is_less(slope, 0)
                    at = axis * _TILE + row * LANES
                    store(sums, at, load(sums, at) + slope * terms)
        factor = 2 if by_axis and metric == SQUARED else 1
        for row in range(min(GROUP, len(out) - group * GROUP)):
            for axis in range(out.shape[1]):
                out[group * GROUP + row, axis] = factor * total(
                    load(sums, axis * _TILE + row * LANES)
                )
