"""What both solvers share: a batch of problems, and the arrays that their answers go into."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.clouds import Costs
from wassermap.transport.problem.marginals import Marginals, check_marginals

FLAWED, FORBIDDEN, INFEASIBLE, STOPPED = 1, 2, 3, 4  # an item's status; zero is a finished solve
_SMALL = 2**17  # entries
_CHUNK = 2**17  # entries


def is_small(n: int, m: int) -> bool:
    """A small problem is solved by one compiled call on one thread, and a large one by all."""
    return n * m <= _SMALL


class Answers(NamedTuple):
    """One row per item, for unit mass."""

    f: Floats
    g: Floats
    cost: Floats
    objective: Floats
    error: Floats
    n_iter: Ints
    status: Ints

    @classmethod
    def blank(cls, count: int, n: int, m: int) -> "Answers":
        figures, counts = np.zeros((3, count)), np.zeros((2, count), np.int64)
        return cls(np.empty((count, n)), np.empty((count, m)), *figures, *counts)


@dataclass(frozen=True)
class Batch:
    costs: Costs
    marginals: Marginals

    @classmethod
    def of(cls, costs: Costs, a: Any, b: Any) -> "Batch":
        marginals = check_marginals(a, b, *costs.shape, costs.input_batches)
        costs.arrange(marginals.batch)
        return cls(costs, marginals)

    @property
    def rounding(self) -> float:
        """The share of the mass that a simplex may leave undelivered: its pivots round too."""
        return self.marginals.rounding + 1e-16 * sum(self.costs.shape)

    @property
    def chunk_size(self) -> int:
        """How many small items a thread takes at a time."""
        n, m = self.costs.shape
        return max(_CHUNK // (n * m + 1000), 1)

    def arrays(self, items: Ints) -> tuple[Floats, Ints, Floats, Floats, Ints, Ints, Floats]:
        """The input as the kernels for small problems take it."""
        w = self.marginals
        return *self.costs.stack(items), w.a, w.b, w.of_a, w.of_b, w.mass

    def in_chunks(self, items: Ints, work: Callable[[Ints], None], workers: Workers) -> None:
        size = self.chunk_size
        if len(items) <= size:
            work(items)
        else:
            workers.over(len(items), size, lambda start, stop: work(items[start:stop]))
