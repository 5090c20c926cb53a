"""Passes over the rows of one large cost matrix, which may exist only a block at a time."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import numpy as np

from wassermap.arrays import Floats, Ints, read_only
from wassermap.runtime.threads import Workers

T = TypeVar("T")
Blocks = Iterator[tuple[slice, Floats]]

_LEAST_SHARE = 2**18  # entries; less is not worth a thread's while
_GREATEST_SHARE = 2**26  # more would keep Ctrl-C waiting
_SHARES_AT_ONCE = 32
_PROBED_ROWS = 16


class CostRows(Protocol):
    shape: tuple[int, int]
    block: int  # rows to ask for at a time
    is_held: bool  # whether the matrix exists as a whole

    def rows(self, part: slice) -> Floats:
        """These rows, C-contiguous and read-only."""

    def columns(self, chosen: Ints) -> "CostRows":
        """The transpose of these columns."""


def probed_rows(costs: CostRows) -> Floats:
    """A few rows from all over the matrix."""
    rows = (costs.shape[0] * at // _PROBED_ROWS for at in range(_PROBED_ROWS))
    return read_only(np.concatenate([costs.rows(slice(i, i + 1)) for i in sorted(set(rows))]))


def row_shares(n: int, entries: int) -> list[slice]:
    """The rows cut into shares of work. They never depend on the thread count."""
    count = max(min(entries // _LEAST_SHARE, _SHARES_AT_ONCE // 2), entries // _GREATEST_SHARE, 1)
    size = -(-n // (count + count % 2 * (count > 1)))  # an odd count would leave a core idle
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def each_share(shares: list[slice], work: Callable[[slice], T], workers: Workers) -> Iterator[T]:
    """The results of `work` in order, computed some at a time so that few are in memory."""
    for first in range(0, len(shares), _SHARES_AT_ONCE):
        yield from workers.map(work, shares[first : first + _SHARES_AT_ONCE])


def sweep(costs: CostRows, work: Callable[[Blocks], T], workers: Workers) -> Iterator[T]:
    """Give `work` each share of the matrix, as its blocks of rows, and yield the results."""

    def blocks(share: slice) -> Blocks:
        for start in range(share.start, share.stop, costs.block):
            part = slice(start, min(start + costs.block, share.stop))
            yield part, costs.rows(part)

    n, m = costs.shape
    return each_share(row_shares(n, n * m), lambda share: work(blocks(share)), workers)
