"""What the distances between cells give: the transport term's cost, and the map's start."""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.pca import classical_scaling
from wassermap.runtime.process import single_blas_thread

_HIGHEST_COST = 8  # keeps exp(-cost / reg) and its inverse within float32


def rank_cost(squared: Floats, sizes: Ints) -> Floats:
    """5 F(d)^4, with F the distribution function of all pair distances: bounded, and of mean 1.

    The fourth power leaves near cells almost free, so that their detail is KL's to settle.
    """
    return 5 * _distribution(squared, sizes) ** 4


def plain_cost(squared: Floats, sizes: Ints) -> Floats:
    """The paper's cost, 2 d / mean(d): without KL it must tell near neighbours apart too."""
    distances = np.sqrt(without_outliers(squared, sizes))
    return np.minimum(2 * distances / max(distances.mean(), 1e-300), _HIGHEST_COST)


def _distribution(squared: Floats, sizes: Ints) -> Floats:
    """The share of pairs of samples that are closer than each pair of cells; ties count half."""
    _, level = np.unique(squared, return_inverse=True)
    pairs = np.bincount(level.ravel(), np.outer(sizes, sizes).ravel())
    return ((np.cumsum(pairs) - pairs / 2) / pairs.sum())[level]


def cell_positions(squared: Floats, sizes: Ints, dims: int) -> Floats:
    """A first position for each cell, at no particular scale. Each axis has its long tail up."""
    with single_blas_thread():
        positions = classical_scaling(without_outliers(squared, sizes), sizes, dims)
        return positions * np.where(sizes @ positions**3 < 0, -1, 1)


def without_outliers(squared: Floats, sizes: Ints) -> Floats:
    """Distances cut off at four times their upper quartile."""
    weights = np.outer(sizes, sizes) * (squared > 0)
    if not weights.any():
        return squared
    quartile = np.quantile(squared.ravel(), 0.75, weights=weights.ravel(), method="inverted_cdf")
    return np.minimum(squared, 16 * quartile)
