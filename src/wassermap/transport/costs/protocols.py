"""What solvers may ask of a cost, and what takes the gradient in it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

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
        """Small items' matrices, and which of them each item has."""

    def rows(self, t: int, workers: Workers, for_one_pass: bool) -> CostRows:
        """A large item's costs."""

    def gradient(self, batch: Shape) -> CostGradient:
        """An empty gradient in the input."""

    def refuse(self) -> None:
        """Name the cause of a cost that is NaN or minus infinity."""

    def detach(self) -> bool:
        """Keep a copy of the input where that is cheaper than the plans; whether it did."""

    def reproducible(self) -> AbstractContextManager[None]:
        """A context in which the costs do not depend on the thread count."""
