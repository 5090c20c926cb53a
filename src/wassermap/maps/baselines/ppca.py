"""Probabilistic PCA."""

import numpy as np

from wassermap.arrays import Floats
from wassermap.maps.baselines.dense_map import DenseMap
from wassermap.maps.pca import principal_axes


class ProbabilisticPCA(DenseMap):
    """Tipping and Bishop's model `x = W z + mean + noise`, by its closed-form maximum likelihood.

    A sample's position is the posterior mean of z: its principal components, whitened and then
    shrunk by the noise.

    Attributes
    ----------
    loadings_ : W, of shape (n_features, n_components) unless the data's rank is lower
    noise_variance_ : the mean variance along the axes left out
    components_ : the rows that centred samples are projected on
    embedding_, mean_
    """

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def _fit(self, rows: Floats) -> None:
        kept, axes = principal_axes(rows, self.n_components)
        flat = rows.ravel("K")
        left_out = rows.shape[1] - len(kept)
        rest = max(float(flat @ flat / len(rows) - kept @ kept), 0)
        self.noise_variance_ = (
            rest / left_out if left_out and len(kept) == self.n_components else 0.0
        )
        signal = np.sqrt(np.maximum(kept**2 - self.noise_variance_, 0))
        self.loadings_ = axes.T * signal
        self.components_ = axes * (signal / kept**2)[:, None]
