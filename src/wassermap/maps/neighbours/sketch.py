"""A sketch of any form of points, as vectors."""

from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import Dense, Points, Precomputed, Sparse
from wassermap.maps.metrics.tiles import squared_distances
from wassermap.maps.pca import landmark_scaling, principal_axes
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers

_SKETCH_WIDTH = 64
_LANDMARKS = 512
_WIDE, _TRAINING = 256, 8000  # dense rows up to either size are their own sketch


def sketch_of(points: Points, workers: Workers, rng: np.random.Generator) -> Floats:
    """Dense vectors whose distances resemble the points'. They only guide the search."""
    if isinstance(points, Histograms):
        return points.proxy
    if isinstance(points, Dense) and (points.size <= _TRAINING or points.values.shape[1] <= _WIDE):
        return points.values
    with single_blas_thread():
        if not isinstance(points, Dense | Sparse):
            return np.ascontiguousarray(_landmark_coordinates(points, workers, rng), np.float32)
        if isinstance(points, Sparse):
            used, columns = np.unique(points.columns, return_inverse=True)
            shape = points.size, len(used)
            rows = sparse.csr_array((points.values, columns, points.starts), shape)
            return np.ascontiguousarray(rows @ _leading_axes(rows, 3, rng), np.float32)
        axes = _leading_axes(points.values[rng.permutation(points.size)[: _TRAINING // 4]], 1, rng)
    blocks = np.array_split(points.values, points.size // 2048)
    return np.vstack(workers.map(single_blas_thread()(lambda rows: rows @ axes), blocks))


def _leading_axes(rows: Any, power_steps: int, rng: np.random.Generator) -> Floats:
    # Long rows are shortened, or one outlier would drown all others in float32.
    lengths = np.sqrt((rows * rows).sum(axis=1))
    longest = 4 * np.quantile(lengths[lengths > 0], 0.75)
    tamed = sparse.diags_array(longest / np.maximum(lengths, longest)) @ rows
    width = min(_SKETCH_WIDTH, *rows.shape)
    seed = int(rng.integers(2**31))
    return principal_axes(tamed, width, power_steps=power_steps, seed=seed)[1].T.astype(np.float32)


def _landmark_coordinates(points: Points, workers: Workers, rng: np.random.Generator) -> Floats:
    """Classical scaling of some points, with the others placed by their distances to those."""
    # Unless they are given, the landmarks' distances are a large part of the search's cost.
    chosen = rng.permutation(points.size)[
        : _LANDMARKS // (1 if isinstance(points, Precomputed) else 4)
    ]
    table = squared_distances(points.take(chosen), points, workers).T.astype(np.float64)
    reach = np.median(table[chosen], axis=1)
    usual = reach <= 1e4 * np.median(reach)  # a wild landmark's rounding would swamp the rest
    chosen = chosen[usual]
    table = table[:, usual]
    return (table - table[chosen].mean(axis=0)) @ landmark_scaling(table[chosen], _SKETCH_WIDTH)
