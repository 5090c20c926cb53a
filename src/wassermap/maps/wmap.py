"""W-map."""

from typing import Any

from wassermap.errors import InputError
from wassermap.maps.estimator import Callback
from wassermap.maps.wtsne import WtSNE


class WMap(WtSNE):
    """W-map: a map whose affinities are the data's transport onto itself.

    That flow discounts hubs and noisy samples, and its geodesic ground distance unrolls curved
    data. The loss, the attributes and the other parameters are those of `WtSNE`.

    Parameters
    ----------
    ground : {"geodesic", "euclidean"}
        Whether far samples are compared along the data or in a straight line.
    balance_map : bool
        Make the map's flow a transport plan too, as in the paper.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 20,
        transport_weight: float = 2.0,
        kl_weight: float = 1.0,
        ground: str = "geodesic",
        balance_map: bool = False,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        super().__init__(
            n_components, perplexity=perplexity, transport_weight=transport_weight,
            kl_weight=kl_weight, ground=ground, metric=metric, metric_params=metric_params,
            init=init, random_state=random_state, n_jobs=n_jobs, verbose=verbose, callback=callback,
        )  # fmt: skip
        self.balance_map = balance_map

    def _options(self) -> dict[str, Any]:
        if self.balance_map not in (True, False):
            raise InputError(f"balance_map must be True or False, not {self.balance_map!r}.")
        return super()._options() | {"has_flow": True, "balance_map": bool(self.balance_map)}
