"""Transport, on arrays and on tensors. Entropic peers get the fewest steps that reach our error."""

from functools import cache

import numpy as np
import pandas as pd
from cases import case, table, weights
from of_maps import by_hand, saved
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

import wassermap as wm


@cache
def pot():
    import ot  # imports torch and JAX

    return ot


def emd(a, b, M):
    return pot().emd2(a, b, np.ascontiguousarray(M), numItermax=10**9)


def sinkhorn(a, b, M, reg, tol):
    """POT's solver as a function of the costs, with its steps counted beforehand."""
    v, kernel, steps = np.ones(len(b)), np.exp(-np.asarray(M, float) / reg), 0
    while not steps or np.abs(v * (kernel.T @ (a / (kernel @ v))) - b).sum() > tol:
        v, steps = b / (kernel.T @ (a / (kernel @ v))), steps + 1
    return lambda M: pot().sinkhorn2(a, b, np.asarray(M), reg, numItermax=steps, stopThr=0)


def costs(kind, pairs):
    n = max(int(pairs**0.5) // (20 if kind in ("wide", "tall") else 1), 2)
    x = table("heavy-tailed" if kind == "heavy-tailed" else "no clusters", n + pairs // n, 5)
    M = cdist(x[:n], x[n:])
    M = np.ascontiguousarray(M.T) if kind == "tall" else M
    M = np.asfortranarray(M) if kind == "Fortran" else pd.DataFrame(M) if kind == "DataFrame" else M
    return M, weights(M.shape[0]), weights(M.shape[1], seed=1)


def exact(kind, pairs):
    M, a, b = costs(kind, pairs)
    return lambda: wm.solve(M, a, b).cost, lambda: emd(a, b, M)


def entropic(kind, pairs):
    M, a, b = costs(kind, pairs)
    reg = float(np.asarray(M).max()) / 200
    peer = sinkhorn(a, b, M, reg, 1e-6)
    return lambda: wm.solve(M, a, b, reg=reg).cost, lambda: peer(M)


for kind in "heavy-tailed", "wide", "tall", "Fortran", "DataFrame":
    arguments, grows = ((2500, 2_250_000), kind), kind in ("heavy-tailed", "wide")
    case("solve, exact", f"{kind} pairs", "POT", *arguments, grows=grows)(exact)
    case("solve, entropic", f"{kind} pairs", "POT", *arguments, grows=grows)(entropic)


def clouds(kind, metric, n):
    x = np.asarray(table(kind, 2 * n), float)
    x, y, a = x[:n], x[n:] + 1, np.full(n, 1 / n)
    peer = pot().dist if metric == "sqeuclidean" else cdist
    return lambda: wm.solve_sample(x, y, metric=metric).cost, lambda: emd(a, a, peer(x, y, metric))


for kind, metric in (
    ("wide", "sqeuclidean"),
    ("heavy-tailed", "cityblock"),
    ("no clusters", "cosine"),
):
    arguments = "POT", (50, 1000), kind, metric
    case("solve_sample", f"{kind}, {metric}", *arguments, grows=kind != "wide")(clouds)


def line(is_weighted, n):
    x, y = np.random.default_rng(0).standard_cauchy((2, n))
    sides = [x, y, *weights(2, n)][: 2 + 2 * is_weighted]
    peers = pot().wasserstein_1d, wasserstein_distance
    return lambda: wm.wasserstein_1d(*sides), *(lambda peer=peer: peer(*sides) for peer in peers)


for kind in "heavy-tailed", "weighted":
    case("wasserstein_1d", kind, "POT, SciPy", (100, 1_000_000), kind == "weighted", grows=True)(
        line
    )


@case(
    "pairwise_wasserstein",
    "DataFrame, on a line",
    "cdist of cumulative sums",
    (30, 1000),
    grows=True,
)
def on_a_line(n):
    H = pd.DataFrame(weights(n, 300))

    def baseline():
        below = H.div(H.sum(axis=1), axis=0).to_numpy().cumsum(axis=1)
        return cdist(below, below, "cityblock")

    return lambda: wm.pairwise_wasserstein(H), baseline


@case("pairwise_wasserstein", "any cost", "POT on half the pairs", (10, 100), grows=True)
def under_a_cost(n):
    H, points = weights(n, 40), table("heavy-tailed", 40, 5)
    M, pairs = cdist(points, points), list(zip(*np.triu_indices(n, 1), strict=True))
    return lambda: wm.pairwise_wasserstein(H, cost=M), lambda: [
        emd(H[i], H[j], M) for i, j in pairs
    ]


@case("plot_plan", "entropic", "three plots by hand", (30, 2000))
def plan(n):
    result = wm.solve_sample(*table("clusters", 2 * n, 2).reshape(2, n, 2), reg=1)

    def draw(axes):
        axes.figure.colorbar(axes.imshow(result.plan))
        for axis, place in enumerate([(0, 1, 1, 0.2), (-0.3, 0, 0.2, 1)]):
            axes.inset_axes(place).stairs(result.plan.sum(axis))

    return lambda: saved(wm.plot_plan(result)), lambda: by_hand(draw)


def backward(loss, *inputs):
    return lambda: loss(*inputs).sum().backward()


@case("wasserstein_1d on tensors", "64 slices", "POT", (100, 10_000), grows=True)
def sliced(n):
    import torch

    x, y = torch.randn(64, n, requires_grad=True), torch.rand(64, n)
    ours = backward(lambda x, y: wm.wasserstein_1d(x, y, p=2), x, y)
    return ours, backward(lambda x, y: pot().wasserstein_1d(x.T, y.T, p=2).sqrt(), x, y)


@case("WassersteinLoss", "30 classes", "a loop of matrix products", (16, 2000), grows=True)
def histograms(n):
    import torch

    from wassermap.nn import WassersteinLoss

    loss = WassersteinLoss((torch.arange(30.0)[:, None] - torch.arange(30.0)).abs(), logits=True)
    logits, target = torch.randn(n, 30, requires_grad=True), torch.tensor(weights(n, 30)).float()

    def peer(logits, target):
        a, kernel, v = logits.softmax(1), (-loss.cost / loss.reg).exp(), target
        error = 1
        while error > 1e-4:
            for _ in range(10):
                u = a / (v @ kernel.T)
                v = target / (u @ kernel)
            error = (u * (v @ kernel.T) - a).abs().sum(1).max()
        return ((u @ (kernel * loss.cost)) * v).sum(1)

    return backward(loss, logits, target), backward(peer, logits, target)


@case("SinkhornDivergence", "10-D", "GeomLoss, whose error is larger", (50, 2000), grows=True)
def divergence(n):
    import torch
    from geomloss import SamplesLoss

    from wassermap.nn import SinkhornDivergence

    x, y = torch.randn(n, 10, requires_grad=True), torch.rand(n, 10)
    peer = SamplesLoss(blur=0.5, backend="tensorized")
    return backward(SinkhornDivergence(reg=0.5), x, y), backward(peer, x, y)


@case("solve_grid", "exact, pixels a side", "POT", (8, 48), compiles=True)
def grid(side):
    A, B = weights(2, side**2)
    pixels = np.indices((side, side)).reshape(2, -1).T
    return (
        lambda: wm.solve_grid(A.reshape(side, side), B.reshape(side, side)).cost,
        lambda: emd(A, B, cdist(pixels, pixels, "sqeuclidean")),
    )


@case("barycenter", "10 histograms on a line", "POT", (50, 500))
def barycentre(n):
    H, bins = weights(10, n), np.linspace(0, 1, n)
    M = np.subtract.outer(bins, bins) ** 2
    return (
        lambda: wm.barycenter(H, cost=M, reg=0.002, debiased=False, tol=1e-4),
        lambda: pot().barycenter(H.T, M, 0.002, stopThr=1e-4 / n),
    )


@case("barycenter_sample", "3 clouds, heavy-tailed", "POT", (50, 500))
def free_support(n):
    given = list(np.asarray(table("heavy-tailed", 3 * n, 5), float).reshape(3, n, 5))
    return (
        lambda: wm.barycenter_sample(given, init=given[0]),
        lambda: pot().lp.free_support_barycenter(given, [np.full(n, 1 / n)] * 3, given[0]),
    )


@case("sliced_wasserstein", "heavy-tailed", "POT", (100, 10_000))
def slices(n):
    x, y = table("heavy-tailed", 2 * n).reshape(2, n, -1)
    return (
        lambda: wm.sliced_wasserstein(x, y),
        lambda: pot().sliced_wasserstein_distance(x, y, n_projections=128),
    )


@case("solve_gromov", "clusters", "POT", (30, 500))
def gromov(n):
    first, second = (cdist(own, own) for own in table("clusters", 2 * n, 5).reshape(2, n, 5))
    return lambda: wm.solve_gromov(first, second), lambda: pot().solve_gromov(first, second)
