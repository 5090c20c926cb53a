"""Bringing values to about unit size, whatever outliers they hold."""

import numpy as np

from wassermap.arrays import Floats
from wassermap.maps.checks import Matrix

FARTHEST = 1e12  # outliers are pulled in to here, so that sums of squares stay finite
_BLOCK_ENTRIES = 2**16


def some_rows(matrix: Matrix) -> Matrix:
    count = int(np.clip(2**17 // matrix.shape[1], 64, 512))
    return matrix[:: max(matrix.shape[0] // count, 1)]


def typical_size(sizes: Floats, matrix: Matrix) -> float:
    """A size that outliers do not move; the matrix's range if the sample shows none."""
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if len(sizes) else float(matrix.max()) - float(matrix.min()) or 1


def scaled(values: Floats, scale: float) -> Floats:
    with np.errstate(over="ignore"):
        values /= scale
    return np.clip(values, -FARTHEST, FARTHEST, out=values)


def block_rows(matrix: Matrix) -> int:
    return max(_BLOCK_ENTRIES // matrix.shape[1], 1)
