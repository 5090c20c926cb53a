"""Neighbours by NN-descent: exact for small data, checked against exact answers for large.

Samples arrive sorted so that each run of sixteen, a tile, lies close together. A tile's queries
share their candidates, and each candidate is scored against all sixteen at once. The first
candidates are the members of nearby tiles, or for wide rows the neighbours in their sketch. Later
ones are the neighbours' neighbours, until a sample of exact queries shows a high enough recall.
"""

from collections.abc import Callable

import numpy as np

from wassermap.arrays import Floats, Ints, run_means
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import (
    Called,
    Dense,
    Discounted,
    Points,
    Precomputed,
    Searched,
    all_rows,
    plain,
    stored,
)
from wassermap.maps.metrics.tiles import new_tile
from wassermap.maps.neighbours.brute_force import (
    INDEX_BITS,
    Neighbours,
    nearest,
    nearest_others,
    offer,
)
from wassermap.maps.neighbours.cells import CELLS, find_cells
from wassermap.maps.neighbours.reduced_cost import FLOW_NEIGHBOURS, under_reduced_cost
from wassermap.maps.neighbours.rescoring import first_width, rescore
from wassermap.maps.neighbours.sketch import sketch_of
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import LANES
from wassermap.runtime.threads import Workers

EXACT_UP_TO = 8000
_TARGET_RECALL = 0.965  # 0.95, and room for the error of the estimate
_CHECKED_QUERIES = 384
_MOST_LONELY = 1000  # samples that are searched exactly; fewer where rows are wide
_NEAR_TILES = 96
_BREADTHS = (10, 15, 22, 32, 45, 60)  # links followed from each neighbour, by round
_BREADTHS_BY_PAIRS = (18, 36, 45, 60)
_SKETCH_BREADTH = 7
_EXACT_BELOW_RECALL = 0.6  # after a round...
_AFFORDABLE = 500_000  # ...if there are no more samples than this


def neighbour_graph(
    points: Searched, sketch: Floats | None, k: int, workers: Workers, rng: np.random.Generator
) -> Neighbours:
    """The k nearest other points to each point. `sketch` places them roughly, as vectors."""
    n = points.size
    rows = all_rows(points)
    form = plain(points)
    if isinstance(form, Histograms):
        proxy: Searched = Dense(form.proxy)
        if isinstance(points, Discounted):  # the proxy has hubs too, and discounts its own
            near = neighbour_graph(proxy, sketch, min(FLOW_NEIGHBOURS, n - 1), workers, rng)
            proxy = under_reduced_cost(plain(proxy), near, workers)
        first = neighbour_graph(proxy, sketch, first_width(form, k, n - 1), workers, rng).index
        return rescore(points, points, (proxy, proxy), first, k, workers)
    few = 0 if isinstance(form, Called) else EXACT_UP_TO
    if n <= max(few, 60 * k) or sketch is None or isinstance(form, Precomputed):
        return nearest(points, points, k, workers, rows)
    return _descend(points, sketch, k, workers, rng)


def _descend(
    points: Searched, sketch: Floats, k: int, workers: Workers, rng: np.random.Generator,
    target: float = _TARGET_RECALL,
) -> Neighbours:  # fmt: skip
    n = points.size
    rows = all_rows(points)
    # A user's function takes one pair at a time, so queries gain nothing by sharing candidates.
    by_pairs = isinstance(plain(points), Called)
    checked = rng.choice(n, _CHECKED_QUERIES // (3 if by_pairs else 1), replace=False)
    true_reach = nearest_others(points, checked, k, workers).squared[:, -1:]
    found = Neighbours(n, k)

    def each_tile(offer_to: Callable[..., None], *hints: object) -> float:
        def search(start: int, stop: int) -> None:
            offer_to(start, stop, points, rows, *hints, new_tile(points), found.entries)

        workers.over(n, LANES * max(n // 4096, 32), search)
        return float(np.mean(found.squared[checked] <= true_reach))

    def follow_links(breadth: int) -> float:
        links = np.empty((n, 2 * min(breadth, k)), np.int32)
        _fill_links(found.entries, links)
        return each_tile(_offer_links, links, 1 if by_pairs else LANES)

    values = stored(points)
    # A high mean recall can hide a few lists that are all wrong, which one round of links mends.
    is_wide = isinstance(values, Dense) and sketch.shape[1] < values.values.shape[1]
    has_followed = is_wide or by_pairs
    if by_pairs:
        found.index[:] = _descend(Dense(sketch), sketch, k, workers, rng, target=0).index
        recall = 0.0
    elif is_wide:
        # The sketch's own neighbours are far fewer candidates than the near tiles' members.
        found.index[:] = neighbour_graph(Dense(sketch), sketch, k, workers, rng).index
        recall = follow_links(_SKETCH_BREADTH)
    else:
        near_tiles = _near_tiles(sketch, max(_NEAR_TILES, k // 2), workers, rng)
        recall = each_tile(_offer_tiles, near_tiles)
    for breadth in _BREADTHS_BY_PAIRS if by_pairs else _BREADTHS:
        if recall >= target and has_followed:
            break
        recall = follow_links(breadth)
        has_followed = True
        if recall < _EXACT_BELOW_RECALL and n <= _AFFORDABLE and target and not by_pairs:
            # Data like noise: the rounds still needed would cost more than all pairs do.
            return nearest(points, points, k, workers, rows)
    # A sample whose list is all wrong would be drawn in the wrong cluster, and looks lonely here.
    loneliness = found.squared[:, 0] / (found.squared[found.index[:, 0], -1] + 1e-30)
    count = min(n // 100 + 1, _MOST_LONELY, _MOST_LONELY * 64 // len(new_tile(points)) + 1)
    count = count // 4 + 1 if by_pairs else count
    lonely = np.argpartition(loneliness, -count)[-count:]
    found.entries[lonely] = nearest_others(points, lonely, k, workers).entries
    return found


def _near_tiles(sketch: Floats, count: int, workers: Workers, rng: np.random.Generator) -> Ints:
    """Each tile and its nearest tiles: the same search, on a sixteenth of the points."""
    centres = run_means(sketch, np.append(np.arange(0, len(sketch), LANES), len(sketch)))
    others = neighbour_graph(Dense(centres), centres, count - 1, workers, rng).index
    own = np.arange(len(centres), dtype=np.int32)
    near = np.column_stack([own, others])
    # A tile at the end of one cell and the start of the next has its centre between the two.
    # It takes its candidates from the tiles beside it.
    ends = sketch[::LANES], sketch[np.minimum(own * LANES + LANES, len(sketch)) - 1]
    lengths = np.square(ends[0] - ends[1]).sum(axis=1)
    for tile in 1 + np.argsort(-lengths[1:-1] / (lengths[:-2] + lengths[2:] + 1e-30))[:CELLS]:
        beside = np.column_stack([near[tile - 1], near[tile + 1], near[tile]]).ravel()
        near[tile] = list(dict.fromkeys([tile, *beside.tolist()]))[:count]
    return near


@kernel
def _offer_tiles(
    start: int,
    stop: int,
    points: Searched,
    rows: Ints,
    near_tiles: Ints,
    tile: Floats,
    entries: Ints,
) -> None:
    candidates = np.empty(near_tiles.shape[1] * LANES, np.int32)
    for first in range(start, stop, LANES):
        count = 0
        for other in near_tiles[first // LANES]:
            for j in range(other * LANES, min((other + 1) * LANES, len(rows))):
                candidates[count] = j
                count += 1
        offer(points, rows[first : first + LANES], rows, points, candidates[:count], tile, entries)


@kernel
def _fill_links(entries: Ints, links: Ints) -> None:
    """Half of a point's links are its nearest; the rest are points that count it among theirs."""
    n = len(entries)
    breadth = links.shape[1] // 2
    filled = np.empty(n, np.int32)
    for i in range(n):
        filled[i] = breadth
        for rank in range(breadth):
            links[i, rank] = entries[i, -1 - rank] & INDEX_BITS
            links[i, breadth + rank] = i
    for i in range(n):
        for rank in range(breadth):
            j = links[i, rank]
            if filled[j] < 2 * breadth:
                links[j, filled[j]] = i
                filled[j] += 1


@kernel
def _offer_links(
    start: int, stop: int, points: Searched, rows: Ints, links: Ints, together: int, tile: Floats,
    entries: Ints,
) -> None:  # fmt: skip
    seen = np.zeros(len(rows), np.bool_)
    candidates = np.empty(len(rows) + 1, np.int32)
    for first in range(start, stop, together):
        in_tile = rows[first : first + together]
        count = 0
        for i in in_tile:
            # The present neighbours become candidates again, so the list restarts at its reach.
            reach = entries[i, 0] | INDEX_BITS
            for slot in range(entries.shape[1]):
                count = _note(entries[i, slot] & INDEX_BITS, seen, candidates, count)
                entries[i, slot] = reach
            for slot in range(links.shape[1]):
                count = _note(np.int64(links[i, slot]), seen, candidates, count)
        for c in range(count):
            j = np.uint32(candidates[c])
            for slot in range(links.shape[1]):
                count = _note(np.int64(links[j, slot]), seen, candidates, count)
        for c in range(count):
            seen[candidates[c]] = False
        offer(points, in_tile, rows, points, candidates[:count], tile, entries)


@inlined
def _note(j: int, seen: Ints, candidates: Ints, count: int) -> int:
    """Append j unless it was seen, without a branch: that one would be unpredictable."""
    candidates[np.uint64(count)] = j
    count += not seen[np.uint64(j)]
    seen[np.uint64(j)] = True
    return count


def neighbours_of_all(
    points: Points, k: int, workers: Workers, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Each point's k nearest others and their squared distances, for points in any order."""
    if points.size <= EXACT_UP_TO:
        found = neighbour_graph(points, None, k, workers, rng)
        return found.index, found.squared
    sketch = sketch_of(points, workers, rng)
    order = find_cells(sketch, workers, rng).order.astype(np.int32)
    found = neighbour_graph(points.take(order), sketch[order], k, workers, rng)
    place = np.argsort(order)
    return order[found.index[place]], found.squared[place]
