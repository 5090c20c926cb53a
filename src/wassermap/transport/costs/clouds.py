"""Costs that are the distances between two clouds of points."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints, read_only
from wassermap.errors import InputError
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import (
    Shape,
    check_entries,
    item_index,
    place,
    real_array,
    without_repeats,
)
from wassermap.transport.costs.dense import HeldRows
from wassermap.transport.costs.distances import (
    Cloud,
    centre,
    check_metric,
    distances,
    for_cosine,
    pull_back,
    uses_products,
)
from wassermap.transport.costs.protocols import (
    CACHED_ENTRIES,
    AddItems,
    AddRows,
    CostGradient,
    Costs,
    Merge,
    PointPair,
)
from wassermap.transport.costs.row_blocks import Blocks, CostRows, in_smaller_blocks
from wassermap.transport.costs.tree_walks import METRIC_CODES

HELD_UP_TO = 2**25  # pairs of points; about 5,800 x 5,800
MOST_PAIRS = 10**11
MOST_TREE_DIMS = 8  # in more, a tree prunes too little
MOST_POINTS = 2**24
TREES_FROM = 2**21  # pairs, for the exact solver
_NEVER_THREADED = 2**16  # multiplications in a matrix product


class _ComputedRows(CostRows):
    is_held = False

    def __init__(self, x: Cloud, y: Cloud, metric: str, workers: Workers) -> None:
        self._x = x
        self._y = y
        self._metric = metric
        self.shape = (x.size, y.size)
        self.workers = workers
        # A block stays in the cache, unless matrix products need more rows to run at speed.
        self.block = max(CACHED_ENTRIES // y.size, 1, min(x.points.shape[-1] // 2, 64))

    def rows(self, part: slice, out: Floats | None = None) -> Floats:
        return read_only(distances(self._x.take(part), self._y, self._metric, out))

    def columns(self, chosen: Ints) -> CostRows:
        return _ComputedRows(self._y.take(chosen), self._x, self._metric, self.workers)


class PointCosts(Costs):
    def __init__(self, x: Any, y: Any, metric: str) -> None:
        check_metric(metric)
        x, y = checked_points(x, "x", metric), checked_points(y, "y", metric)
        check_same_space(x, y)
        self.shape = n, m = x.shape[-2], y.shape[-2]
        self._dims = x.shape[-1]
        if self._dims <= MOST_TREE_DIMS and max(n, m) > MOST_POINTS:
            raise InputError(
                f"{max(n, m):,} points are past the limit of {MOST_POINTS:,}. Use a subset."
            )
        if self._dims > MOST_TREE_DIMS and n * m > MOST_PAIRS:
            raise InputError(
                f"{n:,} x {m:,} points are past the limit of {MOST_PAIRS:,} pairs. Use a subset, "
                f"or at most {MOST_TREE_DIMS} coordinates."
            )
        self.input_batches = {"x": x.shape[:-2], "y": y.shape[:-2]}
        self.dtype = np.float64 if max(x.itemsize, y.itemsize) == 8 else np.float32
        self.is_held = n * m <= HELD_UP_TO
        self._given = [np.array(without_repeats(side, 2), np.float64, order="C") for side in (x, y)]
        self.metric = metric
        self._needs_centre = uses_products(x, metric)
        is_changed = self._needs_centre or metric == "cosine" or self.dtype != np.float64
        self.targets = without_repeats(y, 2).astype(self.dtype) if is_changed else self._given[1]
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
        self.is_shared = all(len(side) == 1 for side in self._sides)

    def is_structured(self, is_exact: bool) -> bool:
        if is_exact and self._dims == 1:
            return math.prod(self.shape) > TREES_FROM // 128
        is_large = math.prod(self.shape) > TREES_FROM if is_exact else not self.is_held
        return is_large and self._dims <= MOST_TREE_DIMS

    def structure(self, t: int) -> PointPair:
        x, y = self.clouds(t)
        return PointPair(x.points, y.points, METRIC_CODES[self.metric])

    def stack(self, items: Ints) -> tuple[Floats, Ints]:
        matrices = distances(*self.clouds(items[:1] if self.is_shared else items), self.metric)
        return read_only(matrices), np.arange(len(items)) * (not self.is_shared)

    def rows(self, t: int, workers: Workers, for_one_pass: bool) -> CostRows:
        computed = _ComputedRows(*self.clouds(t), self.metric, workers)
        if for_one_pass or not self.is_held:
            return computed
        matrix = np.empty(self.shape)
        n, m = self.shape
        workers.over(n, max(2**18 // m, 64), lambda i, j: computed.rows(slice(i, j), matrix[i:j]))
        return HeldRows(matrix, workers)

    def gradient(self, batch: Shape) -> CostGradient:
        return _PointGradient(self, math.prod(batch), self._given[0].shape[-1])

    def refuse(self) -> None:
        raise InputError("The distances between x and y overflow. Scale the points down.")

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


class _PointGradient(CostGradient):
    """Each item's gradient in its prepared points."""

    def __init__(self, costs: PointCosts, count: int, dims: int) -> None:
        self._costs = costs
        self.arrays = tuple(np.zeros((count, size, dims)) for size in costs.shape)

    def of_items(self, items: Ints, costs: Floats, add: AddItems) -> None:
        in_costs = np.zeros((len(items), *self._costs.shape))
        add(in_costs, np.arange(len(items)))
        x, y = (cloud.points for cloud in self._costs.clouds(items))
        in_x, in_y = self.arrays
        in_x[items], in_y[items] = pull_back(in_costs, costs, x, y, self._costs.metric)

    def of_rows(self, t: int, blocks: Blocks, add: AddRows) -> Merge:
        x, y = (cloud.points for cloud in self._costs.clouds(t))
        in_x, in_y = self.arrays
        own = np.zeros(y.shape)
        size = max(CACHED_ENTRIES // len(y), 1, min(x.shape[1], 64))
        for part, costs in in_smaller_blocks(blocks, size):
            in_costs = np.zeros(costs.shape)
            add(part, costs, in_costs)
            in_x[t, part], share = pull_back(in_costs, costs, x[part], y, self._costs.metric)
            own += share

        def merge() -> None:
            in_y[t] += own

        return merge


def check_same_space(x: Floats, y: Floats) -> None:
    if x.shape[-1] != y.shape[-1]:
        raise InputError(
            f"x and y must have equally many coordinates, but their shapes are {x.shape} "
            f"and {y.shape}. Each row is a point."
        )


def checked_points(given: Any, name: str, metric: str = "sqeuclidean") -> Floats:
    points = real_array(given, name)
    if not points.ndim or not points.shape[-1]:
        raise InputError(
            f"{name} must have the shape (..., points, coordinates), not {points.shape}."
        )
    if points.size and not -1e150 < float(points.min()) <= float(points.max()) < 1e150:
        is_valid = np.abs(points) < np.float64(1e150)
        check_entries(name, points, is_valid, "Coordinates must be numbers below 1e150.")
    points = points[:, None] if points.ndim == 1 else points
    if metric == "cosine" and not (has_direction := points.any(axis=-1)).all():
        zero = place(name, has_direction.shape, int(np.argmin(has_direction)))
        raise InputError(f"{zero} is all zeros, so it has no cosine distance to anything.")
    return points
