"""Sums of the map kernel w = 1 / (1 + d^2) over all pairs, in any dimension.

Sixteen neighbouring points, a tile, walk a tree together. A node that looks small to all of them
acts as one blurred point. Walking is slow beside summing, as its branches are unpredictable, so
what each tile met is listed and reused for some steps, with the nodes' moments kept current.
Once points have left their leaves' company, the lists would miss who is near, and are renewed.
"""

from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.layout.kd_tree import Tree, build_tree, refresh
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    Depth,
    Vector,
    depth_of,
    dot,
    full,
    gather,
    lanes_at_most,
    padded,
    point,
    store,
)
from wassermap.runtime.threads import Workers

EXACT_UP_TO = 1000
_TREE_LIFE = 20  # steps, unless more than this share of its leaves spread to this many times
_GROWN_SHARE = 0.04
_GROWTH = 3
_FINEST_SPREAD = 0.25  # less is nothing to the kernel
_OPENING = 15  # a whole node is this many spreads away, in squared distance...
_CLEARANCE = 2  # ...and this many squared radii, or its stragglers could be close by


class Repulsion:
    """The sums at a sequence of nearby maps: call `move_to`, then `sums`."""

    _tree: Tree
    _first_spreads: Floats

    def __init__(self, n: int, dims: int, workers: Workers) -> None:
        self._mass = np.empty(n, np.float32)
        self._push = np.empty((n, dims), np.float32)
        self._opening = np.float32(1e30 if n <= EXACT_UP_TO else _OPENING)
        self._depth = depth_of(dims)
        self._workers = workers
        self._sources: dict[int, _Sources] = {}
        self._age = _TREE_LIFE

    def move_to(self, y: Floats, v: Floats) -> None:
        """Take the map y, with a weight v for each point."""
        if self._age < _TREE_LIFE:
            refresh(self._tree, y, v, self._depth)
            has_grown = self._leaf_spreads() > _GROWTH * self._first_spreads
            if np.count_nonzero(has_grown) <= _GROWN_SHARE * len(has_grown):
                self._age += 1
                return
        self._tree = tree = build_tree(y, v)
        self._leaves = np.flatnonzero(tree.links[:, 2] == np.arange(1, len(tree.links) + 1))
        self._first_spreads = self._leaf_spreads()
        self._sources.clear()
        self._age = 1

    def _leaf_spreads(self) -> Floats:
        return self._tree.moments[self._leaves, -2] + _FINEST_SPREAD

    def sums(self) -> tuple[Floats, Floats]:
        """sum_j v_j w_ij and sum_j v_j w_ij^2 (y_i - y_j), for j other than i."""
        n = len(self._mass)
        self._workers.over(n, LANES * max(n // 256, 80), self._sum_chunk)
        return self._mass, self._push

    def _sum_chunk(self, start: int, stop: int) -> None:
        tree = self._tree
        depth = self._depth
        if start not in self._sources:
            self._sources[start] = _list_sources(start, stop, tree, self._opening, depth)
        _repel(start, stop, tree, self._sources[start], self._mass, self._push, depth)


class _Sources(NamedTuple):
    """What acts on tile t of a chunk: nodes `ends[2t] : ends[2t + 1]` of `items`, then points."""

    ends: Ints
    items: Ints


def _list_sources(start: int, stop: int, tree: Tree, opening: np.float32, depth: Depth) -> _Sources:
    ends = np.zeros(2 * padded(stop - start) // LANES + 1, np.int64)
    capacity = len(tree.order) + 128 * (stop - start)
    while not _walk(start, stop, tree, opening, ends, items := np.empty(capacity, np.int32), depth):
        capacity *= 4
    return _Sources(ends, items[: ends[-1]].copy())


@kernel
def _walk(
    start: int, stop: int, tree: Tree, opening: float, ends: Ints, items: Ints, depth: Depth
) -> bool:
    """Take whole the nodes that are small beside 1 + d^2. Returns whether `items` held all."""
    dims = len(depth)
    order, points, _, links, moments, squared_radii = tree
    places = np.empty(LANES, np.int32)
    close = np.empty(len(order), np.int32)
    count = 0
    for tile, first in enumerate(range(start, stop, LANES)):
        if count + len(order) > len(items):
            return False
        y = _tile(points, first, stop, places, depth)
        node = np.uint32(0)
        n_close = 0
        while node < len(links):
            gap = y - point(moments, node * (dims + 2), depth)
            size = max(opening * moments[node, dims], np.float32(_CLEARANCE) * squared_radii[node])
            if not lanes_at_most(1 + dot(gap, gap), size):
                items[count] = node
                count += 1
            elif links[node, 2] == node + 1:
                for j in range(links[node, 0], links[node, 1]):
                    close[n_close] = j
                    n_close += 1
            else:
                node = np.uint32(node + 1)
                continue
            node = np.uint32(links[node, 2])
        for at in range(n_close):
            items[count + at] = close[at]
        ends[2 * tile + 1], ends[2 * tile + 2] = count, count + n_close
        count += n_close
    return True


@inlined
def _tile(points: Floats, first: int, stop: int, places: Ints, depth: Depth) -> Vector:
    for lane in range(LANES):
        places[lane] = min(first + lane, stop - 1)
    return gather(points, places, 0, depth)


@kernel
def _repel(
    start: int, stop: int, tree: Tree, sources: _Sources, mass: Floats, push: Floats, depth: Depth
) -> None:
    """Sum each tile's sources.

    A node of spread s adds its weight times u (1 + (4 s / dims) d^2 u^2), u = 1 / (1 + d^2 + s):
    the mean of w, to second order, over a round cloud.
    """
    dims = len(depth)
    order, points, weights, _, moments, _ = tree
    ends, items = sources
    places = np.empty(LANES, np.int32)
    sums = np.empty((dims + 1, LANES), np.float32)
    for tile, first in enumerate(range(start, stop, LANES)):
        y = _tile(points, first, stop, places, depth)
        masses = 0 - gather(weights, places, 0, (0,))
        pushes = full(0, depth)
        for at in range(np.uint64(ends[2 * tile]), np.uint64(ends[2 * tile + 1])):
            node = np.uint32(items[at])
            gap = y - point(moments, node * (dims + 2), depth)
            squared = dot(gap, gap)
            spread = moments[node, dims]
            u = 1 / (squared + (np.float32(1) + spread))
            blur = u * (np.float32(4 / dims) * spread)
            share = squared * u
            w = u * moments[node, dims + 1]
            masses += w + w * (blur * share)
            pushes += gap * (w * u * (1 + blur * (3 * share - 1)))
        for at in range(np.uint64(ends[2 * tile + 1]), np.uint64(ends[2 * tile + 2])):
            gap = y - point(points, items[at] * dims, depth)
            w = 1 / (1 + dot(gap, gap))
            weighted = w * weights[np.uint32(items[at])]
            masses = masses + weighted
            pushes = pushes + gap * (w * weighted)
        store(sums, 0, masses)
        store(sums, LANES, pushes)
        for lane in range(LANES):
            i = np.uint32(order[places[lane]])
            mass[i] = sums[0, lane]
            for axis in range(dims):
                push[i, axis] = sums[axis + 1, lane]
