"""Passes over the rows of one large cost matrix, which may exist only a block at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from wassermap.arrays import Floats, Ints, read_only
from wassermap.runtime.threads import Workers

Blocks = Iterator[tuple[slice, Floats]]

_LEAST_SHARE = 2**18  # entries; less is not worth a thread's while
_GREATEST_SHARE = 2**26  # more would keep Ctrl-C waiting
_SHARES_AT_ONCE = 32
PROBED_ROWS = 16
WIDE = 8  # columns over rows, from which solvers are faster on the transpose


class CostRows(ABC):
    shape: tuple[int, int]
    block: int  # rows to ask for at a time
    is_held: bool  # whether the matrix exists as a whole
    workers: Workers

    @abstractmethod
    def rows(self, part: slice) -> Floats:
        """These rows, C-contiguous and read-only."""

    @abstractmethod
    def columns(self, chosen: Ints) -> CostRows:
        """The transpose of these columns."""

    def probe(self) -> Floats:
        """A few rows from all over the matrix."""
        rows = {self.shape[0] * at // PROBED_ROWS for at in range(PROBED_ROWS)}
        return read_only(np.concatenate([self.rows(slice(i, i + 1)) for i in sorted(rows)]))

    def map_blocks[T](self, work: Callable[[Blocks], T]) -> Iterator[T]:
        """Give `work` each share as its blocks of rows, and yield the results in order."""

        def blocks(share: slice) -> Blocks:
            for start in range(share.start, share.stop, self.block):
                part = slice(start, min(start + self.block, share.stop))
                yield part, self.rows(part)

        return map_shares(
            lambda share: work(blocks(share)), self.shape[0], math.prod(self.shape), self.workers
        )

    def each_block(self, work: Callable[[slice, Floats], object]) -> None:
        list(self.map_blocks(lambda blocks: [work(*block) for block in blocks]))


def map_shares[T](
    work: Callable[[slice], T], n: int, entries: int, workers: Workers
) -> Iterator[T]:
    """`work` on the threads' shares of n rows, which never depend on the thread count."""
    count = min(entries // _LEAST_SHARE, _SHARES_AT_ONCE // 2)
    count = max(count, entries // _GREATEST_SHARE, 1)
    size = -(-n // (count + count % 2 * (count > 1)))  # an odd count would leave a core idle
    shares = [slice(start, min(start + size, n)) for start in range(0, n, size)]
    return workers.in_waves(work, shares, _SHARES_AT_ONCE)


def in_smaller_blocks(blocks: Blocks, size: int) -> Blocks:
    for part, costs in blocks:
        for start in range(0, len(costs), size):
            own = costs[start : start + size]
            yield slice(part.start + start, part.start + start + len(own)), own
