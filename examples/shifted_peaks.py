"""Simulated spectra of one peak that shifts: the Euclidean map loses their order.

Once two narrow peaks no longer overlap, their Euclidean distance is the same however far apart
they are. Their Wasserstein distance is the shift. Writes shifted-peaks.png to the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import wassermap as wm

rng = np.random.default_rng(0)
axis = np.arange(400.0, 700.0, 0.5)
centres = np.repeat(np.linspace(420, 680, 20), 10) + rng.normal(0, 0.7, 200)  # 20 batches
widths = rng.uniform(1.0, 1.5, 200)
spectra = np.exp(-(((axis - centres[:, None]) / widths[:, None]) ** 2) / 2)
spectra += rng.uniform(0, 0.002, spectra.shape)

figure, (left, *panels) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
colours = plt.cm.ScalarMappable(plt.Normalize(centres.min(), centres.max()), "viridis")
for spectrum, centre in zip(spectra[::10], centres[::10], strict=True):
    left.plot(axis, spectrum, color=colours.to_rgba(centre))
left.set(title="One simulated spectrum of each batch", xlabel="Wavelength (nm)", ylabel="Intensity")

kept = {}
metrics = {"euclidean": None, "wasserstein": {"positions": axis}}
for panel, (metric, params) in zip(panels, metrics.items(), strict=True):
    y = wm.WtSNE(metric=metric, metric_params=params).fit_transform(spectra)
    kept[metric] = spearmanr(pdist(y), pdist(centres[:, None]))[0]
    print(f"{metric}: map distances and shifts have a rank correlation of {kept[metric]:.2f}")
    panel.scatter(*y.T, s=12, color=colours.to_rgba(centres))
    panel.set(title=f"{metric.title()} map: correlation {kept[metric]:.2f}", xticks=[], yticks=[])
    panel.set_aspect("equal", "datalim")

figure.colorbar(colours, ax=panels, label="Position of the peak (nm)")
figure.savefig("shifted-peaks.png", dpi=120)
