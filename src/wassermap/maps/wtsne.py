"""Wt-SNE."""

from dataclasses import dataclass
from typing import Any

from wassermap.errors import InputError
from wassermap.maps.estimator import NeighbourMap
from wassermap.parameters import as_number, check_number


@dataclass(kw_only=True, repr=False, eq=False)
class WtSNE(NeighbourMap):
    """Wt-SNE: t-SNE with a transport term that keeps unlike samples apart.

    It minimises `kl_weight * KL(P | Q) + transport_weight * sum_i W(p_i, q_i)`. Rows p_i and q_i
    are sample i's affinities in the data and in the map, and W is the entropic cost of moving one
    onto the other, at a price that grows with distance in the data.

    Parameters
    ----------
    n_components : int, from 1 to 16
        The dimensions of the map.
    perplexity : float
        About how many neighbours hold a sample. It is lowered to a third of the other samples
        where they are few.
    transport_weight : float
        More gives a truer global layout and a little less detail. Zero is t-SNE.
    distance_weight : float, optional
        That of a further term, which makes far distances in the map follow those in the data. By
        default it equals `transport_weight`.
    kl_weight : float
        Zero gives the paper's pure Wasserstein loss, for up to 2,000 samples.
    early_exaggeration : float
        The factor on the attraction while clusters form.
    exaggeration : float, optional
        That factor afterwards, by default 1. About 4 gives tight clusters like UMAP's, with less
        detail inside them.
    max_iter : int, optional
        The steps that the samples take, by default 256, and about 150 from 30,000 samples on.
    ties : bool
        Whether to close tears between neighbours, and hold flat data in shape.
    ground : {"euclidean", "geodesic"}
        Whether far samples are compared in a straight line or along the data.
    metric : str or function
        "euclidean", "cosine", "correlation", "manhattan", "hamming", "jaccard", "hellinger", or a
        Numba function of two rows. With "wasserstein", each row is a histogram. With "precomputed",
        X is a square table of distances, the vector of `pdist`, or a sparse graph of neighbours.
    metric_params : dict, optional
        For "wasserstein": `p`, and where the bins lie, as `positions`, an image's `shape`, or a
        `cost` between them. See `pairwise_wasserstein`. By default they lie on a line, one apart.
    init : "pca", "random" or array of shape (n_samples, n_components), optional
        A layout to start from, at any scale. By default, the principal axes under `ground`.
    random_state : int, NumPy generator or None
        One seed gives one map, whatever `n_jobs` is.
    n_jobs : int, optional
        Threads. None and -1 are every core, -2 all but one.
    verbose : bool
        Draw a progress bar on standard error.
    callback : callable, optional
        `callback(step, embedding)` is called every 8 steps. A true result ends the fit there.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
    samples_ : the `Samples` that a loaded map was saved with, or None
    n_iter_ : the steps that the samples took
    history_ : dict of arrays
        "step", and at those steps the terms "kl" and "transport", per sample and unweighted.
        A term of weight zero is NaN.
    """

    transport_weight: float = 2.0
    distance_weight: float | None = None
    kl_weight: float = 1.0
    ground: str = "euclidean"

    def _options(self) -> dict[str, Any]:
        check_number("kl_weight", self.kl_weight, 0)
        check_number("transport_weight", self.transport_weight, 0)
        if self.kl_weight == self.transport_weight == 0:
            raise InputError("kl_weight and transport_weight are both 0: one must be positive.")
        distance_weight = self.transport_weight
        if self.distance_weight is not None:
            distance_weight = as_number("distance_weight", self.distance_weight, 0)
            if distance_weight and not self.kl_weight:
                raise InputError(
                    "With kl_weight=0 the loss is transport alone: drop distance_weight."
                )
        if self.ground not in ("euclidean", "geodesic"):
            raise InputError(f"ground must be euclidean or geodesic, not {self.ground!r}.")
        return {
            "kl_weight": float(self.kl_weight),
            "transport_weight": float(self.transport_weight),
            "distance_weight": float(distance_weight),
            "is_geodesic": self.ground == "geodesic",
        }
