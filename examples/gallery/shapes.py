"""Barycentres on the way from a ring to a cross, beside plain means. Writes shapes.png."""

import matplotlib.pyplot as plt
import numpy as np

import wassermap as wm

y, x = np.mgrid[-1:1:96j, -1:1:96j]
ring = abs(np.hypot(x + 0.35, y) - 0.45) < 0.12
cross = (np.minimum(abs(x - 0.35), abs(y)) < 0.13) & (np.hypot(x - 0.35, y) < 0.6)
H = np.array([ring / ring.sum(), cross / cross.sum()])

shares = np.linspace(0, 1, 5)
weights = np.column_stack([1 - shares, shares])
barycentres = wm.barycenter(H, shape=(96, 96), weights=weights)
print("the centre moves along", np.round((barycentres * x).sum(axis=(1, 2)), 2) + 0)

figure, axes = plt.subplots(2, 5, figsize=(10, 4), layout="constrained")
rows = {"barycentre": barycentres, "mean": np.tensordot(weights, H, 1)}
for row, (name, images) in zip(axes, rows.items(), strict=True):
    for ax, image in zip(row, images, strict=True):
        ax.imshow(image, cmap="Purples", vmin=0, vmax=1.3 * H.max())
        ax.set(xticks=[], yticks=[])
    row[0].set_ylabel(name)
figure.savefig("shapes.png")
