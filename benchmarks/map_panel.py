"""The pictures of sixteen sets at five seeds, beside the peers: the worst figures, and every map.

Each seed also shuffles the rows, since for most methods the seed alone changes little.
"""

import argparse
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from harness import header, row
from map_scores import glob, recall, stray, tear
from map_sets import KEPT_ASIDE, TUNED_ON
from maps import open_tsne, umap

import wassermap as wm

SEEDS = range(5)


def pacmap(x, seed):
    from pacmap import PaCMAP

    return PaCMAP(random_state=seed).fit_transform(x)


def dreams(x, seed):
    from manifolds_rs import DREAMS

    return DREAMS(approx="qd").fit_transform(x)


PEERS = {
    "openTSNE": lambda x, seed: open_tsne(x, seed=seed),
    "umap-learn": lambda x, seed: umap(x),
    "PaCMAP": pacmap,
    "DREAMS": dreams,
}
OURS = {
    name: lambda x, seed, name=name: getattr(wm, name)(random_state=seed).fit_transform(x)
    for name in ("WtSNE", "WMap", "TSNE")
}


def maps_and_worst(method, x):
    """The map of each seed, and the worst recall, stray, tear and glob among them."""
    maps, figures = [], []
    for seed in SEEDS:
        order = np.random.default_rng(seed).permutation(len(x))
        y = np.asarray(method(x[order].astype(np.float32), seed))[np.argsort(order)]
        maps.append(y)
        figures.append((-recall(x, y), stray(x, y), tear(x, y), -glob(x, y)))
    return maps, np.max(figures, axis=0) * [-1, 1, 1, -1]


def kept(file, make):
    """The peers are slow and do not change, so their results stay in the folder."""
    if not file.exists():
        file.write_bytes(pickle.dumps(make()))
    return pickle.loads(file.read_bytes())


def draw(file, results, labels):
    figure, axes = plt.subplots(len(SEEDS), len(results), figsize=(2.2 * len(results), 11))
    for column, (name, (maps, _)) in zip(axes.T, results.items(), strict=True):
        column[0].set_title(name)
        for ax, y in zip(column, maps, strict=True):
            ax.scatter(*y.T, c=labels % 20, s=1.5, linewidths=0, cmap="tab20", vmin=0, vmax=19)
            ax.set(xticks=[], yticks=[], aspect="equal", adjustable="datalim")
    figure.tight_layout(pad=0.3)
    figure.savefig(file, dpi=90)
    plt.close(figure)


def report(make, data, folder):
    x, labels = make(data)
    name = make.__name__
    results = {own: maps_and_worst(method, x) for own, method in OURS.items()}
    for peer, method in PEERS.items():
        file = folder / f"{name}-{peer}.pickle"
        results[peer] = kept(file, lambda method=method: maps_and_worst(method, x))
    draw(folder / f"{name}.png", results, labels)
    ours, theirs = results["WtSNE"][1], results["openTSNE"][1]
    rivals = [peer for peer in PEERS if results[peer][1][0] >= 0.8 * ours[0]]
    best = max(rivals, key=lambda peer: results[peer][1][3])
    forms = ".3f", ".1f", ".2f"
    pairs = (f"{a:{form}} / {b:{form}}" for a, b, form in zip(ours, theirs, forms, strict=False))
    row(name, *pairs, f"{ours[3]:.2f} / {results[best][1][3]:.2f}", best)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("folder", type=Path, help="for the pictures and the peers' maps")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    for sets in TUNED_ON, KEPT_ASIDE:
        header("set", "recall", "stray", "tear", "glob", "best peer in glob")
        for make in sets:
            report(make, options.data, options.folder)
        print()
