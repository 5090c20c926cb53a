"""Transport on a line, in closed form: the k-th quantile goes to the k-th quantile."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.runtime.threads import Workers, inlined, kernel
from wassermap.transport.problem.marginals import (
    check_marginals,
    has_tensor,
    item_index,
    place,
    real_array,
    without_repeats,
)

_CHUNK = 2**16  # points
SLIVER = 1e-3


def wasserstein_1d(
    x: Any, y: Any, a: Any = None, b: Any = None, *, p: float = 1, n_jobs: int | None = None
) -> Any:
    """The p-Wasserstein distance between points on a line: W_p itself, not its p-th power.

    x has the shape (..., n) and y (..., m), in any order. The weights a and b, of the same
    lengths, are uniform by default and must have equal sums. Leading dimensions are a batch, and
    broadcast. Two columns, of shapes (..., n, 1) and (..., m, 1), are n and m points. p is at
    least 1, and may be `inf`. PyTorch tensors give a tensor, differentiable in the positions and
    the weights.
    """
    p = np.inf if p == np.inf else as_number("p", p, 1)
    x, y, a, b = _without_column_axis(x, y, a, b)
    if has_tensor(x, y, a, b):
        from wassermap.transport.tensors.line_autograd import line_distance

        return line_distance(x, y, a, b, p, n_jobs)
    x, y = _positions(x, "x"), _positions(y, "y")
    dtype = np.float64 if max(x.itemsize, y.itemsize) == 8 else np.float32
    n, m, workers = x.shape[-1], y.shape[-1], Workers(n_jobs)
    w = check_marginals(a, b, n, m, {"x": x.shape[:-1], "y": y.shape[:-1]})
    sides = []
    for points, weights, shares, of_item in (x, a, w.a, w.of_a), (y, b, w.b, w.of_b):
        points = without_repeats(points, 1)
        ascending, order = _sorted(
            points.reshape(-1, points.shape[-1]), weights is not None, workers
        )
        sides += [ascending, order, item_index(points.shape[:-1], w.batch), shares, of_item]
    out = np.empty(len(w))
    chunk = max(_CHUNK // (n + m), 1)
    workers.over(len(w), chunk, _distances, *sides, float(p), w.rounding, out)
    out *= w.mass if p == 1 else w.mass ** (1 / p)
    return out.astype(dtype, copy=False).reshape(w.batch) if w.batch else dtype(out[0])


def _without_column_axis(x: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any, Any, Any]:
    """A column is one sample of values, not a batch of samples of one value each."""

    def shaped(given: Any, name: str) -> Any:
        return given if given is None or has_tensor(given) else real_array(given, name)

    def is_column(values: Any) -> bool:
        return values is not None and values.ndim > 1 and values.shape[-1] == 1 < values.shape[-2]

    x, y, a, b = map(shaped, (x, y, a, b), "xyab")
    if not (is_column(x) or is_column(y)) or x is None or y is None:
        return x, y, a, b
    if all(side.ndim > 1 and side.shape[-1] == 1 for side in (x, y)):
        a, b = (side[..., 0] if is_column(side) else side for side in (a, b))
        return x[..., 0], y[..., 0], a, b
    name, column, other = ("x", x, y) if is_column(x) else ("y", y, x)
    if other.ndim < column.ndim:
        raise InputError(
            f"{name} is a column, of shape {tuple(column.shape)}, and the other side is not. For "
            f"one sample of {column.shape[-2]} values pass {name}[..., 0]. For a batch of single "
            "points, give the other side as many dimensions, by [None]."
        )
    return x, y, a, b


def _positions(given: Any, name: str) -> Floats:
    points = real_array(given, name)
    if not points.ndim:
        raise InputError(f"{name} must be an array of positions, not one number.")
    if np.count_nonzero(usable := np.isfinite(points)) < points.size:
        flat = int(np.argmin(usable))
        raise InputError(
            f"{place(name, points.shape, flat)} is {points.flat[flat]}. Positions must be finite."
        )
    return points


def _sorted(rows: Floats, is_weighted: bool, workers: Workers) -> tuple[Floats, Ints]:
    """The rows in ascending order, and that order unless the weights are all alike."""
    ascending = np.array(rows, np.float64, order="C")
    order = np.empty(rows.shape if is_weighted else (0, 0), np.int64)

    def sort(start: int, stop: int) -> None:
        part = ascending[start:stop]
        if is_weighted:
            order[start:stop] = part.argsort()
        part.sort()  # faster than following the order

    workers.over(len(rows), max(_CHUNK // rows.shape[1], 1), sort)
    return ascending, order


@inlined
def _accumulate(shares: Floats, order: Ints, row: int, out: Floats) -> None:
    """The distribution function at each sorted point. Integer sums let no rounding build up."""
    running = np.int64(0)
    for i in range(len(out)):
        if len(order):
            running += np.int64(shares[order[row, i]] * 2.0**62)
            out[i] = running
        else:
            out[i] = i + 1
    last = out[len(out) - 1]
    for i in range(len(out)):
        out[i] /= last


@kernel
def _distances(
    start: int, stop: int, x: Floats, x_order: Ints, of_x: Ints, a: Floats, of_a: Ints, y: Floats,
    y_order: Ints, of_y: Ints, b: Floats, of_b: Ints, p: float, rounding: float, out: Floats,
) -> None:  # fmt: skip
    n, m = x.shape[1], y.shape[1]
    below_x, below_y, pieces = np.empty(n), np.empty(m), np.empty((2, n + m))
    for t in range(start, stop):
        _accumulate(a[of_a[t]], x_order, of_x[t], below_x)
        _accumulate(b[of_b[t]], y_order, of_y[t], below_y)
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
    masses, gaps = pieces[0], pieces[1]
    i = j = count = np.uint64(0)
    done = widest = since_x = since_y = 0.0
    while i < len(x) and j < len(y):
        own, other = below_x[i], below_y[j]
        mass, done = min(own, other) - done, min(own, other)
        sliver = min(rounding * done, SLIVER * min(own - since_x, other - since_y))
        gap = abs(x[i] - y[j]) if mass > sliver else 0.0
        since_x, since_y = own if own <= other else since_x, other if other <= own else since_y
        masses[count], gaps[count], widest = mass, gap, max(widest, gap)
        i, j, count = i + np.uint64(own <= other), j + np.uint64(other <= own), count + np.uint64(1)
    if p == np.inf or widest == 0:
        return widest
    power, inverse = 0.0, 1 / widest  # powers of the gaps themselves could overflow
    for at in range(count):
        gap = gaps[at] * inverse
        power += masses[at] * (gap if p == 1 else gap * gap if p == 2 else gap**p)
    return widest * power ** (1 / p)
