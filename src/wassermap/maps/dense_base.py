"""What the papers' baselines share: dense rows in, and an explicit formula to place any row."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.maps.checks import check_columns, checked_matrix
from wassermap.parameters import check_number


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
        self.mean_ = rows[0] + (rows - rows[0]).mean(axis=0)  # a constant column becomes exactly 0
        self._fit(rows - self.mean_)
        validate_data(self, X, skip_check_array=True)
        self._n_features_out = self.n_components
        self.embedding_ = self._padded(rows)
        return self

    def transform(self, X: Any) -> Floats:
        """Place rows in the fitted map."""
        check_is_fitted(self, "embedding_")
        rows = self._rows(X)
        check_columns(self, X)
        return self._padded(rows)

    def _rows(self, X: Any) -> Floats:
        if sparse.issparse(X):
            raise InputError(
                f"{type(self).__name__} takes dense rows, not sparse. Use X.toarray()."
            )
        return np.asarray(checked_matrix(X, "X"), np.float64)

    def _padded(self, rows: Floats) -> Floats:
        y = self._place(rows - self.mean_)
        return np.pad(y, ((0, 0), (0, self._n_features_out - y.shape[1])))


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The deviations of centred rows along their principal axes, and those axes as rows.

    Axes that hold only rounding are left out.
    """
    is_tall = len(rows) > rows.shape[1]
    _, singular, axes = np.linalg.svd(np.linalg.qr(rows, "r") if is_tall else rows, False)
    real = singular > 1e-12 * singular[0]
    return singular[real] / np.sqrt(len(rows)), with_fixed_signs(axes[real])


def with_fixed_signs(axes: Floats) -> Floats:
    """Each row with its largest entry positive."""
    if not axes.size:
        return axes
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
