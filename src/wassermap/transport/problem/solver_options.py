"""The options of a solve, checked."""

from typing import Any, NamedTuple

import numpy as np

from wassermap.parameters import as_number

UNLIMITED = 2**62
SINGLE_TOL = 1e-4  # the default in float32
TOL_FOR_DIFFERENCES = 1e-9  # `gradcheck` divides the results' errors by 1e-6


class Settings(NamedTuple):
    """As the user gave them."""

    reg: Any
    tol: Any
    max_iter: Any
    n_jobs: int | None = None
    init: Any = None
    verbose: bool = False
    unbalanced: Any = None
    mass: Any = None


class Options(NamedTuple):
    reg: float
    tol: float
    budget: int
    n_jobs: int | None


def checked_reg(reg: Any) -> float:
    return 0.0 if reg is None else as_number("reg", reg, 0)


def checked_options(
    reg: Any, tol: Any, max_iter: Any, n_jobs: int | None, is_double: bool
) -> Options:
    if tol is None:
        tol = 1e-6 if is_double else SINGLE_TOL
    else:
        tol = as_number("tol", tol, 1e-14 if is_double else 1e-6)
    budget = UNLIMITED
    if max_iter is not None and not (isinstance(max_iter, float) and max_iter == np.inf):
        budget = min(as_number("max_iter", max_iter, 1, whole=True), UNLIMITED)
    return Options(checked_reg(reg), tol, budget, n_jobs)
