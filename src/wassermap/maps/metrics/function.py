"""A metric that the user writes: a function of two rows that Numba can compile."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import is_jitted
from scipy import sparse

from wassermap.errors import InputError
from wassermap.maps.checks import Matrix
from wassermap.maps.metrics.points import Called, Dense
from wassermap.maps.metrics.unit_scale import some_rows, typical_size
from wassermap.runtime.threads import Workers

_MOST_DENSIFIED = 2**30  # values of a sparse matrix
_ROUNDING = 1e-2  # of a typical distance; a function may take the root of its rounding
_ROW = types.CPointer(types.float32)


class FunctionRows:
    def __init__(self, function: Callable[..., float], matrix: Matrix) -> None:
        checked, self._entry = _compiled(function)
        rows = _dense(some_rows(matrix))[:64]
        try:
            to_self = np.array([checked(row, row) for row in rows], float)
            forth = np.array([checked(a, b) for a, b in zip(rows, rows[::-1], strict=True)], float)
        except Exception as error:
            raise InputError(f"The metric's function fails on the first rows: {error!r}") from error
        back = forth[::-1]
        self._scale = typical_size(forth, np.zeros(1))
        if (np.abs([to_self, forth - back]) > _ROUNDING * (self._scale + np.abs(forth))).any():
            raise InputError(
                "The metric's function must give a distance: zero from a row to itself, and the "
                "same both ways."
            )

    def points(self, matrix: Matrix, workers: Workers) -> Called:
        return Called(Dense(_dense(matrix)), self._entry.address, 1 / self._scale)


def _dense(matrix: Matrix) -> Any:
    if sparse.issparse(matrix) and matrix.shape[0] * matrix.shape[1] > _MOST_DENSIFIED:
        raise InputError(
            f"A metric's function takes dense rows, and {matrix.shape[0]:,} x {matrix.shape[1]:,} "
            f"values are past the limit of {_MOST_DENSIFIED:,}. Use a metric by name."
        )
    rows = matrix.astype(np.float32).toarray() if sparse.issparse(matrix) else matrix
    return np.array(rows, np.float32, order="C")


@lru_cache(maxsize=16)
def _compiled(function: Any) -> tuple[Any, Any]:
    """The function for Python, and for kernels. There it gives NaN where it would raise."""
    try:
        jitted = function if is_jitted(function) else numba.njit(function)

        def entry(first: Any, second: Any, width: int) -> float:
            try:
                return jitted(numba.carray(first, width), numba.carray(second, width))
            except Exception:
                return np.nan

        return jitted, numba.cfunc(types.float64(_ROW, _ROW, types.intp))(entry)
    except Exception as error:
        raise InputError(
            "A function as the metric must take two rows of float32, return a number, and compile "
            f"with numba.njit. {str(error).strip()[:600]}"
        ) from error
