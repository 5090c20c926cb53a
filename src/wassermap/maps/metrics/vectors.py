"""The metrics between rows as vectors, dense or sparse.

Cosine, correlation and Hellinger distance become Euclidean distance between
rows of unit length, which ranks pairs alike. Rows are centred and scaled in float64, so that offset
and unit cost no precision.
"""

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, dense
from wassermap.maps.checks import Matrix, check_not_negative
from wassermap.maps.metrics.points import Dense, Sparse
from wassermap.maps.metrics.unit_scale import block_rows, scaled, some_rows, typical_size
from wassermap.runtime.threads import Workers


class DenseRows:
    def __init__(self, name: str, matrix: Matrix) -> None:
        self.name = name
        _check_signs(name, matrix)
        sample = self._vectors(some_rows(matrix))
        self.centre = np.median(sample, axis=0)
        spread_of = matrix if name == "euclidean" else sample
        self.scale = typical_size(np.abs(sample - self.centre).max(axis=1), spread_of)

    def points(self, matrix: Matrix, workers: Workers) -> Dense:
        _check_signs(self.name, matrix)
        values = np.empty((matrix.shape[0], len(self.centre)), np.float32)

        def fill(start: int, stop: int) -> None:
            vectors = self._vectors(matrix[start:stop])
            vectors -= self.centre
            values[start:stop] = scaled(vectors, self.scale)
            values[start:stop] += 0  # no negative zeros: equal rows have equal bytes

        workers.over(len(values), block_rows(matrix), fill)
        return Dense(values)

    def _vectors(self, rows: Matrix) -> Floats:
        rows = np.array(dense(rows), np.float64, order="C")
        if self.name == "euclidean":
            return rows
        if self.name == "hellinger":
            rows = np.sqrt(rows)
        if self.name == "correlation":
            rows -= rows[:, :1].copy()  # makes a constant row exactly zero
            rows -= rows.mean(axis=1, keepdims=True)
        peaks = np.abs(rows).max(axis=1, keepdims=True)
        # A row without a direction gets an axis of its own. At the origin it would be near all.
        rows = np.hstack([rows / np.where(peaks > 0, peaks, 1), peaks == 0])
        return rows / np.sqrt(np.square(rows).sum(axis=1, keepdims=True))


class SparseRows:
    def __init__(self, name: str, matrix: Matrix) -> None:
        self.name = name
        self.scale = typical_size(_peaks(canonical(matrix)), matrix) if name == "euclidean" else 1.0

    def points(self, matrix: Matrix, workers: Workers) -> Sparse:
        _check_signs(self.name, matrix)
        rows = canonical(matrix)
        n, width = rows.shape
        level = np.zeros(n)
        if self.name != "euclidean":
            counts = np.diff(rows.indptr)
            rows = rows.sqrt() if self.name == "hellinger" else rows
            rows.data /= np.repeat(_peaks(rows), counts)
            if self.name == "correlation":
                level = rows.sum(axis=1) / np.sqrt(width)
            squared = rows.power(2).sum(axis=1) - level**2
            shrink = (squared > 1e-9) / np.sqrt(np.maximum(squared, 1e-9))
            rows.data *= np.repeat(shrink, counts)
            level *= shrink
            rows = sparse.hstack([rows, sparse.csr_array(shrink[:, None] == 0)], format="csr")
        rows.data = scaled(rows.data, self.scale).astype(np.float32)
        rows.eliminate_zeros()
        return Sparse.of(rows, level.astype(np.float32))


def canonical(matrix: Matrix) -> sparse.csr_array:
    """A copy in float64, with sorted columns and no stored zeros."""
    rows = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _check_signs(name: str, matrix: Matrix) -> None:
    if name == "hellinger":
        check_not_negative(matrix, "the Hellinger distance needs counts or shares, but the value")


def _peaks(rows: sparse.csr_array) -> Floats:
    return abs(rows).max(axis=1).toarray().ravel()
