"""The steps of an attempt that every structure shares: a warm start, and the measure."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats
from wassermap.transport.entropic.attempt import Attempt, record
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.gibbs import copy_into
from wassermap.transport.entropic.large_kernel import DROPPED
from wassermap.transport.entropic.structured.any_kernel import (
    FINELY,
    Kernel,
    add_paid,
    row_means,
    scale_rows,
)
from wassermap.transport.problem.batch import Solutions
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import Rules
from wassermap.transport.problem.start import Earlier, Start, resumed

ROUGH_TOL = 2e-3  # of a start


class Item(NamedTuple):
    constraint: Constraint
    rules: Rules | None
    earlier: Earlier | None
    solutions: Solutions
    t: int


@register_jitable
def measure(
    gibbs: Any, turned: Any, constraint: Constraint, g: Floats, attempt: Attempt,
    solutions: Solutions, t: int, is_relaxed: bool,
) -> None:  # fmt: skip
    """The error includes the most that the skipped pairs could add to it."""
    a, b = constraint
    tol = FINELY * attempt.tol
    f, sums, received = scale_rows(gibbs, a, b, g, attempt.reg, tol)
    if g[: len(b)].min() == -np.inf:
        reply = scale_rows(turned, b, a, pad_potentials(f), attempt.reg, tol)[0]
        copy_into(g, np.where(g[: len(b)] == -np.inf, reply, g[: len(b)]))
        f, sums, received = scale_rows(gibbs, a, b, g, attempt.reg, tol)
    copy_into(solutions.f[t], f)
    paid = np.zeros(len(a))
    add_paid(gibbs, paid)
    record(solutions, t, constraint, g, received, (a * row_means(paid, sums)).sum(), is_relaxed)
    solutions.error[t] += 2 * DROPPED * min(tol, 1)


def smooth_reply(gibbs: Kernel, constraint: Constraint, smooth: Floats, reg: float) -> Floats:
    """The soft c-transform, with neither side's term in reg * log."""
    a, b = constraint
    with np.errstate(divide="ignore"):
        g = pad_potentials(smooth + reg * np.log(b))
    return scale_rows(gibbs, np.ones(len(a)), b, g, reg, ROUGH_TOL)[0]


def resume(
    gibbs: Kernel, constraint: Constraint, cold: Start, earlier: Earlier, reg: float
) -> Start:
    return resumed(cold, earlier, smooth_reply(gibbs, constraint, earlier.g, reg), constraint.a)
