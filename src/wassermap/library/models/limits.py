"""Whether a spectrum is an outlier to the library, and which distances count as close."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from wassermap.library.lots import subsample
from wassermap.library.models.projection import (
    MOST_FITTED,
    Projection,
    principal_components,
    squared_distances,
)
from wassermap.spectra.replicates import groups_of

_COVERAGE = 0.99  # the share of ordinary lots that each limit lets through
_EXPLAINED = 0.99
_MOST_COMPONENTS = 15
_BLOCK = 256


def outlier_fence(squares: np.ndarray) -> np.ndarray:
    """For each column, ten times what nine lots in ten stay below."""
    return 10 * np.quantile(squares, 0.9, axis=0)


def upper_limit(squares: np.ndarray) -> np.ndarray:
    """What nearly all of each column stays below. A few faulty lots cannot raise it far."""
    return np.minimum(np.quantile(squares, _COVERAGE, axis=0), outlier_fence(squares))


@dataclass(frozen=True)
class PCAModel:
    """A PCA model of the lots: orthonormal `axes`, and the standard deviation along each."""

    centre: np.ndarray
    axes: np.ndarray
    sd: np.ndarray

    @classmethod
    def fit(cls, components: Projection, sample: np.ndarray, count: int | None = None) -> PCAModel:
        """`components` are those of `sample`. Faulty lots would use them up, so are left out."""
        remoteness = ((sample - np.median(sample, axis=0)) ** 2).sum(axis=1)
        if (is_faulty := remoteness > outlier_fence(remoteness)).any():
            sample = sample[~is_faulty]
            components = principal_components(sample)
        assert components.basis is not None
        axes = components.basis / np.linalg.norm(components.basis, axis=0)
        sd = ((sample - components.centre) @ axes).std(axis=0, ddof=1)
        if count is None:
            needed = 1 + np.searchsorted(np.cumsum(sd**2), _EXPLAINED * np.sum(sd**2))
            count = min(int(needed), _MOST_COMPONENTS, max(len(sample) // 5, 1))
        return cls(components.centre, axes[:, :count], sd[:count])

    def statistics(self, features: np.ndarray) -> np.ndarray:
        """Two columns: Hotelling's T2 within the model, and Q, the squared residual outside it."""
        centred = features - self.centre
        scores = centred @ self.axes
        t2 = ((scores / self.sd) ** 2).sum(axis=1)
        q = ((centred - scores @ self.axes.T) ** 2).sum(axis=1)
        return np.column_stack([t2, q + 1e-12 * np.sum(self.sd**2)])  # rounding is no residual


@dataclass(frozen=True)
class OutlierLimits:
    """The T2 and Q that held-out lots stay below. A single scan is noisier than a mean."""

    pca: PCAModel
    of_means: np.ndarray
    of_scans: np.ndarray
    usual_scans: float

    @classmethod
    def calibrate(
        cls, pca: PCAModel, means: np.ndarray, scans: np.ndarray, usual_scans: float
    ) -> OutlierLimits:
        """`means` and `scans` are statistics from models that had not seen those lots."""
        of_means = upper_limit(means)
        of_scans = upper_limit(scans) if len(scans) else of_means
        return cls(pca, of_means, np.maximum(of_means, of_scans), usual_scans)

    def limit_ratios(self, features: np.ndarray, n_scans: np.ndarray) -> np.ndarray:
        """T2 and Q as multiples of their limits. Above 1 is outside the library."""
        is_noisier = (n_scans < self.usual_scans)[:, None]
        limits = np.where(is_noisier, self.of_scans, self.of_means)
        return self.pca.statistics(features) / limits


@dataclass(frozen=True)
class DistanceScale:
    """
    Attributes
    ----------
    quantiles : of the distances between two lots, from 0 to 100% in even steps
    max_distance : the distance within which nearly every lot has another
    noise : the usual distance between two scans of one lot, if known
    """

    quantiles: np.ndarray
    max_distance: float
    noise: float | None

    @classmethod
    def measure(
        cls, points: np.ndarray, groups: np.ndarray, repeats: np.ndarray, repeat_lots: np.ndarray
    ) -> DistanceScale:
        sample = subsample(len(points), MOST_FITTED)
        nearest = []
        pairs = []
        for rows in np.array_split(sample, -(-len(sample) // _BLOCK)):
            squared = squared_distances(points[rows], points)
            squared[groups[rows, None] == groups] = np.inf
            nearest.append(squared.min(axis=1))
            pairs.append(squared[:, sample].ravel())
        between = np.concatenate(pairs)
        quantiles = np.quantile(np.sqrt(between[np.isfinite(between)]), np.linspace(0, 1, 2001))
        siblings = (pair for rows in groups_of(repeat_lots) for pair in combinations(rows, 2))
        gaps = [np.linalg.norm(repeats[a] - repeats[b]) for a, b in siblings]
        noise = float(np.median(gaps)) if gaps else 0.0
        # A new scan brings its own noise: half of the squared distance between two.
        max_distance = np.sqrt(upper_limit(np.concatenate(nearest)) + noise**2 / 2)
        return cls(quantiles, float(max_distance), noise or None)

    def percentile(self, distances: np.ndarray) -> np.ndarray:
        """The share of pairs of lots, in percent, that are closer than each distance."""
        return np.interp(distances, self.quantiles, np.linspace(0, 100, len(self.quantiles)))
