"""Labelled points are carried onto unlabelled ones that drifted. Writes domain_adaptation.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.neighbors import KNeighborsClassifier

import wassermap as wm

source, labels = make_moons(300, noise=0.07, random_state=0)
target, truth = make_moons(300, noise=0.07, random_state=1)
target = target @ np.array([[1.2, 0.3], [-0.1, 0.9]]) + [0.8, 1.0]

carried = wm.solve_sample(source, target, reg=0.02).barycentric_map()

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained", sharex=True, sharey=True)
for ax, name, points in zip(axes, ("as it is", "carried over"), (source, carried), strict=True):
    accuracy = KNeighborsClassifier().fit(points, labels).score(target, truth)
    print(title := f"Trained on the source {name}: {accuracy:.0%} right")
    ax.scatter(*target.T, s=24, color="0.8", label="target")
    for label, colour in enumerate(("#0072b2", "#d55e00")):
        ax.scatter(*points[labels == label].T, s=6, color=colour, label=f"class {label}")
    ax.set(title=title, xticks=[], yticks=[])
axes[0].legend(loc="upper left")
figure.savefig("domain_adaptation.png")
