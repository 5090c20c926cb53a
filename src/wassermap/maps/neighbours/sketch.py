"""A sketch of any form of points, as vectors."""

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import Dense, Points, Precomputed, Sparse
from wassermap.maps.pca import landmark_scaling, principal_axes
from wassermap.runtime.process import single_blas_thread

_SKETCH_WIDTH = 64
_LANDMARKS = 512


def sketch_of(points: Points, rng: np.random.Generator) -> Floats:
    """Dense vectors whose distances resemble the points'. They set cells, never neighbours."""
    if isinstance(points, Dense):
        return points.values
    if isinstance(points, Histograms):
        return points.proxy
    with single_blas_thread():
        project = _leading_components if isinstance(points, Sparse) else _landmark_coordinates
        return np.ascontiguousarray(project(points, rng), np.float32)  # type: ignore[arg-type]


def _leading_components(points: Sparse, rng: np.random.Generator) -> Floats:
    used, columns = np.unique(points.columns, return_inverse=True)
    rows = sparse.csr_array((points.values, columns, points.starts), (points.size, len(used)))
    # Long rows are shortened to find the axes, or one outlier would drown all others in float32.
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    longest = 4 * np.quantile(lengths[lengths > 0], 0.75)
    tamed = sparse.diags_array(longest / np.maximum(lengths, longest)) @ rows
    width = min(_SKETCH_WIDTH, *rows.shape)
    seed = int(rng.integers(2**31))
    return rows @ principal_axes(tamed, width, power_steps=3, seed=seed)[1].T


def _landmark_coordinates(points: Precomputed, rng: np.random.Generator) -> Floats:
    """Classical scaling of some points, with the others placed by their distances to those."""
    chosen = rng.permutation(points.size)[:_LANDMARKS]
    table = points.values[np.ix_(points.rows, points.rows[chosen])].astype(np.float64)
    reach = np.median(table[chosen], axis=1)
    usual = reach <= 1e4 * np.median(reach)  # a wild landmark's rounding would swamp the rest
    chosen = chosen[usual]
    table = table[:, usual]
    return (table - table[chosen].mean(axis=0)) @ landmark_scaling(table[chosen], _SKETCH_WIDTH)
