"""Finding arcs that lower the cost: in the whole matrix if it is small, else among candidates."""

import math
from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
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
    padded,
    store,
    where_less,
)
from wassermap.runtime.polling import poll
from wassermap.transport.costs.row_blocks import Blocks, CostRows
from wassermap.transport.exact.basis import (
    NO_HUBS,
    Basis,
    Hubs,
    pivot,
    potential_by_parent,
    update_potentials,
)

_ROW_BLOCK = 128  # entries looked at per pivot, at least
_VISITS_AT_ONCE = 2**25  # of nodes and arcs, between looks for Ctrl-C
_PER_ROW, _PER_COLUMN = 6, 2  # new candidates in a scan
_KEPT_PER_NODE = 12  # old ones
_THIN = 32  # one side over the other

_Guard = tuple[
    float, float, int
]  # the slack and the ceiling of `update_potentials`, and the visits since


@inlined
def _lane_minima(costs: Floats, i: int, target_potentials: Floats) -> Floats:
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


@inlined
def _enter(
    basis: Basis, source: int, target: int, cost: float, penalty: float, hubs: Hubs, guard: _Guard,
    scanned: int,
) -> _Guard:  # fmt: skip
    """Pivot on an arc found in `scanned` looks. Renew the potentials before they mislead."""
    slack, ceiling, visits = guard
    visits += scanned + pivot(basis, source, target, cost, penalty == 0, hubs)
    if visits > _VISITS_AT_ONCE:
        poll()
        visits = 0
    if not visits or max(abs(basis.potential[source]), abs(basis.potential[target])) > ceiling:
        slack, ceiling = update_potentials(basis, penalty)
    return slack, ceiling, visits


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
    guard = slack, ceiling, 0
    i = pivots = clean = 0
    while clean < n and pivots < most:
        best = -guard[0]
        best_row = -1
        best_priced = 0.0
        for _ in range(rows_per_pivot):
            priced = least(_lane_minima(costs, i, target_potentials))
            if priced - basis.potential[i] < best:
                best = priced - basis.potential[i]
                best_row = i
                best_priced = priced
            i = i + stride - (n if i + stride >= n else 0)
            clean = clean + 1
        if best_row >= 0:
            j = _first_within(costs, best_row, target_potentials, best_priced)
            cost = np.float64(costs[best_row, j])
            guard = _enter(basis, best_row, n + j, cost, penalty, NO_HUBS, guard, clean * m)
            pivots = pivots + 1
            clean = 0
    return pivots


class _Arcs(NamedTuple):
    sources: Ints
    targets: Ints  # as nodes
    costs: Floats

    @classmethod
    def blank(cls, count: int) -> "_Arcs":
        return cls(np.empty(count, np.uint32), np.empty(count, np.uint32), np.empty(count))

    def take(self, chosen: Ints | slice) -> "_Arcs":
        return _Arcs(self.sources[chosen], self.targets[chosen], self.costs[chosen])


class Candidates:
    """Pivots on a short list of promising arcs, which scans of all costs renew."""

    def __init__(self, costs: CostRows) -> None:
        self._costs = costs
        self._arcs = _Arcs.blank(0)
        n, m = costs.shape
        self._hubs = (n, n + m) if n > _THIN * m else (0, n) if m > _THIN * n else NO_HUBS

    def improve(self, basis: Basis, penalty: float, most: int) -> int:
        """One scan and the pivots that follow. No pivot at all certifies the potentials."""
        update_potentials(basis, penalty)
        self._arcs = self._merged(basis, self._scan(basis))
        return _pivot_on_list(self._arcs, basis, penalty, self._hubs, most)

    def _scan(self, basis: Basis) -> list[_Arcs]:
        """The best few arcs of each source and of each target."""
        n, m = self._costs.shape

        def work(blocks: Blocks) -> tuple[list[_Arcs], Floats]:
            by_column = np.full((3, padded(m)), np.inf)
            found = []
            for part, rows in blocks:
                arcs = _Arcs.blank(len(rows) * (2 * _PER_ROW + 1))
                found.append(arcs.take(slice(_best_arcs(rows, part.start, basis, by_column, arcs))))
            return found, by_column

        arcs: list[_Arcs] = []
        by_column: Floats = np.empty((0, 3, m))
        for found, own in self._costs.map_blocks(work):
            arcs += found
            by_column = np.concatenate([by_column, own[None, :, :m]])
            if len(by_column) > 16:
                by_column = _best_of(by_column)
        reduced, source, cost = _best_of(by_column).transpose(1, 0, 2)
        share, target = np.nonzero(reduced < np.inf)
        columns = source[share, target].astype(np.uint32), (n + target).astype(np.uint32)
        return [*arcs, _Arcs(*columns, cost[share, target])]

    def _merged(self, basis: Basis, found: list[_Arcs]) -> _Arcs:
        """The new arcs and the best of the old, each once, in a scattered order."""
        old = self._arcs
        if len(old.costs) > (kept := _KEPT_PER_NODE * basis.root):
            reduced = old.costs - basis.potential[old.sources] + basis.potential[old.targets]
            old = old.take(np.argpartition(reduced, kept)[:kept])
        arcs = _Arcs(*map(np.concatenate, zip(old, *found, strict=True)))
        table = np.full(2 << len(arcs.costs).bit_length(), -1, np.int32)
        _hash_arcs(arcs, table)
        return arcs.take(table[table >= 0])


def _best_of(by_column: Floats) -> Floats:
    order = np.argsort(by_column[:, :1], axis=0, kind="stable")[:_PER_COLUMN]
    return np.take_along_axis(by_column, order, axis=0)


@kernel
def _hash_arcs(arcs: _Arcs, table: Ints) -> None:
    """Enter each distinct arc. The table's order also mixes the arcs of far-apart rows."""
    for arc in range(len(arcs.costs)):
        source, target = arcs.sources[arc], arcs.targets[arc]
        key = np.uint64(source) << np.uint64(32) | np.uint64(target)
        slot = np.int64(key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & (len(table) - 1)
        while table[slot] >= 0:
            if arcs.sources[table[slot]] == source and arcs.targets[table[slot]] == target:
                break
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = arc


@kernel
def _best_arcs(costs: Floats, first: int, basis: Basis, by_column: Floats, arcs: _Arcs) -> int:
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
        minima = _lane_minima(costs, i, target_potentials)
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


@kernel
def _pivot_on_list(arcs: _Arcs, basis: Basis, penalty: float, hubs: Hubs, most: int) -> int:
    """Pivot on the best arc of each block, until none lowers the cost. Returns the pivots."""
    sources, targets, costs = arcs
    potential = basis.potential
    are_sources_stale = hubs[0] > 0
    are_targets_stale = hubs[1] == basis.n
    fewer = min(basis.n, basis.root - basis.n)
    block = int(np.sqrt(len(costs) * min(4 * fewer / basis.root, 1))) + 1
    slack, ceiling = update_potentials(basis, penalty)
    guard = slack, ceiling, 0
    start = pivots = clean = 0
    while clean < len(costs) and pivots < most:
        stop = min(start + block, len(costs))
        best = -guard[0]
        chosen = np.int64(-1)
        for arc in range(np.uint64(start), np.uint64(stop)):
            if are_sources_stale:
                potential[sources[arc]] = potential_by_parent(basis, sources[arc])
            elif are_targets_stale:
                potential[targets[arc]] = potential_by_parent(basis, targets[arc])
            reduced = costs[arc] + potential[targets[arc]] - potential[sources[arc]]
            if reduced < best:
                best = reduced
                chosen = np.int64(arc)
        clean += stop - start
        start = stop if stop < len(costs) else 0
        if chosen >= 0:
            source, target = np.int64(sources[chosen]), np.int64(targets[chosen])
            guard = _enter(basis, source, target, costs[chosen], penalty, hubs, guard, clean)
            pivots = pivots + 1
            clean = 0
    return pivots
