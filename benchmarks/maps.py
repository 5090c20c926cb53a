"""Time and score the maps beside their peers, each at its defaults and on every core."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from harness import header, main, python, row, timed
from map_scores import NAMES, recall, scores, tear
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import wassermap as wm
from wassermap.maps.metrics.points import Dense
from wassermap.maps.neighbours.nn_descent import neighbours_of_all
from wassermap.runtime.threads import Workers


@cache
def images(data, name):
    with np.load(data / "maps" / f"{name}.npz") as file:
        return file["X"].astype(np.float32), file["y"]


@cache
def reduced(data, name="mnist", n=None):
    """The first 50 principal components of a set, or of n of its rows."""
    x, labels = images(data, name)
    rows = np.random.default_rng(0).permutation(len(x))[:n] if n else slice(None)
    return PCA(50, random_state=0).fit_transform(x[rows]), labels[rows]


def ours(x, dims=2, **options):
    return wm.WtSNE(dims, **options).fit_transform(x)


def our_wmap(x, **options):
    return wm.WMap(**options).fit_transform(x)


def our_tsne(x):
    return wm.TSNE().fit_transform(x)


def open_tsne(x, dims=2, seed=0):
    from openTSNE import TSNE

    repulsion = "auto" if dims == 2 else "bh"  # its mesh stops at two dimensions
    return TSNE(dims, negative_gradient_method=repulsion, n_jobs=-1, random_state=seed).fit(x)


def manifolds(x, **options):
    from manifolds_rs import TSNE

    return TSNE(**options).fit_transform(x)


def umap(x):
    from umap import UMAP

    return UMAP(compatibility_layout=False).fit_transform(x)  # a seed would stop its threads


PEERS = {
    "openTSNE": open_tsne,
    "manifolds-rs fft_3k": partial(manifolds, approx="fft_3k", ann="hnsw"),
    "manifolds-rs qd": partial(manifolds, approx="qd", ann="hnsw"),
    "umap-learn": umap,
}


def compare(x, labels, methods):
    """One line per method. The first sets the unit of time."""
    header("method", "seconds", "times ours", *NAMES)
    unit = None
    for name, method in methods.items():
        if method is not open_tsne:  # it has nothing to compile
            method(x[:9000])
        y, seconds = timed(partial(method, x))
        unit = unit or seconds
        row(name, seconds, seconds / unit, *scores(x, y, labels))


def mnist70k(data):
    """MNIST, 70,000 x 50"""
    seeds = {f"WtSNE, seed {seed}": partial(ours, random_state=seed) for seed in range(5)}
    others = {"WtSNE, 6-D": partial(ours, dims=6), "TSNE": our_tsne, "WMap": our_wmap}
    compare(*reduced(data), seeds | others | PEERS)


def mnist5k(data):
    """MNIST, 5,000 x 50, in 2-D and in 3-D"""
    compare(*reduced(data, n=5000), {"WtSNE": ours, "TSNE": our_tsne} | PEERS)
    print()
    in_3d = {"WtSNE": partial(ours, dims=3), "openTSNE": partial(open_tsne, dims=3)}
    compare(*reduced(data, n=5000), in_3d)


def wide(data):
    """without PCA: Caltech-101 features, 8,677 x 576, and MNIST, 70,000 x 784"""
    compare(*images(data, "caltech101_hog"), {"WtSNE": ours, "WMap": our_wmap} | PEERS)
    print()
    compare(*images(data, "mnist"), {"WtSNE": ours, "umap-learn": umap})


def swiss_roll(data):
    """simulated, 5,000 points: Spearman's correlation with the unrolled distances"""

    def kept(true, y):
        return spearmanr(pdist(true[:1500]), pdist(y[:1500]))[0]

    header("method", "seed", "all pairs", "within the worse piece", "recall", "tear")
    for name, method in {"WMap": our_wmap, "WtSNE": ours, "openTSNE": open_tsne}.items():
        for seed in range(1 if method is open_tsne else 5):
            points, true, piece = wm.broken_swiss_roll(random_state=seed)
            y = np.asarray(method(points))
            within = min(kept(true[piece == p], y[piece == p]) for p in (0, 1))
            row(name, seed, kept(true, y), within, recall(true, y), tear(true, y))


def transform(data):
    """10,000 digits into a map of 60,000"""
    x, labels = reduced(data)
    fitted = wm.WtSNE().fit(x[:60_000])
    peer = open_tsne(x[:60_000])
    header("method", "seconds", "vote accuracy")
    for name, model, y in ("WtSNE", fitted, fitted.embedding_), ("openTSNE", peer, np.array(peer)):
        placed, seconds = timed(partial(model.transform, x[60_000:]))
        vote = KNeighborsClassifier(10).fit(y, labels[:60_000])
        row(name, seconds, vote.score(np.asarray(placed), labels[60_000:]))


def neighbours(data):
    """recall of the 36 nearest neighbours, on 1,000 queries"""
    from pynndescent import NNDescent

    def our_index(x):
        return neighbours_of_all(Dense(x), 36, Workers(), np.random.default_rng(0))[0]

    def peer_index(x):
        return NNDescent(x, n_neighbors=37, n_jobs=-1, random_state=0).neighbor_graph[0][:, 1:]

    noise = np.random.default_rng(0).standard_normal((250_000, 50), np.float32)
    sets = {
        "MNIST 70k": reduced(data)[0],
        "Caltech-101 features": images(data, "caltech101_hog")[0],
        "Gaussian noise, 70,000 x 50": noise[:70_000],
        "Gaussian noise, 250,000 x 50": noise,
    }
    header("data", "our seconds", "our recall", "pynndescent's seconds", "its recall")
    for name, x in sets.items():
        queries = np.random.default_rng(1).permutation(len(x))[:1000]
        true = NearestNeighbors().fit(x).kneighbors(x[queries], 37)[1][:, 1:]
        figures = []
        for search in our_index, peer_index:
            search(x[:9000])  # wide rows compile other code
            index, seconds = timed(partial(search, x), repeats=1)
            figures += seconds, (index[queries, :, None] == true[:, None]).any(axis=2).mean()
        row(name, *figures)


_FIT_AND_MEASURE = """
import sys, time, numpy as np, wassermap as wm
x = np.array(np.load(sys.argv[1], mmap_mode="r")[: int(sys.argv[2])])
wm.WtSNE().fit(x[:9000])
start = time.perf_counter()
y = wm.WtSNE().fit_transform(x)
seconds = time.perf_counter() - start
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
quality = wm.map_quality(x, y)
print(seconds, peak, quality.recall, quality.trustworthiness)
"""


def million(data):
    """MNIST digits shifted by up to two pixels, 50 principal components (Linux only)"""
    digits = images(data, "mnist")[0]
    pca = PCA(50, random_state=0).fit(digits)
    shifts = sorted(np.ndindex(5, 5), key=lambda s: (s[0] - 2) ** 2 + (s[1] - 2) ** 2)[:15]
    copies = (np.roll(digits.reshape(-1, 28, 28), np.subtract(s, 2), (1, 2)) for s in shifts)
    x = np.concatenate([pca.transform(copy.reshape(-1, 784)) for copy in copies])
    header("samples", "seconds", "peak GB of the process", "recall", "trust")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "x.npy"
        np.save(path, np.random.default_rng(0).permutation(x))
        for n in 100_000, 1_000_000:
            row(n, *map(float, python("-c", _FIT_AND_MEASURE, path, n).split()))


_SCRIPT = """
import sys, pandas as pd
from sklearn.manifold import TSNE
table = pd.read_csv(sys.argv[1])
table[["x", "y"]] = TSNE(n_jobs=-1).fit_transform(table.iloc[:, 3:])
table[["id", "year", "tbc", "x", "y"]].to_csv(sys.argv[2])
"""


def first_fit(data):
    """a new process with nothing compiled imports the library and maps MNIST 70k"""
    fits = {
        "WtSNE": "import wassermap; wassermap.WtSNE().fit(x)",
        "umap-learn": "import umap; umap.UMAP(compatibility_layout=False).fit(x)",
    }
    header("method", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "x.npy"
        np.save(path, reduced(data)[0])
        for name, fit in fits.items():
            code = f"import sys, numpy; x = numpy.load(sys.argv[1]); {fit}"
            row(name, timed(partial(python, "-c", code, path, NUMBA_CACHE_DIR=folder), 1)[1])


def command(data):
    """a whole process maps cassava.csv, 280 x 1,050"""
    table = data / "spectra" / "cassava.csv"
    header("program", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "map.csv"
        programs = {
            "wassermap embed": ("-m", "wassermap", "embed", table, "-o", out),
            "pandas and scikit-learn's TSNE": ("-c", _SCRIPT, table, out),
        }
        for name, arguments in programs.items():
            python(*arguments)
            row(name, timed(partial(python, *arguments), repeats=7)[1])


if __name__ == "__main__":
    parts = mnist70k, mnist5k, wide, swiss_roll, transform, neighbours, million, first_fit, command
    main(
        __doc__, parts, ["openTSNE", "manifolds-rs", "umap-learn", "rinnd", "pynndescent", "numba"]
    )
