"""The metric "precomputed": the matrix is a table of distances."""

import numpy as np
from scipy import sparse

from wassermap.errors import InputError
from wassermap.maps.checks import Matrix
from wassermap.maps.metrics.points import Precomputed
from wassermap.maps.metrics.unit_scale import block_rows, scaled, some_rows, typical_size
from wassermap.runtime.threads import Workers


class GivenDistances:
    _ROUNDING = 1e-3  # of a typical distance
    _HARMLESS_ZEROS = 4  # in a row

    def __init__(self, matrix: Matrix) -> None:
        self._refuse_sparse(matrix)
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"With metric='precomputed', X must be a square table of distances, "
                f"not {matrix.shape[0]} x {matrix.shape[1]}."
            )
        self.scale = typical_size(some_rows(matrix).astype(np.float64), matrix)
        row = int(np.argmax(matrix.diagonal()))
        if matrix[row, row] > self._ROUNDING * self.scale:
            raise InputError(
                f"With metric='precomputed', X must hold distances, but row {row} is at "
                f"{matrix[row, row]:g} from itself. Turn similarities into distances first."
            )
        # Half a table, with zeros in the other, would make all samples equal.
        gaps = np.abs(some_rows(matrix).astype(np.float64) - some_rows(matrix.T))
        if (gaps > self._ROUNDING * (self.scale + np.abs(some_rows(matrix)))).any():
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
            zeros = np.flatnonzero(row == 0)
            others = np.flatnonzero(row)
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
            values[start:stop] = scaled(matrix[start:stop].astype(np.float64), self.scale) ** 2

        workers.over(len(values), block_rows(matrix), fill)
        return Precomputed.of(values)

    @staticmethod
    def _refuse_sparse(matrix: Matrix) -> None:
        if sparse.issparse(matrix):
            raise InputError(
                "With metric='precomputed', X must be dense, not sparse: "
                "the global layout needs the distances between far samples too."
            )
