"""Distances between samples, beside POT, SciPy and pynndescent.

Where a peer would take minutes, it is timed on random pairs and its time is scaled to all.
"""

import ctypes
import os
import time

import joblib
import numba
import numpy as np
from harness import header, main, row, timed
from scipy.spatial.distance import cdist, pdist
from scipy.stats import wasserstein_distance

import wassermap as wm
from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.neighbours.nn_descent import neighbours_of_all
from wassermap.runtime.threads import Workers

PIXELS = np.indices((28, 28)).reshape(2, -1).T
GROUND = cdist(PIXELS, PIXELS)
CORES = os.cpu_count()
K = 15


def mnist(data, n):
    images = np.load(data / "maps" / "mnist.npz")["X"]
    images = images[np.random.default_rng(0).permutation(len(images))[:n]]
    return images / images.sum(axis=1, keepdims=True)


def random_pairs(n, count):
    pairs = np.column_stack(np.triu_indices(n, 1))
    return pairs[np.random.default_rng(0).choice(len(pairs), count, replace=False)], len(pairs)


def on_all_cores(function, items, *arguments, prefer="threads"):
    parts = np.array_split(items, 8 * CORES)
    calls = (joblib.delayed(function)(part, *arguments) for part in parts)
    return np.concatenate(joblib.Parallel(CORES, prefer=prefer)(calls))


def pot_loop(pairs, H, costs, cancels):
    import ot

    found = []
    for a, b in ((H[i], H[j]) for i, j in pairs):
        if cancels:
            a, b = np.maximum(a - b, 0), np.maximum(b - a, 0)
        rows, columns = np.flatnonzero(a), np.flatnonzero(b)
        own = costs[rows].take(columns, axis=1)
        found.append(ot.emd2(a[rows], b[columns], own, check_marginals=False, center_dual=False))
    return found


def images(data):
    """All pairs of 500 MNIST images, exact. POT solves 8,000 of them, on all cores."""
    H, (pairs, total) = mnist(data, 500), random_pairs(500, 8000)
    header("p", "Solver", "Seconds", "Times ours", "Greatest difference")
    for p in 1, 2:
        wm.pairwise_wasserstein(H[:9], positions=PIXELS, p=p)
        ours, seconds = timed(lambda p=p: wm.pairwise_wasserstein(H, positions=PIXELS, p=p))
        row(p, "wassermap", seconds, "", "")
        for cancels in [False, True] if p == 1 else [False]:
            times, problem = [], (H, GROUND**p, cancels)
            for prefer in "threads", "processes":
                on_all_cores(pot_loop, pairs[:200], *problem, prefer=prefer)
                start = time.perf_counter()
                theirs = on_all_cores(pot_loop, pairs, *problem, prefer=prefer) ** (1 / p)
                times.append((time.perf_counter() - start) * total / len(pairs))
            name = "POT" + ", told to cancel common mass" * cancels
            row(p, name, min(times), min(times) / seconds, abs(theirs - ours[*pairs.T]).max())


def line(data):
    """All pairs of 2,000 mixtures of two soil spectra. SciPy's loop solves 5,000 of them."""
    soil, rng = wm.read_spectra(data / "spectra" / "soil.csv"), np.random.default_rng(0)
    first, second = soil.values[rng.integers(0, len(soil.values), (2, 2000))]
    H, x = first + rng.random((2000, 1)) * (second - first), soil.axis
    pairs, total = random_pairs(2000, 5000)

    def strips():
        return np.cumsum(H / H.sum(axis=1, keepdims=True), axis=1)[:, :-1] * np.diff(x)

    def cdist_on_all_cores():
        own = strips()
        return on_all_cores(lambda part: cdist(part, own, "cityblock"), own)

    wm.pairwise_wasserstein(H[:9], positions=x)
    ours, seconds = timed(lambda: wm.pairwise_wasserstein(H, positions=x), 7)
    header(f"Solver, {len(x)} points", "Seconds", "Times ours", "Greatest difference")
    row("wassermap", seconds, "", "")
    row(
        "wassermap, 1 thread",
        timed(lambda: wm.pairwise_wasserstein(H, positions=x, n_jobs=1))[1],
        "",
        "",
    )
    for name, call, expected, share in [
        ("cdist", lambda: cdist(*[strips()] * 2, "cityblock"), ours, 1),
        ("cdist, all cores", cdist_on_all_cores, ours, 1),
        ("pdist", lambda: pdist(strips(), "cityblock"), ours[np.triu_indices(2000, 1)], 1),
        (
            "wasserstein_distance",
            lambda: [wasserstein_distance(x, x, H[i], H[j]) for i, j in pairs],
            ours[*pairs.T],
            len(pairs) / total,
        ),
    ]:
        theirs, own = timed(call)
        row(name, own / share, own / share / seconds, abs(theirs - expected).max())
    wm.pairwise_wasserstein(H[:9], positions=x, p=2)
    row("wassermap, p=2", timed(lambda: wm.pairwise_wasserstein(H, positions=x, p=2), 1)[1], "", "")


def our_graph(H):
    workers = Workers()
    points = fit_metric("wasserstein", H, {"positions": PIXELS}).points(H, workers)
    return neighbours_of_all(points, K, workers, np.random.default_rng(0))[0]


def nearest_by(table):
    """The K nearest to each of the first samples, without itself."""
    return table.argsort(axis=1)[:, 1 : K + 1]


def recall(found, true):
    return np.mean([np.isin(wanted, own).mean() for wanted, own in zip(true, found, strict=False)])


def calls_of_nn_descent(H):
    """The fewest metric calls that reach a recall of 0.95, with Euclidean distance standing in."""
    from pynndescent import NNDescent

    calls = []
    tick = ctypes.CFUNCTYPE(None)(lambda: calls.append(1))

    @numba.njit
    def counted(x, y):
        tick()
        return np.square(x - y).sum()

    true, counts = nearest_by(cdist(H[:200], H)), []
    for trees, rounds in (None, None), (4, 2), (6, 2), (8, 2), (16, 1), (24, 1), (32, 1):
        calls.clear()
        options = {"n_trees": trees, "n_iters": rounds, "leaf_size": trees and K + 1}
        index = NNDescent(H, counted, n_neighbors=K + 1, n_jobs=1, random_state=0, **options)
        if recall(index.neighbor_graph[0], true) >= 0.95:
            counts.append(len(calls))
    return min(counts)


def neighbours(data):
    """The 15-neighbour graph of 5,000 MNIST images. Recall is of 100 images' true neighbours.

    pynndescent's times are counts of its metric's calls, times what a call takes on neighbours
    with all cores at work. A whole run would take a quarter of an hour on two cores.
    """
    from pynndescent.distances import kantorovich, proxy_kantorovich

    H = mnist(data, 5000)
    true = nearest_by(wm.pairwise_wasserstein(H[:100], H, positions=PIXELS))
    our_graph(H[:100])
    found, seconds = timed(lambda: our_graph(H))
    header("Search", "Recall", "Exact solves", "Seconds", "Times ours")
    row("wassermap", recall(found, true), "", seconds, "")

    single = H.astype(np.float32)

    def solve(pairs):
        return [kantorovich(single[i], single[j], GROUND, 100_000) for i, j in pairs]

    near = np.column_stack([np.repeat(np.arange(100), K), true.ravel()])
    solve(near[:1])
    per_call = timed(lambda: solve(near), 1)[1] / len(near) / CORES

    def estimate(name, reached, calls):
        row(name, reached, calls, calls * per_call, calls * per_call / seconds)

    estimate("pynndescent", ">= 0.95", calls_of_nn_descent(single))
    ranked = np.array([[proxy_kantorovich(a, b) for b in single] for a in single[:100]]).argsort()
    width = next(w for w in range(K, 5000) if recall(ranked[:, 1 : w + 1], true) >= 0.95)
    estimate(f"its proxy's best {width}, rescored", ">= 0.95", 5000 * width // 2)
    estimate("its metric, on the true neighbours alone", 1, 5000 * K // 2)


def few_neighbours(data):
    """The same graph for 250 images, where pynndescent can be run whole."""
    from pynndescent import NNDescent
    from pynndescent.distances import kantorovich

    H = mnist(data, 250)
    true = nearest_by(wm.pairwise_wasserstein(H, positions=PIXELS))

    @numba.njit  # with metric="wasserstein" and a cost, each call would compile anew
    def metric(x, y):
        return kantorovich(x, y, GROUND, 100_000)

    def theirs(rows):
        options = {"n_trees": 3, "n_iters": 2, "leaf_size": K + 1, "random_state": 0, "n_jobs": -1}
        return NNDescent(rows, metric, n_neighbors=K + 1, **options).neighbor_graph[0]

    header("Search", "Recall", "Seconds")
    for name, search in ("wassermap", our_graph), ("pynndescent", theirs):
        search(H[:20])
        found, seconds = timed(lambda search=search: search(H))
        row(name, recall(found, true), seconds)


def maps(data):
    """Wt-SNE of 5,000 MNIST images, and the placing of 500 more."""
    H, measure = mnist(data, 5500), {"metric": "wasserstein", "metric_params": {"shape": (28, 28)}}
    wm.WtSNE(perplexity=3, **measure).fit(H[:400]).transform(H[400:410])
    model, fit = timed(lambda: wm.WtSNE(**measure).fit(H[:5000]))
    header("Fit, seconds", "Transform, seconds")
    row(fit, timed(lambda: model.transform(H[5000:]))[1])


if __name__ == "__main__":
    packages = ["wassermap", "numba", "scipy", "POT", "pynndescent"]
    main(__doc__, [images, line, neighbours, few_neighbours, maps], packages)
