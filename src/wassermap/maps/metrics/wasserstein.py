"""The metric "wasserstein": each row is a histogram."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.maps.checks import Matrix
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.proxy import proxy_axes
from wassermap.parameters import check_number
from wassermap.runtime.threads import Workers
from wassermap.transport.pairwise.bins import Bins, check_bins
from wassermap.transport.pairwise.choice import solver_for
from wassermap.transport.pairwise.histogram_rows import Rows, as_rows, unit_rows

_KEYS = ("positions", "shape", "cost", "p")
_SAMPLED_ROWS = 1024
_SAMPLED_PAIRS = 15
_BLOCK_ENTRIES = 2**18


class WassersteinRows:
    def __init__(self, matrix: Matrix, params: Any) -> None:
        rows = as_rows(matrix, "X")[0]
        bins = _checked_bins({} if params is None else params, rows.shape[1])
        self.solver = solver_for(bins, 0.0, rows)
        values = self.solver.prepare(rows, "X")
        n = rows.shape[0]
        some = np.random.default_rng(0).permutation(n)[:_SAMPLED_ROWS]
        sample = unit_rows(rows[some], "X", keep_empty_bins=False)
        self.axes = proxy_axes(bins, sample)
        # As for other points, centring and scaling in float64 spare float32's precision.
        vectors = sample @ self.axes
        self.centre = np.median(vectors, axis=0)
        self.spread = float(np.abs(vectors - self.centre).max()) or float(np.ptp(self.axes)) or 1.0
        chain = some[: _SAMPLED_PAIRS + 1].astype(np.int64)
        distances = self.solver.pairs(values, chain[:-1], values, chain[1:])
        self.scale = float(np.median(distances[distances > 0])) if distances.any() else bins.extent

    def points(self, matrix: Matrix, workers: Workers) -> Histograms:
        rows = as_rows(matrix, "X")[0]
        values = self.solver.prepare(rows, "X")
        proxy = np.empty((rows.shape[0], len(self.centre)), np.float32)

        def fill(start: int, stop: int) -> None:
            proxy[start:stop] = self._vectors(rows[start:stop])

        workers.over(len(proxy), max(_BLOCK_ENTRIES // rows.shape[1], 64), fill)
        return Histograms(values, proxy, self.solver, self.scale or 1.0)

    def _vectors(self, rows: Rows) -> Floats:
        """A sparse product rounds each row by itself, which BLAS does not."""
        vectors = unit_rows(rows, "X", keep_empty_bins=False) @ self.axes
        return np.clip((vectors - self.centre) / self.spread, -1e12, 1e12)


def _checked_bins(params: Any, size: int) -> Bins:
    if not isinstance(params, Mapping):
        raise InputError(f"metric_params must be a dict, such as {{'p': 2}}, not {params!r}.")
    for key in params.keys() - set(_KEYS):
        raise InputError(f"metric_params takes {', '.join(_KEYS)}, not {key!r}.")
    if sum(params.get(key) is not None for key in _KEYS[:3]) > 1:
        raise InputError("metric_params takes only one of positions, shape and cost.")
    shape = (size,) if params.get("shape") is None else tuple(np.ravel(params["shape"]).tolist())
    for side in shape:
        check_number("Each side of shape", side, 1, whole=True)
    if math.prod(shape) != size:
        raise InputError(f"shape {shape} has {math.prod(shape)} pixels, but X has {size} columns.")
    bins = check_bins(params.get("cost"), params.get("positions"), params.get("p", 1), shape, shape)
    is_finite = bins.cost is None or np.isfinite(bins.cost).all()
    if not (bins.is_symmetric and bins.staying_is_free and is_finite):
        raise InputError(
            "For a map, cost must hold distances: finite, not negative, symmetric, and zero on "
            "the diagonal."
        )
    return bins
