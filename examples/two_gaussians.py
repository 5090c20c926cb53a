"""Move one Gaussian histogram onto another, exactly and with Sinkhorn's regulariser.

Writes two-gaussians.png to the current folder.
"""

import numpy as np

import wassermap as wm

bins = np.arange(20)


def gaussian(mean, deviation):
    heights = np.exp(-((bins - mean) ** 2) / (2 * deviation**2))
    return heights / heights.sum()


a, b = gaussian(12, 2), gaussian(6, 4)
M = np.abs(bins[:, None] - bins) / 19

exact, entropic = wm.solve(M, a, b), wm.solve(M, a, b, reg=0.01, tol=1e-10)
print(f"exact cost {exact.cost:.8f}")
print(f"at reg=0.01: cost {entropic.cost:.8f}, objective {entropic.objective:.8f}")

wm.plot_plan(entropic, names=("mean 12, sd 2", "mean 6, sd 4")).savefig("two-gaussians.png")
