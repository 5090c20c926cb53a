"""t-SNE."""

from typing import Any

from wassermap.maps.base import Callback, NeighbourMap


class TSNE(NeighbourMap):
    """t-SNE: `WtSNE` without its transport term. All else is the same."""

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 20,
        metric: str = "euclidean",
        init: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.metric = metric
        self.init = init
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.callback = callback
