"""The gradient of the entropic objective in the costs: the plan itself, with no system to solve."""

from functools import partial

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, exp, load, load_some, padded, store
from wassermap.transport.costs.protocols import CostGradient, Merge
from wassermap.transport.problem.batch import Batch, Chunk


def add_plans(
    batch: Batch, f: Floats, g: Floats, reg: float, factors: Floats, gradient: CostGradient
) -> None:
    """Give `gradient` each item's plan times its factor. f and g are for unit mass."""
    factors = factors * batch.marginals.mass
    new_row = partial(np.empty, padded(g.shape[1]), batch.costs.dtype)

    def small(chunk: Chunk) -> Merge | None:
        add = partial(_add_items, chunk, f, g, reg, factors, new_row())
        return gradient.of_items(chunk.items, chunk.matrices, add)

    def large(t: int) -> None:
        def add(part: slice, costs: Floats, out: Floats) -> None:
            _add_rows(costs, f[t, part], g[t], reg, factors[t], new_row(), out)

        rows = batch.item(t, for_one_pass=True)[0]
        for merge in rows.map_blocks(lambda blocks: gradient.of_rows(t, blocks, add)):
            merge()

    batch.each(batch.items, small, large)


@kernel
def _add_items(
    chunk: Chunk, f: Floats, g: Floats, reg: float, factors: Floats, row: Floats, out: Floats,
    slots: Ints,
) -> None:  # fmt: skip
    for at, t in enumerate(chunk.items):
        costs = chunk.matrices[chunk.of_item[at]]
        _add_rows(costs, f[t], g[t], reg, factors[t], row, out[slots[at]])


@kernel
def _add_rows(
    costs: Floats, f: Floats, g: Floats, reg: float, factor: float, row: Floats, out: Floats
) -> None:
    """Add factor * exp((f_i + g_j - M_ij) / reg). `row` is a buffer in working precision."""
    m = costs.shape[1]
    inverse = 1 / reg
    for i in range(len(costs)):
        for j in range(0, m, LANES):
            cost = load_some(costs, i * m + j, m - j, 0)
            store(row, j, (load_some(g, j, m - j, -np.inf) - cost + f[i]) * inverse)
            store(row, j, factor * exp(load(row, j)))
        for j in range(m):
            out[i, j] += row[j]
