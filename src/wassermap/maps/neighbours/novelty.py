"""How isolated a sample is, beside the samples of a fitted map."""

from dataclasses import dataclass

import numpy as np

from wassermap.arrays import Floats
from wassermap.maps.neighbours.brute_force import Neighbours

_NEAREST = 3
_AROUND = 10
_LOCALITY = 2 / 3  # 0 is a plain distance, and 1 much like the local outlier factor


@dataclass(frozen=True)
class Isolation:
    """A sample's reach is its mean distance to its nearest. Its isolation is that, over a power
    of its neighbours' reach.

    Attributes
    ----------
    reach : that of each fitted sample
    ascending : their isolations
    """

    reach: Floats
    ascending: Floats

    @classmethod
    def of(cls, found: Neighbours | None) -> Isolation:
        """From the fitted samples' own neighbours, of which a lone sample has none."""
        if found is None:
            return cls(np.ones(1), np.zeros(1))
        reach = _reach(found)
        return cls(reach, np.sort(_isolation(found, reach)))

    def novelty(self, found: Neighbours) -> Floats:
        return np.searchsorted(self.ascending, _isolation(found, self.reach)) / len(self.ascending)


def _reach(found: Neighbours) -> Floats:
    squared = found.squared[:, :_NEAREST]
    return np.mean(np.sqrt(squared), axis=1, where=squared < np.inf)


def _isolation(found: Neighbours, reach: Floats) -> Floats:
    is_listed = found.squared[:, :_AROUND] < np.inf
    around = np.mean(reach[found.index[:, :_AROUND]], axis=1, where=is_listed)
    return _reach(found) / np.maximum(around, 1e-12) ** _LOCALITY
