"""The metrics that add up absolute differences: Manhattan's, Hamming's and Jaccard's."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats, dense
from wassermap.maps.checks import Matrix
from wassermap.maps.metrics.points import Absolute, Dense, Sparse
from wassermap.maps.metrics.unit_scale import block_rows
from wassermap.maps.metrics.vectors import SparseRows, canonical
from wassermap.runtime.threads import Workers

ABSOLUTE = "manhattan", "hamming", "jaccard"
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class AbsoluteRows:
    def __init__(self, name: str, matrix: Matrix, vectors: Any) -> None:
        """`vectors` is `DenseRows` or `SparseRows`."""
        self._name = name
        self._is_sparse = vectors is SparseRows
        self._scaled = vectors("euclidean", matrix) if name == "manhattan" else None

    def points(self, matrix: Matrix, workers: Workers) -> Absolute:
        rows = (
            self._scaled.points(matrix, workers) if self._scaled else self._coded(matrix, workers)
        )
        cap = np.float32(np.inf if self._scaled else 1)
        if isinstance(rows, Sparse):
            gaps = rows._replace(values=np.minimum(np.abs(rows.values), cap))
            sizes = gaps.matrix @ np.ones(rows.width, np.float32)  # summed as the tiles sum
        else:
            sizes = rows.values.sum(axis=1)  # only Jaccard's distance asks for these
        return Absolute(rows, cap, sizes, self._name == "jaccard")

    def _coded(self, matrix: Matrix, workers: Workers) -> Dense | Sparse:
        if self._is_sparse:
            rows = canonical(matrix)
            rows.data = self._codes(rows.data)
            return Sparse.of(rows, np.zeros(rows.shape[0], np.float32))
        values = np.empty(matrix.shape, np.float32)

        def fill(start: int, stop: int) -> None:
            block = matrix[start:stop]
            values[start:stop] = self._codes(dense(block))

        workers.over(len(values), block_rows(matrix), fill)
        return Dense(values)

    def _codes(self, values: Floats) -> Floats:
        """Whole numbers that differ where the values do, which rounding to float32 might not."""
        if self._name == "jaccard":
            return (values != 0).astype(np.float32)
        bits = np.add(values, 0, dtype=np.float64).view(np.uint64)
        mixed = (bits ^ bits >> np.uint64(32)) * _MIXER >> np.uint64(40)
        return mixed.astype(np.float32) + (values != 0)
