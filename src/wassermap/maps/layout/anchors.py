"""Anchors, which hold the samples of a former map near their places while new ones find room."""

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel

_PULL = 0.2  # on a sample that is a whole radius of the map from its place
_SPREADING_STEPS = 8


class Anchors:
    """Springs to the `former` positions, at the size that the map has. New samples have NaN."""

    def __init__(self, former: Floats) -> None:
        self._rows = np.flatnonzero(~np.isnan(former[:, 0]))
        self._former = former[self._rows].astype(float)
        places = self._former - self._former.mean(axis=0)
        self._places = places / (np.linalg.norm(places) / np.sqrt(len(places)) or 1)

    def add_gradient(
        self, step: int, steps: int, y: Floats, exaggeration: float, gradient: Floats
    ) -> None:
        _pull(y, self._rows, self._places, _PULL * exaggeration, gradient)

    def restore_frame(self, y: Floats) -> None:
        """Give y the former map's centre and size, in place."""
        y -= y[self._rows].mean(axis=0, dtype=float)
        if former_size := self._former.var(axis=0).sum():
            y *= np.sqrt(former_size / (y[self._rows].var(axis=0, dtype=float).sum() or 1))
        y += self._former.mean(axis=0)


@kernel
def _pull(y: Floats, rows: Ints, places: Floats, pull: float, gradient: Floats) -> None:
    centre = np.zeros(y.shape[1])
    size = 0.0
    for at, i in enumerate(rows):
        for axis in range(y.shape[1]):
            centre[axis] += y[i, axis] / len(rows)
            size += y[i, axis] * places[at, axis] / len(rows)
    size = max(size, 0)
    stiffness = pull / (1 + size)
    for at, i in enumerate(rows):
        for axis in range(y.shape[1]):
            gradient[i, axis] += stiffness * (y[i, axis] - centre[axis] - size * places[at, axis])


def of_groups(former: Floats, members: sparse.csr_array) -> Floats:
    """The mean former position in each row of `members`, or NaN where few members have one."""
    counts = members @ ~np.isnan(former[:, 0])
    shares = counts / members.sum(axis=1)
    is_known = shares >= shares.max() / 2
    return members @ np.nan_to_num(former) / np.where(is_known, counts, np.nan)[:, None]


def filled_in(
    former: Floats, affinities: sparse.csr_array, cell: Ints, cell_squared: Floats
) -> Floats:
    """A start for all: new ones begin at the nearest cell that has old ones, and then settle."""
    is_new = np.isnan(former[:, 0])
    cells, firsts = np.unique(cell[~is_new], return_index=True)
    y = former[~is_new][firsts][np.argmin(cell_squared[:, cells], axis=1)][cell]
    for _ in range(_SPREADING_STEPS):
        y[~is_new] = former[~is_new]
        y = affinities @ y / affinities.sum(axis=1)[:, None]
    return y
