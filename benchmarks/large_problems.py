"""Large transport problems: simulated clouds of many kinds, and scikit-learn's two photographs."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images


def mixture(rng, n, dims, count=6, widths=(0.2, 1.0)):
    centres, sizes = 2 * rng.normal(size=(count, dims)), rng.uniform(*widths, (count, 1))
    chosen = rng.integers(count, size=n)
    return centres[chosen] + sizes[chosen] * rng.normal(size=(n, dims))


def skewed(rng, n, dims):
    return rng.gamma(2, size=(n, dims)) @ (np.eye(dims) + 0.3 * rng.normal(size=(dims, dims)))


def _curve(rng, n, dims):
    along = rng.random((n, 1))
    return np.sin(along * rng.uniform(2, 9, dims) + rng.uniform(0, 6, dims))


def _nearly_equal(rng, n, dims):
    x = mixture(rng, n, dims)
    return x, rng.permutation(x + 1e-3 * rng.normal(size=x.shape))


KINDS = {
    "mixture, skewed": lambda *own: (mixture(*own), skewed(*own)),
    "clustered": lambda *own: [mixture(*own, count, (0.003, 0.03)) for count in (20, 13)],
    "far apart": lambda *own: (mixture(*own), skewed(*own) + 1000),
    "nearly equal": _nearly_equal,
    "heavy tails": lambda rng, n, dims: rng.standard_t(1.5, (2, n, dims)),
    "duplicated": lambda *own: (np.round(4 * mixture(*own)), np.round(4 * skewed(*own))),
    "unequal sizes": lambda rng, n, dims: (mixture(rng, n // 100, dims), skewed(rng, n, dims)),
    "unequal scales": lambda *own: (mixture(*own), skewed(*own) / 1000),
    "two curves": lambda *own: (_curve(*own), _curve(*own)),
    "cloud, curve": lambda *own: (mixture(*own), _curve(*own)),
}


def clouds(n, dims, kind="mixture, skewed", seed=0):
    return tuple(KINDS[kind](np.random.default_rng(seed), n, dims))


def photographs(side):
    """In grey, of mass one each. Some pixels are empty."""
    resized = (
        Image.fromarray(own).convert("L").resize((side, side))
        for own in load_sample_images().images
    )
    return [own / own.sum() for own in (np.asarray(image, float) for image in resized)]
