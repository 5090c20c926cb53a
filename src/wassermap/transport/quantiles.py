"""Transport on a line, in closed form: the k-th quantile goes to the k-th quantile."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import (
    check_entries,
    item_index,
    real_array,
    without_repeats,
)
from wassermap.transport.problem.marginals import check_marginals

_CHUNK = 2**16  # points
SLIVER = 1e-3


def line_distance(x: Any, y: Any, a: Any, b: Any, p: float, n_jobs: int | None) -> Any:
    """`wasserstein_1d` of arrays."""
    x, y = _positions(x, "x"), _positions(y, "y")
    dtype = np.float64 if max(x.itemsize, y.itemsize) == 8 else np.float32
    n = x.shape[-1]
    m = y.shape[-1]
    workers = Workers(n_jobs)
    marginals, batch = check_marginals(a, b, n, m, {"x": x.shape[:-1], "y": y.shape[:-1]})
    sides = []
    for points, weights, shares, of_item in (
        (x, a, marginals.a, marginals.of_a),
        (y, b, marginals.b, marginals.of_b),
    ):
        points = without_repeats(points, 1)
        ascending, order = _sorted(
            points.reshape(-1, points.shape[-1]), weights is not None, workers
        )
        sides += [ascending, order, item_index(points.shape[:-1], batch), shares, of_item]
    out = np.empty(len(marginals.mass))
    chunk = max(_CHUNK // (n + m), 1)
    workers.over(len(out), chunk, sorted_distances, *sides, float(p), marginals.rounding, out)
    out *= marginals.mass if p == 1 else marginals.mass ** (1 / p)
    return out.astype(dtype, copy=False).reshape(batch) if batch else dtype(out[0])


def _positions(given: Any, name: str) -> Floats:
    points = real_array(given, name)
    if not points.ndim:
        raise InputError(f"{name} must be an array of positions, not one number.")
    check_entries(name, points, np.isfinite(points), "Positions must be finite.")
    return points


def _sorted(rows: Floats, is_weighted: bool, workers: Workers) -> tuple[Floats, Ints]:
    ascending = np.empty(rows.shape)
    order = np.empty(rows.shape if is_weighted else (0, 0), np.int64)

    def sort(start: int, stop: int) -> None:
        ascending[start:stop], order[start:stop] = sort_rows(rows[start:stop].copy(), is_weighted)

    workers.over(len(rows), max(_CHUNK // rows.shape[1], 1), sort)
    return ascending, order


def sort_rows(rows: Floats, is_weighted: bool) -> tuple[Floats, Ints]:
    """The rows in ascending order, and that order if it `is_weighted`. `rows` may be changed.

    NumPy sorts several times faster than it finds an order. So each value carries its place in its
    last bits, and the few neighbours that this swaps are put right afterwards.
    """
    if not is_weighted:
        rows.sort()
        return rows.astype(np.float64, copy=False), np.empty((0, 0), np.int64)
    rows = np.ascontiguousarray(rows, np.float64)
    mask = (1 << rows.shape[1].bit_length()) - 1
    keys = np.empty(rows.shape)
    _tag(rows.view(np.int64), mask, keys.view(np.int64))
    keys.sort()
    order = np.empty(rows.shape, np.int64)
    if not _follow_tags(rows, keys.view(np.int64), mask, keys, order):
        order = rows.argsort()
        keys = np.take_along_axis(rows, order, 1)
    return keys, order


@kernel
def _tag(bits: Ints, mask: int, keys: Ints) -> None:
    for row in range(len(bits)):
        for i in range(bits.shape[1]):
            own = bits[row, i]
            # A tag alone would be subnormal, which a process may be set to read as zero.
            own = own if own & (0x7FF << 52) else 1 << 52
            keys[row, i] = own & ~mask | i


@kernel
def _follow_tags(rows: Floats, keys: Ints, mask: int, ascending: Floats, order: Ints) -> bool:
    """Returns False if so many values differ only in those bits that this is no short cut."""
    for row in range(len(rows)):
        values, places = ascending[row], order[row]
        for i in range(len(places)):
            places[i] = keys[row, i] & mask
        for i in range(len(places)):
            values[i] = rows[row, places[i]]
        patience = 4 * len(places)
        for i in range(1, len(places)):
            while i and values[i] < values[i - 1]:
                values[i], values[i - 1] = values[i - 1], values[i]
                places[i], places[i - 1] = places[i - 1], places[i]
                i -= 1
                patience -= 1
            if patience < 0:
                return False
    return True


@inlined
def accumulate(shares: Floats) -> None:
    """Turn shares into their distribution function. Integer sums let no rounding build up."""
    running = np.int64(0)
    for i in range(len(shares)):
        running += np.int64(shares[i] * 2.0**62)
        shares[i] = running
    for i in range(len(shares)):
        shares[i] /= running


@inlined
def _distribution(shares: Floats, order: Ints, row: int, out: Floats) -> None:
    """At each sorted point. Without an order, the shares are all alike."""
    for i in range(len(out)):
        out[i] = shares[order[row, i]] if len(order) else (i + 1) / len(out)
    if len(order):
        accumulate(out)


@kernel
def sorted_distances(
    start: int, stop: int, x: Floats, x_order: Ints, of_x: Ints, a: Floats, of_a: Ints, y: Floats,
    y_order: Ints, of_y: Ints, b: Floats, of_b: Ints, p: float, rounding: float, out: Floats,
) -> None:  # fmt: skip
    n, m = x.shape[1], y.shape[1]
    below_x = np.empty(n)
    below_y = np.empty(m)
    pieces = np.empty((2, n + m))
    for t in range(start, stop):
        _distribution(a[of_a[t]], x_order, of_x[t], below_x)
        _distribution(b[of_b[t]], y_order, of_y[t], below_y)
        out[t] = quantile_distance(x[of_x[t]], below_x, y[of_y[t]], below_y, p, rounding, pieces)


@kernel
def quantile_distance(
    x: Floats,
    below_x: Floats,
    y: Floats,
    below_y: Floats,
    p: float,
    rounding: float,
    pieces: Floats,
) -> float:
    """W_p from ascending points and the distribution functions at them. `pieces` is scratch.

    A piece below `rounding` that is also a sliver of both its points' weights is where two steps
    that should coincide do not. It is left out, since under a large p it would decide the distance.
    """
    masses = pieces[0]
    gaps = pieces[1]
    i = j = count = np.uint64(0)
    done = widest = since_x = since_y = 0.0
    while i < len(x) and j < len(y):
        own, other = below_x[i], below_y[j]
        mass = min(own, other) - done
        done = min(own, other)
        sliver = min(rounding * done, SLIVER * min(own - since_x, other - since_y))
        gap = abs(x[i] - y[j]) if mass > sliver else 0.0
        since_x, since_y = own if own <= other else since_x, other if other <= own else since_y
        masses[count] = mass
        gaps[count] = gap
        widest = max(widest, gap)
        i = i + np.uint64(own <= other)
        j = j + np.uint64(other <= own)
        count = count + np.uint64(1)
    if p == np.inf or widest == 0:
        return widest
    power = 0.0
    inverse = 1 / widest  # powers of the gaps themselves could overflow
    for at in range(count):
        gap = gaps[at] * inverse
        power += masses[at] * (gap if p == 1 else gap * gap if p == 2 else gap**p)
    return widest * power ** (1 / p)
