"""The Gibbs kernel between clouds of few dimensions, on the leaves that a walk finds for each row.

A pair is skipped only where a bound shows that it holds less than `dropped * b_j` of its row. So a
row loses at most the share `dropped`. Few entries are stored, and many are recomputed in each pass.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints, aligned_empty
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import (
    LANES,
    exp,
    first_lane,
    full_like,
    lanes_at_most,
    load,
    store,
    total,
)
from wassermap.transport.costs.levels import Level, pair_cost
from wassermap.transport.costs.row_blocks import map_shares
from wassermap.transport.costs.tree_walks import (
    has_more,
    leaf_costs,
    least_reduced,
    near_leaves,
    new_list,
    next_child,
)
from wassermap.transport.entropic.large_kernel import DROPPED, MOST_SPARSE, Piece, SparseKernel
from wassermap.transport.entropic.structured.tree_tiles import (
    GROUP,
    Leaves,
    Rows,
    add_tiles,
    list_leaves,
    sum_tiles,
    walk,
)

_PROBED_ROWS = 256
STORED_PER_ROW = 400  # entries: more fill their tiles, and are computed faster than they are read
_WALK_COST = 2000  # in entries
_CORE = 1.5  # times reg: the pairs this near a row's best give a lower bound of its sum
_LIGHTEST = 1e-100


class TreeKernel:
    """Its vectors are in the order in which the level's clouds were given."""

    def __init__(self, level: Level, dtype: Any) -> None:
        self._level = level
        self._dtype = dtype
        self._stored: SparseKernel | None = None
        self._listed: Leaves | None = None
        self.entries = 0  # about how many count

    @property
    def tops(self) -> Floats:
        return self._level.x.in_given_order(self._rows.tops)

    def rebuild(self, g: Floats, b: Floats, reg: float, tol: float) -> None:
        level = self._level
        n = len(level.x)
        b, g = self._sorted(b), self._sorted(g)
        g[b == 0] = -np.inf
        targets = level.targets(g - reg * np.log(np.maximum(b, _LIGHTEST)))
        tops = -least_reduced(targets, level.x.points, 1, level.workers)[1][:, 0]
        reach = -reg * np.log(DROPPED * min(tol, 1))
        self._rows = rows = Rows(targets, level.x.points, g, 1 / reg, tops, reach)
        self._stored = self._listed = None

        probed = np.arange(0, n, n // _PROBED_ROWS + 1)
        probe = rows._replace(x=rows.x[probed], tops=tops[probed])
        _tighten_tops(0, len(probed), probe)
        counts = np.empty(len(probed), np.int64)
        _list_entries(
            0, len(probed), probe, counts, np.empty(0, np.uint32), np.empty(0, self._dtype)
        )
        self.entries = int(n * counts.mean())
        list(self._in_shares(n, lambda part: _tighten_tops(part.start, part.stop, rows)))
        if self.entries <= min(n * STORED_PER_ROW, max(2 * MOST_SPARSE, n * STORED_PER_ROW // 8)):
            self._stored = SparseKernel.joined(list(self._in_shares(n, self._piece)), level.workers)

    def add_pass(self, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
        rows, columns = self._level.x.order, self._level.y.order
        m = len(self._level.y)
        a, own_sums = a[rows], sums[rows]
        x = self._sorted(x, np.float64 if self._stored else self._dtype)
        received = np.zeros(len(x))
        if self._stored:
            self._stored.add_pass(a, x, is_scaling, own_sums, received)
        else:
            leaves = self._leaves()

            def work(part: slice) -> Floats:
                own = np.zeros(len(x))
                longest = np.diff(leaves.starts[part.start : part.stop + 1]).max()
                tiles = aligned_empty((longest * LANES * LANES * GROUP,), self._dtype)
                add_tiles(
                    part.start,
                    part.stop,
                    self._rows,
                    leaves,
                    a,
                    x,
                    is_scaling,
                    own_sums,
                    tiles,
                    own,
                )
                return own

            for own in self._in_shares(len(leaves.starts) - 1, work):
                received += own
        sums[rows] = own_sums
        out[:m][columns] += received[:m]

    def paid(self) -> Floats:
        x, y, metric, _ = self._level
        if self._stored is None:
            return self.pulls(np.zeros(len(x)), np.zeros(len(y)), 1.0, by_axis=False)[:, 0]
        paid = np.zeros(len(x))
        _add_paid(*self._stored[:3], x.points, y.points, metric, paid)
        return x.in_given_order(paid)

    def pulls(
        self, of_rows: Floats, of_columns: Floats, of_costs: float, by_axis: bool = True
    ) -> Floats:
        """Each row's sum of K_ij * (of_rows_i + of_columns_j + of_costs * M_ij).

        `by_axis` puts the gradient of M_ij in x_i into the sum.
        """
        cloud = self._level.x
        rows = self._rows
        leaves = self._leaves()
        found, given = np.empty((2, len(cloud), cloud.points.shape[1] if by_axis else 1))
        factors = (
            of_rows[cloud.order] - of_costs * rows.tops,
            self._sorted(of_columns) + of_costs * np.where(rows.g > -np.inf, rows.g, 0),
            -of_costs / rows.inverse,
        )

        def work(part: slice) -> None:
            sum_tiles(part.start, part.stop, rows, leaves, *factors, by_axis, found)

        list(self._in_shares(len(leaves.starts) - 1, work))
        given[cloud.order] = found
        return given

    def _sorted(self, of_columns: Floats, dtype: Any = np.float64) -> Floats:
        cloud = self._level.y
        padded = aligned_empty((cloud.tree.axes.shape[1],), dtype)
        padded[: len(cloud)] = of_columns[: len(cloud)][cloud.order]
        padded[len(cloud) :] = 0
        return padded

    def _in_shares[T](self, count: int, work: Callable[[slice], T]) -> Iterator[T]:
        effort = self.entries + len(self._level.x) * _WALK_COST
        return map_shares(work, count, effort // 4, self._level.workers)

    def _leaves(self) -> Leaves:
        def work(part: slice) -> tuple[Ints, Ints]:
            counts = np.empty(part.stop - part.start, np.int64)
            entries = np.empty(
                len(counts) * (self.entries // len(self._level.x) // 32 + 16), np.int64
            )
            list_leaves(part.start, part.stop, self._rows, counts, entries)
            if counts.sum() > len(entries):
                list_leaves(
                    part.start,
                    part.stop,
                    self._rows,
                    counts,
                    entries := np.empty(counts.sum(), np.int64),
                )
            return counts, entries[: counts.sum()].copy()

        if self._listed is None:
            pieces = self._in_shares(-(-len(self._level.x) // GROUP), work)
            counts, entries = map(np.concatenate, zip(*pieces, strict=True))
            self._listed = Leaves(np.append(0, counts.cumsum()), entries)
        return self._listed

    def _piece(self, part: slice) -> Piece:
        counts = np.empty(part.stop - part.start, np.int64)
        capacity = 4 * self.entries * len(counts) // len(self._level.x)
        while True:
            columns, values = np.empty(capacity, np.uint32), np.empty(capacity, self._dtype)
            _list_entries(part.start, part.stop, self._rows, counts, columns, values)
            if (needed := counts.sum()) <= capacity:
                return counts, columns[:needed].copy(), values[:needed].copy()
            capacity = needed


@kernel
def _tighten_tops(start: int, stop: int, rows: Rows) -> None:
    """From the best smooth potential less its cost, to a lower bound of reg * log(the sum)."""
    found = new_list(rows.targets)
    for i in range(start, stop):
        margin = _CORE / rows.inverse + 1e-13 * abs(rows.tops[i])
        sums = full_like(rows.g, 0)
        for entry in found[0, : near_leaves(rows.targets, rows.x, i, margin - rows.tops[i], found)]:
            while has_more(entry):
                first, entry = next_child(entry)
                gains = load(rows.g, first) - leaf_costs(rows.targets, rows.x, i, first)
                sums += exp((gains - rows.tops[i]) * rows.inverse)
        rows.tops[i] += np.log(max(total(sums), _LIGHTEST)) / rows.inverse


@kernel
def _list_entries(
    start: int, stop: int, rows: Rows, counts: Ints, columns: Ints, values: Floats
) -> None:
    """Count each row's entries, and write them while there is room."""
    found = new_list(rows.targets)
    buffer = np.empty(LANES, values.dtype)
    count = 0
    for i in range(start, stop):
        before = count
        for entry in found[0, : walk(rows, i, found)]:
            while has_more(entry):
                first, entry = next_child(entry)
                costs = leaf_costs(rows.targets, rows.x, i, first)
                kept = lanes_at_most(costs - load(rows.targets.g, first), rows.reach - rows.tops[i])
                if kept and len(values):
                    store(buffer, 0, (load(rows.g, first) - costs - rows.tops[i]) * rows.inverse)
                    store(buffer, 0, exp(load(buffer, 0)))
                while kept:
                    if count < len(values):
                        columns[count] = first + first_lane(kept)
                        values[count] = buffer[first_lane(kept)]
                    count += 1
                    kept &= kept - 1
        counts[i - start] = count - before


@kernel
def _add_paid(
    starts: Ints, columns: Ints, values: Floats, x: Floats, y: Floats, metric: int, out: Floats
) -> None:
    for i in range(len(out)):
        for at in range(starts[i], starts[i + 1]):
            out[i] += values[at] * pair_cost(x, y, metric, i, columns[at])
