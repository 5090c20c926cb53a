"""Costs that are given as a SciPy sparse matrix. A pair that it does not store is forbidden."""

from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.transport.arguments import real_array
from wassermap.transport.costs.clouds import MOST_POINTS
from wassermap.transport.costs.protocols import Costs


class SparseCosts(Costs):
    is_held = False
    is_sparse = True

    def __init__(self, given: Any) -> None:
        if given.ndim != 2:
            raise InputError(f"A sparse M must have the shape (n, m), not {given.shape}.")
        if max(given.shape) > MOST_POINTS:
            raise InputError(
                f"M has the shape {given.shape}, past the limit of {MOST_POINTS:,} a side."
            )
        matrix = sparse.csr_array(given, copy=True)
        matrix.sum_duplicates()
        values = real_array(matrix.data, "M")
        rows = rows_of_entries(matrix)
        if not (is_valid := values > -np.inf).all():
            at = np.argmin(is_valid)
            raise InputError(
                f"M[{rows[at]}, {matrix.indices[at]}] is {values[at]}. Costs must be numbers. To "
                "forbid a pair, leave it out."
            )
        kept = values < np.inf
        starts = np.append(0, np.bincount(rows[kept], minlength=matrix.shape[0]).cumsum())
        entries = values[kept].astype(np.float64), matrix.indices[kept], starts
        self.matrix = sparse.csr_array(entries, matrix.shape)
        self.shape = matrix.shape
        self.dtype = np.float64 if values.itemsize == 8 else np.float32
        self.input_batches = {"M": ()}

    def is_structured(self, is_exact: bool) -> bool:
        return True

    def structure(self, t: int) -> sparse.csr_array:
        return self.matrix

    def allowed(self, t: int) -> sparse.csr_array:
        return self.matrix


def rows_of_entries(matrix: sparse.csr_array) -> Ints:
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def least_in_rows(matrix: sparse.csr_array, g: Floats, otherwise: float = 0.0) -> Floats:
    """Each row's least M_ij - g_j. `otherwise` is for a row that has none."""
    least = np.full(matrix.shape[0], np.inf)
    is_used = np.diff(matrix.indptr) > 0
    least[is_used] = np.minimum.reduceat(
        matrix.data - g[matrix.indices], matrix.indptr[:-1][is_used]
    )
    return np.where(least < np.inf, least, otherwise)
