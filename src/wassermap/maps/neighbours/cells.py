"""Cells: k-means groups of samples, which stand in for their members in the transport term.

The samples are sorted by cell, and within a cell into tiles of close neighbours. That order gives
the neighbour search its first candidates and every later stage its memory locality.
"""

from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints, run_means
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import Dense, all_rows
from wassermap.maps.metrics.tiles import squared_distances, squared_to_chosen
from wassermap.maps.neighbours.brute_force import nearest
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES
from wassermap.runtime.threads import Workers

CELLS = 256
_TRAINING_SAMPLES = 100 * CELLS
_LLOYD_STEPS = 4


class Cells(NamedTuple):
    """Cell b holds the samples `order[starts[b] : starts[b + 1]]`."""

    order: Ints
    starts: Ints

    @classmethod
    def of(cls, cell: Ints) -> Cells:
        """From each sample's cell. Empty ones are left out."""
        sizes = np.bincount(cell)
        return cls(np.argsort(cell, kind="stable"), np.append(0, np.cumsum(sizes[sizes > 0])))


def one_cell_each(n: int) -> Cells:
    return Cells(np.arange(n), np.arange(n + 1))


def find_cells(sketch: Floats, workers: Workers, rng: np.random.Generator) -> Cells:
    """At most `CELLS` cells. Equal halvings start k-means, which leaves few cells of one sample."""
    n = len(sketch)
    training = sketch[np.sort(rng.permutation(n)[:_TRAINING_SAMPLES])]
    order = rng.permutation(len(training))
    _halve(0, 1, training, np.array([0, len(order)]), max(len(order) // CELLS, 1), order)
    cells = Cells(order, np.arange(CELLS + 1) * len(order) // CELLS)
    for step in range(_LLOYD_STEPS):
        centres = run_means(training[cells.order], cells.starts)
        cells = _assign(training if step < _LLOYD_STEPS - 1 else sketch, centres, workers)
    sort_into_tiles(cells, sketch, workers)
    return cells


def sort_into_tiles(cells: Cells, sketch: Floats, workers: Workers) -> None:
    workers.over(len(cells.starts) - 1, 8, _halve, sketch, cells.starts, LANES, cells.order)


def cell_distances(sketch: Floats, starts: Ints, workers: Workers) -> Floats:
    """The mean squared distance between members of each two cells, for samples sorted by cell."""
    centres = run_means(sketch, starts)
    variances = np.array(
        [
            np.square(members - centre, dtype=np.float64).sum() / len(members)
            for members, centre in zip(np.split(sketch, starts[1:-1]), centres, strict=True)
        ]
    )
    between = squared_distances(Dense(centres), Dense(centres), workers)
    return between + (variances + variances[:, None])


def distances_by_medoids(points: Histograms, starts: Ints, workers: Workers) -> Floats:
    """`cell_distances` for histograms, whose proxy ranks near pairs well but shortens far ones.

    The member nearest to a cell's centre stands in for it.
    """
    sizes = np.diff(starts)
    offsets = points.proxy - np.repeat(run_means(points.proxy, starts), sizes, axis=0)
    members = np.split(np.square(offsets).sum(axis=1), starts[1:-1])
    medoids = starts[:-1] + np.array([np.argmin(squared) for squared in members])
    own = np.repeat(medoids, sizes)[:, None]
    variances = run_means(squared_to_chosen(points, all_rows(points), own, workers), starts) / 2
    chosen = points.take(medoids)
    return squared_distances(chosen, chosen, workers) + (variances + variances.T).astype(np.float64)


def _assign(vectors: Floats, centres: Floats, workers: Workers) -> Cells:
    cell = nearest(Dense(vectors), Dense(centres), 1, workers).index[:, 0].astype(np.int16)
    return Cells.of(cell)


@kernel
def _halve(first: int, last: int, x: Floats, starts: Ints, unit: int, order: Ints) -> None:
    """Sort each cell's part of `order` by halving it across its principal axis, again and again.

    Cuts fall on multiples of `unit`, so that the runs of that length are compact.
    """
    for cell in range(first, last):
        parts = [(starts[cell], starts[cell + 1])]
        while parts:
            start, stop = parts.pop()
            low, high = start // unit + 1, (stop - 1) // unit
            if low <= high:
                members = order[start:stop].copy()
                along = np.zeros(len(members), np.float32)
                _project_on_principal_axis(x, members, along)
                for at, rank in enumerate(np.argsort(along)):
                    order[start + at] = members[rank]
                cut = (low + high) // 2 * unit
                parts.append((start, cut))
                parts.append((cut, stop))


@kernel
def _project_on_principal_axis(x: Floats, members: Ints, along: Floats) -> None:
    """Set `along` to the members' coordinates on that axis, by a few steps of power iteration."""
    axis = np.empty(x.shape[1], np.float32)
    origin = x[members[0]]
    along[-1] = 1
    for _ in range(4):
        axis[:] = 0
        mean = along.mean()
        for at, i in enumerate(members):
            side = np.float32(along[at] - mean)
            for feature in range(x.shape[1]):
                axis[feature] += side * (x[i, feature] - origin[feature])
        scale = np.float32(1e-30)
        for feature in range(x.shape[1]):
            scale = max(scale, abs(axis[feature]))
        for feature in range(x.shape[1]):
            axis[feature] /= scale
        for at, i in enumerate(members):
            coordinate = np.float32(0)
            for feature in range(x.shape[1]):
                coordinate += axis[feature] * (x[i, feature] - origin[feature])
            along[at] = coordinate
