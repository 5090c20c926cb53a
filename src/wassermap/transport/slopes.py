"""Where a gradient in the costs goes: into the given matrices, or on to the points."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.clouds import PointCosts
from wassermap.transport.costs.row_blocks import Blocks, each_share
from wassermap.transport.problem.batch import Batch
from wassermap.transport.problem.marginals import Shape, item_index

# Runs on the calling thread, in order, so that sums do not depend on the thread count.
Merge = Callable[[], None]
AddTo = Callable[[Floats, Ints], None]  # adds each item's slopes to its slot of a stack
AddRows = Callable[[slice, Floats, Floats], None]  # adds these rows' slopes, given their costs

_BLOCK = 2**16  # entries that stay in the cache


def pull_back(slopes: Any, costs: Any, x: Any, y: Any, metric: str) -> tuple[Any, Any]:
    """The gradients in two clouds, from those in their distances. Takes arrays or tensors.

    Cosine distance is the squared distance of prepared points. Where a distance has a kink, its
    slope is taken as zero.
    """
    if metric == "cityblock":
        in_x, in_y = x * 0, y * 0
        for axis in range(x.shape[-1]):
            own, other = x[..., axis, None], y[..., None, :, axis]
            signed = slopes * (own > other) - slopes * (own < other)
            in_x[..., axis], in_y[..., axis] = signed.sum(-1), -signed.sum(-2)
        return in_x, in_y
    factor = 2
    if metric == "euclidean":
        slopes, factor = slopes * (costs > 0) / (costs + (costs == 0)), 1
    in_x = slopes.sum(-1)[..., None] * x - slopes @ y
    in_y = slopes.sum(-2)[..., None] * y - slopes.mT @ x
    return factor * in_x, factor * in_y


def _nothing() -> None:
    pass


class NoSlopes:
    """For costs that need no gradient."""

    def of_items(self, items: Ints, costs: Floats, add_to: AddTo) -> Merge:
        """Collect the slopes of some small items."""
        add_to(np.empty((0, 0, 0), costs.dtype), items)
        return _nothing

    def of_rows(self, t: int, blocks: Blocks, add_rows: AddRows) -> Merge:
        """Collect the slopes of some rows of a large item."""
        for part, costs in blocks:
            add_rows(part, costs, np.empty((0, 0), costs.dtype))
        return _nothing


class MatrixSlopes:
    """Items that share a matrix add up their slopes."""

    def __init__(self, given: Shape, batch: Shape, dtype: Any) -> None:
        self._of_item = item_index(given[:-2], batch)
        self._is_shared = math.prod(given[:-2]) < len(self._of_item)
        # Where it can, each thread clears its own part, just before it adds to it.
        self.in_matrices = (np.zeros if self._is_shared else np.empty)(given, dtype)
        self._stack = self.in_matrices.reshape(-1, *given[-2:])

    def of_items(self, items: Ints, costs: Floats, add_to: AddTo) -> Merge:
        if not self._is_shared:
            self._stack[items[0] : items[-1] + 1] = 0
            add_to(self._stack, items)
            return _nothing
        used, slots = np.unique(self._of_item[items], return_inverse=True)
        own = np.zeros((len(used), *self._stack.shape[1:]), self._stack.dtype)
        add_to(own, slots)

        def merge() -> None:
            self._stack[used] += own

        return merge

    def of_rows(self, t: int, blocks: Blocks, add_rows: AddRows) -> Merge:
        for part, costs in _cut(blocks, max(_BLOCK // self._stack.shape[2], 1)):
            own = self._stack[self._of_item[t], part]
            if not self._is_shared:
                own[:] = 0
            add_rows(part, costs, own)
        return _nothing


class PointSlopes:
    """Each item's gradient in its prepared points."""

    def __init__(self, costs: PointCosts, count: int, dims: int) -> None:
        self._costs = costs
        self.in_x, self.in_y = (np.zeros((count, size, dims)) for size in costs.shape)

    def of_items(self, items: Ints, costs: Floats, add_to: AddTo) -> Merge:
        slopes, (x, y) = np.zeros((len(items), *self._costs.shape)), self._costs.clouds(items)
        add_to(slopes, np.arange(len(items)))
        self.in_x[items], self.in_y[items] = pull_back(
            slopes, costs, x.points, y.points, self._costs.metric
        )
        return _nothing

    def of_rows(self, t: int, blocks: Blocks, add_rows: AddRows) -> Merge:
        x, y = (cloud.points for cloud in self._costs.clouds(t))
        in_y, size = np.zeros(y.shape), max(_BLOCK // len(y), 1, min(x.shape[1], 64))
        for part, costs in _cut(blocks, size):
            slopes = np.zeros(costs.shape)
            add_rows(part, costs, slopes)
            self.in_x[t, part], share = pull_back(slopes, costs, x[part], y, self._costs.metric)
            in_y += share

        def merge() -> None:
            self.in_y[t] += in_y

        return merge


def _cut(blocks: Blocks, size: int) -> Blocks:
    for part, costs in blocks:
        for start in range(0, len(costs), size):
            own = costs[start : start + size]
            yield slice(part.start + start, part.start + start + len(own)), own


Slopes = NoSlopes | MatrixSlopes | PointSlopes


def collect_small(
    batch: Batch, add_items: Callable[..., None], slopes: Slopes, workers: Workers
) -> None:
    """Collect `add_items(items, batch.arrays(items), out, slots)` for all items, in chunks."""
    count, size = len(batch.marginals), batch.chunk_size

    def of_chunk(chunk: slice) -> Merge:
        items = np.arange(chunk.start, min(chunk.stop, count))
        arrays = batch.arrays(items)
        return slopes.of_items(items, arrays[0], partial(add_items, items, arrays))

    chunks = [slice(at, at + size) for at in range(0, count, size)]
    for merge in each_share(chunks, of_chunk, workers):
        merge()
