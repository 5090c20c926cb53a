"""Sixteen kinds of data for maps. Each function takes the data folder and gives rows and labels."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA


def _images(data, name, n):
    with np.load(data / "maps" / f"{name}.npz") as file:
        rows = np.random.default_rng(0).permutation(len(file["y"]))[:n]
        return file["X"][rows].astype(np.float32), file["y"][rows]


def _spectra(data, name):
    table = pd.read_csv(data / "spectra" / f"{name}.csv")
    x = np.unique(table.filter(regex=r"^[\d.]+$").to_numpy(), axis=0)
    x = np.random.default_rng(0).permutation(np.diff(x, axis=1))
    return x / x.std(), np.zeros(len(x), int)


def digits(data):
    x, labels = _images(data, "mnist", 5000)
    return PCA(50, random_state=0).fit_transform(x), labels


def caltech(data):
    return _images(data, "caltech101_hog", 4000)


def soil(data):
    return _spectra(data, "soil")


def cassava(data):
    return _spectra(data, "cassava")


def tablets(data):
    return _spectra(data, "tablets")


def pixels(data):
    """Other digits than `digits` has, without PCA."""
    x, labels = _images(data, "mnist", 15_000)
    return x[5000:], labels[5000:]


def noise(data=None, seed=1):
    return np.random.default_rng(seed).normal(size=(3000, 50)), np.zeros(3000, int)


def cube(data=None, seed=1):
    x = np.random.default_rng(seed).random((4000, 3))
    return x, (x > 0.5) @ [1, 2, 4]


def tree(data=None, seed=11, branches=12, steps=300, dims=60, blur=2):
    """Random walks, each of which starts on an earlier one."""
    rng = np.random.default_rng(seed)
    x = np.zeros((1, dims))
    for _ in range(branches):
        x = np.vstack([x, rng.choice(x) + rng.normal(size=(steps, dims)).cumsum(axis=0)])
    return x[1:] + blur * rng.normal(size=x[1:].shape), np.arange(branches).repeat(steps)


def bush(data=None, seed=12):
    return tree(data, seed, branches=30, steps=120, dims=100, blur=1.5)


def loop(data=None, seed=1):
    """A closed curve that winds through 20 dimensions."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi, 3000)
    waves = np.hstack([f(angle[:, None] * [1, 2, 3]) / [1, 2, 3] for f in (np.cos, np.sin)])
    x = waves @ rng.normal(size=(6, 20)) + 0.15 * rng.normal(size=(3000, 20))
    return x, (angle / np.pi * 5).astype(int)


def families(data=None, seed=1, width=4, members=60):
    """Clusters of clusters of clusters, labelled by the top level."""
    rng = np.random.default_rng(seed)
    leaf = np.arange(width**3).repeat(members)
    x = 0.4 * rng.normal(size=(len(leaf), 40))
    for level, spread in enumerate((8, 3, 1)):
        x += spread * rng.normal(size=(width ** (level + 1), 40))[leaf // width ** (2 - level)]
    return x, leaf // width**2


def unequal(data=None, seed=1):
    """Clusters of 2,500 down to 15 samples, whose spreads differ tenfold."""
    rng = np.random.default_rng(seed)
    labels = np.arange(7).repeat([2500, 900, 300, 120, 60, 30, 15])
    spreads = np.array([1, 0.2, 2, 0.5, 1, 0.2, 1.5])[labels, None]
    return 4 * rng.normal(size=(7, 30))[labels] + spreads * rng.normal(
        size=(len(labels), 30)
    ), labels


def counts(data=None, seed=1, n=2000):
    """Like single cells: counts of 1,000 genes, in logarithms per 10,000, on 30 components."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(8, n, p=np.array([30, 25, 15, 12, 8, 5, 3, 2]) / 100)
    markers = rng.normal(0, 1.3, (8, 1000)) * (rng.random((8, 1000)) < 0.12)
    programmes = rng.normal(size=(n, 4)) @ rng.normal(0, 0.15, (4, 1000))
    depth = rng.normal(0, 0.5, (n, 1))
    rates = np.exp(rng.normal(-1, 1.2, 1000) + markers[labels] + programmes + depth)
    x = rng.poisson(rates * rng.gamma(3, 1 / 3, rates.shape))
    x = np.log1p(1e4 * x / x.sum(axis=1, keepdims=True))
    return PCA(30, random_state=0).fit_transform(x), labels


def saddle(data=None, seed=1):
    """A curved sheet with a hole, of uneven density, in 12 dimensions."""
    rng = np.random.default_rng(seed)
    u, v = (2 * rng.beta(2, 1.5, (2, 4500)) - 1) * [[1.5], [1]]
    x = np.column_stack([u, v, (u * u - v * v) / 3, np.sin(2 * u) / 4])[u * u + v * v > 0.06]
    axes = np.linalg.qr(rng.normal(size=(12, 4)))[0]
    return x @ axes.T + 0.003 * rng.normal(size=(len(x), 12)), (x[:, :2] > 0) @ [1, 2]


def lineage(data=None, seed=1, n=4000):
    """Like cells that develop: counts along a stem that forks twice, on 30 components."""
    rng = np.random.default_rng(seed)
    fate = rng.integers(4, size=n)
    stages = np.clip(3 * rng.random((n, 1)) - [0, 1, 2], 0, 1)
    turns = rng.normal(0, 1.5, (7, 1000)) * (rng.random((7, 1000)) < 0.15)
    path = np.column_stack([0 * fate, 1 + fate // 2, 3 + fate])
    rates = np.exp(rng.normal(-1, 1.2, 1000) + np.einsum("ns,nsg->ng", stages, turns[path]))
    x = rng.poisson(rates * np.exp(rng.normal(0, 0.3, (n, 1))))
    x = np.log1p(1e4 * x / x.sum(axis=1, keepdims=True))
    return PCA(30, random_state=0).fit_transform(x), (path * (stages > 0)).max(axis=1)


TUNED_ON = digits, caltech, soil, cassava, noise, cube, tree, bush, loop, families, unequal, counts
KEPT_ASIDE = pixels, tablets, saddle, lineage
