"""Metrics: each turns the user's matrix into float32 points of about unit size.

Cosine and correlation distance become Euclidean distance between rows of unit length, which ranks
pairs alike. Rows are centred and scaled in float64, so that offset and unit cost no precision.
"""

from typing import Any, Protocol

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.maps.checks import Matrix
from wassermap.maps.metrics.points import Dense, Points, Precomputed, Sparse
from wassermap.maps.metrics.wasserstein import WassersteinRows
from wassermap.runtime.threads import Workers

METRICS = ("euclidean", "cosine", "correlation", "wasserstein", "precomputed")
_FARTHEST = 1e12  # outliers are pulled in to here, so that sums of squares stay finite
_BLOCK_ENTRIES = 2**16


class Metric(Protocol):
    def points(self, matrix: Matrix, workers: Workers) -> Points:
        """The rows as points; a row's result does not depend on the others."""


def fit_metric(name: str, matrix: Matrix, params: Any = None) -> Metric:
    """The metric `name`, with its centre and scale taken from the rows of `matrix`."""
    if name not in METRICS:
        raise InputError(f"metric must be one of {', '.join(METRICS)}, not {name!r}.")
    if name == "wasserstein":
        return WassersteinRows(matrix, params)
    if params is not None and params != {}:
        raise InputError(f"metric_params belongs to metric='wasserstein', not to {name!r}.")
    if name == "precomputed":
        return _GivenDistances(matrix)
    # Dense rows are faster unless they are mostly zeros, and small ones cost nothing.
    if sparse.issparse(matrix) and matrix.shape[0] * matrix.shape[1] > max(10 * matrix.nnz, 2**22):
        return _SparseRows(name, matrix)
    return _DenseRows(name, matrix)


def _sample(matrix: Matrix) -> Matrix:
    count = int(np.clip(2**17 // matrix.shape[1], 64, 512))
    return matrix[:: max(matrix.shape[0] // count, 1)]


def _typical(sizes: Floats, matrix: Matrix) -> float:
    """A size that outliers do not move; the matrix's range if the sample shows none."""
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if len(sizes) else float(matrix.max()) - float(matrix.min()) or 1


def _scaled(values: Floats, scale: float) -> Floats:
    with np.errstate(over="ignore"):
        values /= scale
    return np.clip(values, -_FARTHEST, _FARTHEST, out=values)


def _block_rows(matrix: Matrix) -> int:
    return max(_BLOCK_ENTRIES // matrix.shape[1], 1)


class _DenseRows:
    def __init__(self, name: str, matrix: Matrix) -> None:
        self.name = name
        sample = self._vectors(_sample(matrix))
        self.centre = np.median(sample, axis=0)
        spread_of = matrix if name == "euclidean" else sample
        self.scale = _typical(np.abs(sample - self.centre).max(axis=1), spread_of)

    def points(self, matrix: Matrix, workers: Workers) -> Dense:
        values = np.empty((matrix.shape[0], len(self.centre)), np.float32)

        def fill(start: int, stop: int) -> None:
            vectors = self._vectors(matrix[start:stop])
            vectors -= self.centre
            values[start:stop] = _scaled(vectors, self.scale)
            values[start:stop] += 0  # no negative zeros: equal rows have equal bytes

        workers.over(len(values), _block_rows(matrix), fill)
        return Dense(values)

    def _vectors(self, rows: Matrix) -> Floats:
        rows = np.array(rows.toarray() if sparse.issparse(rows) else rows, np.float64, order="C")
        if self.name == "euclidean":
            return rows
        if self.name == "correlation":
            rows -= rows[:, :1].copy()  # makes a constant row exactly zero
            rows -= rows.mean(axis=1, keepdims=True)
        peaks = np.abs(rows).max(axis=1, keepdims=True)
        # A row without a direction gets an axis of its own. At the origin it would be near all.
        rows = np.hstack([rows / np.where(peaks > 0, peaks, 1), peaks == 0])
        return rows / np.sqrt(np.square(rows).sum(axis=1, keepdims=True))


class _SparseRows:
    def __init__(self, name: str, matrix: Matrix) -> None:
        self.name = name
        self.scale = _typical(_peaks(self._rows(matrix)), matrix) if name == "euclidean" else 1.0

    def points(self, matrix: Matrix, workers: Workers) -> Sparse:
        rows = self._rows(matrix)
        n, width = rows.shape
        level = np.zeros(n)
        if self.name != "euclidean":
            counts = np.diff(rows.indptr)
            rows.data /= np.repeat(_peaks(rows), counts)
            if self.name == "correlation":
                level = rows.sum(axis=1) / np.sqrt(width)
            squared = rows.power(2).sum(axis=1) - level**2
            shrink = (squared > 1e-9) / np.sqrt(np.maximum(squared, 1e-9))
            rows.data *= np.repeat(shrink, counts)
            level *= shrink
            rows = sparse.hstack([rows, sparse.csr_array(shrink[:, None] == 0)], format="csr")
        rows.data = _scaled(rows.data, self.scale).astype(np.float32)
        rows.eliminate_zeros()
        return Sparse.of(rows, level.astype(np.float32))

    @staticmethod
    def _rows(matrix: Matrix) -> sparse.csr_array:
        rows = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return rows


def _peaks(rows: sparse.csr_array) -> Floats:
    return abs(rows).max(axis=1).toarray().ravel()


class _GivenDistances:
    _ROUNDING = 1e-3  # of a typical distance
    _HARMLESS_ZEROS = 4  # in a row

    def __init__(self, matrix: Matrix) -> None:
        self._refuse_sparse(matrix)
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"With metric='precomputed', X must be a square table of distances, "
                f"not {matrix.shape[0]} x {matrix.shape[1]}."
            )
        self.scale = _typical(_sample(matrix).astype(np.float64), matrix)
        row = int(np.argmax(matrix.diagonal()))
        if matrix[row, row] > self._ROUNDING * self.scale:
            raise InputError(
                f"With metric='precomputed', X must hold distances, but row {row} is at "
                f"{matrix[row, row]:g} from itself. Turn similarities into distances first."
            )
        # Half a table, with zeros in the other, would make all samples equal.
        gaps = np.abs(_sample(matrix).astype(np.float64) - _sample(matrix.T))
        if (gaps > self._ROUNDING * (self.scale + np.abs(_sample(matrix)))).any():
            raise InputError(
                "With metric='precomputed', X must be symmetric. Fill in both halves, "
                "or pass (X + X.T) / 2."
            )
        self._refuse_zeros_for_unknown(matrix)

    def _refuse_zeros_for_unknown(self, matrix: Matrix) -> None:
        """Zeros that stand for "near" lie between like rows. A few others do the map no harm."""
        rng = np.random.default_rng(0)
        false_zeros = 0.0
        rows = rng.permutation(len(matrix))[:64]
        for i in rows:
            row = matrix[i].astype(np.float64)
            zeros, others = np.flatnonzero(row == 0), np.flatnonzero(row)
            if len(zeros) > 1 and len(others):
                at_zero, elsewhere = (
                    np.median(np.abs(matrix[rng.choice(some, 4)] - row).mean(axis=1))
                    for some in (zeros[zeros != i], others)
                )
                false_zeros += (len(zeros) - 1) * (at_zero > elsewhere / 2) / len(rows)
        if false_zeros > self._HARMLESS_ZEROS:
            raise InputError(
                f"With metric='precomputed', X must hold every distance, but a row has about "
                f"{false_zeros:.0f} zeros towards samples that are unlike it. If zero stands for "
                "unknown, as in a neighbour graph, fill those in: scipy.sparse.csgraph."
                "shortest_path(X, directed=False) does."
            )

    def points(self, matrix: Matrix, workers: Workers) -> Precomputed:
        self._refuse_sparse(matrix)
        if matrix.min() < -self._ROUNDING * self.scale:
            row, column = np.unravel_index(np.argmin(matrix), matrix.shape)
            raise InputError(
                f"Negative values in data: the distance at row {row}, column {column} "
                f"(counting from 0) is {matrix[row, column]:g}."
            )
        values = np.empty(matrix.shape, np.float32)

        def fill(start: int, stop: int) -> None:
            values[start:stop] = _scaled(matrix[start:stop].astype(np.float64), self.scale) ** 2

        workers.over(len(values), _block_rows(matrix), fill)
        return Precomputed.of(values)

    @staticmethod
    def _refuse_sparse(matrix: Matrix) -> None:
        if sparse.issparse(matrix):
            raise InputError(
                "With metric='precomputed', X must be dense, not sparse: "
                "the global layout needs the distances between far samples too."
            )
