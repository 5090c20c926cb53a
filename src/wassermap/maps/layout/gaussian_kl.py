"""SNE's loss: sum_i KL(p_i | q_i), with a Gaussian kernel in the map and all pairs summed."""

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    Depth,
    depth_of,
    dot,
    exp,
    full,
    lane_numbers,
    least,
    load,
    minimum,
    padded,
    point,
    store_sum,
    total,
    where_less,
)
from wassermap.runtime.threads import Workers

_NOWHERE = 1e15  # where the padding lies


class GaussianKLTerm:
    """As `KLTerm`. The value leaves out the entropy of P, a constant."""

    def __init__(self, affinities: sparse.csr_array, workers: Workers) -> None:
        self._affinities = affinities
        self._workers = workers
        self._degrees = affinities.sum(axis=1)[:, None]

    def evaluate(self, y: Floats, exaggeration: float, with_value: bool) -> tuple[Floats, float]:
        n, dims = y.shape
        depth = depth_of(y.shape[1])
        tiles = np.pad(y, ((0, padded(n) - n), (0, 0)), constant_values=_NOWHERE)
        tiles = np.ascontiguousarray(tiles.reshape(-1, LANES, dims).transpose(0, 2, 1))
        log_mass = np.zeros(padded(n), np.float32)
        push = np.empty_like(y)
        self._workers.over(n, 512, _log_masses, y, tiles, log_mass, depth)
        self._workers.over(n, 512, _repel, y, tiles, log_mass, push, depth)
        pull = self._degrees * y - self._affinities @ y
        value = (2 * np.sum(y * pull, dtype=float) + log_mass.sum(dtype=float)) / n
        return 4 * exaggeration * pull - 2 * push, float(value)


@inlined
def _squared_to_others(gap: Floats, lane_of_self: int) -> Floats:
    offset = lane_numbers() - lane_of_self
    return where_less(offset * offset, 1, 1e30, dot(gap, gap))


@kernel
def _log_masses(start: int, stop: int, y: Floats, tiles: Floats, out: Floats, depth: Depth) -> None:
    """log sum_j exp(-d_ij^2), taken from the nearest so that a lone point's sum is not zero."""
    dims = len(depth)
    for i in range(start, stop):
        own = point(y, i * dims, depth)
        nearest = full(np.inf)
        mass = full(0)
        for j in range(0, len(y), LANES):
            nearest = minimum(
                _squared_to_others(own - load(tiles, j * dims, depth), i - j), nearest
            )
        shift = least(nearest)
        for j in range(0, len(y), LANES):
            mass += exp(shift - _squared_to_others(own - load(tiles, j * dims, depth), i - j))
        out[i] = np.log(total(mass)) - shift


@kernel
def _repel(
    start: int, stop: int, y: Floats, tiles: Floats, log_mass: Floats, push: Floats, depth: Depth
) -> None:
    """push_i = sum_j (q_ij + q_ji) (y_i - y_j)."""
    dims = len(depth)
    for i in range(start, stop):
        own = point(y, i * dims, depth)
        force = full(0, depth)
        for j in range(0, len(y), LANES):
            gap = own - load(tiles, j * dims, depth)
            log_w = 0 - _squared_to_others(gap, i - j)
            force += gap * (exp(log_w - log_mass[i]) + exp(log_w - load(log_mass, j)))
        store_sum(push, i * dims, force)
