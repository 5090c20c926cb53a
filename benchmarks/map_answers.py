"""What follows a map: graphs and metrics as input, novelty, extending, and a selection."""

import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import map_sets
import numba
import numpy as np
import pandas as pd
from harness import header, main, row, timed
from map_scores import glob
from maps import images, ours, reduced
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsTransformer, LocalOutlierFactor, NearestNeighbors

import wassermap as wm


def graphs(data):
    """a graph of neighbours against the same data as rows, without the time to make the graph"""
    sets = {
        "MNIST 70k": reduced(data)[0],
        "Caltech-101": images(data, "caltech101_hog")[0],
        "soil spectra": map_sets.soil(data)[0],
    }
    header("data", "given as", "seconds", "recall", "glob")
    for name, x in sets.items():
        inputs = {"rows": (x, "euclidean")}
        for k in 60, 14:
            graph = KNeighborsTransformer(n_neighbors=k).fit_transform(x)
            inputs[f"{k} neighbours"] = graph, "precomputed"
        for form, (given, metric) in inputs.items():
            y, seconds = timed(partial(ours, given, metric=metric), repeats=7)
            row(name, form, seconds, wm.map_quality(x, y).recall, glob(x, y))


@numba.njit(fastmath=True)
def canberra(a, b):
    total = np.float32(0)
    for k in range(len(a)):
        total += abs(a[k] - b[k]) / (abs(a[k]) + abs(b[k]) + np.float32(1e-30))
    return total


def _table(metric, x):
    if metric == "hellinger":
        return cdist(*[np.sqrt(x / x.sum(axis=1, keepdims=True))] * 2)
    name = {"manhattan": "cityblock", canberra: "canberra"}.get(metric, metric)
    return cdist(*[x != 0 if metric == "jaccard" else x] * 2, name)


def metrics(data):
    """20,000 MNIST images; the recalls are of 3,000 of them, by the metric's full table"""
    from umap import UMAP

    pixels = images(data, "mnist")[0][:20_000]
    ink = (pixels > 127).astype(np.float32)
    cases = {"manhattan": pixels, "hellinger": pixels, "jaccard": ink, "hamming": ink}
    header("metric", "rows", "our seconds", "umap-learn's", "times ours", "recall", "of the table")
    for metric, x in (cases | {canberra: reduced(data, n=20_000)[0]}).items():
        table = _table(metric, x[:3000])
        of_table = ours(table, metric="precomputed")
        forms = {"dense": x}
        if metric is not canberra:  # among empty columns, as words or genes are
            forms["sparse"] = sparse.csr_matrix(
                sparse.hstack([x, sparse.csr_array((len(x), 9216))])
            )
        for form, given in forms.items():
            peer = UMAP(metric=metric, compatibility_layout=False).fit_transform
            methods = partial(ours, metric=metric), peer
            for method in methods:
                method(given[:9000])
            own, theirs = (timed(partial(method, given))[1] for method in methods)
            maps = ours(given[:3000], metric=metric), of_table
            recalls = (wm.map_quality(table, y, metric="precomputed").recall for y in maps)
            row(getattr(metric, "__name__", metric), form, own, theirs, theirs / own, *recalls)


def _labelled(data):
    spectra = {"tablets": "type", "cassava": "year"}
    sets = {
        "MNIST, 50 components": reduced(data, n=20_000),
        "MNIST pixels": map_sets.pixels(data),
        "Caltech-101": images(data, "caltech101_hog"),
        "8 x 8 digits": load_digits(return_X_y=True),
    }
    for name, label in spectra.items():
        samples = wm.read_samples(data / "spectra" / f"{name}.csv", label=label, recipe=wm.Recipe())
        sets[name] = samples.values, samples.classes
    return sets


def novelty(data):
    """areas under the ROC curve, with a fifth of the classes left out; means of ten draws"""
    header("data", "ours", "10th neighbour", "LocalOutlierFactor", "ordinary samples past 0.99")
    for name, (x, labels) in _labelled(data).items():
        figures = []
        for rng in map(np.random.default_rng, range(100, 110)):
            classes = np.unique(labels)
            is_novel = np.isin(labels, rng.choice(classes, max(len(classes) // 5, 1), False))
            fitted = ~is_novel & (rng.random(len(x)) < 0.7)
            old, new, truth = x[fitted], x[~fitted], is_novel[~fitted]
            scores = (
                wm.WtSNE(max_iter=1).fit(old).novelty(new),
                NearestNeighbors(n_neighbors=10).fit(old).kneighbors(new)[0][:, -1],
                -LocalOutlierFactor(novelty=True).fit(old).score_samples(new),
            )
            areas = [roc_auc_score(truth, score) for score in scores]
            figures.append([*areas, np.mean(scores[0][~truth] > 0.99)])
        row(name, *np.mean(figures, axis=0))


def extend(data):
    """30% more rows, all of classes that the map has not seen; the worst of three draws"""
    sets = {"MNIST 70k": reduced(data), "MNIST 5k": reduced(data, n=5000)}
    sets |= {name: _labelled(data)[name] for name in ("Caltech-101", "tablets")}
    header("data", "agreement", "recall", "a fresh fit's", "seconds", "a fresh fit's")
    for name, (x, labels) in sets.items():
        figures = []
        for rng in map(np.random.default_rng, range(3)):
            classes = rng.permutation(np.unique(labels))
            shares = np.cumsum([np.mean(labels == label) for label in classes])
            is_new = np.isin(labels, classes[: 1 + np.searchsorted(shares, 3 / 13)])
            old = x[~is_new]
            new = rng.permutation(x[is_new])[: round(0.3 * len(old))]
            model, both = wm.WtSNE().fit(old), np.vstack([old, new])
            extended, seconds = timed(partial(model.extend, new))
            fresh, fresh_seconds = timed(partial(ours, both))
            y = extended.embedding_
            before, after = (z - z.mean(axis=0) for z in (model.embedding_, y[: len(old)]))
            agreement = np.corrcoef(before.ravel(), after.ravel())[0, 1]
            recalls = (wm.map_quality(both, z).recall for z in (y, fresh))
            figures.append((agreement, *recalls, seconds, fresh_seconds))
        table = np.array(figures)
        worst = table[np.argmin(table[:, 1] - table[:, 2]), 1:3]
        row(name, table[:, 0].min(), *worst, *np.median(table[:, 3:], axis=0))


_TIME_THE_ANSWER = """() => {
    window.answered = new Promise((done) => addEventListener("pointerup", ({ timeStamp }) => {
        const finish = () => done(performance.now() - timeStamp);
        requestAnimationFrame(() => requestAnimationFrame(finish));
    }, { once: true }));
}"""


def selection(data):
    """from releasing a lasso around half of 100,000 simulated points to the finished page"""
    from playwright.sync_api import sync_playwright

    rng, n = np.random.default_rng(0), 100_000
    header("features", "dimensions", "MB", "seconds to open", "first selection", "median of five")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        path = Path(folder) / "map.html"
        for width, dims in (50, 2), (50, 3), (2000, 2):
            samples = wm.Samples(
                source="simulated",
                values=rng.random((n, width), np.float32),
                features=tuple(map(str, range(width))),
                ids=np.arange(n).astype(str).astype(object),
                meta=pd.DataFrame({"kind": rng.integers(40, size=n), "age": rng.random(n)}),
                label="kind",
            )
            wm.write_map_page(path, samples, rng.normal(size=(n, dims)))
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            opening = timed(partial(page.goto, path.as_uri()), 1)[1]
            page.click("button[data-tool=lasso]")
            times = []
            for _ in range(5):
                page.mouse.move(300, 150)
                page.mouse.down()
                for corner in (650, 150), (650, 700), (300, 700):
                    page.mouse.move(*corner, steps=30)
                page.evaluate(_TIME_THE_ANSWER)
                page.mouse.up()
                times.append(page.evaluate("window.answered") / 1000)
            size = path.stat().st_size / 1e6
            row(width, dims, size, opening, times[0], statistics.median(times))


if __name__ == "__main__":
    parts = graphs, metrics, novelty, extend, selection
    main(__doc__, parts, ["umap-learn", "scikit-learn", "numba"])
