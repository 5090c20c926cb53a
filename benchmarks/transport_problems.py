"""The transport problems that the benchmarks solve. Costs are scaled to a maximum of one."""

import math
from functools import cache

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

FAMILIES = "2-D clouds", "MNIST clouds", "random costs", "image grids"


@cache
def digits(data):
    with np.load(data / "maps" / "mnist.npz") as file:
        return file["X"]


def weights(rng, *shape):
    uneven = rng.random(shape) + 0.1
    return uneven / uneven.sum(axis=-1, keepdims=True)


def problem(data, family, n, seed=0):
    """M, a and b. An image grid has the nearest square number of pixels."""
    rng = np.random.default_rng(seed)
    a, b = weights(rng, 2, n)
    if family == "random costs":
        cost = rng.random((n, n))
    elif family == "2-D clouds":
        x, y = rng.normal(size=(n, 2)), rng.random((n, 2)) * [4, 2] - 1
        cost = euclidean_distances(x, y, squared=True)
    elif family == "MNIST clouds":
        x, y = rng.choice(digits(data), (2, n), replace=False).astype(float)
        cost = euclidean_distances(x, y, squared=True)
    else:
        side = round(math.sqrt(n))
        pixels = np.indices((side, side)).reshape(2, -1).T
        # Two enlarged digits on a faint background: the peers fail on empty pixels.
        images = rng.choice(digits(data), 2).reshape(2, 28, 28)[:, *(pixels.T * 28 // side)] + 5.0
        a, b = np.ascontiguousarray(images / images.sum(axis=1, keepdims=True))
        cost = euclidean_distances(pixels, squared=True)
    return cost / cost.max(), a, b


def batch(count, n, shared=False):
    """Small 2-D clouds with uneven weights, or histograms on one square grid."""
    rng = np.random.default_rng(0)
    if shared:
        x = y = np.indices((math.isqrt(n),) * 2).reshape(2, -1).T.astype(float)
    else:
        x, y = rng.random((2, count, n, 2))
    cost = np.square(x[..., :, None, :] - y[..., None, :, :]).sum(axis=-1)
    return cost / cost.max(axis=(-2, -1), keepdims=True), *weights(rng, 2, count, n)
