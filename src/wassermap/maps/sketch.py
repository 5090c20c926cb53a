"""What the engine needs to know of any form of points: repeats, and a sketch in vectors."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.maps.ground import classical_scaling
from wassermap.maps.points import Dense, Points, Precomputed, Sparse
from wassermap.threads import single_blas_thread

_SKETCH_WIDTH = 64
_LANDMARKS = 512


def first_equal(points: Points) -> Ints:
    """For each point, the first one that is at distance zero from it."""
    if isinstance(points, Precomputed):
        table = points.values
        first = np.array([np.argmax(row <= row[i]) for i, row in enumerate(table)])
        while (first != first[first]).any():
            first = first[first]
        return first
    keys: Iterable[bytes]
    if isinstance(points, Dense):
        keys = (row.tobytes() for row in points.values)
    else:
        spans = map(slice, points.starts[:-1], points.starts[1:])
        keys = (points.columns[at].tobytes() + points.values[at].tobytes() for at in spans)
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(key, i) for i, key in enumerate(keys)])


def sketch_of(points: Points, rng: np.random.Generator) -> Floats:
    """Dense vectors whose distances resemble the points'. They set cells, never neighbours."""
    if isinstance(points, Dense):
        return points.values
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
    landmarks = classical_scaling(table[chosen], np.ones(len(chosen)), _SKETCH_WIDTH)
    variances = np.square(landmarks).sum(axis=0)
    real = variances > 1e-6 * variances[0]
    return (table[chosen].mean(axis=0) - table) @ (landmarks[:, real] / (2 * variances[real]))
