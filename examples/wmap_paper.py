"""The W-map paper's experiment: seven maps of three data sets.

    python examples/wmap_paper.py DATA [--seeds 5]

DATA is the folder of real data (see docs/benchmarks.md); without it only the simulated Swiss roll
is mapped. Prints each method's figures, and writes the first seed's maps as pictures and pages.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import wassermap as wm
from wassermap.report.comparison_plots import maps_figure

METHODS = "pca", "ppca", "charting", "sne", "tsne", "wmap", "wmap-paper"


def data_sets(folder, seed, n):
    """Names, rows, and what to colour by."""
    roll, rng = wm.broken_swiss_roll(n, random_state=seed), np.random.default_rng(seed)
    yield "swiss-roll", roll.points, roll.unrolled[:, 0]
    if folder:
        digits = np.load(folder / "maps" / "mnist.npz")
        rows = rng.permutation(70_000)[:n]
        yield "mnist", PCA(50, random_state=0).fit_transform(digits["X"][rows]), digits["y"][rows]
        images = np.load(folder / "maps" / "caltech101_hog.npz")
        rows = np.isin(images["y"], rng.choice(np.unique(images["y"]), 15, replace=False))
        yield "caltech", images["X"][rows], images["class_names"][images["y"][rows]]


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path, nargs="?")
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--samples", type=int, default=5000)
arguments = parser.parse_args()

tables = {}
for seed in range(arguments.seeds):
    for name, x, colour in data_sets(arguments.data, seed, arguments.samples):
        result = wm.compare(x, methods=METHODS, random_state=seed)
        tables[name, seed] = table = result.summary
        if name != "swiss-roll":
            table["vote"] = [wm.map_quality(x, y, colour).accuracy for y in result.maps.values()]
        if seed == 0:
            maps_figure(result, colour).savefig(f"{name}.png", dpi=70)
            wm.write_comparison_page(f"{name}.html", result, colour, title=name)

figures = pd.concat(tables, names=["data", "seed"]).groupby(["data", "method"], sort=False)
print(figures.agg(["mean", "std"]).round(4).to_string())
