"""Samples in the three forms that a map accepts, and the squared distances between them.

Kernels load sixteen queries into a tile, one per lane, and score candidates against it. Each form
says how, so every search and count is written once. Distances are sums of squared differences:
expanding the square would lose close neighbours to cancellation in float32.

A fourth form, `Histograms`, is too dear for tiles. `rescoring` searches it by way of a proxy.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from scipy import sparse

from wassermap.arrays import Floats, Ints, aligned_zeros
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.runtime.compiler import HELPER_OPTIONS, inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    Depth,
    busy_depth,
    entries,
    full,
    is_less,
    lane_numbers,
    load,
    maximum,
    store,
)
from wassermap.runtime.threads import Workers

_AT_ONCE = busy_depth()  # candidates


class Dense(NamedTuple):
    values: Floats

    @property
    def size(self) -> int:
        return len(self.values)

    def take(self, rows: Ints) -> "Dense":
        return Dense(self.values.take(rows, axis=0))


class Sparse(NamedTuple):
    """CSR rows at squared distance |x - y|^2 - (level_x - level_y)^2.

    `level` is a row's component along (1, ..., 1). Taking it out of the distance centres the rows,
    as correlation needs, without making them dense.
    """

    values: Floats
    columns: Ints
    starts: Ints
    level: Floats
    width: int

    @classmethod
    def of(cls, matrix: sparse.csr_array, level: Floats) -> "Sparse":
        columns = matrix.indices.astype(np.int32)
        starts = matrix.indptr.astype(np.int64)
        return cls(matrix.data, columns, starts, level, matrix.shape[1])

    @property
    def size(self) -> int:
        return len(self.level)

    @property
    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array((self.values, self.columns, self.starts), (self.size, self.width))

    def take(self, rows: Ints) -> "Sparse":
        return Sparse.of(self.matrix[rows], self.level[rows])


class Precomputed(NamedTuple):
    """Sample i has row `rows[i]` of a table of squared distances, and that column if fitted."""

    values: Floats
    rows: Ints

    @classmethod
    def of(cls, table: Floats) -> "Precomputed":
        return cls(np.ascontiguousarray(table, np.float32), np.arange(len(table)))

    @property
    def size(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> "Precomputed":
        return Precomputed(self.values, self.rows[rows])


Points = Dense | Sparse | Precomputed | Histograms


class Discounted(NamedTuple):
    """Points at the squared distance d^2 - f_i - f_j, for the searches among themselves."""

    plain: Points
    f: Floats

    @property
    def size(self) -> int:
        return len(self.f)

    def take(self, rows: Ints) -> "Discounted":
        return Discounted(self.plain.take(rows), self.f[rows])


Searched = Points | Discounted


def plain(points: Searched) -> Points:
    return points.plain if isinstance(points, Discounted) else points


def new_tile(queries: Searched) -> Floats:
    """An empty tile. Three more rows hold a sparse query's level and squared length, and f."""
    queries = plain(queries)
    width = queries.width if isinstance(queries, Sparse) else queries.values.shape[1]
    return aligned_zeros(width + 3, LANES)


def load_tile(queries: Searched, rows: Ints, tile: Floats) -> None:
    """Put up to sixteen queries in the tile's first lanes."""


def clear_tile(queries: Searched, rows: Ints, tile: Floats) -> None:
    """Undo `load_tile`, as far as the next one needs."""


def score(points: Searched, tile: Floats, candidates: Ints, out: Floats) -> None:
    """Set `out[c]` to the squared distances from the tile's queries to point `candidates[c]`."""


def _load_dense(queries: Any, rows: Ints, tile: Floats) -> None:
    for lane, row in enumerate(rows):
        for feature in range(queries.values.shape[1]):
            tile[feature, lane] = queries.values[row, feature]


@inlined
def _score_some(
    x: Floats, tile: Floats, candidates: Ints, c: int, out: Floats, depth: Depth
) -> None:
    """Score the candidates from c on, one at each level. They share each load of the tile."""
    sums = full(0, depth)
    for feature in range(x.shape[1]):
        gaps = load(tile, feature * LANES) - entries(x, candidates, c, feature, depth)
        sums += gaps * gaps
    store(out, c * LANES, sums)


def _score_dense(points: Any, tile: Floats, candidates: Ints, out: Floats) -> None:
    last = len(candidates) - len(_AT_ONCE)
    if last < 0:
        for c in range(len(candidates)):
            _score_some(points.values, tile, candidates, c, out, (0,))
    else:
        for c in range(0, len(candidates), len(_AT_ONCE)):
            _score_some(points.values, tile, candidates, min(c, last), out, _AT_ONCE)


def _load_sparse(queries: Any, rows: Ints, tile: Floats) -> None:
    lengths = full(0)  # summed as `_score_sparse` does, so that equal rows cancel exactly
    for lane, row in enumerate(rows):
        own_lane = is_less(lane_numbers(), lane + 1) - is_less(lane_numbers(), lane)
        for entry in range(queries.starts[row], queries.starts[row + 1]):
            tile[queries.columns[entry], lane] = queries.values[entry]
            query = own_lane * queries.values[entry]
            lengths += query * query
        tile[queries.width, lane] = queries.level[row]
    store(tile, (queries.width + 1) * LANES, lengths)


def _clear_sparse(queries: Any, rows: Ints, tile: Floats) -> None:
    for row in rows:
        for entry in range(queries.starts[row], queries.starts[row + 1]):
            store(tile, queries.columns[entry] * LANES, full(0))


def _score_sparse(points: Any, tile: Floats, candidates: Ints, out: Floats) -> None:
    level = load(tile, points.width * LANES)
    length = load(tile, (points.width + 1) * LANES)
    for c, j in enumerate(candidates):
        gaps = shared = full(0)
        for entry in range(points.starts[j], points.starts[j + 1]):
            query = load(tile, points.columns[entry] * LANES)
            gap = query - points.values[entry]
            gaps = gaps + gap * gap
            shared = shared + query * query
        shift = level - points.level[j]
        store(out, c * LANES, maximum(gaps + (length - shared) - shift * shift, 0))


def _load_precomputed(queries: Any, rows: Ints, tile: Floats) -> None:
    for lane, row in enumerate(rows):
        for column in range(queries.values.shape[1]):
            tile[column, lane] = queries.values[queries.rows[row], column]


def _score_precomputed(points: Any, tile: Floats, candidates: Ints, out: Floats) -> None:
    for c, j in enumerate(candidates):
        store(out, c * LANES, load(tile, points.rows[j] * LANES))


def _load_discounted(queries: Any, rows: Ints, tile: Floats) -> None:
    load_tile(queries.plain, rows, tile)
    for lane, row in enumerate(rows):
        tile[-1, lane] = queries.f[row]


def _clear_discounted(queries: Any, rows: Ints, tile: Floats) -> None:
    clear_tile(queries.plain, rows, tile)


def _score_discounted(points: Any, tile: Floats, candidates: Ints, out: Floats) -> None:
    score(points.plain, tile, candidates, out)
    own = load(tile, tile.size - LANES)
    for c, j in enumerate(candidates):
        store(out, c * LANES, maximum(load(out, c * LANES) - own - points.f[j], 0))


def _leave_tile(queries: Any, rows: Ints, tile: Floats) -> None:
    pass


def _by_form(function: Any, *for_each: Any) -> None:
    bodies = dict(zip((Dense, Sparse, Precomputed, Discounted), for_each, strict=True))
    choose = lambda points, *rest: bodies[points.instance_class]  # noqa: E731
    overload(function, jit_options=HELPER_OPTIONS, strict=False)(choose)


_by_form(load_tile, _load_dense, _load_sparse, _load_precomputed, _load_discounted)
_by_form(clear_tile, _leave_tile, _clear_sparse, _leave_tile, _clear_discounted)
_by_form(score, _score_dense, _score_sparse, _score_precomputed, _score_discounted)


@kernel
def _fill_table(
    queries: Points, rows: Ints, points: Points, columns: Ints, tile: Floats, out: Floats
) -> None:
    scores = np.empty((len(columns), LANES), np.float32)
    for first in range(0, len(rows), LANES):
        in_tile = rows[first : first + LANES]
        load_tile(queries, in_tile, tile)
        score(points, tile, columns, scores)
        clear_tile(queries, in_tile, tile)
        for lane in range(len(in_tile)):
            for c in range(len(columns)):
                out[first + lane, c] = scores[c, lane]


@kernel
def _fill_chosen(
    queries: Points, rows: Ints, points: Points, chosen: Ints, tile: Floats, out: Floats
) -> None:
    scores = np.empty((chosen.shape[1], LANES), np.float32)
    for at in range(len(rows)):
        load_tile(queries, rows[at : at + 1], tile)
        score(points, tile, chosen[at], scores)
        clear_tile(queries, rows[at : at + 1], tile)
        for c in range(chosen.shape[1]):
            out[at, c] = scores[c, 0]


def all_rows(points: Searched) -> Ints:
    return np.arange(points.size, dtype=np.int32)


def squared_distances(queries: Points, points: Points, workers: Workers) -> Floats:
    """The table of squared distances, one row per query."""
    if isinstance(queries, Histograms) and isinstance(points, Histograms):
        return queries.squared_table(points, workers)
    out = np.empty((queries.size, points.size), np.float32)
    rows = all_rows(queries)

    def fill(start: int, stop: int) -> None:
        tile = new_tile(queries)
        _fill_table(queries, rows[start:stop], points, all_rows(points), tile, out[start:stop])

    workers.over(len(rows), 8 * LANES, fill)
    return out


def squared_to_chosen(points: Points, rows: Ints, chosen: Ints, workers: Workers) -> Floats:
    """The squared distances from point `rows[i]` to the points `chosen[i]`."""
    if isinstance(points, Histograms):
        return points.squared_pairs(rows, points, chosen, workers)
    out = np.empty(chosen.shape, np.float32)
    chosen = np.ascontiguousarray(chosen, np.int32)

    def fill(start: int, stop: int) -> None:
        part = slice(start, stop)
        _fill_chosen(points, rows[part], points, chosen[part], new_tile(points), out[part])

    workers.over(len(rows), 1024, fill)
    return out
