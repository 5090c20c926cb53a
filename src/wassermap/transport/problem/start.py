"""Where a solver begins."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints


class Start(NamedTuple):
    """Rough potentials, and about how far they may be off, in the units of the costs.

    From that, the entropic loop takes its first regulariser, and the simplex its first penalty. A
    poor start only costs time. g is padded to whole lanes, and lacks the term reg * log(b).
    """

    f: Floats
    g: Floats
    uncertainty: float


class Earlier(NamedTuple):
    """What `init=` gives: potentials without their terms in reg * log, and an exact plan's arcs."""

    f: Floats
    g: Floats
    sources: Ints
    targets: Ints

    def transposed(self) -> Earlier:
        return Earlier(self.g, self.f, self.targets, self.sources)


@register_jitable
def earlier_of(starts: Floats, t: int, n: int) -> Earlier:
    """`starts` has the shape (items or 1, layers, n + m): the potentials, and perhaps the arcs."""
    own = starts[min(t, len(starts) - 1)]
    count = own.shape[1] * (len(own) > 1)
    while count and own[1, count - 1] == own[2, count - 1] == 0:  # unused entries
        count -= 1
    sources, targets = own[len(own) // 2, :count], own[len(own) - 1, :count]
    return Earlier(own[0, :n], own[0, n:], sources.astype(np.int64), targets.astype(np.int64))


@register_jitable
def resumed(cold: Start, earlier: Earlier, f: Floats, a: Floats) -> Start:
    """The better start, in the arrays of `cold`. f is the c-transform of the earlier g.

    How far that differs from the earlier f shows how much the costs have changed.
    """
    low, high = np.inf, -np.inf
    for i in range(len(f)):
        if a[i] > 0:
            low, high = min(low, f[i] - earlier.f[i]), max(high, f[i] - earlier.f[i])
    middle = earlier.g.mean()
    if (
        not high - low < cold.uncertainty
        or not np.abs(earlier.g - middle).max() < 4 * cold.uncertainty
    ):
        return cold
    for j in range(len(earlier.g)):
        cold.g[j] = earlier.g[j] - middle
    return Start(cold.f, cold.g, high - low)
