"""Lists of nearest neighbours, the kernel that fills them, and the exact search."""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.metrics.points import Dense, Searched, all_rows, stored
from wassermap.maps.metrics.tiles import clear_tile, load_tile, new_tile, score
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import LANES, first_lane, lanes_at_most, load
from wassermap.runtime.threads import Workers

_BATCH = 256  # candidates scored at a time; their scores stay in the fastest cache
INDEX_BITS = 0x7FFFFFFF
_EMPTY = 0x7F800000 << 32 | INDEX_BITS  # infinitely far


class Neighbours:
    """Each query's k nearest points. `index` and `squared` give the nearest first.

    An entry is one integer, the bits of the squared distance above the index. Entries compare as
    their distances do, and ties go to the lower index whatever order candidates come in.
    """

    def __init__(self, n: int, k: int) -> None:
        self.entries = np.full((n, k), _EMPTY, np.int64)  # farthest first

    @property
    def index(self) -> Ints:
        return self.entries.view(np.int32)[:, -2::-2]

    @property
    def squared(self) -> Floats:
        return self.entries.view(np.float32)[:, ::-2]

    @property
    def farthest(self) -> Floats:
        """The squared distance to each query's last neighbour, also where its list is short."""
        return self.squared.max(axis=1, where=self.squared < np.inf, initial=0)

    def first(self, k: int) -> Neighbours:
        """Each query's k nearest, or all that it has."""
        fewer = Neighbours(0, 0)
        fewer.entries = self.entries[:, -k:].copy()
        return fewer


def nearest(
    queries: Searched, points: Searched, k: int, workers: Workers, own: Ints | None = None
) -> Neighbours:
    """The exact k nearest points to each query, leaving out point `own[i]` for query i."""
    found = Neighbours(queries.size, k)
    rows = all_rows(queries)
    left_out = np.full(queries.size, -1, np.int32) if own is None else own.astype(np.int32)
    # Dense rows are taken in blocks that stay in the cache while each tile passes over them.
    form = stored(points)
    block = max(2**20 // form.values.shape[1], 512) if isinstance(form, Dense) else form.size
    blocks = np.array_split(all_rows(points), -(-points.size // block))

    def search(start: int, stop: int) -> None:
        tile = new_tile(queries)
        for candidates in blocks:
            offer(queries, rows[start:stop], left_out, points, candidates, tile, found.entries)

    workers.over(queries.size, LANES * max(2**12 // points.size, 1) * 12, search)
    return found


def nearest_others(points: Searched, rows: Ints, k: int, workers: Workers) -> Neighbours:
    """The exact k nearest other points to each of the points `rows`."""
    return nearest(points.take(rows), points, k, workers, own=rows)


@kernel
def offer(
    queries: Searched, rows: Ints, own: Ints, points: Searched, candidates: Ints, tile: Floats,
    entries: Ints,
) -> None:  # fmt: skip
    """Offer candidates, none yet listed, to the queries `rows`; `own[i]` never enters i's."""
    scores = np.empty((_BATCH, LANES), np.float32)
    reach = np.empty(LANES, np.float32)
    score_bits = scores.view(np.int32)
    reach_bits = reach.view(np.int32)
    for first in range(0, len(rows), LANES):
        in_tile = rows[first : first + LANES]
        load_tile(queries, in_tile, tile)
        for begin in range(0, len(candidates), _BATCH):
            batch = candidates[begin : begin + _BATCH]
            score(points, tile, batch, scores)
            for c in range(len(batch)):
                # Seldom refreshed: reading a list just after writing it stalls the processor.
                if c % 32 == 0:
                    for lane in range(LANES):
                        spare = lane >= len(in_tile)
                        reach_bits[lane] = -1 if spare else entries[in_tile[lane], 0] >> 32
                hits = lanes_at_most(load(scores, c * LANES), load(reach, 0))
                while hits:
                    lane = first_lane(hits)
                    hits &= hits - 1
                    i = np.uint32(in_tile[lane])
                    if batch[c] != own[i]:
                        insert(entries[i], np.int64(score_bits[c, lane]) << 32 | batch[c])
        clear_tile(queries, in_tile, tile)


@inlined
def insert(entries: Ints, entry: int) -> None:
    """Put `entry` in its place and drop the farthest. Without branches, the loop vectorises."""
    for slot in range(len(entries) - 1):
        entries[slot] = max(min(entries[slot], entry), entries[slot + 1])
    entries[len(entries) - 1] = min(entries[len(entries) - 1], entry)
