"""Finding arcs that lower the cost, in the whole of a small matrix."""

import math

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    first_lane,
    full_like,
    lanes_at_most,
    least,
    load,
    load_some,
    minimum,
)
from wassermap.runtime.polling import poll
from wassermap.transport.exact.basis import (
    NO_HUBS,
    Basis,
    pivot,
    update_potentials,
)

_ROW_BLOCK = 128  # entries looked at per pivot, at least
VISITS_AT_ONCE = 2**25  # of nodes and arcs, between looks for Ctrl-C


@inlined
def lane_minima(costs: Floats, i: int, target_potentials: Floats) -> Floats:
    m = costs.shape[1]
    lowest = full_like(target_potentials, np.inf)
    for j in range(0, m, LANES):
        priced = load(target_potentials, j) + load_some(costs, i * m + j, m - j, np.inf)
        lowest = minimum(priced, lowest)
    return lowest


@inlined
def _first_within(costs: Floats, i: int, target_potentials: Floats, limit: float) -> int:
    m = costs.shape[1]
    for j in range(0, m, LANES):
        priced = load(target_potentials, j) + load_some(costs, i * m + j, m - j, np.nan)
        hits = lanes_at_most(priced, limit)
        if hits:
            return j + first_lane(hits)
    return -1


@kernel
def pivot_on_matrix(costs: Floats, basis: Basis, penalty: float, most: int) -> int:
    """Pivot on the best arc of each few rows, until none lowers the cost. Returns the pivots."""
    n, m = costs.shape
    target_potentials = basis.potential[n:]
    rows_per_pivot = -(-_ROW_BLOCK // m)
    # Neighbouring rows tend to want the same change, so the scan strides through all of them.
    stride = max(int(0.382 * n), 1)
    while math.gcd(stride, n) > 1:
        stride += 1
    slack, ceiling = update_potentials(basis, penalty)
    i = pivots = clean = visits = 0
    while clean < n and pivots < most:
        best = -slack
        best_row = -1
        best_priced = 0.0
        for _ in range(rows_per_pivot):
            priced = least(lane_minima(costs, i, target_potentials))
            if priced - basis.potential[i] < best:
                best = priced - basis.potential[i]
                best_row = i
                best_priced = priced
            i = i + stride - (n if i + stride >= n else 0)
            clean = clean + 1
        if best_row >= 0:
            j = _first_within(costs, best_row, target_potentials, best_priced)
            cost = np.float64(costs[best_row, j])
            visits += clean * m + pivot(basis, best_row, n + j, cost, penalty == 0, NO_HUBS)
            if visits > VISITS_AT_ONCE:
                poll()
                visits = 0
            if (
                not visits
                or max(abs(basis.potential[best_row]), abs(target_potentials[j])) > ceiling
            ):
                slack, ceiling = update_potentials(basis, penalty)
            pivots = pivots + 1
            clean = 0
    return pivots
