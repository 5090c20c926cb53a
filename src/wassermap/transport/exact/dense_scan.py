"""Candidates from a scan of a whole large matrix."""

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import (
    LANES,
    first_lane,
    lanes_at_most,
    least,
    load,
    load_some,
    minimum,
    padded,
    store,
    where_less,
)
from wassermap.transport.costs.row_blocks import Blocks, CostRows
from wassermap.transport.exact.arc_lists import Arcs
from wassermap.transport.exact.basis import Basis
from wassermap.transport.exact.pricing import lane_minima

_PER_ROW, _PER_COLUMN = 6, 2


def scan_matrix(costs: CostRows, basis: Basis, slack: float) -> list[Arcs]:
    """The best few arcs of each source and of each target."""
    n, m = costs.shape

    def work(blocks: Blocks) -> tuple[list[Arcs], Floats]:
        by_column = np.full((3, padded(m)), np.inf)
        found = []
        for part, rows in blocks:
            arcs = Arcs.blank(len(rows) * (2 * _PER_ROW + 1))
            found.append(arcs.take(slice(_best_arcs(rows, part.start, basis, by_column, arcs))))
        return found, by_column

    arcs: list[Arcs] = []
    by_column: Floats = np.empty((0, 3, m))
    for found, own in costs.map_blocks(work):
        arcs += found
        by_column = np.concatenate([by_column, own[None, :, :m]])
        if len(by_column) > 16:
            by_column = _best_of(by_column)
    reduced, source, cost = _best_of(by_column).transpose(1, 0, 2)
    share, target = np.nonzero(reduced < np.inf)
    columns = source[share, target].astype(np.uint32), (n + target).astype(np.uint32)
    return [*arcs, Arcs(*columns, cost[share, target])]


def _best_of(by_column: Floats) -> Floats:
    order = np.argsort(by_column[:, :1], axis=0, kind="stable")[:_PER_COLUMN]
    return np.take_along_axis(by_column, order, axis=0)


@kernel
def _best_arcs(costs: Floats, first: int, basis: Basis, by_column: Floats, arcs: Arcs) -> int:
    """Put the best few arcs of each row in `arcs`, and return how many.

    `by_column` keeps each column's best arc: its reduced cost, its row and its cost.
    """
    rows, m = costs.shape
    n = basis.n
    target_potentials = basis.potential[n:]
    width = by_column.shape[1]
    most = 2 * _PER_ROW
    count = 0
    for i in range(rows):
        minima = lane_minima(costs, i, target_potentials)
        best = limit = least(minima)
        if basis.potential[first + i] == -np.inf or best == np.inf:
            continue
        # At least k entries are within the k-th least of the lanes' minima, and seldom many more.
        for _ in range(_PER_ROW - 1):
            minima = where_less(limit, minima, minima, np.inf)
            limit = least(minima) if least(minima) < np.inf else limit
        # Rows start at different columns, or under ties all would pick the same ones.
        j = (first + i) * m // n // LANES * LANES
        n_free = most
        has_best = False
        for _ in range(width // LANES):
            cost = load_some(costs, i * m + j, m - j, np.nan)
            priced = load(target_potentials, j) + cost
            reduced = priced - basis.potential[first + i]
            known = load(by_column, j)
            if lanes_at_most(reduced, known):
                at = width + j
                store(by_column, at, where_less(reduced, known, first + i, load(by_column, at)))
                at += width
                store(by_column, at, where_less(reduced, known, cost, load(by_column, at)))
                store(by_column, j, minimum(reduced, known))
            hits = lanes_at_most(priced, limit if n_free > 0 else -np.inf if has_best else best)
            while hits:
                column = j + first_lane(hits)
                hits &= hits - 1
                is_best = target_potentials[column] + costs[i, column] <= best
                if n_free > 0 or (is_best and not has_best):
                    arcs.sources[count] = first + i
                    arcs.targets[count] = n + column
                    arcs.costs[count] = costs[i, column]
                    count = count + 1
                    n_free = n_free - 1
                    has_best = has_best or is_best
            j = j + LANES if j + LANES < m else 0
    return count
