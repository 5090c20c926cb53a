"""What the engine needs to know of any form of points: repeats, and a sketch in vectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.maps.layout.ground_cost import landmark_scaling
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import Dense, Points, Precomputed, Sparse
from wassermap.runtime.process import single_blas_thread

_SKETCH_WIDTH = 64
_LANDMARKS = 512
_ROUNDING = 1e-3  # of a squared distance, or of a typical distance


def first_equal(points: Points) -> Ints:
    """For each point, the first one that equals it."""
    if isinstance(points, Precomputed):
        return _first_equal_row(points.values)
    keys: Iterable[bytes]
    rows: Any = points.matrix if isinstance(points, Sparse) else points.values
    if sparse.issparse(rows):
        values, spans = rows.data, map(slice, rows.indptr[:-1], rows.indptr[1:])
        keys = (rows.indices[at].tobytes() + values[at].tobytes() for at in spans)
    else:
        keys = (row.tobytes() for row in rows)
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(key, i) for i, key in enumerate(keys)])


def _first_equal_row(table: Floats) -> Ints:
    """Rows must agree, to rounding. In a user's table, a distance of zero does not prove that."""

    def agree(first: Floats, second: Floats) -> Any:
        return np.abs(first - second) <= _ROUNDING * second + _ROUNDING**2

    first = np.arange(len(table))
    means = table.mean(axis=1, dtype=np.float64)
    for i, row in enumerate(table):
        touching = np.flatnonzero(row[:i] <= row[i])
        if len(touching):
            touching = touching[(first[touching] == touching) & agree(means[touching], means[i])]
            first[i] = next((j for j in touching if agree(table[j], row).all()), i)
    return first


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
    from sklearn.utils.extmath import randomized_svd  # only sparse input needs it

    used, columns = np.unique(points.columns, return_inverse=True)
    rows = sparse.csr_array((points.values, columns, points.starts), (points.size, len(used)))
    # Long rows are shortened to find the axes, or one outlier would drown all others in float32.
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    longest = 4 * np.quantile(lengths[lengths > 0], 0.75)
    tamed = sparse.diags_array(longest / np.maximum(lengths, longest)) @ rows
    width, seed = min(_SKETCH_WIDTH, *rows.shape), int(rng.integers(2**31))
    return rows @ randomized_svd(tamed, width, n_iter=3, random_state=seed)[2].T


def _landmark_coordinates(points: Precomputed, rng: np.random.Generator) -> Floats:
    """Classical scaling of some points, with the others placed by their distances to those."""
    chosen = rng.permutation(points.size)[:_LANDMARKS]
    table = points.values[np.ix_(points.rows, points.rows[chosen])].astype(np.float64)
    reach = np.median(table[chosen], axis=1)
    usual = reach <= 1e4 * np.median(reach)  # a wild landmark's rounding would swamp the rest
    chosen, table = chosen[usual], table[:, usual]
    return (table - table[chosen].mean(axis=0)) @ landmark_scaling(table[chosen], _SKETCH_WIDTH)
