"""Where a solver begins."""

from typing import NamedTuple

from wassermap.arrays import Floats


class Start(NamedTuple):
    """Rough potentials, and about how far they may be off, in the units of the costs.

    From that, the entropic loop takes its first regulariser, and the simplex its first penalty. A
    poor start only costs time. g is padded to whole lanes, and lacks the term reg * log(b).
    """

    f: Floats
    g: Floats
    uncertainty: float
