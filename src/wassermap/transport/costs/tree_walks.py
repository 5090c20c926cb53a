"""Finding the targets with the least M_ij - g_j for a source, without looking at most of them.

Each node bounds its points' potentials by a plane. Each metric is convex, so it lies above its
tangent at the node's centre. Their difference is linear, and so is easily bounded over the box.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    Vector,
    absolute,
    first_lane,
    full_like,
    is_less,
    lanes_at_most,
    least,
    load,
    maximum,
    sqrt,
    store,
    where_less,
)
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.point_tree import PointTree

SQUARED, EUCLIDEAN, CITYBLOCK = range(3)
METRIC_CODES = {
    "sqeuclidean": SQUARED,
    "cosine": SQUARED,
    "euclidean": EUCLIDEAN,
    "cityblock": CITYBLOCK,
}
_RIDGE = 1e-4  # of a node's variance: across a flat cloud, a plane's slope is not known
_DEEPEST = 8 * LANES  # of a walk's stack
_ROWS_AT_ONCE = 2048
_PAIRS_AT_ONCE = 2**29  # even where nothing is pruned, Ctrl-C waits no longer


class Targets(NamedTuple):
    """A tree with potentials. In a node, g_j <= peak + slope . e, where e = y_j - centre.

    Under the squared metric, that holds for g_j - |e|^2, which makes the tangent exact.
    """

    tree: PointTree
    metric: int
    g: Floats  # padded with minus infinity
    peaks: Floats
    slopes: Floats


def with_potentials(tree: PointTree, metric: int, g: Floats, sources: Floats) -> Targets:
    """`sources` is a point amid those that will ask."""
    own = np.full(tree.axes.shape[1], -np.inf)
    own[: tree.size] = g[: tree.size]
    peaks = np.full(tree.starts[-1], -np.inf)
    targets = Targets(tree, metric, own, peaks, np.zeros(tree.centres.shape))
    _fit_planes(targets, sources)
    return targets


@kernel
def _fit_planes(targets: Targets, sources: Floats) -> None:
    tree = targets.tree
    dims = len(sources)
    offsets = np.empty((dims + 2, tree.axes.shape[1]))
    system = np.empty((dims, dims + 1))
    span = 1
    for height in range(len(tree.starts) - 1):
        span *= LANES
        for first in range(0, tree.size, span):
            node = tree.starts[height] + first // span
            _fit_plane(targets, node, first, min(span, tree.size - first), sources, offsets, system)


@kernel
def _fit_plane(
    targets: Targets, node: int, first: int, count: int, sources: Floats, offsets: Floats,
    system: Floats,
) -> None:  # fmt: skip
    """By least squares, from the slope that the costs have for the `sources`."""
    tree = targets.tree
    dims = len(sources)
    rest = offsets[dims, :count]
    counts = offsets[dims + 1, :count]
    length = 0.0
    for axis in range(dims):
        length += (tree.centres[axis, node] - sources[axis]) ** 2
    for at in range(count):
        counts[at] = targets.g[first + at] > -np.inf
        rest[at] = targets.g[first + at] if counts[at] else 0
    used = counts.sum()
    if not used:
        return
    for axis in range(dims):
        centre = tree.centres[axis, node]
        gap = centre - sources[axis]
        slope = 2 * gap if targets.metric == SQUARED else gap / (np.sqrt(length) + 1e-300)
        targets.slopes[axis, node] = slope
        for at in range(count):
            offset = offsets[axis, at] = (tree.axes[axis, first + at] - centre) * counts[at]
            rest[at] -= offset * (slope + offset * (targets.metric == SQUARED))

    spread = 0.0
    for row in range(dims):
        mean = offsets[row, :count].sum() / used
        for column in range(dims + 1):
            moment = 0.0
            for at in range(count):
                moment += (offsets[row, at] - mean * counts[at]) * offsets[column, at]
            system[row, column] = moment
        spread += system[row, row]
    _solve_in_place(system, _RIDGE * spread)
    for axis in range(dims):
        slope = system[axis, dims] if abs(system[axis, dims]) < np.inf else 0.0
        targets.slopes[axis, node] += slope
        for at in range(count):
            rest[at] -= slope * offsets[axis, at]
    for at in range(count):
        if counts[at]:
            targets.peaks[node] = max(targets.peaks[node], rest[at])


@inlined
def _solve_in_place(system: Floats, ridge: float) -> None:
    """Gauss-Jordan elimination. The last column is the right side, and becomes the answer."""
    dims = len(system)
    for row in range(dims):
        system[row, row] += ridge
    for row in range(dims):
        for column in range(dims, row - 1, -1):
            system[row, column] /= system[row, row]
        for other in range(dims):
            for column in range(dims if other != row else -1, row - 1, -1):
                system[other, column] -= system[other, row] * system[row, column]


@inlined
def leaf_costs(targets: Targets, x: Floats, i: int, first: int) -> Vector:
    """From the point x[i] to the 16 targets from `first` on."""
    axes = targets.tree.axes
    costs = full_like(axes, 0)
    for axis in range(len(axes)):
        gaps = load(axes, axis * axes.shape[1] + first) - x[i, axis]
        costs = costs + absolute(gaps) if targets.metric == CITYBLOCK else costs + gaps * gaps
    return sqrt(costs) if targets.metric == EUCLIDEAN else costs


@inlined
def _lower_bounds(targets: Targets, x: Floats, i: int, first: int) -> Vector:
    """Of M_ij - g_j in the 16 nodes from `first` on."""
    tree = targets.tree
    dims, nodes = tree.centres.shape
    at_centre = full_like(x, 0)
    for axis in range(dims):
        gaps = load(tree.centres, axis * nodes + first) - x[i, axis]
        at_centre += absolute(gaps) if targets.metric == CITYBLOCK else gaps * gaps
    factor = full_like(x, 2)
    if targets.metric == EUCLIDEAN:
        at_centre = sqrt(at_centre)
        factor = 1 / maximum(at_centre, 1e-150)
    bounds = at_centre - load(targets.peaks, first)
    for axis in range(dims):
        at = axis * nodes + first
        gaps = load(tree.centres, at) - x[i, axis]
        tangent = 2 * is_less(0, gaps) - 1 if targets.metric == CITYBLOCK else factor * gaps
        bounds -= absolute(tangent - load(targets.slopes, at)) * load(tree.halves, at)
    return bounds


@inlined
def near_leaves(targets: Targets, x: Floats, i: int, limit: float, found: Ints) -> int:
    """List in `found[0]` the leaves that may have M_ij - g_j <= limit. Returns the list's length.

    An entry is the first of 16 leaves times 2^16, plus a bit for each. `found[1]` is scratch.
    """
    starts = targets.tree.starts
    limit = min(limit, 1e308)
    top = len(starts) - 2
    found[top % 2, 0] = lanes_at_most(_lower_bounds(targets, x, i, starts[top]), limit)
    count = 1
    for height in range(top - 1, -1, -1):
        length = 0
        for at in range(count):
            entry = found[(height + 1) % 2, at]
            while has_more(entry):
                first, entry = next_child(entry)
                hits = lanes_at_most(_lower_bounds(targets, x, i, starts[height] + first), limit)
                found[height % 2, length] = first << LANES | hits
                length += hits > 0
        count = length
    return count


@inlined
def has_more(entry: int) -> bool:
    return entry & (1 << LANES) - 1 > 0


@inlined
def next_child(entry: int) -> tuple[int, int]:
    """Where the children or the points of an entry's next node start, and the rest of the entry."""
    return ((entry >> LANES) + first_lane(entry)) * LANES, entry & entry - 1


@register_jitable
def new_list(targets: Targets) -> Ints:
    """For `near_leaves`."""
    return np.empty((2, targets.tree.starts[1] // LANES + 1), np.int64)


def least_reduced(
    targets: Targets, x: Floats, count: int, workers: Workers, slack: float = 0.0
) -> tuple[Ints, Floats]:
    """The j of each point's `count` least M_ij - g_j, and those, in order and to within `slack`."""
    found = np.zeros((len(x), count), np.int64)
    values = np.full(found.shape, np.inf)
    chunk = min(_ROWS_AT_ONCE, _PAIRS_AT_ONCE // targets.tree.size)
    workers.over(len(x), chunk, _least_reduced, targets, x, slack, found, values)
    return found, values


@kernel
def _least_reduced(
    start: int, stop: int, targets: Targets, x: Floats, slack: float, found: Ints, values: Floats
) -> None:
    """Depth first, and first in the leaf where the point before had its best."""
    starts = targets.tree.starts
    last = found.shape[1] - 1
    waiting = np.empty((2, _DEEPEST), np.int64)  # a node's height, and its first child
    bounds = np.empty(_DEEPEST)
    lanes = np.empty(LANES)
    for i in range(start, stop):
        likely = found[i - 1, 0] // LANES * LANES if i > start else 0
        _search_leaf(targets, x, i, likely, found, values)
        waiting[0, 0] = len(starts) - 2
        waiting[1, 0] = 0
        bounds[0] = -np.inf
        depth = 1
        while depth:
            depth -= 1
            height = waiting[0, depth]
            first = waiting[1, depth]
            limit = min(values[i, last] - slack, 1e308)
            if bounds[depth] >= limit:
                continue
            if height < 0:
                if first != likely:
                    _search_leaf(targets, x, i, first, found, values)
                continue
            own = _lower_bounds(targets, x, i, starts[height] + first)
            store(lanes, 0, own)
            hits = lanes_at_most(own, limit)
            best = hits & lanes_at_most(own, least(own))
            for some in hits ^ best, best:  # the most promising goes on top
                while some:
                    waiting[0, depth] = height - 1
                    waiting[1, depth] = (first + first_lane(some)) * LANES
                    bounds[depth] = lanes[first_lane(some)]
                    depth += 1
                    some &= some - 1


@inlined
def _search_leaf(
    targets: Targets, x: Floats, i: int, first: int, found: Ints, values: Floats
) -> None:
    """Insert its points from the best on, so that few are inserted in vain."""
    last = found.shape[1] - 1
    reduced = leaf_costs(targets, x, i, first) - load(targets.g, first)
    value = least(reduced)
    while value < values[i, last]:
        ties = lanes_at_most(reduced, value)
        while ties and value < values[i, last]:
            at = last
            while at and values[i, at - 1] > value:
                found[i, at] = found[i, at - 1]
                values[i, at] = values[i, at - 1]
                at -= 1
            found[i, at] = first + first_lane(ties)
            values[i, at] = value
            ties &= ties - 1
        reduced = where_less(value, reduced, reduced, np.inf)
        value = least(reduced)
