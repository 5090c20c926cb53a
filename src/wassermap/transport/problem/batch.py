"""A batch of problems, the choice between its paths, and the arrays that solvers fill in."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.progress import tell
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import Shape
from wassermap.transport.costs.protocols import Costs, Merge, Structure
from wassermap.transport.costs.row_blocks import CostRows
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.marginals import Marginals, check_marginals, constraint_of
from wassermap.transport.problem.relaxation import RelaxedMarginals, Rules
from wassermap.transport.problem.start import Earlier, earlier_of

INVALID, FORBIDDEN, INFEASIBLE, STOPPED = 1, 2, 3, 4  # an item's status; zero is a finished solve
_SMALL = 2**17  # entries, of an item or of a chunk
_LONGEST_SIDE = 4096  # bins on a side: past that, each pivot would scan too many
_CHUNKS_AT_ONCE = 256
_OnStructure = Callable[[int, Structure, Constraint, Workers], object]
_OR_RELAX = (
    " Or give unbalanced= to let mass appear and vanish at a price, or mass= to move only a part."
)
_COLD = np.empty((0, 0, 0))


@register_jitable
def is_small(n: int, m: int, is_exact: bool) -> bool:
    """A small problem is solved by one compiled call on one thread, and a large one by all."""
    return n * m <= _SMALL and not (is_exact and max(n, m) > _LONGEST_SIDE)


class Solutions(NamedTuple):
    """One row per item, for unit mass."""

    f: Floats
    g: Floats
    cost: Floats
    objective: Floats
    error: Floats
    n_iter: Ints
    status: Ints

    @classmethod
    def blank(cls, count: int, n: int, m: int) -> Solutions:
        figures = np.zeros((3, count))
        counts = np.zeros((2, count), np.int64)
        return cls(np.empty((count, n)), np.empty((count, m)), *figures, *counts)


class Chunk(NamedTuple):
    """Some small items for one compiled call. Item `items[at]` has `matrices[of_item[at]]`."""

    items: Ints
    matrices: Floats
    of_item: Ints
    marginals: Marginals
    starts: Floats  # as `earlier_of` takes them, or empty


class Batch:
    def __init__(
        self, costs: Costs, a: Any, b: Any, n_jobs: int | None, starts: Floats | None = None,
        terms: Floats | None = None,
    ) -> None:  # fmt: skip
        """`terms` are as `terms_of` gives them."""
        self.relaxed = None
        if terms is None:
            self.marginals, self.shape = check_marginals(
                a, b, *costs.shape, costs.input_batches, _OR_RELAX
            )
        else:
            self.relaxed = RelaxedMarginals(a, b, *costs.shape, costs.input_batches, terms)
            self.marginals, self.shape = self.relaxed.marginals, self.relaxed.shape
        self.items = np.arange(len(self.marginals.mass))
        self.workers = Workers(n_jobs)
        self.costs = costs
        self.starts = _COLD if starts is None else _fitted(starts, self.shape)
        costs.arrange(self.shape)

    def rules(self, t: int) -> Rules | None:
        return self.relaxed.rules(t) if self.relaxed else None

    def earlier(self, t: int) -> Earlier | None:
        return earlier_of(self.starts, t, self.costs.shape[0]) if self.starts.size else None

    def item(self, t: int, *, for_one_pass: bool = False) -> tuple[CostRows, Constraint]:
        return self.costs.rows(t, self.workers, for_one_pass), constraint_of(self.marginals, t)

    def each(
        self, items: Ints, small: Callable[[Chunk], Merge | None], large: Callable[[int], object],
        structured: _OnStructure | None = None,
        *, is_exact: bool = False,
    ) -> None:  # fmt: skip
        """Give small items to the threads in chunks, or else large ones to this thread in turn."""
        n, m = self.costs.shape
        if structured and self.costs.is_structured(is_exact):
            self.each_structured(items, structured)
            return
        # A relaxed step runs twice the Python, so one compiled call is faster up to twice the size.
        if not is_small(n, m // 2 if self.relaxed and not is_exact else m, is_exact):
            for t in items:
                large(t)
            return

        def work(some: Ints) -> Merge | None:
            return small(Chunk(some, *self.costs.stack(some), self.marginals, self.starts))

        size = max(_SMALL // (n * m + 1000), 1)
        merges: Iterable[Merge | None]
        if 0 < len(items) <= size:  # the pool's bookkeeping would show in a tiny solve
            merges = [work(items)]
        else:
            chunks = [items[at : at + size] for at in range(0, len(items), size)]
            merges = self._in_waves(work, chunks, _CHUNKS_AT_ONCE)
        for merge in filter(None, merges):
            merge()

    def each_structured(self, items: Ints, work: _OnStructure) -> None:
        """Some of their steps take one thread, so each goes to one if there are enough."""
        inner = self.workers if len(items) < self.workers.count else Workers(1)

        def one(t: int) -> None:
            work(t, self.costs.structure(t), constraint_of(self.marginals, t), inner)

        list(self._in_waves(one, [*items], 16 * self.workers.count))

    def _in_waves(self, work: Callable[[Any], Any], parts: list[Any], size: int) -> Iterator[Any]:
        for done, result in enumerate(self.workers.in_waves(work, parts, size), 1):
            if len(parts) > 1 and (done % size == 0 or done == len(parts)):
                tell(f"{len(self.items):,} problems", done / len(parts))
            yield result


def _fitted(starts: Floats, batch: Shape) -> Floats:
    """A row for each item, or one for all."""
    own = starts.shape[:-2]
    if math.prod(own) != 1:
        try:
            starts = np.broadcast_to(starts, batch + starts.shape[-2:])
        except ValueError:
            raise InputError(
                f"init is a batch of shape {own}, but the problem's is {batch}."
            ) from None
    return np.array(starts, np.float64, order="C").reshape(-1, *starts.shape[-2:])


def per_item(batch: Shape, make: Callable[[int], Any]) -> Any:
    """An array of objects in the batch's shape, or the one object."""
    return np.fromiter(map(make, range(math.prod(batch))), object).reshape(batch)[()]
