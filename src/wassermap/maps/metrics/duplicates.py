"""Equal rows, which a map places once."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.maps.metrics.points import Links, Points, Precomputed, Sparse, stored

_ROUNDING = 1e-3  # of a squared distance, or of a typical distance


def first_equal(points: Points | Links) -> Ints:
    """For each point, the first one that equals it."""
    if isinstance(points, Links):
        return np.arange(points.size)
    if isinstance(points, Precomputed):
        return _first_equal_row(points.values)
    first = np.arange(points.size)
    suspects = first
    keys: Iterable[bytes]
    form = stored(points)
    rows = form.matrix if isinstance(form, Sparse) else form.values
    if sparse.issparse(rows):
        values = rows.data
        spans = map(slice, rows.indptr[:-1], rows.indptr[1:], strict=True)
        keys = (rows.indices[at].tobytes() + values[at].tobytes() for at in spans)
    else:
        # A checksum clears most rows at once.
        sums = np.ascontiguousarray(rows).view(f"u{rows.itemsize}").sum(axis=1, dtype=np.uint32)
        _, group, counts = np.unique(sums, return_inverse=True, return_counts=True)
        suspects = np.flatnonzero(counts[group] > 1)
        keys = (rows[i].tobytes() for i in suspects)
    seen: dict[bytes, int] = {}
    first[suspects] = [seen.setdefault(*pair) for pair in zip(keys, suspects.tolist(), strict=True)]
    return first


def _first_equal_row(table: Floats) -> Ints:
    """Rows must agree, to rounding. In a user's table, a distance of zero does not prove that."""

    def agree(first: Floats, second: Floats) -> Any:
        return np.abs(first - second) <= _ROUNDING * second + _ROUNDING**2

    first = np.arange(len(table))
    means = table.mean(axis=1, dtype=np.float64)
    for i, row in enumerate(table):
        touching = np.flatnonzero(row[:i] <= row[i])
        if len(touching):
            touching = touching[(first[touching] == touching) & agree(means[touching], means[i])]
            first[i] = next((j for j in touching if agree(table[j], row).all()), i)
    return first
