"""The gradient of the entropic objective in the costs: the plan itself, with no system to solve."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.lanes import LANES, exp, load, load_some, padded, store
from wassermap.runtime.threads import Workers, kernel
from wassermap.transport.costs.row_blocks import sweep
from wassermap.transport.problem.batch import Batch, is_small
from wassermap.transport.slopes import Slopes, collect_small


def add_plans(
    batch: Batch,
    f: Floats,
    g: Floats,
    reg: float,
    factors: Floats,
    slopes: Slopes,
    workers: Workers,
) -> None:
    """Give `slopes` each item's plan times its factor. f and g are for unit mass."""
    (n, m), mass, dtype = batch.costs.shape, batch.marginals.mass, batch.costs.dtype
    factors = factors * mass

    def add_items(items: Ints, arrays: tuple[Any, ...], out: Floats, slots: Ints) -> None:
        _small(items, *arrays[:2], f, g, reg, factors, np.empty(padded(m), dtype), out, slots)

    def add_large(t: int) -> None:
        def add_rows(part: slice, costs: Floats, out: Floats) -> None:
            _add_rows(costs, f[t, part], g[t], reg, factors[t], np.empty(padded(m), dtype), out)

        rows = batch.costs.streamed(t)
        for merge in sweep(rows, lambda blocks: slopes.of_rows(t, blocks, add_rows), workers):
            merge()

    if is_small(n, m):
        collect_small(batch, add_items, slopes, workers)
    else:
        for t in range(len(mass)):
            add_large(t)


@kernel
def _small(
    items: Ints, matrices: Floats, of_item: Ints, f: Floats, g: Floats, reg: float, factors: Floats,
    row: Floats, out: Floats, slots: Ints,
) -> None:  # fmt: skip
    for at, t in enumerate(items):
        _add_rows(matrices[of_item[at]], f[t], g[t], reg, factors[t], row, out[slots[at]])


@kernel
def _add_rows(
    costs: Floats, f: Floats, g: Floats, reg: float, factor: float, row: Floats, out: Floats
) -> None:
    """Add factor * exp((f_i + g_j - M_ij) / reg). `row` is room, of the precision to work in."""
    m, inverse = costs.shape[1], 1 / reg
    for i in range(len(costs)):
        for j in range(0, m, LANES):
            cost = load_some(costs, i * m + j, m - j, 0)
            store(row, j, (load_some(g, j, m - j, -np.inf) - cost + f[i]) * inverse)
            store(row, j, factor * exp(load(row, j)))
        for j in range(m):
            out[i, j] += row[j]
