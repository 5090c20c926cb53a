"""The Wt-SNE paper's experiment: classify spectra from their maps, then find the nearest lots.

    python examples/wtsne_paper.py DATA [--seeds 5]

DATA is the folder of real data (see docs/benchmarks.md). The paper's tobacco spectra are private,
so public ones stand in. Writes the first seed's maps as pictures and pages.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import wassermap as wm
from wassermap.report.comparison_plots import maps_figure

LABELS = {"cassava": "year", "tablets": "type", "grapes": "variety", "olive_oil": "country"}
DIMS = 6  # the paper's choice for finding substitutes


def methods(seed):
    return {
        "PCA": PCA(random_state=seed),
        "LPP": wm.LPP(),
        "t-SNE": wm.TSNE(random_state=seed),
        "Wt-SNE": wm.WtSNE(random_state=seed),
        "Wt-SNE, pure": wm.WtSNE(kl_weight=0, random_state=seed),
    }


def five_nearest(method, x):
    """Each lot's nearest others, by Mahalanobis distance in the method's map."""
    y = method.set_params(n_components=DIMS).fit_transform(x)
    return np.argsort(cdist(y, y, "mahalanobis") + np.diag(np.full(len(y), np.inf)))[:, :5]


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path)
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--sets", nargs="+", default=list(LABELS), choices=list(LABELS))
parser.add_argument("--dims", type=int, nargs="+", default=range(1, 8), help="classify in these")
arguments = parser.parse_args()

for name in arguments.sets:
    path, recipe = arguments.data / "spectra" / f"{name}.csv", wm.Recipe.preset("default")
    lots = wm.read_samples(path, label=LABELS[name], recipe=recipe, average=True)
    x, labels, seeds = lots.values, lots.classes, range(arguments.seeds)
    results = [
        wm.compare(x, labels, methods=methods(seed), dims=arguments.dims, random_state=seed)
        for seed in seeds
    ]
    maps_figure(results[0], labels).savefig(f"{name}.png", dpi=70)
    wm.write_comparison_page(f"{name}.html", results[0], labels, title=name)

    accuracy = pd.concat([result.mean_accuracy for result in results])
    accuracy = accuracy.groupby(["method", "dims", "classifier"], sort=False).mean()
    print(f"\n{name}: held-out accuracy\n{accuracy.unstack(sort=False).round(3).to_string()}")

    print(f"\n{name}: the five nearest to {lots.ids[0]}, and how often a hit has its lot's label")
    for title in methods(0):
        hits = [five_nearest(methods(seed)[title], x) for seed in seeds]
        agreement = np.mean(labels[np.array(hits)] == labels[:, None])
        layout = np.mean([result.summary["distance_correlation"][title] for result in results])
        print(f"{title:13}", *lots.ids[hits[0][0]], f"{agreement:.3f}; 2-D layout {layout:.3f}")
