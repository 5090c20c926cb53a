"""Manifold charting."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import entr, softmax
from sklearn.cluster import KMeans

from wassermap.arrays import Floats
from wassermap.maps.baselines.dense_map import DenseMap
from wassermap.maps.checks import seeded_generator
from wassermap.maps.pca import principal_axes, with_fixed_signs
from wassermap.parameters import check_number
from wassermap.runtime.process import quiet_dependencies, single_blas_thread

_MOST_AXES = 30
_EM_STEPS = 10
_LEAST_OVERLAP = 1.5  # charts per sample, as a perplexity
_LEAST_NOISE = 0.1  # of a chart's variance in its plane; thinner charts would never meet


class _Chart(NamedTuple):
    """A flat Gaussian: its plane's axes as columns, and its variances in the plane and off it."""

    share: float
    centre: Floats
    axes: Floats
    variances: Floats
    noise: float

    @classmethod
    def fit(cls, rows: Floats, weights: Floats, dims: int) -> _Chart:
        shares = (weights + 1e-12) / (weights + 1e-12).sum()
        gaps = rows - (centre := shares @ rows)
        variances, axes = np.linalg.eigh(gaps.T @ (shares[:, None] * gaps))
        noise = max(variances[:-dims].sum() / max(len(axes) - dims, 1), 1e-9)
        noise = max(noise, _LEAST_NOISE * variances[-dims:].mean())
        share = float(weights.mean()) + 1e-12
        return cls(share, centre, axes[:, -dims:], np.maximum(variances[-dims:], noise), noise)

    def log_density(self, rows: Floats) -> Floats:
        gaps = rows - self.centre
        inside = np.square(gaps @ self.axes)
        off = np.square(gaps).sum(axis=1) - inside.sum(axis=1)
        volume = np.log(self.variances).sum() + (len(self.axes) - inside.shape[1]) * np.log(
            self.noise
        )
        return np.log(self.share) - (inside @ (1 / self.variances) + off / self.noise + volume) / 2

    def coordinates(self, rows: Floats) -> Floats:
        """Within the chart, and then a constant one."""
        inside = (rows - self.centre) @ self.axes / np.sqrt(self.variances)
        return np.column_stack([inside, np.ones(len(rows))])


class Charting(DenseMap):
    """Brand's manifold charting: flat local charts, joined so that they agree where they overlap.

    The charts are a mixture of `n_charts` probabilistic PCAs on the first 30 principal components;
    few samples get fewer charts. Each chart then gets the affine map that least disagrees with the
    others. The map's axes are uncorrelated and of unit variance.

    Attributes
    ----------
    embedding_, mean_
    """

    def __init__(self, n_components: int = 2, *, n_charts: int = 40, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.n_charts = n_charts
        self.random_state = random_state

    def _fit(self, rows: Floats) -> None:
        check_number("n_charts", self.n_charts, 1, 500, whole=True)
        seed = int(seeded_generator(self.random_state).integers(2**31))
        deviations, axes = principal_axes(rows, max(_MOST_AXES, self.n_components))
        self._axes = axes.T / deviations[:1]
        self._charts: list[_Chart] = []
        if dims := min(self.n_components, len(axes)):
            rows = rows @ self._axes
            count = max(min(self.n_charts, len(np.unique(rows, axis=0)) // (4 * (dims + 1))), 1)
            with single_blas_thread(), quiet_dependencies():
                weights = np.eye(count)[KMeans(count, random_state=seed).fit_predict(rows)]
            for _ in range(_EM_STEPS):
                self._charts = [_Chart.fit(rows, column, dims) for column in weights.T]
                weights = softmax(densities := self._log_densities(rows), axis=1)
            self._sharpness = _sharpness(densities)
            self._alignment = self._aligned(rows, dims)

    def _place(self, rows: Floats) -> Floats:
        if not self._charts:
            return rows[:, :0]
        return self._blend(rows @ self._axes)[0] @ self._alignment

    def _log_densities(self, rows: Floats) -> Floats:
        return np.column_stack([chart.log_density(rows) for chart in self._charts])

    def _blend(self, rows: Floats) -> tuple[Floats, list[Floats]]:
        """All charts' coordinates side by side, each times its weight; and each without."""
        weights = softmax(self._sharpness * self._log_densities(rows), axis=1)
        local = [chart.coordinates(rows) for chart in self._charts]
        return np.hstack([w[:, None] * z for w, z in zip(weights.T, local, strict=True)]), local

    def _aligned(self, rows: Floats, dims: int) -> Floats:
        """Minimise sum_ik weight_ik |y_i - L_k z_ik|^2 over the L_k, among centred, whitened y."""
        blend, local = self._blend(rows)
        parts = zip(np.split(blend, len(local), axis=1), local, strict=True)
        own = block_diag(*(weighted.T @ z for weighted, z in parts)) / len(rows)
        constant = np.tile(np.arange(dims + 1) == dims, len(local))  # gives y = 1
        deviations, axes = principal_axes(blend - blend.mean(axis=0), blend.shape[1])
        basis = (axes / deviations[:, None])[deviations > 1e-6 * deviations[0]].T
        basis -= np.outer(constant, blend.mean(axis=0) @ basis)
        return with_fixed_signs((basis @ np.linalg.eigh(basis.T @ own @ basis)[1][:, :dims]).T).T


def _sharpness(log_densities: Floats) -> float:
    """In many dimensions each sample lies in one chart alone. Soften that until charts overlap."""

    def excess(log_sharpness: float) -> float:
        weights = softmax(np.exp(log_sharpness) * log_densities, axis=1)
        return float(entr(weights).sum(axis=1).mean()) - np.log(_LEAST_OVERLAP)

    return 1.0 if excess(0) >= 0 or excess(-40) <= 0 else float(np.exp(brentq(excess, -40, 0)))
