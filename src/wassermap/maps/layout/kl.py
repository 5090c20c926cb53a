"""t-SNE's loss: KL(P | n w / sum(w)); or, with the map balanced, KL(P | v_i w_ij v_j)."""

from functools import partial

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.maps.layout.repulsion import Repulsion
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import (
    LANES,
    Depth,
    depth_of,
    dot,
    full,
    gather,
    is_less,
    lane_numbers,
    load,
    log,
    point,
    store_sum,
    total,
)
from wassermap.runtime.threads import Workers, chunked

_MOST_IMBALANCE = 4  # a lone point with a greater multiplier would be thrown out of the map


class KLTerm:
    """The term's gradient, and on request its value, at a sequence of nearby maps.

    With `is_balanced`, each call also moves the multipliers v towards rows of sum one.
    """

    def __init__(
        self, affinities: sparse.csr_array, dims: int, workers: Workers, is_balanced: bool = False
    ) -> None:
        n = affinities.shape[0]
        # The last row's final vector reads past its end.
        columns, values = (np.pad(a, (0, LANES)) for a in (affinities.indices, affinities.data))
        self._graph = affinities.indptr, columns, values
        self._pull = np.empty((n, dims), np.float32)
        self._row_values = np.empty(n, np.float32)
        self._repulsion = Repulsion(n, dims, workers)
        self._workers = workers
        self._is_balanced = is_balanced
        self._v = np.ones(n, np.float32)

    def evaluate(self, y: Floats, exaggeration: float, with_value: bool) -> tuple[Floats, float]:
        """The gradient, with the attraction exaggerated, and the plain value per sample or NaN."""
        n = len(y)
        depth = depth_of(y.shape[1])
        arguments = *self._graph, y, with_value, self._pull, self._row_values, depth
        attraction = chunked(n, max(n // 16, 2048), _attract, *arguments)
        if len(attraction) == 1:  # too little work to wake a thread for
            self._repulsion.move_to(y, self._v)
            self._workers.run(attraction)
        else:
            self._workers.run([partial(self._repulsion.move_to, y, self._v), *attraction])
        mass, push = self._repulsion.sums()

        v = self._v
        normaliser = 0.0
        if self._is_balanced:
            mass = np.maximum(v * mass, 1e-20)
            push = v[:, None] * push
            self._v = _rebalanced(v, mass)
            normaliser = -2 * float(np.log(v).mean()) if with_value else 0
        mean_mass = float(mass.sum()) / n
        gradient = self._pull * (4 * exaggeration)
        gradient -= push * (4 / mean_mass)
        normaliser += np.log(mean_mass)
        return gradient, float(self._row_values.mean() + normaliser) if with_value else np.nan


def _rebalanced(v: Floats, row_sums: Floats) -> Floats:
    """A symmetric Sinkhorn step, with bounds: a lone point's sum is small, and so is uncertain."""
    v = v / np.sqrt(np.clip(row_sums / row_sums.mean(), 0.5, 2))
    return np.clip(v / v.mean(), 1 / _MOST_IMBALANCE, _MOST_IMBALANCE)


@kernel
def _attract(
    start: int, stop: int, starts: Ints, columns: Ints, affinities: Floats, y: Floats,
    with_value: bool, pull: Floats, values: Floats, depth: Depth,
) -> None:  # fmt: skip
    """pull_i = sum_j p_ij w_ij (y_i - y_j), and values_i = sum_j p_ij log(p_ij / w_ij)."""
    for i in range(start, stop):
        own = point(y, i * len(depth), depth)
        force = full(0, depth)
        value = full(0)
        for edge in range(starts[i], starts[i + 1], LANES):
            p = load(affinities, edge) * is_less(lane_numbers(), starts[i + 1] - edge)
            gap = own - gather(y, columns, edge, depth)
            inverse_w = 1 + dot(gap, gap)
            force += gap * (p / inverse_w)
            if with_value:
                value += p * log(p * inverse_w + 1e-30)
        store_sum(pull, i * len(depth), force)
        if with_value:
            values[i] = total(value)
