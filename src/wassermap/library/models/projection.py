"""Linear views of spectra, and the distances between their rows."""

from dataclasses import dataclass, replace

import numpy as np

from wassermap.errors import InputError
from wassermap.maps.pca import principal_axes

MOST_FITTED = 1500  # models learn from this many lots; every lot is still a candidate
_COMPONENTS = 100


@dataclass(frozen=True)
class Projection:
    """(x - centre) @ basis. With `shape_only`, x first loses its own mean and length."""

    centre: np.ndarray
    basis: np.ndarray | None = None
    shape_only: bool = False

    def transform(self, features: np.ndarray, chemistry: np.ndarray | None = None) -> np.ndarray:
        centred = (shapes(features) if self.shape_only else features) - self.centre
        return centred if self.basis is None else centred @ self.basis

    def then(self, matrix: np.ndarray) -> Projection:
        return replace(self, basis=matrix if self.basis is None else self.basis @ matrix)


def shapes(features: np.ndarray) -> np.ndarray:
    """Rows whose squared distances are 2 (1 - r), for their correlation r."""
    centred = features - features.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    centred /= np.where(lengths > 0, lengths, 1)
    return centred


def principal_components(features: np.ndarray, *, shape_only: bool = False) -> Projection:
    """The leading components that are more than rounding, scaled to a total variance of 1."""
    rows = shapes(features) if shape_only else features
    centre = rows.mean(axis=0)
    most = min(_COMPONENTS, *rows.shape)
    deviations, axes = principal_axes(rows - centre, most, power_steps=2)
    real = deviations > max(1e-6 * deviations[0], 1e-12 * np.linalg.norm(rows) / len(rows) ** 0.5)
    if not real.any():
        if shape_only:
            return Projection(centre, np.zeros((len(centre), 1)), shape_only)
        raise InputError("After preprocessing, the spectra of nearly all lots are the same.")
    return Projection(centre, axes[real].T / np.linalg.norm(deviations), shape_only)


def whitening(points: np.ndarray, classes: np.ndarray | None = None) -> np.ndarray:
    """The matrix after which Euclidean distance is Mahalanobis distance.

    With `classes`, the covariance is the one pooled within them. Variances are held above a
    millionth of the largest, so that a direction without spread cannot decide the ranking.
    """
    deviations = points - points.mean(axis=0)
    if classes is not None:
        members = [classes == name for name in sorted(set(classes) - {None})]
        within = [points[rows] - points[rows].mean(axis=0) for rows in members]
        # With few lots to a class, the total covariance makes up what theirs cannot tell.
        prior = deviations * np.sqrt(points.shape[1] / len(points) * 0.01)
        deviations = np.vstack([*within, prior])
    variances, axes = np.linalg.eigh(deviations.T @ deviations / max(len(points) - 1, 1))
    return axes / np.sqrt(np.maximum(variances, 1e-6 * variances[-1] or 1))


def squared_distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    squared = queries @ points.T
    squared *= -2
    squared += np.einsum("ij,ij->i", queries, queries)[:, None]
    squared += np.einsum("ij,ij->i", points, points)
    return np.maximum(squared, 0, out=squared)
