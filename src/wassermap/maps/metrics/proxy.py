"""Vectors that are near each other where histograms are, to choose the pairs worth solving.

Each bin becomes a point, at a squared distance of sqrt(d) from a bin that is d away, and a
histogram becomes the mean of its bins' points. The result is an energy distance. Like transport,
and unlike a comparison bin by bin, it keeps growing as mass moves farther.
"""

import numpy as np

from wassermap.arrays import Floats
from wassermap.maps.pca import landmark_scaling
from wassermap.runtime.process import single_blas_thread
from wassermap.transport.pairwise.bins import Bins
from wassermap.transport.pairwise.histogram_rows import Rows

_LANDMARK_BINS = 512
_WIDTH = 96
_BINS_AT_ONCE = 4096


def proxy_axes(bins: Bins, sample: Rows) -> Floats:
    """The matrix that turns rows of unit mass into vectors. `sample` is some such rows, as CSR."""
    size = sample.shape[1]
    # Mostly bins that hold mass, but new samples may have theirs elsewhere.
    chances = 0.9 * sample.sum(axis=0) / sample.shape[0] + 0.1 / size
    count = min(size, _LANDMARK_BINS)
    rng = np.random.default_rng(0)
    landmarks = rng.choice(size, count, replace=False, p=chances / chances.sum())
    parts = np.split(np.arange(size), range(_BINS_AT_ONCE, size, _BINS_AT_ONCE))
    with single_blas_thread():
        to_points = landmark_scaling(np.sqrt(bins.distances(landmarks, landmarks)), count)
        if not to_points.size:
            return np.zeros((size, 1))  # all bins lie in one place
        means = sum(sample[:, part] @ np.sqrt(bins.distances(part, landmarks)) for part in parts)
        vectors = means @ to_points
        vectors -= vectors.mean(axis=0)
        # Axes along which these rows do not vary stay in, since new rows may.
        leading = to_points @ np.linalg.eigh(vectors.T @ vectors)[1][:, -_WIDTH:]
        return np.vstack([np.sqrt(bins.distances(part, landmarks)) @ leading for part in parts])
