"""Nearest histograms without all pairs: the search finds candidates among their proxies.

Candidates are solved exactly, in the proxy's order and in growing rounds. A query is settled by
a round that hardly changes its nearest, so a poor proxy costs time rather than neighbours. No
query's answer depends on the others.
"""

from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import Dense, Discounted, Precomputed, Searched, all_rows, plain
from wassermap.maps.neighbours.brute_force import Neighbours, nearest
from wassermap.runtime.threads import Workers

_LEAST_WATCHED = 16  # neighbours; fewer would say too little about the proxy
_WIDTHS = (4, 16, 64)  # candidates per watched neighbour, as the list is renewed
_CHEAP_SECONDS = 1e-5
_GROWTH = 1.4
_SETTLED = 0.05  # the share of the watched neighbours that a last round may replace
_ENTRIES_AT_ONCE = 2**22


def first_width(points: Histograms, k: int, available: int) -> int:
    """How many candidates to bring to `rescore`."""
    return min(_WIDTHS[0] * _watched(points, k), available)


def _watched(points: Histograms, k: int) -> int:
    """How many neighbours to seek. More than k raise the recall, where pairs are cheap enough."""
    extra = _LEAST_WATCHED * 2 if points.seconds_per_pair < _CHEAP_SECONDS else 0
    return max(k, _LEAST_WATCHED) + extra


def nearest_histograms(
    queries: Histograms, points: Histograms, k: int, workers: Workers
) -> Neighbours:
    """The k nearest of `points` to histograms that are not among them."""
    found = Neighbours(queries.size, k)
    columns = Precomputed.of(np.empty((points.size, 0)))
    for rows in _batches(all_rows(queries), points.size if points.are_few else 4 * k):
        some = queries.take(rows)
        if points.are_few:
            own = nearest(Precomputed.of(some.squared_table(points, workers)), columns, k, workers)
        else:
            proxies = Dense(some.proxy), Dense(points.proxy)
            first = nearest(*proxies, first_width(points, k, points.size), workers).index
            own = rescore(some, points, proxies, first, k, workers)
        found.entries[rows] = own.entries
    return found


def rescore(
    queries: Searched, points: Searched, proxies: tuple[Searched, Searched], first: Ints, k: int,
    workers: Workers,
) -> Neighbours:  # fmt: skip
    """The k nearest, from each query's `first` candidates, or from more if those run out."""
    is_graph = queries is points
    available = points.size - is_graph
    form: Any = plain(points)
    watched = min(_watched(form, k), available)
    found = Neighbours(queries.size, k)
    unsettled = all_rows(queries)
    for per_neighbour in _WIDTHS:
        width = min(per_neighbour * watched, available)
        still = [unsettled[:0]]
        for rows in _batches(unsettled, width):
            if width == first.shape[1]:
                candidates = first[rows]
            else:
                own = rows if is_graph else None
                candidates = nearest(proxies[0].take(rows), proxies[1], width, workers, own).index
            best, is_open = _in_rounds(queries, rows, points, candidates, watched, workers)
            found.entries[rows] = best[:, k - 1 :: -1]
            still.append(rows[is_open])
        unsettled = np.concatenate(still)
        if width == available:
            break
    return found


def _in_rounds(
    queries: Searched, rows: Ints, points: Searched, candidates: Ints, watched: int,
    workers: Workers,
) -> tuple[Ints, Ints]:  # fmt: skip
    """Each row's best entries, nearest first, and the rows that ran out of candidates."""
    best = Neighbours(len(rows), watched)
    is_open = np.arange(len(rows))
    entries = best.entries
    start = 0
    stop = watched
    while len(is_open) and start < candidates.shape[1]:
        chosen = candidates[is_open, start:stop]
        squared = _squared(queries, rows[is_open], points, chosen, workers)
        new = squared.view(np.int32).astype(np.int64) << 32 | chosen
        entries[is_open] = np.sort(np.hstack([entries[is_open], new]))[:, :watched]
        # A tie with the farthest is no gain, or equal distances would never settle.
        gains = np.sum(new >> 32 < entries[is_open, -1:] >> 32, axis=1)
        if start and stop <= candidates.shape[1]:
            is_open = is_open[gains > _SETTLED * watched]
        start, stop = stop, int(_GROWTH * stop)
    return entries, is_open


def _squared(
    queries: Searched, rows: Ints, points: Searched, chosen: Ints, workers: Workers
) -> Floats:
    own = plain(queries)
    others = plain(points)
    assert isinstance(own, Histograms) and isinstance(others, Histograms)
    squared = own.squared_pairs(rows, others, chosen, workers)
    if isinstance(points, Discounted):
        squared = np.maximum(squared - points.f[rows, None] - points.f[chosen], 0, dtype=np.float32)
    return squared


def _batches(rows: Ints, width: int) -> list[Ints]:
    size = max(_ENTRIES_AT_ONCE // width, 1)
    return [rows[start : start + size] for start in range(0, len(rows), size)]
