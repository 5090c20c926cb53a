"""Where the costs of a batch come from: given matrices, or distances between points."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np

from wassermap.arrays import Floats, Ints, read_only
from wassermap.errors import InputError
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.distances import (
    Cloud,
    centre,
    check_metric,
    distances,
    for_cosine,
    uses_products,
)
from wassermap.transport.costs.row_blocks import CostRows
from wassermap.transport.problem.marginals import (
    Shape,
    item_index,
    place,
    real_array,
    without_repeats,
)

HELD_UP_TO = 2**25  # pairs of points; about 5,800 x 5,800
MOST_PAIRS = 10**11
_NEVER_THREADED = 2**16  # multiplications in a matrix product


class Costs(Protocol):
    shape: tuple[int, int]
    dtype: Any  # of the results
    is_held: bool  # whether an item's matrix may exist as a whole
    input_batches: dict[str, Shape]

    @property
    def are_mutual(self) -> bool:
        """Whether the costs are known to be those between a cloud and itself."""

    def arrange(self, batch: Shape) -> None:
        """Learn the shape of the whole batch."""

    def stack(self, items: Ints) -> tuple[Floats, Ints]:
        """Matrices, and which of them each item has."""

    def single(self, t: int, workers: Workers) -> CostRows:
        """One item's costs, for many passes."""

    def streamed(self, t: int) -> CostRows:
        """One item's costs, for one pass."""

    def flaw(self) -> InputError:
        """The error for costs that hold NaN or minus infinity."""

    def detach(self) -> bool:
        """Keep a copy of the input where that is cheaper than the plans; whether it did."""

    def reproducible(self) -> AbstractContextManager[None]:
        """A context in which the costs do not depend on the thread count."""


class HeldRows:
    is_held = True

    def __init__(self, matrix: Floats) -> None:
        self._matrix = read_only(np.ascontiguousarray(matrix))
        self.shape, self.block = (matrix.shape[0], matrix.shape[1]), len(matrix)

    def rows(self, part: slice) -> Floats:
        return self._matrix[part]

    def columns(self, chosen: Ints) -> CostRows:
        return HeldRows(self._matrix.T[chosen])


class MatrixCosts:
    is_held, are_mutual = True, False

    def __init__(self, given: Any) -> None:
        matrices = real_array(given, "M")
        if matrices.ndim < 2:
            raise InputError(
                f"M must have the shape (..., n, m), not {matrices.shape}. "
                "The costs come first: solve(M, a, b)."
            )
        self.input_batches = {"M": matrices.shape[:-2]}
        self.shape = (matrices.shape[-2], matrices.shape[-1])
        self.dtype = np.float64 if matrices.itemsize == 8 else np.float32
        self._given: Floats = np.ascontiguousarray(without_repeats(matrices, 2), self.dtype)

    def arrange(self, batch: Shape) -> None:
        self._of_item = item_index(self._given.shape[:-2], batch)
        self._matrices = read_only(self._given.reshape(-1, *self.shape))

    def stack(self, items: Ints) -> tuple[Floats, Ints]:
        return self._matrices, self._of_item[items]

    def single(self, t: int, workers: Workers) -> CostRows:
        return self.streamed(t)

    def streamed(self, t: int) -> CostRows:
        return HeldRows(self._matrices[self._of_item[t]])

    def flaw(self) -> InputError:
        flat = int(np.argmin(self._given > -np.inf))
        return InputError(
            f"{place('M', self._given.shape, flat)} is {self._given.flat[flat]}. "
            "Costs must be numbers, or inf to forbid a pair."
        )

    def detach(self) -> bool:
        is_shared = len(self._matrices) < len(self._of_item)
        if is_shared:
            self._given = self._given.copy()
            self._matrices = read_only(self._given.reshape(self._matrices.shape))
        return is_shared

    def reproducible(self) -> AbstractContextManager[None]:
        return nullcontext()


class _ComputedRows:
    is_held = False

    def __init__(self, x: Cloud, y: Cloud, metric: str) -> None:
        self._x, self._y, self._metric = x, y, metric
        self.shape = (x.size, y.size)
        # A block stays in the cache, unless matrix products need more rows to run at speed.
        self.block = max(2**16 // y.size, 1, min(x.points.shape[-1] // 2, 64))

    def rows(self, part: slice, out: Floats | None = None) -> Floats:
        return read_only(distances(self._x.take(part), self._y, self._metric, out))

    def columns(self, chosen: Ints) -> CostRows:
        return _ComputedRows(self._y.take(chosen), self._x, self._metric)


class PointCosts:
    def __init__(self, x: Any, y: Any, metric: str) -> None:
        check_metric(metric)
        x, y = _points(x, "x", metric), _points(y, "y", metric)
        if x.shape[-1] != y.shape[-1]:
            raise InputError(
                f"x and y must have equally many coordinates, but their shapes are {x.shape} "
                f"and {y.shape}. Each row is a point."
            )
        self.shape = n, m = x.shape[-2], y.shape[-2]
        if n * m > MOST_PAIRS:
            raise InputError(
                f"{n:,} x {m:,} points are past the limit of {MOST_PAIRS:,} pairs. Use a subset."
            )
        self.input_batches = {"x": x.shape[:-2], "y": y.shape[:-2]}
        self.dtype = np.float64 if max(x.itemsize, y.itemsize) == 8 else np.float32
        self.is_held = n * m <= HELD_UP_TO
        self._given = [np.array(without_repeats(side, 2), np.float64, order="C") for side in (x, y)]
        self.metric, self._needs_centre = metric, uses_products(x, metric)
        for side in self._given if metric == "cosine" else ():
            for_cosine(side)
        if self._needs_centre and len({side.shape[:-2] for side in self._given}) == 1:
            centre(*self._given)
            self._needs_centre = False

    @property
    def are_mutual(self) -> bool:
        return np.array_equal(self._given[0], self._given[1])

    def arrange(self, batch: Shape) -> None:
        self._of_item = [item_index(side.shape[:-2], batch) for side in self._given]
        self._sides = [side.reshape(-1, *side.shape[-2:]) for side in self._given]

    def stack(self, items: Ints) -> tuple[Floats, Ints]:
        is_shared = all(len(side) == 1 for side in self._sides)
        matrices = distances(*self.clouds(items[:1] if is_shared else items), self.metric)
        return read_only(matrices), np.arange(len(items)) * (not is_shared)

    def single(self, t: int, workers: Workers) -> CostRows:
        computed = self.streamed(t)
        if not self.is_held:
            return computed
        matrix = np.empty(self.shape)
        n, m = self.shape
        workers.over(n, max(2**18 // m, 64), lambda i, j: computed.rows(slice(i, j), matrix[i:j]))
        return HeldRows(matrix)

    def streamed(self, t: int) -> _ComputedRows:
        return _ComputedRows(*self.clouds(t), self.metric)

    def flaw(self) -> InputError:
        return InputError("The distances between x and y overflow. Scale the points down.")

    def detach(self) -> bool:
        return True

    def reproducible(self) -> AbstractContextManager[None]:
        points = self._given[0]
        is_threaded = math.prod(self.shape) * points.shape[-1] > _NEVER_THREADED
        is_at_risk = is_threaded and uses_products(points, self.metric)
        return single_blas_thread() if is_at_risk else nullcontext()

    def clouds(self, items: Ints | int) -> tuple[Cloud, Cloud]:
        """These items' points, as `distances` takes them."""
        x, y = (
            side if len(side) == 1 == np.size(items) == np.ndim(items) else side[index[items]]
            for side, index in zip(self._sides, self._of_item, strict=True)
        )
        if self._needs_centre:
            centre(x := x.copy(), y := y.copy())
        return Cloud(x), Cloud(y)


def _points(given: Any, name: str, metric: str) -> Floats:
    points = real_array(given, name)
    if not points.ndim or not points.shape[-1]:
        raise InputError(
            f"{name} must have the shape (..., points, coordinates), not {points.shape}."
        )
    if points.size and not -1e150 < float(points.min()) <= float(points.max()) < 1e150:
        flat = int(np.argmin(np.abs(points) < np.float64(1e150)))
        raise InputError(
            f"{place(name, points.shape, flat)} is {points.flat[flat]}. "
            "Coordinates must be numbers below 1e150."
        )
    points = points[:, None] if points.ndim == 1 else points
    if metric == "cosine" and not (has_direction := points.any(axis=-1)).all():
        zero = place(name, has_direction.shape, int(np.argmin(has_direction)))
        raise InputError(f"{zero} is all zeros, so it has no cosine distance to anything.")
    return points
