"""What solvers may ask of a cost, and what takes the gradient in it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import Shape
from wassermap.transport.costs.row_blocks import Blocks, CostRows

# Runs on the calling thread, in order, so that sums do not depend on the thread count.
Merge = Callable[[], None]
AddItems = Callable[[Floats, Ints], None]  # adds each item's gradient to its slot of a stack
AddRows = Callable[[slice, Floats, Floats], None]  # adds these rows' gradient, given their costs

CACHED_ENTRIES = 2**16  # a block of this size stays in the cache


class CostGradient:
    """Collects a gradient in the costs' entries, as one in the user's `arrays`. Here are none."""

    arrays: tuple[Floats, ...] = ()

    def of_items(self, items: Ints, costs: Floats, add: AddItems) -> Merge | None:
        """From some small items."""
        add(np.empty((0, 0, 0), costs.dtype), items)
        return None

    def of_rows(self, t: int, blocks: Blocks, add: AddRows) -> Merge:
        """From some rows of a large item."""
        for part, costs in blocks:
            add(part, costs, np.empty((0, 0), costs.dtype))
        return lambda: None


class PointPair(NamedTuple):
    """Two clouds of few dimensions."""

    x: Floats
    y: Floats
    metric: int  # one of `METRIC_CODES`
    axes: tuple[Floats, ...] = ()  # if both are the grid that these span


type Structure = PointPair | sparse.csr_array


class Costs:
    """The matrices of a batch. Those that have a `structure` need not give them as rows."""

    shape: tuple[int, int]
    dtype: Any  # of the results
    is_held: bool  # whether an item's matrix may exist as a whole
    is_sparse = False
    is_shared = False  # by all items, once they are arranged
    targets: Floats | None = None  # their points
    input_batches: dict[str, Shape]

    @property
    def are_mutual(self) -> bool:
        """Whether the costs are known to be those between a cloud and itself."""
        return False

    def arrange(self, batch: Shape) -> None:
        """Learn the shape of the whole batch."""

    def is_structured(self, is_exact: bool) -> bool:
        """Whether this kind of solver should take the `structure`, and skip most pairs."""
        return False

    def structure(self, t: int) -> Structure:
        raise NotImplementedError

    def stack(self, items: Ints) -> tuple[Floats, Ints]:
        """Small items' matrices, and which of them each item has."""
        raise NotImplementedError

    def rows(self, t: int, workers: Workers, for_one_pass: bool) -> CostRows:
        """A large item's costs."""
        raise NotImplementedError

    def forbids(self, t: int) -> bool:
        return self.is_sparse

    def allowed(self, t: int) -> sparse.csr_array:
        """The pairs that are not forbidden, if some can be."""
        raise NotImplementedError

    def gradient(self, batch: Shape) -> CostGradient:
        """An empty gradient in the input."""
        return CostGradient()

    def refuse(self) -> None:
        """Name the cause of a cost that is NaN or minus infinity."""

    def detach(self) -> bool:
        """Keep a copy of the input where that is cheaper than the plans; whether one is kept."""
        return True

    def reproducible(self) -> AbstractContextManager[None]:
        """A context in which the costs do not depend on the thread count."""
        return nullcontext()
