"""Unbalanced and partial transport leave outliers alone. Writes outliers.png."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

import wassermap as wm

rng = np.random.default_rng(0)
x = np.vstack([rng.normal([0, 0], 0.5, (54, 2)), rng.normal([-3, 3], 0.3, (6, 2))])
y = np.vstack([rng.normal([2, 0], 0.5, (54, 2)), rng.normal([6, 3], 0.3, (6, 2))])

options = {"balanced": {}, "unbalanced=2": {"unbalanced": 2}, "mass=0.9": {"mass": 0.9}}
figure, axes = plt.subplots(1, 3, figsize=(10, 2.4), layout="constrained")
for ax, (title, option) in zip(axes, options.items(), strict=True):
    plan = wm.solve_sample(x, y, **option).sparse_plan.tocoo()
    print(f"{title}: the outliers send {plan.sum(axis=1)[54:].sum() / plan.sum():.0%} of the mass")
    lines = np.stack([x[plan.row], y[plan.col]], axis=1)
    ax.add_collection(LineCollection(lines, color="0.4", linewidths=plan.data / plan.max()))
    ax.scatter(*x.T, s=12, color="#0072b2", zorder=2)
    ax.scatter(*y.T, s=12, color="#d55e00", zorder=2)
    ax.set(title=title, aspect="equal", xticks=[], yticks=[])
figure.savefig("outliers.png")
