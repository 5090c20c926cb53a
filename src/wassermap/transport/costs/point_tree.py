"""A cloud in the order of a k-d tree, and the boxes of its runs of 16, 256, 4096... points.

Any run of 2^k points that starts at a multiple of 2^k is a cell of the tree. So neighbours merge
into a coarser cloud that is already in order, and a node's 16 children fill one vector.
"""

from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints, aligned_empty
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import LANES, padded
from wassermap.runtime.polling import poll

_POLLED_FROM = 2**18  # points


class PointTree(NamedTuple):
    size: int
    axes: Floats  # the points, of shape (coordinates, padded size)
    starts: Ints  # of each height's nodes, from the leaves up. Each height is padded too
    centres: Floats  # of shape (coordinates, nodes)
    halves: Floats  # of the boxes' widths

    @classmethod
    def of(cls, points: Floats) -> PointTree:
        """The points must be in `tree_order`."""
        axes = _padded(points.T)
        low = high = axes
        lows: list[Floats] = []
        highs = []
        while not lows or low.shape[1] > LANES:
            low = _padded(low.reshape(len(axes), -1, LANES).min(axis=2))
            high = _padded(high.reshape(len(axes), -1, LANES).max(axis=2))
            lows.append(low)
            highs.append(high)
        starts = np.cumsum([0, *(own.shape[1] for own in lows)])
        low, high = np.hstack(lows), np.hstack(highs)
        centres = (low + high) / 2
        return cls(len(points), axes, starts, centres, np.maximum(high - centres, centres - low))


def _padded(axes: Floats) -> Floats:
    """With copies of the last column."""
    whole = aligned_empty((len(axes), padded(axes.shape[1])), np.float64)
    whole[:, : axes.shape[1]] = axes
    whole[:, axes.shape[1] :] = axes[:, -1:]
    return whole


def tree_order(points: Floats) -> Ints:
    order = np.arange(len(points))
    _sort_cells(np.array(points.T, np.float64, order="C"), order)
    return order


@kernel
def _sort_cells(axes: Floats, order: Ints) -> None:
    size = len(order)
    half = 1
    while 2 * half < size:
        half *= 2
    while half:
        for first in range(0, size - half, 2 * half):
            stop = min(first + 2 * half, size)
            _partition(axes, order, _widest_axis(axes, first, stop), first, first + half, stop)
        half //= 2
        if size > _POLLED_FROM:
            poll()


@inlined
def _widest_axis(axes: Floats, first: int, stop: int) -> int:
    """By the mean deviation, which a few outliers sway less than the range."""
    widest = 0
    greatest = 0.0
    for axis in range(len(axes)):
        mean = deviation = 0.0
        for at in range(first, stop):
            mean += axes[axis, at]
        mean /= stop - first
        for at in range(first, stop):
            deviation += abs(axes[axis, at] - mean)
        if deviation > greatest:
            widest = axis
            greatest = deviation
    return widest


@inlined
def _partition(axes: Floats, order: Ints, axis: int, first: int, middle: int, stop: int) -> None:
    """Hoare's selection: put the least points along the axis before `middle`."""
    keys = axes[axis]
    last = stop - 1
    seed = 1
    while first < last:
        seed = (seed * 48271) % (2**31 - 1)  # no order of the input makes this slow
        pivot = keys[first + seed % (last - first + 1)]
        i, j = first, last
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                for own in range(len(axes)):
                    axes[own, i], axes[own, j] = axes[own, j], axes[own, i]
                i, j = i + 1, j - 1
        first, last = i if j < middle else first, j if middle < i else last
