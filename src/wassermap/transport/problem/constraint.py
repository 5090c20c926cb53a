"""The rule that holds a plan to its marginals: the rows sum to a, and the columns to b.

The solvers' loops take a `Constraint`, and leave to this module all that follows from the rule:
how a row or a column is scaled, what its error is, and how the dual changes.
"""

from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.compiler import inlined, kernel

EMPTY_BIN = -800.0  # stands for log(0): its exp is zero in float64


class Constraint(NamedTuple):
    a: Floats
    b: Floats


@inlined
def row_weight(a: Floats, sums: Floats, i: int, product: float, is_scaling: bool) -> float:
    """The factor on row i of the kernel in a pass; see `dense_pass`."""
    if is_scaling:
        sums[i] = product
    return a[i] * (1 if is_scaling else product / sums[i]) / sums[i] if sums[i] > 0 else 0


@inlined
def row_potential(weight: float, row_sum: float, top: float, reg: float) -> float:
    """The potential that gives a row of K this weight; finite even if that is zero."""
    if top == -np.inf:
        return 0.0
    if weight > 1e-300:
        return reg * np.log(weight / row_sum) - top
    # The last term keeps the bin empty where rounding at the size of `top` would swallow the rest.
    logarithm = np.log(weight) if weight > 0 else EMPTY_BIN
    return reg * (logarithm - np.log(row_sum)) - top - 1e-15 * abs(top)


@kernel
def scale_columns(constraint: Constraint, received: Floats, scaling: Floats) -> float:
    """Sinkhorn's step. Returns the greatest scaling over the least."""
    low = high = 1.0
    for j, weight in enumerate(constraint.b):
        if weight > 0:
            scaling[j] *= weight / max(received[j], 1e-20 * weight)
            low, high = min(low, scaling[j]), max(high, scaling[j])
    return high / low


@kernel
def column_error(constraint: Constraint, received: Floats, residual: Floats) -> float:
    """Set `residual`, the dual's gradient in g, and return its L1 norm."""
    error = 0.0
    for j in range(len(constraint.b)):
        residual[j] = constraint.b[j] - received[j]
        error += abs(residual[j])
    return error


@kernel
def dual_gain(constraint: Constraint, step: Floats, row_sums: Floats, new_sums: Floats) -> float:
    """What a step in g gains, in units of the regulariser, given the kernel's rows' sums."""
    gain = loss = 0.0
    for j in range(len(constraint.b)):
        gain += constraint.b[j] * step[j]
    for i in range(len(constraint.a)):
        if row_sums[i] > 0:
            loss += constraint.a[i] * np.log(new_sums[i] / row_sums[i])
    return gain - loss


@kernel
def centre_potentials(constraint: Constraint, f: Floats, g: Floats, lift: float) -> None:
    """Add `lift` to f + g, and fix the constant that is free between them: <a, f> = <b, g>."""
    gap = 0.0
    for i in range(len(f)):
        gap += constraint.a[i] * f[i]
    for j in range(len(g)):
        gap -= constraint.b[j] * g[j]
    for i in range(len(f)):
        f[i] += (lift - gap) / 2
    for j in range(len(g)):
        g[j] += (lift + gap) / 2
