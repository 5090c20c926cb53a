"""What a structured kernel offers, and the potentials, costs and errors that follow from it.

Like the loop, these functions run as Python or compiled.
"""

from typing import Any, Protocol

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import padded
from wassermap.transport.entropic.gibbs import copy_into
from wassermap.transport.entropic.sinkhorn_newton import add_pass, rebuild
from wassermap.transport.problem.constraint import row_potential

FINELY = 0.01  # times the tolerance, for the kernel that measures or applies a plan


class Kernel(Protocol):
    """K_ij = exp((g_j - M_ij - top_i) / reg). Vectors over its columns are padded."""

    entries: int  # about how many a pass takes

    @property
    def tops(self) -> Floats: ...

    def rebuild(self, g: Floats, b: Floats, reg: float, tol: float) -> None:
        """It may drop entries that hold the share `DROPPED * tol` of a row."""

    def add_pass(self, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
        """As `dense_pass`."""

    def paid(self) -> Floats:
        """Each row's sum of K_ij * M_ij."""


def add_paid(gibbs: Any, out: Floats) -> None:
    out += gibbs.paid()


@register_jitable
def scale_rows(
    gibbs: Any, a: Floats, b: Floats, g: Floats, reg: float, tol: float
) -> tuple[Floats, Floats, Floats]:
    """Rebuild at g. Returns the f that gives the rows the weights a, their sums of K, and what the
    columns then receive. g is padded.
    """
    weights = np.zeros(len(g))
    copy_into(weights, b)
    rebuild(gibbs, g, weights, reg, tol)
    f, sums, received = np.empty(len(a)), np.empty(len(a)), np.zeros(len(g))
    add_pass(gibbs, a, np.ones(len(g)), True, sums, received)
    _row_potentials(a, sums, gibbs.tops, reg, f)
    return f, sums, received


@kernel
def _row_potentials(a: Floats, sums: Floats, tops: Floats, reg: float, f: Floats) -> None:
    for i in range(len(a)):
        f[i] = row_potential(a[i], sums[i], tops[i], reg)


@register_jitable
def row_means(weighted_sums: Floats, sums: Floats) -> Floats:
    """Zero for a row that may go nowhere."""
    return weighted_sums / np.maximum(sums, 1e-300)


def applied(gibbs: Kernel, values: Floats) -> Floats:
    """K times the columns' values."""
    x = np.zeros(padded(len(values)))
    x[: len(values)] = values
    sums = np.empty(len(gibbs.tops))
    gibbs.add_pass(np.zeros(len(sums)), x, True, sums, np.zeros(len(x)))
    return sums


def applied_back(gibbs: Kernel, weights: Floats, m: int) -> Floats:
    """What the columns receive if the rows have these weights, of any sign."""
    out = np.zeros(padded(m))
    gibbs.add_pass(
        np.ascontiguousarray(weights, float), np.ones(len(out)), True, np.empty(len(weights)), out
    )
    return out[:m]
