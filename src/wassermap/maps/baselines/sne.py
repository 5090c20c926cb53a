"""SNE."""

from typing import Any

from wassermap.maps.estimator import NeighbourMap


class SNE(NeighbourMap):
    """Hinton and Roweis's SNE: t-SNE's forerunner, with a Gaussian kernel in the map.

    Its clusters crowd together. It sums all pairs, so it takes at most 20,000 distinct samples.
    Parameters and attributes are those of `WtSNE`, without the two weights.
    """

    def _options(self) -> dict[str, Any]:
        return {"is_gaussian": True}
