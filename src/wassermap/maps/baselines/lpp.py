"""Locality preserving projections."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from wassermap.arrays import Floats
from wassermap.maps.baselines.dense_map import DenseMap
from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.neighbours.nn_descent import neighbours_of_all
from wassermap.maps.pca import principal_axes, with_fixed_signs
from wassermap.parameters import check_number
from wassermap.runtime.threads import Workers

_SAMPLES_PER_AXIS = 4


class LPP(DenseMap):
    """He and Niyogi's locality preserving projections: a linear map that keeps neighbours close.

    It solves `X'LXa = lambda X'DXa` for the least lambdas, with a heat kernel on the graph of each
    sample's `n_neighbors` nearest. The data is first cut to one principal axis per four samples.
    With more, as for spectra, it would fit the graph exactly and place new samples at random.

    Attributes
    ----------
    components_ : the rows that centred samples are projected on
    embedding_, mean_
    """

    def __init__(self, n_components: int = 2, *, n_neighbors: int = 10) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors

    def _fit(self, rows: Floats) -> None:
        check_number("n_neighbors", self.n_neighbors, 1, 1000, whole=True)
        count = max(len(rows) // _SAMPLES_PER_AXIS, self.n_components)
        deviations, axes = principal_axes(rows, count)
        self.components_ = whitening = axes / deviations[:, None]
        if len(whitening):
            z = rows @ whitening.T
            weights = self._heat_kernel(rows)
            spread = z.T @ (weights.sum(axis=1)[:, None] * z)
            vectors = eigh(spread - z.T @ (weights @ z), spread)[1][:, : self.n_components]
            self.components_ = with_fixed_signs(vectors.T @ whitening)

    def _heat_kernel(self, rows: Floats) -> sparse.csr_array:
        """exp(-d^2 / t) where either sample is the other's neighbour; t is the median d^2 there."""
        n = len(rows)
        k = min(self.n_neighbors, len(rows) - 1)
        workers = Workers()
        points = fit_metric("euclidean", rows).points(rows, workers)
        index, squared = neighbours_of_all(points, k, workers, np.random.default_rng(0))
        # The floor keeps an outlier in the graph; without it, it would take an axis for itself.
        heat = np.exp(-np.minimum(squared / (np.median(squared) or 1), 10), dtype=np.float64)
        one_way = sparse.csr_array(
            (heat.ravel(), index.ravel(), np.arange(0, n * k + 1, k)), (n, n)
        )
        return one_way.maximum(one_way.T)
