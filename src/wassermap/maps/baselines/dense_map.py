"""What the papers' baselines share: dense rows in, and an explicit formula to place any row."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.maps.checks import check_columns, checked_matrix
from wassermap.parameters import check_number

_RESOLVED = 1e-9  # of the greatest variance


class DenseMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A method fits centred rows, and places them. Axes that the data lacks come out as zeros."""

    n_components: int
    components_: Floats

    def _fit(self, rows: Floats) -> None: ...

    def _place(self, rows: Floats) -> Floats:
        return rows @ self.components_.T

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit the rows of X, an array or a DataFrame. `y` is ignored."""
        check_number("n_components", self.n_components, 1, whole=True)
        rows = self._rows(X)
        # From a first row, a constant column becomes exactly zero.
        first = rows[0].astype(np.float64)
        rows = rows - first
        rows -= (rest := rows.mean(axis=0))
        self.mean_ = first + rest
        self._fit(rows)
        validate_data(self, X, skip_check_array=True)
        self._n_features_out = self.n_components
        self.embedding_ = self._padded(rows)
        return self

    def fit_transform(self, X: Any, y: object = None) -> Floats:
        """Fit the rows of X, and return their positions."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Floats:
        """Place rows in the fitted map."""
        check_is_fitted(self, "embedding_")
        rows = self._rows(X)
        check_columns(self, X)
        return self._padded(rows - self.mean_)

    def _rows(self, X: Any) -> Floats:
        if sparse.issparse(X):
            raise InputError(
                f"{type(self).__name__} takes dense rows, not sparse ones. Make them dense, or "
                "use another method."
            )
        return checked_matrix(X, "X")

    def _padded(self, rows: Floats) -> Floats:
        y = self._place(rows)
        return np.pad(y, ((0, 0), (0, self._n_features_out - y.shape[1])))


def principal_axes(rows: Floats, count: int) -> tuple[Floats, Floats]:
    """The deviations of centred rows along their first principal axes, and those axes as rows.

    Axes that hold only rounding are left out.
    """
    is_tall, count = len(rows) > rows.shape[1], max(min(count, len(rows) - 1, rows.shape[1]), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        products = rows.T @ rows if is_tall else rows @ rows.T
    if 1e-200 < products.trace() < 1e200:
        squares, vectors = _leading(products, count)
        if squares[-1] > _RESOLVED * squares[0]:
            axes = vectors.T if is_tall else (vectors / np.sqrt(squares)).T @ rows
            return np.sqrt(squares / len(rows)), with_fixed_signs(axes)
    # Products have half the digits of this far slower way.
    _, singular, axes = np.linalg.svd(np.linalg.qr(rows, "r") if is_tall else rows, False)
    real = np.flatnonzero(singular[:count] > 1e-12 * singular[0])
    return singular[real] / np.sqrt(len(rows)), with_fixed_signs(axes[real])


def _leading(symmetric: Floats, count: int) -> tuple[Floats, Floats]:
    """The greatest eigenvalues, in descending order, and their vectors as columns."""
    if len(symmetric) > 40 * count + 100:
        start = np.random.default_rng(0).standard_normal(len(symmetric))
        values, vectors = eigsh(symmetric, count, which="LA", v0=start, tol=1e-12)
    else:
        values, vectors = np.linalg.eigh(symmetric)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def with_fixed_signs(axes: Floats) -> Floats:
    """Each row with its largest entry positive."""
    if not axes.size:
        return axes
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
