"""The shape term, which keeps a sheet from breaking into islands.

Under KL an even sheet is unstable: attraction fades with distance, so the least gap widens. Where
the data has no more dimensions than the map, a neighbourhood can be drawn as it is. There, this
term holds the lengths of a sample's links in proportion to those in the data, at any scale.
"""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.neighbours.brute_force import Neighbours
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import (
    LANES,
    Depth,
    depth_of,
    dot,
    gather,
    is_less,
    lane_numbers,
    load,
    point,
    sqrt,
    store,
    total,
)

_WEIGHT = 3.0  # more would press a closed surface flat, one side on the other
_FULL_UP_TO, _NONE_FROM = 0.2, 1.4  # dimensions that the data has beyond the map's
_SMOOTHING_STEPS = 4
_BEGINS_AT = 0.35  # of the descent. By then, sheets that lay on each other have parted


def local_dimensions(nearest: Neighbours) -> Floats:
    """Levina and Bickel's estimate of the data's dimension, pooled around each sample."""
    logs = np.log(np.clip(nearest.squared, 1e-30, 1e30))
    inverse = np.mean(logs[:, -1:] - logs[:, :-1], axis=1) / 2
    inverse[np.isinf(nearest.squared[:, -1])] = 0  # too few neighbours to tell
    columns = np.ascontiguousarray(nearest.index.T)
    for _ in range(_SMOOTHING_STEPS):
        inverse = inverse.take(columns).mean(axis=0)
    return 1 / np.maximum(inverse, 1e-6)


class LocalShape:
    """sum_i weight_i min_s |l_i - s d_i|^2 / (k + |l_i|^2), for k links of lengths l and d."""

    def __init__(self, nearest: Neighbours, dims: int) -> None:
        n, self._k = nearest.index.shape
        excess = local_dimensions(nearest) - dims if self._k > 1 else np.full(n, np.inf)
        weights = _WEIGHT * np.interp(excess, (_FULL_UP_TO, _NONE_FROM), (1, 0)) ** 2
        weights *= 2 if dims > 2 else 1  # a solid has more ways to give
        reach = nearest.squared[:, -1]
        self._rows = np.flatnonzero((weights > 0) & (reach > 0) & (reach < np.inf))
        self._weights = weights[self._rows].astype(np.float32)
        spare = (0, 0), (0, LANES - self._k)
        self._index = np.pad(nearest.index[self._rows], spare, "edge")
        squared = nearest.squared[self._rows]
        self._in_data = np.pad(np.sqrt(squared / squared.sum(axis=1, keepdims=True)), spare)

    def add_gradient(
        self, step: int, steps: int, y: Floats, exaggeration: float, gradient: Floats
    ) -> None:
        if step < _BEGINS_AT * steps:
            return
        links = self._rows, self._index, self._in_data, self._k
        _add_gradient(y, *links, self._weights, gradient, depth_of(y.shape[1]))


@kernel
def _add_gradient(
    y: Floats, rows: Ints, index: Ints, in_data: Floats, k: int, weights: Floats,
    gradient: Floats, depth: Depth,
) -> None:  # fmt: skip
    """Each row of `in_data` has unit length."""
    dims = len(depth)
    is_link = is_less(lane_numbers(), k)
    forces = np.empty((dims, LANES), np.float32)
    for at, i in enumerate(rows):
        gap = (point(y, i * dims, depth) - gather(y, index, at * LANES, depth)) * is_link
        squared = dot(gap, gap)
        length = sqrt(squared + 1e-12)
        wanted = load(in_data, at * LANES)
        scale = total(length * wanted)
        size = total(squared) + np.float32(k)
        fit = (scale * scale + np.float32(k)) / size
        store(forces, 0, gap * ((fit - wanted * scale / length) * (2 * weights[at] / size)))
        for rank in range(k):
            for axis in range(dims):
                gradient[i, axis] += forces[axis, rank]
                gradient[np.uint32(index[at, rank]), axis] -= forces[axis, rank]
