"""The choice of a metric. Each turns the user's matrix into float32 points of about unit size."""

from typing import Any, Protocol

from scipy import sparse

from wassermap.errors import InputError
from wassermap.maps.checks import Matrix
from wassermap.maps.metrics.absolute import ABSOLUTE, AbsoluteRows
from wassermap.maps.metrics.function import FunctionRows
from wassermap.maps.metrics.given_graph import GivenGraph
from wassermap.maps.metrics.precomputed import GivenDistances
from wassermap.maps.metrics.vectors import DenseRows, SparseRows
from wassermap.maps.metrics.wasserstein import WassersteinRows
from wassermap.runtime.threads import Workers

METRICS = (
    "euclidean", "cosine", "correlation", "hellinger", *ABSOLUTE, "wasserstein", "precomputed"
)  # fmt: skip


class Metric(Protocol):
    def points(self, matrix: Matrix, workers: Workers) -> Any:
        """The rows as `Points` or `Links`; a row's result does not depend on the others."""


def check_metric(name: Any) -> None:
    if not callable(name) and name not in METRICS:
        raise InputError(
            f"metric must be one of {', '.join(METRICS)}, or a Numba function, not {name!r}."
        )


def fit_metric(name: Any, matrix: Matrix, params: Any = None) -> Metric:
    """The metric `name`, with its centre and scale taken from the rows of `matrix`."""
    check_metric(name)
    if name == "wasserstein":
        return WassersteinRows(matrix, params)
    if params is not None and params != {}:
        raise InputError(f"metric_params belongs to metric='wasserstein', not to {name!r}.")
    if callable(name):
        return FunctionRows(name, matrix)
    if name == "precomputed":
        return (GivenGraph if sparse.issparse(matrix) else GivenDistances).of(matrix)
    # Dense rows are faster unless they are mostly zeros, and small ones cost nothing.
    size = matrix.shape[0] * matrix.shape[1]
    is_sparse = sparse.issparse(matrix) and size > max(10 * matrix.nnz, 2**22)
    rows = SparseRows if is_sparse else DenseRows
    return AbsoluteRows(name, matrix, rows) if name in ABSOLUTE else rows(name, matrix)
