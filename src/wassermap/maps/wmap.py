"""W-map."""

from dataclasses import dataclass
from typing import Any

from wassermap.errors import InputError
from wassermap.maps.wtsne import WtSNE


@dataclass(kw_only=True, repr=False, eq=False)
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

    ground: str = "geodesic"
    balance_map: bool = False

    def _options(self) -> dict[str, Any]:
        if self.balance_map not in (True, False):
            raise InputError(f"balance_map must be True or False, not {self.balance_map!r}.")
        return super()._options() | {"has_flow": True, "balance_map": bool(self.balance_map)}
