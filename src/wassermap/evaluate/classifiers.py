"""KNN, SVM and PLS-DA, as scikit-learn classifiers that also work on very few samples."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from wassermap.errors import InputError
from wassermap.evaluate.cross_validation import grouped_folds
from wassermap.runtime.process import quiet_dependencies, single_blas_thread
from wassermap.runtime.threads import Workers

CLASSIFIERS = {"knn": "KNN", "svm": "SVM", "plsda": "PLS-DA"}


def make_classifier(name: str) -> Classifier:
    if name not in CLASSIFIERS:
        raise InputError(f"There is no classifier '{name}'. Use one of: {', '.join(CLASSIFIERS)}.")
    return {"knn": KNN, "svm": SVM, "plsda": PLSDA}[name]()


def fit_each(fit: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`fit` of each item, on all cores."""
    with single_blas_thread(), quiet_dependencies():
        return Workers().map(fit, items)


def fit_pls(X: np.ndarray, Y: np.ndarray, most: int) -> PLSRegression:
    """Unscaled PLS with up to `most` components. The first k of them are the model with k."""
    rank = np.linalg.matrix_rank(X - X.mean(axis=0))
    with quiet_dependencies():
        return PLSRegression(max(min(most, rank), 1), scale=False, max_iter=50).fit(X, Y)


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier that picks its one setting by cross-validation within the training rows."""

    settings: tuple[Any, ...]

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows that share a value of `groups` stay together while the setting is picked."""
        rows = np.asarray(X, dtype=float)
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        self.centre_ = rows.mean(axis=0)
        self.scale_ = np.sqrt(rows.var(axis=0).sum()) or 1.0
        self.rows_ = (rows - self.centre_) / self.scale_
        self.codes_ = codes
        groups = np.arange(len(rows)) if groups is None else np.asarray(groups)
        right = np.zeros(len(self.settings))
        if len(set(groups)) > 1:
            for fitted, held in grouped_folds(groups, 4, classes=codes):
                votes = self._votes(fitted, self.rows_[held], self.settings)
                right += (votes == codes[held]).sum(axis=1)
        self.setting_ = self.settings[right.argmax()]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        queries = (np.asarray(X, dtype=float) - self.centre_) / self.scale_
        return self.classes_[self._votes(slice(None), queries, (self.setting_,))[0]]

    def _votes(self, fitted: Any, queries: np.ndarray, settings: tuple) -> np.ndarray:
        rows = self.rows_[fitted]
        codes = self.codes_[fitted]
        if np.ptp(codes) == 0 or not np.ptp(rows, axis=0).any():
            return np.full((len(settings), len(queries)), np.bincount(codes).argmax())
        unchecked = config_context(skip_parameter_validation=True)  # the settings are our own
        with single_blas_thread(), quiet_dependencies(), unchecked:
            return np.array(self._predictions(rows, codes, queries, settings))

    def _predictions(
        self, rows: np.ndarray, codes: np.ndarray, queries: np.ndarray, settings: tuple
    ) -> list[np.ndarray]:
        """The class codes of the queries under each setting."""
        raise NotImplementedError


class KNN(Classifier):
    """A vote of the nearest samples. `setting_` is their number."""

    settings = (5, 3, 1, 9)

    def _predictions(
        self, rows: np.ndarray, codes: np.ndarray, queries: np.ndarray, settings: tuple
    ) -> list[np.ndarray]:
        voters = (KNeighborsClassifier(min(k, len(rows)), weights="distance") for k in settings)
        return [voter.fit(rows, codes).predict(queries) for voter in voters]


class SVM(Classifier):
    """A support vector machine with a Gaussian kernel. `setting_` is C and gamma."""

    settings = ((1, 1.0), (10, 1.0), (100, 0.1), (1000, 0.1), (10, 5.0))

    def _predictions(
        self, rows: np.ndarray, codes: np.ndarray, queries: np.ndarray, settings: tuple
    ) -> list[np.ndarray]:
        return [SVC(C=c, gamma=gamma).fit(rows, codes).predict(queries) for c, gamma in settings]


class PLSDA(Classifier):
    """PLS regression on class indicators. `setting_` is the number of components."""

    settings = tuple(range(1, 21))

    def _predictions(
        self, rows: np.ndarray, codes: np.ndarray, queries: np.ndarray, settings: tuple
    ) -> list[np.ndarray]:
        indicators = np.eye(codes.max() + 1)[codes]
        pls = fit_pls(rows, indicators, max(settings))
        scores = pls.transform(queries)
        shares = indicators.mean(axis=0)
        return [
            (shares + scores[:, :k] @ pls.y_loadings_[:, :k].T).argmax(axis=1) for k in settings
        ]
