"""The features that a map's page holds, within a bound on its size."""

from base64 import b64encode
from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints, dense, membership
from wassermap.io.samples import Samples

_MOST_VALUES = 6_000_000  # of two bytes each
_FEWEST, _MOST = 4, 2000  # features
_LEVELS = 2**16 - 1
_RANKING_ROWS = 20_000
_REGIONS = 200


def page_features(samples: Samples, points: Floats) -> dict[str, Any] | None:
    """Each feature as whole numbers: its value is `low + step * code`, before any standardising."""
    names = samples.measured_features
    n, p = len(points), len(names)
    if not p or samples.values.shape[1] < p:
        return None
    most = int(np.clip(_MOST_VALUES // n, _FEWEST, _MOST))
    how = samples.preparation
    spread = np.ones(p) if how.spread is None else how.spread
    centre = np.zeros(p) if how.centre is None else how.centre
    rows = samples.values[:, :p] if p < samples.values.shape[1] else samples.values
    axis = samples.axis
    if p > most and axis is not None:
        sizes = np.diff(np.arange(most + 1) * p // most)
        means = membership(sizes).astype(float) @ sparse.diags_array(1 / sizes)
        weights = sparse.diags_array(spread) @ means
        values = np.vstack([rows[at : at + 1024] @ weights for at in range(0, n, 1024)])
        values += centre @ means
        axis = axis @ means
        names = tuple(f"{point:.5g}" for point in axis)
    else:
        chosen = _most_telling(rows, points, most) if p > most else np.arange(p)
        values = dense(rows[:, chosen]) * spread[chosen] + centre[chosen]
        names = tuple(names[j] for j in chosen)
    low = values.min(axis=0)
    step = (values.max(axis=0) - low) / _LEVELS
    values -= low
    values /= np.where(step > 0, step, 1)
    return {
        "names": names
        if axis is None
        else [f"{name} {samples.unit or ''}".strip() for name in names],
        "low": low.tolist(),
        "step": step.tolist(),
        "codes": b64encode(np.rint(values, out=values).T.astype("<u2").tobytes()).decode(),
        "axis": None if axis is None else axis.tolist(),
        "unit": samples.unit,
        "outOf": p,
    }


def _most_telling(values: Any, points: Floats, count: int) -> Ints:
    """Each region of the map, however small, brings the features that set it apart."""
    some = np.random.default_rng(0).permutation(len(points))[:_RANKING_ROWS]
    flat = points[some, :3] - points[:, :3].min(axis=0)
    side = int(min(_REGIONS, max(len(some) / 10, 2)) ** (1 / flat.shape[1])) + 1
    boxes = (flat * side / (flat.max() * 1.001 or 1)).astype(int)
    region = np.unique(boxes, axis=0, return_inverse=True)[1].ravel()
    sizes = np.bincount(region)
    averaging = sparse.csr_array((1 / sizes[region], (region, np.arange(len(some)))))
    rows = values[some]
    ranks = np.empty((len(sizes), values.shape[1]))
    for at in range(0, values.shape[1], 2048):
        block = rows[:, at : at + 2048].astype(float)
        means, squares = (dense(averaging @ power) for power in (block, block * block))
        mean, square = (sizes @ moment / len(some) for moment in (means, squares))
        variance = np.maximum(squares - means**2 + square - mean**2, 1e-300)
        ranks[:, at : at + 2048] = -np.abs(means - mean) / np.sqrt(variance)
    ranks = ranks[sizes >= min(5, int(sizes.max()))].argsort().argsort()
    return np.sort(np.argsort(ranks.min(axis=0), kind="stable")[:count])
