"""The Gibbs kernel of one large problem, in the form that is fastest at the present regulariser."""

from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints, aligned_empty
from wassermap.runtime.lanes import LANES, padded
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.row_blocks import Blocks, CostRows, map_shares
from wassermap.transport.entropic.gibbs import dense_pass, fill_dense, fill_sparse, sparse_pass

_SPARSE_BELOW = 0.1  # of the entries
MOST_SPARSE = 3 * 10**7  # entries
DROPPED = 0.03  # of the tolerance: the most mass that truncation may lose
_SPARSE_COST = 3  # of an entry, in dense ones

Piece = tuple[Ints, Ints, Floats]  # each row's count, the columns, the values


class SparseKernel(NamedTuple):
    """Its entries, as CSR rows."""

    starts: Ints
    columns: Ints
    values: Floats
    workers: Workers

    @classmethod
    def joined(cls, pieces: list[Piece], workers: Workers) -> SparseKernel:
        counts, columns, values = map(np.concatenate, zip(*pieces, strict=True))
        return cls(np.append(0, np.cumsum(counts)), columns, values, workers)

    def add_pass(self, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
        def work(part: slice) -> Floats:
            own = np.zeros(len(out))
            entries = self.starts[part.start :], self.columns, self.values
            sparse_pass(*entries, a[part], x, is_scaling, sums[part], own)
            return own

        # A share must be worth the sums that it keeps for every column.
        entries = min(_SPARSE_COST * len(self.values), len(self.values) * 2**15 // len(out))
        for own in map_shares(work, len(a), entries, self.workers):
            out += own


class LargeKernel:
    """Truncated if few entries matter; else stored, or recomputed in each pass if the costs are."""

    def __init__(self, costs: CostRows, dtype: Any, buffer: Floats | None = None) -> None:
        """`buffer` is memory that the stored kernel may use, if it is large enough."""
        self._costs = costs
        self._dtype = dtype
        self._buffer = buffer
        self._width = padded(costs.shape[1])
        self._probe = costs.probe()
        self.tops = np.empty(costs.shape[0])  # of a recomputed kernel, after a pass
        self._dense: Floats | None = None
        self._sparse: SparseKernel | None = None

    @property
    def is_whole(self) -> bool:
        return self._sparse is None

    def rebuild(self, g: Floats, b: Floats, reg: float, tol: float) -> None:
        self._g = g.copy()
        self._reg = reg
        self._sparse = None
        # A row loses at most b_j * dropped to column j, so all rows lose at most `dropped`.
        raised = g - reg * np.log(DROPPED * min(tol, 1) * np.where(b > 0, b, 1))
        n, m = self._costs.shape
        density = len(self._truncated(self._probe, raised, 1, self.tops)[1]) / self._probe.size
        if density < min(_SPARSE_BELOW, MOST_SPARSE / (n * m)) and self._truncate(raised, density):
            return
        if self._costs.is_held:
            if self._dense is None:
                self._dense = aligned_empty((n, self._width), self._dtype, self._buffer)
            dense, tops = self._dense, self.tops
            self._costs.each_block(
                lambda part, rows: fill_dense(rows, g, reg, dense[part], tops[part])
            )

    def add_pass(self, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
        if self._sparse is not None:
            self._sparse.add_pass(a, x, is_scaling, sums, out)
            return

        def over_dense(blocks: Blocks) -> Floats:
            own = np.zeros(self._width)
            scratch = aligned_empty((2 * self._width,), self._dtype)
            buffer = None
            for part, rows in blocks:
                if self._dense is not None:
                    gibbs = self._dense[part]
                else:
                    gibbs = buffer = aligned_empty((len(rows), self._width), self._dtype, buffer)
                    fill_dense(rows, self._g, self._reg, gibbs, self.tops[part])
                dense_pass(gibbs, a[part], x, is_scaling, sums[part], scratch, own)
            return own

        for own in self._costs.map_blocks(over_dense):
            out += own

    def _truncate(self, raised: Floats, density: float) -> bool:
        """Build the sparse kernel, unless it turns out far larger than the probe said."""

        def build(blocks: Blocks) -> list[Piece]:
            return [
                self._truncated(rows, raised, density, self.tops[part]) for part, rows in blocks
            ]

        pieces = []
        size = 0
        for share in self._costs.map_blocks(build):
            pieces += share
            size += sum(len(columns) for _, columns, _ in share)
            if size > 1.5 * MOST_SPARSE:
                return False
        self._sparse = SparseKernel.joined(pieces, self._costs.workers)
        return True

    def _truncated(self, rows: Floats, raised: Floats, density: float, tops: Floats) -> Piece:
        counts = np.empty(len(rows), np.int64)
        capacity = int(1.5 * density * rows.size)
        while True:
            capacity += rows.shape[1] + LANES
            columns = np.empty(capacity, np.uint32)
            values = np.empty(capacity, self._dtype)
            count = fill_sparse(rows, self._g, raised, self._reg, tops, counts, columns, values)
            if count >= 0:
                return counts, columns[:count].copy(), values[:count].copy()
            capacity *= 3
