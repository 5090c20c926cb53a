"""Squared distances between points.

Kernels load sixteen queries into a tile, one per lane, and score candidates against it. Each form
says how, so every search and count is written once. Distances are sums over differences:
expanding a square would lose close neighbours to cancellation in float32.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from wassermap.arrays import Floats, Ints, aligned_zeros
from wassermap.errors import InputError
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import (
    Absolute,
    Called,
    Dense,
    Discounted,
    Points,
    Precomputed,
    Searched,
    Sparse,
    all_rows,
    stored,
)
from wassermap.maps.metrics.unit_scale import FARTHEST
from wassermap.runtime.compiler import HELPER_OPTIONS, inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    Depth,
    absolute,
    busy_depth,
    entries,
    full,
    is_less,
    lane_numbers,
    load,
    maximum,
    minimum,
    store,
)
from wassermap.runtime.threads import Workers

_AT_ONCE = busy_depth()  # candidates


def new_tile(queries: Searched) -> Floats:
    """An empty tile. Three more rows hold a query's level, its size, and f."""
    queries = stored(queries)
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
def _sum_some(
    x: Floats, cap: float | None, tile: Floats, candidates: Ints, c: int, out: Floats, depth: Depth
) -> None:
    """Sum for the candidates from c on, one at each level. They share each load of the tile."""
    sums = full(0, depth)
    for feature in range(x.shape[1]):
        gaps = load(tile, feature * LANES) - entries(x, candidates, c, feature, depth)
        if cap is None:  # settled when it is compiled
            sums += gaps * gaps
        else:
            sums += minimum(absolute(gaps), cap)
    store(out, c * LANES, sums)


def _sum_dense_gaps(rows: Any, cap: Any, tile: Floats, candidates: Ints, out: Floats) -> None:
    """Without a cap, their squares."""
    last = len(candidates) - len(_AT_ONCE)
    if last < 0:
        for c in range(len(candidates)):
            _sum_some(rows.values, cap, tile, candidates, c, out, (0,))
    else:
        for c in range(0, len(candidates), len(_AT_ONCE)):
            _sum_some(rows.values, cap, tile, candidates, min(c, last), out, _AT_ONCE)


def _score_dense(points: Any, tile: Floats, candidates: Ints, out: Floats) -> None:
    _sum_gaps(points, None, tile, candidates, out)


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


def _load_absolute(queries: Any, rows: Ints, tile: Floats) -> None:
    load_tile(queries.rows, rows, tile)
    for lane, row in enumerate(rows):
        tile[-2, lane] = queries.sizes[row]


def _clear_absolute(queries: Any, rows: Ints, tile: Floats) -> None:
    clear_tile(queries.rows, rows, tile)


def _score_absolute(points: Any, tile: Floats, candidates: Ints, out: Floats) -> None:
    _sum_gaps(points.rows, points.cap, tile, candidates, out)
    sizes = load(tile, tile.size - 2 * LANES)
    for c, j in enumerate(candidates):
        distance = load(out, c * LANES)
        if points.is_jaccard:
            distance = 2 * distance / maximum(distance + sizes + points.sizes[j], 1)
        store(out, c * LANES, distance * distance)


def _sum_gaps(
    rows: Dense | Sparse, cap: float | None, tile: Floats, candidates: Ints, out: Floats
) -> None:
    """As `score`, for sum min(|x - y|, cap)."""


def _sum_sparse_gaps(rows: Any, cap: float, tile: Floats, candidates: Ints, out: Floats) -> None:
    sizes = load(tile, tile.size - 2 * LANES)
    for c, j in enumerate(candidates):
        gaps = shared = full(0)
        for entry in range(rows.starts[j], rows.starts[j + 1]):
            query = load(tile, rows.columns[entry] * LANES)
            gaps = gaps + minimum(absolute(query - rows.values[entry]), cap)
            shared = shared + minimum(absolute(query), cap)
        store(out, c * LANES, maximum(gaps + (sizes - shared), 0))


def _load_called(queries: Any, rows: Ints, tile: Floats) -> None:
    """Here each query keeps its values together."""
    width = queries.rows.values.shape[1]
    for lane, row in enumerate(rows):
        for feature in range(width):
            tile.flat[lane * width + feature] = queries.rows.values[row, feature]
    tile[-2, 0] = len(rows)


def _score_called(points: Any, tile: Floats, candidates: Ints, out: Floats) -> None:
    x = points.rows.values
    width = x.shape[1]
    for c, j in enumerate(candidates):
        store(out, c * LANES, full(0))
        for lane in range(int(tile[-2, 0])):
            query = tile.ctypes.data + np.uint64(4 * lane * width)
            distance = _call(points.address, query, x[j].ctypes.data, width)
            if not distance >= 0:
                raise InputError(
                    "The metric's function failed on two rows, or gave NaN or a negative distance. "
                    "Look at how it treats rows that are all zero, or equal."
                )
            out[c, lane] = min(distance * points.factor, FARTHEST) ** 2


def _by_address(_: Any, address: Any, first: Any, second: Any, width: Any) -> Any:
    """Call by address: a function in a kernel's type would have it compiled in every process."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [arg.type for arg in args[1:]])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.float64(types.intp, types.uintp, types.uintp, types.intp), emit


_call: Any = intrinsic(_by_address)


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


_FORMS = {
    Dense: (_load_dense, _leave_tile, _score_dense, _sum_dense_gaps),
    Sparse: (_load_sparse, _clear_sparse, _score_sparse, _sum_sparse_gaps),
    Precomputed: (_load_precomputed, _leave_tile, _score_precomputed),
    Absolute: (_load_absolute, _clear_absolute, _score_absolute),
    Called: (_load_called, _leave_tile, _score_called),
    Discounted: (_load_discounted, _clear_discounted, _score_discounted),
}


def _by_form(at: int) -> Any:
    return lambda points, *rest: _FORMS[points.instance_class][at]


_function: Any
for _at, _function in enumerate((load_tile, clear_tile, score, _sum_gaps)):
    overload(_function, jit_options=HELPER_OPTIONS, strict=False)(_by_form(_at))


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
