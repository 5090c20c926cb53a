"""Pivots on a list of arcs: candidates that scans of all costs renew, or all that there are."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.progress import tell
from wassermap.runtime.compiler import kernel
from wassermap.runtime.polling import poll
from wassermap.transport.exact.basis import (
    NO_HUBS,
    Basis,
    Hubs,
    pivot,
    potential_by_parent,
    undelivered,
    update_potentials,
)
from wassermap.transport.exact.patches import (
    Patches,
    are_used_up,
    cut_patches,
    pivot_in_patches,
    potential_of,
)
from wassermap.transport.exact.pricing import VISITS_AT_ONCE

_KEPT_PER_NODE = 6  # old candidates
_THIN = 32  # one side over the other
_RUNS = 2048  # of rows that stay together in the list, at least
_LONGEST_RUN = 32
_LEAST_BLOCK = 64  # arcs looked at per pivot
_LOOKS_PER_VISIT = 0.5  # more are worth it as pivots grow dearer


class Arcs(NamedTuple):
    sources: Ints
    targets: Ints  # as nodes
    costs: Floats

    @classmethod
    def blank(cls, count: int) -> Arcs:
        return cls(np.empty(count, np.uint32), np.empty(count, np.uint32), np.empty(count))

    @classmethod
    def between(cls, rows: Ints, columns: Ints, costs: Floats, n: int) -> Arcs:
        return cls(
            rows.astype(np.uint32), (n + columns).astype(np.uint32), costs.astype(float, copy=False)
        )

    def take(self, chosen: Ints | slice) -> Arcs:
        return Arcs(self.sources[chosen], self.targets[chosen], self.costs[chosen])


# Finds each source's best arc at least, or one that is within the given slack of it.
Scan = Callable[[Basis, float], list[Arcs]]


class Candidates:
    def __init__(
        self, shape: tuple[int, int], scan: Scan | None, first: Arcs | None = None
    ) -> None:
        """Without a `scan`, the `first` arcs are all that there are."""
        n, m = self.shape = shape
        self.scan = scan
        self.arcs = Arcs.blank(0) if first is None else first if scan else _merged([first], shape)
        self._hubs = (n, n + m) if n > _THIN * m else (0, n) if m > _THIN * n else NO_HUBS
        self._patches = Patches.blank(n + m + 1)
        self.first = self.arcs
        self._undelivered = np.inf

    def improve(self, basis: Basis, penalty: float, most: int) -> int:
        """One scan and the pivots that follow. No pivot at all certifies the potentials."""
        self.renew(basis, penalty)
        pivots = self.pivot_on(self.arcs, basis, penalty, most)
        digits = -math.log10(max(undelivered(basis), 1e-300)) / math.log10(basis.root)
        tell("Exact, {:,} x {:,}".format(*self.shape), min(digits, 0.95))
        return pivots

    def renew(self, basis: Basis, penalty: float) -> None:
        if not self.scan:
            return
        slack = update_potentials(basis, penalty)[0]
        # Under ties, scans offer the same few arcs to all. The first ones then show a way.
        before, self._undelivered = self._undelivered, undelivered(basis)
        needs_first = self.arcs is self.first or (penalty and 2 * self._undelivered > before)
        old = [self.first] * bool(needs_first)
        old += [] if self.arcs is self.first else [_best(self.arcs, basis)]
        self.arcs = _merged([*old, *self.scan(basis, slack / 2)], self.shape)

    def pivot_on(self, arcs: Arcs, basis: Basis, penalty: float, most: int) -> int:
        return _pivot_on_list(arcs, basis, self._patches, penalty, self._hubs, most)


def _best(arcs: Arcs, basis: Basis) -> Arcs:
    if len(arcs.costs) <= (kept := _KEPT_PER_NODE * basis.root):
        return arcs
    some = arcs.take(slice(None, None, len(arcs.costs) // 2048 | 1))
    with np.errstate(invalid="ignore"):
        reduced = some.costs - basis.potential[some.sources] + basis.potential[some.targets]
    limit = np.sort(reduced)[len(reduced) * kept // len(arcs.costs)]
    return arcs.take(slice(_keep_below(arcs, basis.potential, limit, 2 * kept)))


@kernel
def _keep_below(arcs: Arcs, potential: Floats, limit: float, most: int) -> int:
    sources, targets, costs = arcs
    count = 0
    for arc in range(len(costs)):
        sources[count], targets[count], costs[count] = sources[arc], targets[arc], costs[arc]
        reduced = costs[arc] - potential[sources[arc]] + potential[targets[arc]]
        count += reduced <= limit and count < most
    return count


def _merged(parts: list[Arcs], shape: tuple[int, int]) -> Arcs:
    """Each arc once, row by row. Neighbouring rows want the same change, so runs are mixed."""
    n, m = shape
    run = min(max(n // _RUNS, 1), _LONGEST_RUN)
    runs = -(-n // run)
    stride = next(
        own for own in range(int(0.382 * runs) + 1, 2 * runs + 1) if math.gcd(own, runs) == 1
    )
    rows = np.arange(n)
    places = rows // run * stride % runs * run + rows % run
    ends = np.zeros(runs * run + 1, np.int64)
    for part in parts:
        _count(part.sources, places, ends)
    ends = ends.cumsum()
    merged = Arcs.blank(int(ends[-1]))
    for part in parts:
        _distribute(part, places, ends, merged)
    return merged.take(slice(_drop_repeats(merged, np.full(n + m, n, np.uint32))))


@kernel
def _count(sources: Ints, places: Ints, counts: Ints) -> None:
    for source in sources:
        counts[places[source] + 1] += 1


@kernel
def _distribute(arcs: Arcs, places: Ints, ends: Ints, out: Arcs) -> None:
    for arc, source in enumerate(arcs.sources):
        at = ends[places[source]]
        ends[places[source]] += 1
        out.sources[at], out.targets[at], out.costs[at] = source, arcs.targets[arc], arcs.costs[arc]


@kernel
def _drop_repeats(arcs: Arcs, last_source: Ints) -> int:
    sources, targets, costs = arcs
    count = 0
    for arc in range(len(costs)):
        source, target = sources[arc], targets[arc]
        sources[count], targets[count], costs[count] = source, target, costs[arc]
        count += last_source[target] != source
        last_source[target] = source
    return count


@kernel
def _renew(basis: Basis, patches: Patches, penalty: float, hubs: Hubs) -> tuple[float, float]:
    limits = update_potentials(basis, penalty)
    if hubs[0] == hubs[1]:
        cut_patches(basis, patches)
    return limits


@kernel
def _pivot_on_list(
    arcs: Arcs, basis: Basis, patches: Patches, penalty: float, hubs: Hubs, most: int
) -> int:
    """Pivot on the best arc of each block, until none lowers the cost. Returns the pivots."""
    sources, targets, costs = arcs
    potential = basis.potential
    are_sources_stale = hubs[0] > 0
    are_targets_stale = hubs[1] == basis.n
    slack, ceiling = _renew(basis, patches, penalty, hubs)
    start = pivots = clean = visits = 0
    usual_visits = 0.0
    least_block = _LEAST_BLOCK if hubs[0] == hubs[1] else hubs[1] - hubs[0]
    while clean < len(costs) and pivots < most:
        stop = min(start + least_block + int(_LOOKS_PER_VISIT * usual_visits), len(costs))
        best = -slack
        chosen = np.int64(-1)
        for arc in range(np.uint64(start), np.uint64(stop)):
            source, target = sources[arc], targets[arc]
            if are_sources_stale:
                potential[source] = potential_by_parent(basis, source)
            elif are_targets_stale:
                potential[target] = potential_by_parent(basis, target)
            reduced = (
                costs[arc]
                + potential_of(basis, patches, target)
                - potential_of(basis, patches, source)
            )
            if reduced < best:
                best = reduced
                chosen = np.int64(arc)
        clean += stop - start
        start = stop if stop < len(costs) else 0
        if chosen < 0:
            continue
        i, j = np.int64(sources[chosen]), np.int64(targets[chosen])
        if are_sources_stale or are_targets_stale:
            visited = pivot(basis, i, j, costs[chosen], penalty == 0, hubs)
        else:
            visited = pivot_in_patches(basis, patches, i, j, costs[chosen], penalty == 0)
        usual_visits += (visited - usual_visits) / 64
        visits += visited + clean
        pivots += 1
        clean = 0
        if visits > VISITS_AT_ONCE:
            poll()
            visits = 0
        size = max(abs(potential_of(basis, patches, i)), abs(potential_of(basis, patches, j)))
        if not visits or size > ceiling or are_used_up(patches):
            slack, ceiling = _renew(basis, patches, penalty, hubs)
    update_potentials(basis, penalty)
    return pivots
