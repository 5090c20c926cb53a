"""Predicting chemistry from spectra, by a weighted mean of kernel ridge regressions.

A response may be nearly linear or strongly curved, and scatter may carry it or hide it. So each
property gets six regressions, and their leave-one-out errors say how much each one counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from wassermap.library.models.projection import (
    MOST_FITTED,
    Projection,
    principal_components,
    squared_distances,
)
from wassermap.runtime.threads import Workers

_RIDGES = 10.0 ** np.arange(-7, 3, 0.5)
_BLOCK = 2000


@dataclass(frozen=True)
class ChemistryModel:
    """
    Attributes
    ----------
    views : principal components of the spectra, and of their shapes
    training_scores : the fitted lots in each view
    weights : dual, (kernels, lots, properties), giving values in standard deviations from the mean
    mean, sd : of each property's measured values
    """

    views: list[Projection]
    training_scores: list[np.ndarray]
    weights: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, chemistry: np.ndarray) -> ChemistryModel:
        workers = Workers()
        rows = _informative_rows(np.isfinite(chemistry))
        features = features[rows]
        values = np.ma.masked_invalid(chemistry[rows])
        mean = values.mean(axis=0).filled(0)
        sd = values.std(axis=0).filled(0)
        sd[sd == 0] = 1
        scaled = (chemistry[rows] - mean) / sd
        views = workers.map(
            lambda only: principal_components(features, shape_only=only), (False, True)
        )
        training_scores = [view.transform(features) for view in views]
        kernels = list(_kernels(training_scores, training_scores))
        weights = np.zeros((len(kernels), *scaled.shape))
        # Properties measured on the same lots share the costly decompositions.
        patterns, pattern_of = np.unique(np.isfinite(scaled).T, axis=0, return_inverse=True)
        for number, known in enumerate(patterns):
            if known.any():
                columns = np.flatnonzero(pattern_of.ravel() == number)
                ridge = partial(_kernel_ridge, values=scaled[known][:, columns])
                fits = workers.map(ridge, [kernel[np.ix_(known, known)] for kernel in kernels])
                duals, residuals = np.array(fits).swapaxes(0, 1)
                for j, column in enumerate(columns):
                    weights[:, known, column] = (
                        _stacking_weights(residuals[..., j])[:, None] * duals[..., j]
                    )
        return cls(views, training_scores, weights, mean, sd)

    def complete(self, features: np.ndarray, chemistry: np.ndarray | None = None) -> np.ndarray:
        """The measured chemistry, with predictions wherever it is missing."""
        shape = (len(features), len(self.mean))
        values = np.full(shape, np.nan) if chemistry is None else chemistry.copy()
        lacking = np.flatnonzero(np.isnan(values).any(axis=1))
        for start in range(0, len(lacking), _BLOCK):
            rows = lacking[start : start + _BLOCK]
            kernels = _kernels(
                [view.transform(features[rows]) for view in self.views], self.training_scores
            )
            scaled = sum(k @ weights for k, weights in zip(kernels, self.weights, strict=True))
            predicted = self.mean + self.sd * scaled
            values[rows] = np.where(np.isnan(values[rows]), predicted, values[rows])
        return values


def _informative_rows(known: np.ndarray) -> np.ndarray:
    """The lots to learn from. Each property gets its turn, so that a rare one keeps its lots."""
    order = np.random.default_rng(0).permutation(len(known))
    turn = np.where(known[order], known[order].cumsum(axis=0), np.inf).min(axis=1)
    most = np.clip(np.isfinite(turn).sum(), 10, MOST_FITTED)
    return np.sort(order[np.argsort(turn, kind="stable")[:most]])


def _kernels(queries: list[np.ndarray], training_scores: list[np.ndarray]) -> Iterator[np.ndarray]:
    """For each view: a nearly linear kernel, a local one, and a local one on Pareto-scaled scores.

    Stored weights belong to these kernels: changing one needs a new version of the file format.
    """
    for placed, fitted in zip(queries, training_scores, strict=True):
        squared = squared_distances(placed, fitted)
        yield 1 + 30 * np.exp(-squared / 200)
        yield _matern(squared)
        spread = fitted.std(axis=0) + 1e-12
        pareto_scaling = 1 / np.sqrt(spread * spread.sum())
        yield _matern(squared_distances(placed * pareto_scaling, fitted * pareto_scaling))


def _matern(squared: np.ndarray) -> np.ndarray:
    distance = np.sqrt(squared) / 3
    return 1 + (1 + distance) * np.exp(-distance)


def _kernel_ridge(kernel: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dual weights and leave-one-out residuals, at each column's best ridge.

    With A = (K + ridge I)^-1, the weights are A y, and lot i's residual is (A y)_i / A_ii.
    """
    spectrum, vectors = np.linalg.eigh(kernel)
    inverse = 1 / (spectrum.clip(0) + _RIDGES[:, None])
    duals = np.tensordot(inverse[:, None] * (values.T @ vectors), vectors.T, 1)
    residuals = duals / (inverse @ (vectors**2).T)[:, None]
    best = (residuals**2).sum(axis=2).argmin(axis=0)
    columns = np.arange(values.shape[1])
    return duals[best, columns].T, residuals[best, columns].T


def _stacking_weights(residuals: np.ndarray) -> np.ndarray:
    """The shares, positive and of sum 1, under which the rows' mean is smallest."""
    from scipy.optimize import nnls

    # Scaling the solution of this unconstrained problem to sum 1 solves the constrained one.
    system = np.vstack([residuals.T / (np.linalg.norm(residuals) or 1), np.ones(len(residuals))])
    shares = nnls(system, np.r_[np.zeros(residuals.shape[1]), 1], maxiter=1000)[0]
    return shares / shares.sum()
