"""What both descents end with."""

from typing import Any, NamedTuple

import numpy as np

from wassermap.progress import tell
from wassermap.transport.result import Transport

MOST_STEPS = 10_000


class LocalOptimum(NamedTuple):
    plan: Any  # sparse if it is exact
    cost: float
    objective: float
    linear: Transport  # the last linear problem
    error: float
    steps: int


def tell_error(error: float, tol: float) -> None:
    tell(f"The error is {error:.0e}", np.log(min(error + tol, 1)) / np.log(min(tol, 0.5)))
