"""Two graphs are matched by their shortest paths alone. Writes graphs.png."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from scipy.sparse.csgraph import shortest_path
from sklearn.neighbors import kneighbors_graph

import wassermap as wm

rng = np.random.default_rng(0)


def three_arms(n, angles):
    """Nodes along arms of the lengths 1, 2 and 3, their edges, and the arm of each."""
    along = np.linspace(0, 6, n, endpoint=False) + 0.05
    arms = np.digitize(along, [1, 3])
    turns = np.radians(angles)[arms]
    nodes = (along - np.array([0, 1, 3])[arms])[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    nodes += rng.normal(0, 0.08, nodes.shape)
    return nodes, kneighbors_graph(nodes, 7, mode="distance"), arms


first, second = three_arms(60, [90, 210, 350]), three_arms(90, [280, 40, 170])
paths = [shortest_path(edges, directed=False) for _, edges, _ in (first, second)]
partners = wm.solve_gromov(*paths).plan.argmax(axis=0)
print(f"{np.mean(first[2][partners] == second[2]):.0%} of the nodes find their own arm")

figure, axes = plt.subplots(1, 2, figsize=(10, 3), layout="constrained")
colours = np.arange(60), partners
titles = "The first graph", "The second, in the colours of its partners"
for ax, (nodes, edges, _), colour, title in zip(
    axes, (first, second), colours, titles, strict=True
):
    ax.add_collection(LineCollection(nodes[np.transpose(edges.nonzero())], color="0.7", lw=0.6))
    ax.scatter(*nodes.T, c=colour, cmap="turbo", vmin=0, vmax=59, s=30, zorder=2)
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("graphs.png")
