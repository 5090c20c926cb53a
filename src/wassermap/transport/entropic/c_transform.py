"""The c-transform, soft or hard: one side's potentials from the other's.

It gives theirs to the bins that a solver left out.
"""

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import padded
from wassermap.transport.costs.row_blocks import CostRows
from wassermap.transport.entropic.gibbs import row_potentials


@register_jitable
def pad_potentials(f: Floats) -> Floats:
    return np.concatenate((f, np.full(padded(len(f)) - len(f), -np.inf)))


@kernel
def extend_columns(costs: Floats, f: Floats, b: Floats, reg: float, g: Floats) -> None:
    """Replace each g_j that is minus infinity, for a small matrix in any layout."""
    column = np.empty((1, len(f)))
    padded_f = pad_potentials(f)
    for j in range(len(b)):
        if g[j] == -np.inf:
            for i in range(len(f)):
                column[0, i] = costs[i, j]
            row_potentials(column, b[j : j + 1], padded_f, reg, g[j : j + 1])


def fill_left_out(costs: CostRows, b: Floats, f: Floats, reg: float, g: Floats) -> None:
    """`extend_columns` for a large matrix."""
    if len(left_out := np.flatnonzero(g[: len(b)] == -np.inf)):
        g[left_out] = c_transform(costs.columns(left_out), b[left_out], f, reg)


def c_transform(costs: CostRows, a: Floats, g: Floats, reg: float) -> Floats:
    """`row_potentials` over a large matrix."""
    f = np.empty(len(a))
    padded_g = pad_potentials(g[: costs.shape[1]])
    costs.each_block(lambda part, rows: row_potentials(rows, a[part], padded_g, reg, f[part]))
    return f
