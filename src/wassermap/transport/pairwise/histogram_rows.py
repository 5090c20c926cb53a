"""Rows of weights: their checks, and their shares of unit mass."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import dense
from wassermap.errors import InputError
from wassermap.transport.arguments import real_array
from wassermap.transport.problem.weights import is_mass, is_weight

Rows = Any  # one histogram a row: a 2-D array, or a CSR array with sorted indices


def row_of(name: str, row: int) -> str:
    return f"row {row} of {name} (counting from 0)"


def as_rows(given: Any, name: str) -> tuple[Rows, tuple[int, ...]]:
    """One row per histogram, and the shape that each was given in."""
    if sparse.issparse(given):
        rows = sparse.csr_array(given, copy=True)
        rows.data = real_array(rows.data, name)
        rows.sum_duplicates()
    else:
        is_whole = isinstance(given, np.ndarray) and given.dtype.kind in "biu"
        rows = np.asarray(given) if is_whole else real_array(given, name)
    shape = rows.shape[1:]
    if not shape or not math.prod(shape):
        raise InputError(
            f"{name} must have one histogram a row, as (samples, bins), not the shape "
            f"{rows.shape}. For a single one, pass [{name}]."
        )
    return rows.reshape(rows.shape[0], math.prod(shape)), shape


def unit_rows(rows: Rows, name: str, keep_empty_bins: bool) -> Rows:
    """A copy in float64 with each row divided by its sum: an array, or else CSR."""
    if keep_empty_bins:
        rows = np.array(dense(rows), np.float64, order="C")
        values = rows.reshape(-1)
        starts = np.arange(len(rows) + 1) * rows.shape[1]
    else:
        rows = sparse.csr_array(rows.astype(np.float32) if rows.dtype == np.float16 else rows)
        rows = rows.astype(np.float64, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        if max(rows.nnz, *rows.shape) < 2**31:  # spares `csr_parts` a copy on each call
            rows.indices = rows.indices.astype(np.int32)
            rows.indptr = rows.indptr.astype(np.int32)
        values = rows.data
        starts = rows.indptr

    if len(values) and not (is_weight(values.min()) and is_weight(values.max())):
        at = int(np.argmin(is_weight(values)))
        row = int(np.searchsorted(starts, at, "right")) - 1
        column = at - starts[row] if keep_empty_bins else rows.indices[at]
        raise InputError(
            f"Weights must be finite and not negative, but {row_of(name, row)} holds "
            f"{values[at]:g} in bin {column}. Correct it, or clip or shift the values first."
        )
    with np.errstate(over="ignore"):
        masses = rows.sum(axis=1)
    if not (usable := is_mass(masses)).all():
        row = int(np.argmin(usable))
        raise InputError(
            f"A histogram's mass must be positive and finite, but {row_of(name, row)} sums to "
            f"{masses[row]:g}. Leave it out."
        )
    if keep_empty_bins:
        rows /= masses[:, None]
    else:
        values /= np.repeat(masses, np.diff(starts))
    return rows


def filled_share(rows: Rows) -> float:
    """The share of the bins that are not empty."""
    filled = rows.count_nonzero() if sparse.issparse(rows) else np.count_nonzero(rows)
    return float(filled / max(math.prod(rows.shape), 1))


def csr_parts(rows: Rows) -> tuple[Any, Any, Any]:
    """Starts, bins and values, each of one type whatever SciPy chose: kernels compile once."""
    return rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False), rows.data
