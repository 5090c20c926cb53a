"""The first look at a cost matrix: its least costs, its spread, and any that are invalid."""

from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import (
    LANES,
    full_like,
    greatest,
    is_less,
    least,
    load,
    load_some,
    maximum,
    minimum,
    padded,
    store,
    total,
    where_less,
)
from wassermap.transport.costs.row_blocks import Blocks, CostRows


class CostRange(NamedTuple):
    """Of the costs less their row's least: the least positive, and the greatest below a limit."""

    finest: float
    spread: float
    forbidden: float  # how many costs are inf
    invalid: float  # how many are NaN or minus infinity


@kernel
def range_of_rows(
    costs: Floats, limit: float, row_least: Floats, column_least: Floats
) -> tuple[float, ...]:
    """The fields of a `CostRange`. Also sets `row_least`, and lowers the padded `column_least`."""
    n, m = costs.shape
    finest = full_like(costs, np.inf)
    spread = full_like(costs, 0)
    finite = 0
    usable = 0
    for i in range(n):
        lowest = full_like(costs, np.inf)
        below = full_like(costs, 0)
        above = full_like(costs, 0)
        for j in range(0, m, LANES):
            cost = load_some(costs, i * m + j, m - j, np.nan)  # the filler fails every comparison
            lowest = minimum(cost, lowest)
            below, above = below + is_less(cost, np.inf), above + is_less(-np.inf, cost)
        # Summed in float64, as a count above 2^24 would round in float32.
        finite += int(total(below + full_like(row_least, 0)))
        usable += int(total(above + full_like(row_least, 0)))
        row_least[i] = least(lowest) if least(lowest) < np.inf else 0
        for j in range(0, m, LANES):
            excess = load_some(costs, i * m + j, m - j, np.nan) - row_least[i]
            store(column_least, j, minimum(excess, load(column_least, j)))
            finest = minimum(where_less(0, excess, excess, np.inf), finest)
            spread = maximum(where_less(excess, limit, excess, 0), spread)
    forbidden = float(n * m - finite)
    invalid = float(n * m - usable)
    return np.float64(least(finest)), np.float64(greatest(spread)), forbidden, invalid


def range_of_blocks(costs: CostRows, limit: float) -> tuple[CostRange, Floats, Floats]:
    """The range of a large matrix, its rows' least costs and its columns'."""
    n, m = costs.shape
    row_least, column_least = np.empty(n), np.full(padded(m), np.inf)

    def look(blocks: Blocks) -> tuple[list[tuple[float, ...]], Floats]:
        own = np.full(padded(m), np.inf)
        return [range_of_rows(rows, limit, row_least[part], own) for part, rows in blocks], own

    parts = []
    for ranges, own in costs.map_blocks(look):
        parts += ranges
        np.minimum(column_least, own, out=column_least)
    finest, spread, forbidden, invalid = zip(*parts, strict=True)
    return (
        CostRange(min(finest), max(spread), sum(forbidden), sum(invalid)),
        row_least,
        column_least,
    )
