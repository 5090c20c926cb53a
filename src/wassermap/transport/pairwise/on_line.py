"""Exact distances between histograms on a line, in closed form."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints, aligned_empty
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, full_like, load, maximum, store
from wassermap.transport.pairwise.histogram_rows import Rows, csr_parts, unit_rows
from wassermap.transport.pairwise.pair_solver import Solver
from wassermap.transport.problem.weights import ROUNDING
from wassermap.transport.quantiles import accumulate, quantile_distance

_ROUNDING = ROUNDING[8][0]  # of a distribution function


class AreaSolver(Solver):
    """W_1 is the area between two distribution functions: a cityblock distance of their strips."""

    def __init__(self, positions: Floats) -> None:
        self._order = np.argsort(positions, kind="stable")
        self._widths = np.diff(positions[self._order], append=positions.max())

    def settings(self) -> tuple[Any, ...]:
        return ()  # the strips hold all there is to know

    def prepare(self, rows: Rows, name: str) -> Rows:
        strips = unit_rows(rows, name, keep_empty_bins=True)
        _to_strips(strips, self._order, self._widths)
        return strips

    def pairs(self, a: Rows, of_a: Ints, b: Rows, of_b: Ints) -> Floats:
        out = np.empty(len(of_a))
        _areas_of_pairs(a, of_a, b, of_b, out)
        return out

    def table(self, a: Rows, b: Rows, upper_only: bool) -> Floats:
        table = np.zeros((len(a), len(b)))
        tile = aligned_empty((a.shape[1], LANES), np.float64)
        _all_areas(a, b, upper_only, tile, table)
        return table

    def seconds(self, a: Rows, b: Rows) -> float:
        return 2e-9 + 1e-10 * a.shape[1]


class QuantileSolver(Solver):
    """Any W_p, by merging the steps of two distribution functions. Empty bins make no step."""

    def __init__(self, positions: Floats, p: float) -> None:
        self._order = np.argsort(positions, kind="stable")
        self._positions = positions[self._order]
        self._p = p

    def settings(self) -> tuple[Any, ...]:
        return self._positions, self._p

    def prepare(self, rows: Rows, name: str) -> Rows:
        rows = unit_rows(rows, name, keep_empty_bins=False)[:, self._order]
        rows.sort_indices()
        _accumulate_rows(*csr_parts(rows))
        return rows

    def pairs(self, a: Rows, of_a: Ints, b: Rows, of_b: Ints) -> Floats:
        out = np.empty(len(of_a))
        _merge_pairs(*csr_parts(a), of_a, *csr_parts(b), of_b, self._positions, self._p, out)
        return out

    def seconds(self, a: Rows, b: Rows) -> float:
        steps = sum(rows.nnz / max(rows.shape[0], 1) for rows in (a, b))
        return 2e-8 + 4e-9 * steps


@kernel
def _to_strips(shares: Floats, order: Ints, widths: Floats) -> None:
    for row in shares:
        below = row[order]
        accumulate(below)
        for at in range(len(row)):
            row[at] = below[at] * widths[at]


@kernel
def _areas_of_pairs(a: Floats, of_a: Ints, b: Floats, of_b: Ints, out: Floats) -> None:
    for t in range(len(out)):
        x = a[of_a[t]]
        y = b[of_b[t]]
        area = 0.0
        for at in range(len(x)):
            area += abs(x[at] - y[at])
        out[t] = area


@kernel
def _all_areas(a: Floats, b: Floats, upper_only: bool, tile: Floats, out: Floats) -> None:
    """Sixteen rows of b lie in the tile's lanes, and four of a at a time share each load."""
    areas = np.empty((4, LANES))
    for first in range(0, len(b), LANES):
        for lane in range(LANES):
            for at in range(b.shape[1]):
                tile[at, lane] = b[min(first + lane, len(b) - 1), at]
        last = (min(first + LANES, len(a)) if upper_only else len(a)) - 1
        for i in range(0, last + 1, 4):
            x0, x1, x2, x3 = a[i], a[min(i + 1, last)], a[min(i + 2, last)], a[min(i + 3, last)]
            sum0 = sum1 = sum2 = sum3 = full_like(tile, 0)
            for at in range(len(x0)):
                y = load(tile, at * LANES)
                sum0 += maximum(y - x0[at], x0[at] - y)
                sum1 += maximum(y - x1[at], x1[at] - y)
                sum2 += maximum(y - x2[at], x2[at] - y)
                sum3 += maximum(y - x3[at], x3[at] - y)
            store(areas, 0, sum0)
            store(areas, LANES, sum1)
            store(areas, 2 * LANES, sum2)
            store(areas, 3 * LANES, sum3)
            for row in range(min(4, last + 1 - i)):
                for lane in range(min(LANES, len(b) - first)):
                    out[i + row, first + lane] = areas[row, lane]


@kernel
def _accumulate_rows(starts: Ints, bins: Ints, shares: Floats) -> None:
    for row in range(len(starts) - 1):
        accumulate(shares[starts[row] : starts[row + 1]])


@kernel
def _merge_pairs(
    a_starts: Ints, a_bins: Ints, a: Floats, of_a: Ints, b_starts: Ints, b_bins: Ints, b: Floats,
    of_b: Ints, positions: Floats, p: float, out: Floats,
) -> None:  # fmt: skip
    x, y = np.empty(len(positions)), np.empty(len(positions))
    pieces = np.empty((2, 2 * len(positions)))
    for t in range(len(out)):
        i, j = a_starts[of_a[t]], b_starts[of_b[t]]
        n, m = a_starts[of_a[t] + 1] - i, b_starts[of_b[t] + 1] - j
        for at in range(n):
            x[at] = positions[np.uint32(a_bins[i + at])]
        for at in range(m):
            y[at] = positions[np.uint32(b_bins[j + at])]
        out[t] = quantile_distance(x[:n], a[i : i + n], y[:m], b[j : j + m], p, _ROUNDING, pieces)
