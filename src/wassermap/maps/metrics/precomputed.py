"""The metric "precomputed": the matrix is a table of distances."""

from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.maps.checks import Matrix, check_not_negative
from wassermap.maps.metrics.points import Precomputed
from wassermap.maps.metrics.unit_scale import block_rows, scaled, some_rows, typical_size
from wassermap.runtime.threads import Workers

ROUNDING = 1e-3  # of a typical distance


@dataclass
class GivenDistances:
    """`tied` has the fitted rows that are at zero from others, by their digests."""

    scale: float
    tied: dict[str, int] = field(default_factory=dict)

    _HARMLESS_ZEROS = 4  # in a row

    @classmethod
    def of(cls, matrix: Matrix) -> GivenDistances:
        given = cls(typical_size(some_rows(matrix).astype(np.float64), matrix))
        check_square(matrix, ROUNDING * given.scale)
        given._refuse_half_a_table(matrix)
        given._refuse_zeros_for_unknown(matrix)
        return given

    def _refuse_half_a_table(self, matrix: Matrix) -> None:
        # Half a table, with zeros in the other, would make all samples equal.
        gaps = np.abs(some_rows(matrix).astype(np.float64) - some_rows(matrix.T))
        if (gaps > ROUNDING * (self.scale + np.abs(some_rows(matrix)))).any():
            raise InputError(
                "With metric='precomputed', X must be symmetric. Fill in both halves, "
                "or pass (X + X.T) / 2."
            )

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
                "unknown, as in a neighbour graph, pass scipy.sparse.csr_array(X)."
            )

    def points(self, matrix: Matrix, workers: Workers) -> Precomputed:
        if sparse.issparse(matrix):
            raise InputError("The map was fitted on a dense table of distances, so X must be one.")
        check_not_negative(matrix, "the distance", ROUNDING * self.scale)
        values = np.empty(matrix.shape, np.float32)

        def fill(start: int, stop: int) -> None:
            values[start:stop] = scaled(matrix[start:stop].astype(np.float64), self.scale) ** 2

        workers.over(len(values), block_rows(matrix), fill)
        return Precomputed.of(values)

    def note_ties(self, points: Precomputed) -> None:
        """Their neighbours alone could not tell which of such fitted rows a query is."""
        for place, i in enumerate(points.rows):
            row = points.values[i]
            if np.count_nonzero(row <= row[i]) > 1:
                self.tied[digest(row)] = place


def digest(row: Floats) -> str:
    return sha256(row.tobytes()).hexdigest()


def check_square(matrix: Matrix, rounding: float) -> None:
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"With metric='precomputed', X must be a square table of distances, "
            f"not {matrix.shape[0]} x {matrix.shape[1]}."
        )
    row = int(np.argmax(matrix.diagonal()))
    if matrix[row, row] > rounding:
        raise InputError(
            f"With metric='precomputed', X must hold distances, but row {row} is at "
            f"{matrix[row, row]:g} from itself. Turn similarities into distances first."
        )
