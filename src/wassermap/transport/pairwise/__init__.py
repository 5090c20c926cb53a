"""Wasserstein distances between many histograms on shared bins."""

from wassermap.transport.pairwise.matrix import pairwise_wasserstein

__all__ = ["pairwise_wasserstein"]
