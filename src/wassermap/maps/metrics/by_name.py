"""The choice of a metric. Each turns the user's matrix into float32 points of about unit size."""

from typing import Any, Protocol

from scipy import sparse

from wassermap.errors import InputError
from wassermap.maps.checks import Matrix
from wassermap.maps.metrics.points import Points
from wassermap.maps.metrics.precomputed import GivenDistances
from wassermap.maps.metrics.vectors import DenseRows, SparseRows
from wassermap.maps.metrics.wasserstein import WassersteinRows
from wassermap.runtime.threads import Workers

METRICS = ("euclidean", "cosine", "correlation", "wasserstein", "precomputed")


class Metric(Protocol):
    def points(self, matrix: Matrix, workers: Workers) -> Points:
        """The rows as points; a row's result does not depend on the others."""


def fit_metric(name: str, matrix: Matrix, params: Any = None) -> Metric:
    """The metric `name`, with its centre and scale taken from the rows of `matrix`."""
    if name not in METRICS:
        raise InputError(f"metric must be one of {', '.join(METRICS)}, not {name!r}.")
    if name == "wasserstein":
        return WassersteinRows(matrix, params)
    if params is not None and params != {}:
        raise InputError(f"metric_params belongs to metric='wasserstein', not to {name!r}.")
    if name == "precomputed":
        return GivenDistances(matrix)
    # Dense rows are faster unless they are mostly zeros, and small ones cost nothing.
    if sparse.issparse(matrix) and matrix.shape[0] * matrix.shape[1] > max(10 * matrix.nnz, 2**22):
        return SparseRows(name, matrix)
    return DenseRows(name, matrix)
