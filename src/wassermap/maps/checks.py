"""Checks of a map's input, with errors that name the place."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from wassermap.arrays import Ints
from wassermap.errors import InputError
from wassermap.parameters import check_number
from wassermap.runtime.process import quiet_dependencies

Matrix = Any  # a 2-D NumPy array or a SciPy CSR matrix, of any real type


def checked_matrix(data: Any, name: str) -> Matrix:
    """`data` as finite numbers."""
    try:
        with quiet_dependencies():
            matrix = check_array(data, accept_sparse="csr", ensure_all_finite=False)
    except (ValueError, TypeError) as error:
        _refuse_first_non_number(data, name)
        if isinstance(error, TypeError):
            raise
        raise InputError(f"{name} cannot be used. {error}") from None
    if matrix.dtype.kind not in "biuf":
        _refuse_first_non_number(data, name)
        matrix = matrix.astype(np.float64)
    values = matrix.data if sparse.issparse(matrix) else matrix
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        first = np.argmin(np.isfinite(values))
        if sparse.issparse(matrix):
            row, column = np.searchsorted(matrix.indptr, first, "right") - 1, matrix.indices[first]
        else:
            row, column = np.unravel_index(first, matrix.shape)
        value = "NaN" if np.isnan(matrix[row, column]) else "infinity"
        raise InputError(
            f"{name} holds {value} at {_place(data, row, column)}. Fill it in, or drop the row."
        )
    return matrix


def check_not_negative(matrix: Matrix, subject: str, rounding: float = 0) -> None:
    if matrix.min() < -rounding:
        row, column = np.unravel_index(matrix.argmin(), matrix.shape)
        raise InputError(
            f"Negative values in data: {subject} at row {row}, column {column} "
            f"(counting from 0) is {matrix[row, column]:g}."
        )


def unfolded(data: Any, metric: Any) -> Any:
    """The square table, where distances come as the vector that `pdist` gives."""
    if metric != "precomputed" or sparse.issparse(data) or np.asarray(data).ndim != 1:
        return data
    from scipy.spatial.distance import is_valid_y, squareform

    if not is_valid_y(np.asarray(data)):
        raise InputError(
            f"A vector of distances has one for each pair of samples, as pdist gives, "
            f"and no number of samples has {len(data):,} pairs."
        )
    return squareform(data)


def check_columns(fitted: Any, data: Any) -> None:
    """Refuse other columns than those that the estimator was fitted on."""
    try:
        validate_data(fitted, data, reset=False, skip_check_array=True)
    except ValueError as error:
        raise InputError(str(error)) from None


def _refuse_first_non_number(data: Any, name: str) -> None:
    is_frame = hasattr(data, "iloc") and data.ndim == 2
    cells: Any = data if is_frame or isinstance(data, np.ndarray) else np.asarray(data, object)
    if cells.ndim != 2:
        return
    for column in range(cells.shape[1]):
        values = cells.iloc[:, column] if is_frame else cells[:, column]
        if values.dtype.kind in "biufc":
            continue
        for row, cell in enumerate(values.tolist()):
            try:
                float(cell)
            except (ValueError, TypeError) as error:
                if isinstance(cell, dict):
                    raise error from None  # scikit-learn's estimators give a TypeError here
                raise InputError(
                    f"{name} holds {cell!r}, which is not a number, "
                    f"at {_place(data, row, column)}. Correct it, or leave the column out."
                ) from None


def _place(data: Any, row: Any, column: Any) -> str:
    if hasattr(data, "iloc"):
        return f"row {data.index.tolist()[row]!r}, column {data.columns.tolist()[column]!r}"
    return f"row {row}, column {column} (counting from 0)"


def class_codes(labels: Any, n: int, name: str) -> Ints:
    """A number for each label, in sorted order, and -1 where it is missing."""
    import pandas as pd  # slow to import, and only labels need it

    if np.shape(labels) not in ((n,), (n, 1)):
        raise InputError(f"{name} must be one per sample, {n} in all, not {np.shape(labels)}.")
    return pd.factorize(np.asarray(labels, object).ravel(), sort=True)[0]


def seeded_generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, None, or one of NumPy's generators, old or new."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_number("random_state", random_state, 0, whole=True)
    return np.random.default_rng(random_state)
