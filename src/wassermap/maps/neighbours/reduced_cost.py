"""W-map's neighbours, from the data's transport onto itself, with self-matches forbidden.

A hub, near to everything, gets a low potential f, and a noisy sample, far from everything, a high
one. Under the reduced cost d^2 - f_i - f_j both are ordinary, so neighbours are sought again there.
"""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.metrics.points import Discounted, Points
from wassermap.maps.neighbours.brute_force import Neighbours
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, exp, full, greatest, load, maximum, padded, total
from wassermap.runtime.threads import Workers

FLOW_NEIGHBOURS = 30
_POTENTIAL_STEPS = 12


def under_reduced_cost(points: Points, found: Neighbours, workers: Workers) -> Discounted:
    return Discounted(points, potentials(found, workers))


def potentials(found: Neighbours, workers: Workers) -> Floats:
    """f, by symmetric Sinkhorn steps on the graph `found`."""
    squared = np.ascontiguousarray(found.squared)
    index = np.ascontiguousarray(found.index)
    reg = float(np.median(found.farthest - squared[:, 0])) / 2
    f = squared[:, 0] / 2
    if reg > 0:
        for _ in range(_POTENTIAL_STEPS):
            former = f
            f = np.empty_like(f)
            workers.over(len(f), 4096, _half_step, squared, index, former, np.float32(reg), f)
    # A wild outlier's potential would swamp its distances in float32. Reduced costs can fall a
    # little below zero off the graph, which the last term makes room for.
    return np.minimum(f, 1e3 * (abs(np.median(f)) + reg)) - 2 * reg


@kernel
def _half_step(
    start: int, stop: int, squared: Floats, index: Ints, f: Floats, reg: float, out: Floats
) -> None:
    """out_i is halfway from f_i to -reg log sum_j exp((f_j - d_ij^2) / reg)."""
    k = squared.shape[1]
    gains = np.full(padded(k), -np.inf, np.float32)
    for i in range(start, stop):
        for at in range(k):
            gains[at] = f[np.uint32(index[i, at])] - squared[i, at]
        best = full(-np.inf)
        mass = full(0)
        for at in range(0, k, LANES):
            best = maximum(load(gains, at), best)
        top = greatest(best)
        for at in range(0, k, LANES):
            mass += exp((load(gains, at) - top) / reg)
        out[i] = (f[i] - top - reg * np.log(total(mass))) / 2
