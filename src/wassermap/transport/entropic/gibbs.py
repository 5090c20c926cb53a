"""Passes over the Gibbs kernel K_ij = exp((g_j - M_ij - top_i) / reg).

`top_i` makes each row's largest entry one, so that no row overflows or vanishes. Vectors over the
columns are padded to whole lanes, g with minus infinity.
"""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    exp,
    first_lane,
    full_like,
    greatest,
    lanes_at_most,
    load,
    load_some,
    maximum,
    store,
    total,
    where_less,
)
from wassermap.transport.problem.constraint import row_potential, row_weight

_ROWS_PER_SUM = 64  # float32 sums of more terms would lose too many digits


@inlined
def _top(costs: Floats, i: int, g: Floats) -> float:
    m = costs.shape[1]
    best = full_like(g, -np.inf)
    for j in range(0, m, LANES):
        best = maximum(load(g, j) - load_some(costs, i * m + j, m - j, 0), best)
    return greatest(best)


@inlined
def gibbs_row(costs: Floats, i: int, g: Floats, reg: float, out: Floats) -> float:
    """Write row i of K, and return top_i. The exponent is formed in float64 whatever `out` is."""
    m = costs.shape[1]
    top = _top(costs, i, g)
    inverse = 1 / reg
    for j in range(0, m, LANES):
        store(out, j, (load(g, j) - load_some(costs, i * m + j, m - j, 0) - top) * inverse)
        store(out, j, exp(load(out, j)))
    return top


@kernel
def fill_dense(costs: Floats, g: Floats, reg: float, gibbs: Floats, tops: Floats) -> None:
    for i in range(len(costs)):
        tops[i] = gibbs_row(costs, i, g, reg, gibbs[i])


@kernel
def dense_pass(
    gibbs: Floats,
    a: Floats,
    x: Floats,
    is_scaling: bool,
    sums: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    """Add K^T w to `out`, reading K once.

    If x is a scaling of the columns, `sums` is set to K x and w = a / sums: a Sinkhorn step.
    Otherwise w = a (K x) / sums^2, as the Hessian needs. `scratch` is two rows of K's type.
    """
    n, width = gibbs.shape
    cast = gibbs.dtype.type
    for j in range(0, width, LANES):
        store(scratch, j, load(x, j))
        store(scratch, width + j, full_like(gibbs, 0))
    for i0 in range(0, n, 4):  # four rows share each load of x and each store of the sums
        i1, i2, i3 = min(i0 + 1, n - 1), min(i0 + 2, n - 1), min(i0 + 3, n - 1)
        t0 = t1 = t2 = t3 = full_like(gibbs, 0)
        for j in range(0, width, LANES):
            part = load(scratch, j)
            t0, t1 = (
                t0 + part * load(gibbs, i0 * width + j),
                t1 + part * load(gibbs, i1 * width + j),
            )
            t2, t3 = (
                t2 + part * load(gibbs, i2 * width + j),
                t3 + part * load(gibbs, i3 * width + j),
            )
        w0 = cast(row_weight(a, sums, i0, total(t0), is_scaling))
        w1 = cast(row_weight(a, sums, i1, total(t1), is_scaling) * (i1 > i0))
        w2 = cast(row_weight(a, sums, i2, total(t2), is_scaling) * (i2 > i1))
        w3 = cast(row_weight(a, sums, i3, total(t3), is_scaling) * (i3 > i2))
        for j in range(0, width if w0 or w1 or w2 or w3 else 0, LANES):
            first = w0 * load(gibbs, i0 * width + j) + w1 * load(gibbs, i1 * width + j)
            second = w2 * load(gibbs, i2 * width + j) + w3 * load(gibbs, i3 * width + j)
            store(scratch, width + j, load(scratch, width + j) + (first + second))
        if (i0 + 4) % _ROWS_PER_SUM == 0 or i3 == n - 1:
            for j in range(0, width, LANES):
                store(out, j, load(out, j) + load(scratch, width + j))
                store(scratch, width + j, full_like(gibbs, 0))


@kernel
def fill_sparse(
    costs: Floats,
    g: Floats,
    raised: Floats,
    reg: float,
    tops: Floats,
    counts: Ints,
    columns: Ints,
    values: Floats,
) -> int:
    """Keep the entries with raised_j - M_ij >= top_i. Returns how many, or -1 if room runs out."""
    m = costs.shape[1]
    count = 0
    for i in range(len(costs)):
        if count + m + LANES > len(values):
            return -1
        tops[i] = top = _top(costs, i, g)
        first = count
        for j in range(0, m if top > -np.inf else 0, LANES):
            kept = lanes_at_most(top, load(raised, j) - load_some(costs, i * m + j, m - j, 0))
            while kept:
                columns[np.uint64(count)] = j + first_lane(kept)
                count = count + 1
                kept = kept & (kept - 1)
        for at in range(np.uint64(first), np.uint64(count)):
            values[at] = (g[columns[at]] - costs[i, columns[at]] - top) * (1 / reg)
        for at in range(first, count, LANES):
            store(values, at, exp(load_some(values, at, count - at, 0)))
        counts[i] = count - first
    return count


@kernel
def sparse_pass(
    starts: Ints, columns: Ints, values: Floats, a: Floats, x: Floats, is_scaling: bool,
    sums: Floats, out: Floats,
) -> None:  # fmt: skip
    """`dense_pass` on CSR rows."""
    for i in range(len(a)):
        product = 0.0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            product += values[at] * x[columns[at]]
        weight = row_weight(a, sums, i, product, is_scaling)
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + (weight != 0)])):
            out[columns[at]] += weight * values[at]


@kernel
def plan_rows(
    costs: Floats, a: Floats, g: Floats, reg: float, mass: float, f: Floats, received: Floats,
    plan: Floats,
) -> float:  # fmt: skip
    """The plan that g gives once its rows are scaled to a. Returns its cost.

    Sets the rows' potentials f, adds the columns' sums to `received`, and writes `mass` times
    the plan to `plan` unless that is empty. Entries have the costs' precision, and sums float64.
    """
    m = costs.shape[1]
    row = np.empty(len(g), costs.dtype)
    cost = full_like(g, 0)
    tops = np.empty(len(costs))
    for i in range(len(costs)):
        top = gibbs_row(costs, i, g, reg, row)
        row_sum = full_like(g, 0)
        paid = full_like(row, 0)
        for j in range(0, m, LANES):
            entry = load(row, j)
            row_sum += entry
            paid += where_less(0, entry, entry * load_some(costs, i * m + j, m - j, 0), 0)
        f[i] = total(row_sum)
        tops[i] = top
        scale = a[i] / f[i] if top > -np.inf else 0.0
        cost += paid * full_like(g, scale)
        for j in range(0, m, LANES):
            store(received, j, load(received, j) + load(row, j) * full_like(g, scale))
        if len(plan):
            for j in range(m):
                plan[i, j] = row[j] * (scale * mass)
    for i in range(len(costs)):  # apart, as a call of `log` makes the loop save its vectors
        f[i] = row_potential(a[i], f[i], tops[i], reg)
    return total(cost)


@kernel
def row_potentials(costs: Floats, a: Floats, g: Floats, reg: float, f: Floats) -> None:
    """Set f so that the rows have the weights a; with reg = 0, to the least of M_ij - g_j."""
    row = np.empty(len(g))
    for i in range(len(costs)):
        if reg:
            top = gibbs_row(costs, i, g, reg, row)
            f[i] = row_potential(a[i], row.sum(), top, reg)
        else:
            f[i] = row_potential(1.0, 1.0, _top(costs, i, g), 0.0)


@kernel
def copy_into(out: Floats, source: Floats) -> None:
    """Compiles far faster than an assignment to a slice."""
    for j in range(len(source)):
        out[j] = source[j]
