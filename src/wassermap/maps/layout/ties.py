"""Ties, which close the tears of a map.

KL's attraction fades with distance, so a chain of samples that has snapped stays snapped. Where
neighbours in the data have fallen into separate pieces of the map, the shortest link between those
pieces pulls steadily. A link whose ends are joined by a detour of short links is left alone, which
spares the detail. So is a chance link between two clusters, whose ends share few neighbours: its
pull would draw a false trail of samples across the gap.
"""

from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.maps.layout.transport_term import holding_steps
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import Depth, depth_of

_SLACK = 1.5  # links up to this long are whole. A tie's pull rises from here to twice as far
_PULL = 0.85  # times the share of neighbours. A sample's own can hold against 2 at most
_STRAY_SHARE = 0.4  # in place of theirs, for strays
_ENDING = 4  # the last renewals
_CLOSED = 5  # a tie of at most this length
_STRAY_SAMPLES = 8  # a piece of no more is tied back whatever it shares


class Ties:
    """The minimum spanning forest of the data's nearest neighbours, by length in the map."""

    def __init__(self, nearest: Ints, affinities: sparse.csr_array) -> None:
        self._graph = affinities.indptr, affinities.indices
        self._nearest = nearest
        self._shared = np.full(nearest.size, -1, np.float32)  # of each link, once it is asked for
        # In small data any two neighbourhoods overlap, so sharing says less.
        self._least_shared = float(np.clip(8 * affinities.nnz / len(nearest) ** 2, 0.4, 0.8))
        self._interval = 4 * holding_steps(len(nearest))
        self._links = np.empty(0, np.int64)  # flat positions in `nearest`

    def add_gradient(
        self, step: int, steps: int, y: Floats, exaggeration: float, gradient: Floats
    ) -> None:
        if step % self._interval == 0:
            self._renew(y, is_ending=steps - step <= _ENDING * self._interval)
        pulls = self._pulls * exaggeration
        _pull(y, self._nearest, self._links, pulls, gradient, depth_of(y.shape[1]))

    def _renew(self, y: Floats, is_ending: bool) -> None:
        """In the ending, closed ties stay: a stray that is let go would be on its way out again."""
        piece = np.arange(len(y), dtype=np.int32)
        links = np.empty(self._nearest.size, np.int64)
        squared = np.empty(self._nearest.size, np.float32)
        count = _find_long_links(y, self._nearest, piece, links, squared, depth_of(y.shape[1]))
        links = links[np.argsort(squared[:count], kind="stable")]
        gate = *self._graph, self._shared, self._least_shared
        count = _keep_joining(self._nearest, *gate, piece, links)
        former, self._links = self._links, links[:count]
        if is_ending:
            gaps = y[former // self._nearest.shape[1]] - y[self._nearest.flat[former]]
            self._links = np.union1d(self._links, former[np.linalg.norm(gaps, axis=1) < _CLOSED])
        shared = self._shared[self._links]
        self._pulls = _PULL * np.where(shared > self._least_shared, shared, _STRAY_SHARE)


@inlined
def _root(piece: Ints, i: int) -> int:
    while piece[i] != i:
        piece[i] = piece[piece[i]]
        i = piece[i]
    return i


@inlined
def _join(piece: Ints, i: int, j: int) -> None:
    i, j = _root(piece, i), _root(piece, j)
    piece[max(i, j)] = min(i, j)


@inlined
def _squared_length(y: Floats, i: int, j: int, depth: Depth) -> Any:
    squared = np.float32(0)
    for axis in range(len(depth)):
        squared += (y[i, axis] - y[j, axis]) ** 2
    return squared


@kernel
def _find_long_links(
    y: Floats, nearest: Ints, piece: Ints, links: Ints, squared: Floats, depth: Depth
) -> int:
    """Join samples along short links, and list the links between pieces. Returns how many."""
    n, k = nearest.shape
    count = 0
    for i in range(n):
        for rank in range(k):
            j = np.int64(nearest[i, rank])
            if piece[i] == piece[j]:
                continue
            if _squared_length(y, i, j, depth) < _SLACK**2:
                _join(piece, i, j)
            else:
                links[count] = i * k + rank
                count += 1
    kept = 0
    for at in range(count):
        i, rank = divmod(links[at], k)
        j = np.int64(nearest[i, rank])
        if _root(piece, i) != _root(piece, j):
            links[kept] = links[at]
            squared[kept] = _squared_length(y, i, j, depth)
            kept += 1
    return kept


@kernel
def _keep_joining(
    nearest: Ints, starts: Ints, columns: Ints, shared: Floats, least_shared: float, piece: Ints,
    links: Ints,
) -> int:  # fmt: skip
    """Kruskal's step: move to the front the links that join two pieces. Returns how many."""
    sizes = np.zeros(len(piece), np.int32)
    marks = np.full(len(piece), -1, np.int32)
    for i in range(len(piece)):
        sizes[_root(piece, i)] += 1
    kept = 0
    for link in links:
        i, rank = divmod(link, nearest.shape[1])
        j = np.int64(nearest[i, rank])
        own, other = _root(piece, i), _root(piece, j)
        if own == other:
            continue
        is_stray = sizes[own] <= _STRAY_SAMPLES
        if not is_stray and shared[link] < 0:
            shared[link] = _jaccard(starts, columns, i, j, marks)
        if is_stray or shared[link] > least_shared:
            _join(piece, own, other)
            sizes[min(own, other)] = sizes[own] + sizes[other]
            links[kept] = link
            kept += 1
    return kept


@inlined
def _jaccard(starts: Ints, columns: Ints, i: int, j: int, marks: Ints) -> float:
    """The share of two samples' neighbours that both have."""
    own, other = columns[starts[i] : starts[i + 1]], columns[starts[j] : starts[j + 1]]
    for neighbour in own:
        marks[neighbour] = i
    shared = 0
    for neighbour in other:
        shared += marks[neighbour] == i
    return shared / (len(own) + len(other) - shared)


@kernel
def _pull(
    y: Floats, nearest: Ints, links: Ints, pulls: Floats, gradient: Floats, depth: Depth
) -> None:
    """An end is pulled with its close neighbours. Alone, it would be dragged into the gap."""
    company = np.empty(nearest.shape[1] + 1, np.int64)
    for at, link in enumerate(links):
        i, rank = divmod(link, nearest.shape[1])
        j = np.int64(nearest[i, rank])
        length = np.sqrt(_squared_length(y, i, j, depth))
        if length <= _SLACK:
            continue
        for end, other in (i, j), (j, i):
            company[0] = end
            count = 1
            for near in nearest[end]:
                company[count] = near
                count += _squared_length(y, end, near, depth) < min(length / 2, 2 * _SLACK) ** 2
            factor = pulls[at] * min(length / _SLACK - 1, 1) / (length * np.sqrt(count))
            for member in company[:count]:
                for axis in range(len(depth)):
                    gradient[member, axis] += factor * (y[end, axis] - y[other, axis])
