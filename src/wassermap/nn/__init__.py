"""Transport losses for PyTorch."""

from wassermap.extras import import_extra

import_extra("torch", "torch", "wassermap.nn")

from wassermap.nn.divergence import SinkhornDivergence  # noqa: E402
from wassermap.nn.histograms import WassersteinLoss  # noqa: E402

__all__ = ["SinkhornDivergence", "WassersteinLoss"]
