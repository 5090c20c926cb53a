"""The metric "precomputed" with a sparse matrix: its stored entries are neighbours' distances."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from wassermap.errors import InputError
from wassermap.maps.checks import Matrix, check_not_negative
from wassermap.maps.metrics.points import Links
from wassermap.maps.metrics.precomputed import ROUNDING, check_square
from wassermap.maps.metrics.unit_scale import scaled, some_rows, typical_size
from wassermap.runtime.threads import Workers


@dataclass
class GivenGraph:
    scale: float

    @classmethod
    def of(cls, matrix: Matrix) -> GivenGraph:
        if not matrix.nnz and matrix.shape[0] > 1:
            raise InputError("With metric='precomputed', X is sparse but links no samples.")
        sample = some_rows(matrix).astype(np.float64)
        given = cls(typical_size(sample.data, matrix))
        # Links that are all of one length say who is near, and no more.
        has_lengths = matrix.nnz and matrix.data.min() < matrix.data.max()
        check_square(matrix, ROUNDING * given.scale if has_lengths else np.inf)
        peaks = sample.max(axis=1).toarray()
        if (
            has_lengths
            and np.median(sample.data) < 0.9
            and np.allclose(peaks, 1)
            and len(peaks) > 9
        ):
            raise InputError(
                "With metric='precomputed', X must hold distances, but each row's greatest entry "
                "is 1, as in weights. From scanpy, pass obsp['distances'], not 'connectivities'."
            )
        return given

    def points(self, matrix: Matrix, workers: Workers) -> Links:
        if not sparse.issparse(matrix):
            raise InputError(
                "The map was fitted on a sparse graph, so X must be one too: a row for each new "
                "sample, with its distances to its nearest fitted samples."
            )
        if matrix.nnz and matrix.data.min() < 0:
            check_not_negative(matrix, "the distance", ROUNDING * self.scale)
        squared = np.square(scaled(matrix.data.astype(np.float64), self.scale), dtype=np.float32)
        columns = matrix.indices.astype(np.int32, copy=False)
        return Links(sparse.csr_array((squared, columns, matrix.indptr), matrix.shape))
