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
