"""t-SNE."""

from wassermap.maps.estimator import NeighbourMap


class TSNE(NeighbourMap):
    """t-SNE: `WtSNE` without its transport term. All else is the same."""
