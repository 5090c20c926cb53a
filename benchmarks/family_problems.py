"""Simulated problems for the barycentres and for Gromov transport."""

import numpy as np
from large_problems import mixture, skewed
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph


def shapes(side):
    """A disc, a square, a ring and a cross, of mass one each."""
    y, x = np.mgrid[:side, :side] / side - 0.5
    radius = np.hypot(x, y)
    masks = [
        np.hypot(x + 0.2, y + 0.2) < 0.2,
        np.maximum(abs(x - 0.15), abs(y - 0.1)) < 0.2,
        abs(radius - 0.35) < 0.06,
        (np.minimum(abs(x), abs(y)) < 0.07) & (radius < 0.4),
    ]
    return np.array([mask / mask.sum() for mask in masks])


def bumps(rng, count, n):
    """Histograms of two Gaussian bumps each."""
    means, widths = rng.uniform(0.15, 0.85, (count, 2, 1)), rng.uniform(0.02, 0.07, (count, 2, 1))
    heights = np.exp(-0.5 * ((np.linspace(0, 1, n) - means) / widths) ** 2).sum(axis=1)
    return heights / heights.sum(axis=1, keepdims=True)


def _within(*clouds, metric="sqeuclidean"):
    return [own / own.max() for own in (cdist(points, points, metric) for points in clouds)]


def _two_draws(rng, n):
    x, y = np.split(mixture(rng, 2 * n, 3), 2)
    return _within(x, y, metric="euclidean")


def _geodesics(rng, n):
    def paths():
        along, across = rng.beta(2, 3, n), rng.random(n)
        sheet = np.column_stack([3 * along, across * (0.3 + along)])
        lengths = shortest_path(kneighbors_graph(sheet, 10, mode="distance"), directed=False)
        return np.minimum(lengths, 4) / 4

    return paths(), paths()


def _communities(rng, n):
    def adjacency():
        groups = rng.choice(4, n, p=[0.1, 0.2, 0.3, 0.4])
        links = np.triu(rng.random((n, n)) < np.where(groups[:, None] == groups, 0.3, 0.03), 1)
        return (links | links.T).astype(float)

    return adjacency(), adjacency()


def _fused(rng, n):
    x, y = mixture(rng, n, 3), skewed(rng, n, 3)
    features = cdist(*(np.sin(own) + 0.3 * rng.normal(size=own.shape) for own in (x, y)))
    return *_within(x, y, metric="euclidean"), 0.1 * features / features.max()


GROMOV = {
    "2-D to 3-D, squared": lambda rng, n: _within(mixture(rng, n, 2), skewed(rng, n + n // 10, 3)),
    "two draws": _two_draws,
    "geodesics": _geodesics,
    "graphs": _communities,
    "fused": _fused,
}
