"""Placing new samples in a finished map, each by itself."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.graph.affinities import conditional_affinities
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import Dense, Links, Points, Precomputed
from wassermap.maps.metrics.tiles import new_tile, squared_distances
from wassermap.maps.neighbours.brute_force import Neighbours, nearest, nearest_others, offer
from wassermap.maps.neighbours.cells import CELLS, Cells
from wassermap.maps.neighbours.linked import among_links
from wassermap.maps.neighbours.nn_descent import EXACT_UP_TO
from wassermap.maps.neighbours.rescoring import nearest_histograms
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, Depth, depth_of, dot, full, gather, log, point, store
from wassermap.runtime.threads import Workers

_STEPS = 12
_SAME = 1e-4  # a squared distance this far below the next one is rounding
_CHECKED_QUERIES = 256
_RECALL = 0.99


class Landmarks:
    """The fitted points, their cells, and their positions."""

    def __init__(self, points: Points, cells: Cells, positions: Floats, perplexity: float) -> None:
        self._points = points
        self._positions = positions
        self._perplexity = perplexity
        self._k = min(int(3 * perplexity), points.size)
        self._cells = cells
        self._index: _CellIndex | None = None

    def neighbours(self, queries: Points | Links, workers: Workers) -> Neighbours:
        points: Any = self._points
        if isinstance(queries, Links):
            return among_links(queries, self._k, workers, is_new=True)
        if isinstance(queries, Histograms):
            return nearest_histograms(queries, points, self._k, workers)
        has_cells = len(self._cells.starts) - 1 <= CELLS
        if isinstance(points, Dense) and points.size > EXACT_UP_TO and has_cells:
            self._index = self._index or _CellIndex(points, self._cells, self._k, workers)
            return self._index.nearest(queries, points, self._k, workers)
        return nearest(queries, points, self._k, workers)

    def place(self, queries: Points | Links, workers: Workers) -> Floats:
        found = self.neighbours(queries, workers)
        y = self._positions[found.index[:, 0]]
        if found.index.shape[1] > 1:
            new = found.squared[:, 0] > _SAME * found.squared[:, 1]
            if isinstance(queries, Precomputed | Links):  # a zero there may stand for near
                new |= found.squared[:, 1] == 0
            p = conditional_affinities(found.squared[new], self._perplexity, workers)
            index = np.ascontiguousarray(found.index[new])
            placed = y[new]
            depth = depth_of(y.shape[1])
            workers.over(len(p), 1024, _settle, self._positions, index, p, placed, depth)
            y[new] = placed
        return y


class _CellIndex:
    """Searches each query's nearest cells only: as many as fitted points need for their neighbours.

    Tiles share no candidates here, so a query's answer does not depend on its batch.
    """

    def __init__(self, points: Dense, cells: Cells, k: int, workers: Workers) -> None:
        order, starts = cells
        self._members = np.split(order.astype(np.int32), starts[1:-1])
        centres = Dense(np.array([points.values[rows].mean(axis=0) for rows in self._members]))
        self._centres = centres
        checked = order[np.arange(_CHECKED_QUERIES) * points.size // _CHECKED_QUERIES]
        neighbours = nearest_others(points, checked, min(k, points.size - 1), workers).index
        their_cells = np.searchsorted(starts, np.argsort(order)[neighbours], "right") - 1
        cell_ranks = squared_distances(points.take(checked), centres, workers).argsort().argsort()
        needed = np.quantile(np.take_along_axis(cell_ranks, their_cells, axis=1), _RECALL)
        to_fill_a_list = np.searchsorted(np.cumsum(np.sort(np.diff(starts))), k)
        self._probes = 1 + int(max(needed, to_fill_a_list))

    def nearest(self, queries: Points, points: Points, k: int, workers: Workers) -> Neighbours:
        found = Neighbours(queries.size, k)
        none = np.full(queries.size, -1, np.int32)
        probed = nearest(queries, self._centres, self._probes, workers).index.astype(np.int16)
        members = self._members

        def search(start: int, stop: int) -> None:
            tile = new_tile(queries)
            # The nearest cell comes first, so that few of the later candidates enter a list.
            for cells in probed[start:stop, :1], probed[start:stop, 1:]:
                by_cell = np.argsort(cells, axis=None, kind="stable")
                rows = (start + by_cell // max(cells.shape[1], 1)).astype(np.int32)
                ends = np.cumsum(np.bincount(cells.ravel(), minlength=len(members)))
                for visitors, candidates in zip(np.split(rows, ends[:-1]), members, strict=True):
                    offer(queries, visitors, none, points, candidates, tile, found.entries)

        workers.over(queries.size, 2560, search)
        return found


@kernel
def _settle(
    start: int, stop: int, positions: Floats, index: Ints, p: Floats, out: Floats, depth: Depth
) -> None:
    """Minimise sum_j p_j log(1 + |y - y_j|^2) over each sample's neighbours j.

    That has a minimum in each cluster that they lie in, so every lane starts from another
    neighbour and the best wins. A step to the mean under weights p_j w_j never raises the sum.
    """
    dims = len(depth)
    k = index.shape[1]
    starts = np.empty(LANES, np.int32)
    result = np.empty((dims + 1, LANES), np.float32)
    for i in range(start, stop):
        for lane in range(LANES):
            starts[lane] = index[i, lane % k]
        y = gather(positions, starts, 0, depth)
        for _ in range(_STEPS):
            mass = full(0)
            pull = full(0, depth)
            for j in range(k):
                gap = point(positions, index[i, j] * dims, depth) - y
                weight = p[i, j] / (1 + dot(gap, gap))
                mass = mass + weight
                pull = pull + weight * gap
            y += pull / mass
        value = full(0)
        for j in range(k):
            gap = point(positions, index[i, j] * dims, depth) - y
            value += p[i, j] * log(1 + dot(gap, gap))
        store(result, 0, y)
        store(result, dims * LANES, value)
        best = 0
        for lane in range(LANES):
            if result[dims, lane] < result[dims, best]:
                best = lane
        for axis in range(dims):
            out[i, axis] = result[axis, best]
