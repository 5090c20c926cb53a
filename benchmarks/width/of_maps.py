"""Maps, their scores and their pictures."""

import itertools

import numpy as np
import pandas as pd
from cases import case, table
from scipy.linalg import eigh
from sklearn import datasets, decomposition, manifold, mixture, model_selection, neighbors, svm

import wassermap as wm


def umap(x, **options):
    from umap import UMAP

    return UMAP(compatibility_layout=False, **options).fit(x)


def a_map(method, kind, n):
    x = table(kind, n)
    return lambda: getattr(wm, method)().fit(x), lambda: umap(x)


for kind in "no clusters", "heavy-tailed", "Fortran float64", "DataFrame", "wide", "sparse":
    sizes = 500, 5000 if kind in ("wide", "sparse") else 20_000
    grows = kind in ("no clusters", "heavy-tailed", "wide", "sparse")
    case("WtSNE", kind, "umap-learn", sizes, "WtSNE", kind, compiles=True, grows=grows)(a_map)
for method in "WMap", "TSNE":
    arguments = "heavy-tailed", "umap-learn", (500, 20_000), method, "heavy-tailed"
    case(method, *arguments, compiles=True, grows=method == "WMap")(a_map)


@case("WtSNE.transform", "DataFrame", "umap-learn", (500, 10_000), compiles=True, grows=True)
def placing(n):
    x = table("DataFrame", 2 * n)
    ours, theirs = wm.WtSNE().fit(x[:n]), []

    def peer():
        theirs[:] = theirs or [umap(x[:n])]
        return theirs[0].transform(x[n:])

    return lambda: ours.transform(x[n:]), peer


@case("embed_anndata", "clusters", "umap-learn on X_pca", (500, 10_000), compiles=True)
def cells(n):
    from anndata import AnnData

    data = AnnData(table("sparse", n), obsm={"X_pca": table("clusters", n)})
    return lambda: wm.embed_anndata(data), lambda: umap(data.obsm["X_pca"])


@case("SNE", "no clusters", "scikit-learn's exact TSNE", (100, 500), grows=True)
def sne(n):
    x = table("no clusters", n)
    return lambda: wm.SNE().fit(x), lambda: manifold.TSNE(method="exact").fit(x)


def linear(kind, n):
    x = table(kind, n)
    return lambda: wm.ProbabilisticPCA().fit_transform(x), lambda: decomposition.PCA(
        2
    ).fit_transform(x)


for kind, sizes in ("Fortran float64", (500, 100_000)), ("wide", (300, 3000)):
    case("ProbabilisticPCA", kind, "scikit-learn's PCA", sizes, kind, grows=True)(linear)


def projection(kind, n):
    x = table(kind, n)

    def baseline():
        z = decomposition.PCA(min(n // 4, x.shape[1])).fit_transform(x)
        graph = neighbors.kneighbors_graph(x, 10)
        spread = z.T @ (np.asarray((graph + graph.T).sum(axis=1)) * z)
        return eigh(spread - z.T @ ((graph + graph.T) @ z), spread)

    return lambda: wm.LPP().fit(x), baseline


for kind, sizes in ("Fortran float64", (500, 20_000)), ("wide", (300, 3000)):
    case("LPP", kind, "PCA, kneighbors_graph and eigh", sizes, kind, grows=kind != "wide")(
        projection
    )


@case("Charting", "Fortran float64", "PCA and GaussianMixture", (500, 10_000), grows=True)
def charting(n):
    x, charts = table("Fortran float64", n), mixture.GaussianMixture(40, max_iter=10, tol=0)
    return lambda: wm.Charting().fit(x), lambda: charts.fit(decomposition.PCA(30).fit_transform(x))


def quality(kind, n):
    x, y = table(kind, n), table("clusters", n, 2)

    def both_ways():
        return [manifold.trustworthiness(*pair, n_neighbors=10) for pair in ((x, y), (y, x))]

    return lambda: wm.map_quality(x, y), both_ways


for kind in "heavy-tailed", "wide":
    case("map_quality", kind, "trustworthiness, both ways", (300, 5000), kind, grows=True)(quality)


def compare_by_hand(x, labels):
    """Two tuned classifiers where ours has three, and one map where ours fits one for each fold."""
    maps = [method.fit_transform(x) for method in (decomposition.PCA(2), manifold.TSNE())]
    for y in maps:
        manifold.trustworthiness(x, y)
    grids = [
        (neighbors.KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 9]}),
        (svm.SVC(), {"C": [0.1, 1, 10, 100, 1000]}),
    ]
    for rows, grid in itertools.product([x, *maps], grids):
        tuned = model_selection.GridSearchCV(*grid, cv=4)
        model_selection.cross_val_score(tuned, rows, labels, cv=4)


@case("compare", "DataFrame", "PCA, TSNE and nested searches", (200, 1000), grows=True)
def comparison(n):
    x, labels = table("DataFrame", n), np.arange(n) % 12
    options = {"methods": ["pca", "tsne"], "dims": [2]}
    return lambda: wm.compare(x, labels, **options), lambda: compare_by_hand(x, labels)


@case("broken_swiss_roll", "", "make_swiss_roll", (1000, 1_000_000))
def roll(n):
    return lambda: wm.broken_swiss_roll(n), lambda: datasets.make_swiss_roll(
        n, noise=0.05, hole=True
    )


def saved(figure):
    import matplotlib.pyplot as plt

    figure.savefig("plot.png", dpi=100)
    plt.close("all")


def by_hand(draw):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(layout="constrained")
    draw(axes)
    saved(figure)


@case("plot_map", "12 classes", "scatter and legend", (500, 100_000), grows=True)
def scatter(n):
    y, labels = table("clusters", n, 2), np.arange(n) % 12
    names = np.array(list("abcdefghijkl"))[labels]

    def draw(axes):
        axes.legend(*axes.scatter(*y.T, c=labels, s=4).legend_elements(num=None))

    return lambda: saved(wm.plot_map(y, names).figure), lambda: by_hand(draw)


def plotly_page(y, labels):
    import plotly.express as px

    ids = np.arange(len(y)).astype(str)
    px.scatter(x=y[:, 0], y=y[:, 1], color=labels.astype(str), hover_name=ids).write_html(
        "peer.html"
    )


@case("write_map_page", "12 classes", "Plotly Express", (500, 100_000), grows=True)
def page(n):
    y, labels = table("clusters", n, 2), np.arange(n) % 12
    pd.DataFrame(y).add_prefix("f").assign(label=labels).to_csv("table.csv", index=False)
    samples = wm.read_samples("table.csv", label="label")
    return lambda: wm.write_map_page("map.html", samples, y), lambda: plotly_page(y, labels)


@case("write_comparison_page", "2 maps", "a scatter plot for each map", (200, 5000))
def comparison_page(n):
    x, labels = table("clusters", n), np.arange(n) % 12
    found = wm.compare(x, methods=["pca", "tsne"])

    def baseline():
        for y in found.maps.values():
            by_hand(lambda axes, y=y: axes.scatter(*y.T, c=labels, s=4))
        by_hand(lambda axes: found.quality.plot(x="k", subplots=False, ax=axes))

    return lambda: wm.write_comparison_page("compare.html", found, labels), baseline


@case("load_map", "clusters", "joblib, of the rows and the map", (200, 20_000))
def loading(n):
    import joblib

    fitted = wm.WtSNE().fit(rows := table("clusters", n))
    fitted.save(f"{n}.wmm")
    joblib.dump((rows, fitted.embedding_), "map.joblib")
    return lambda: wm.load_map(f"{n}.wmm"), lambda: joblib.load("map.joblib")
