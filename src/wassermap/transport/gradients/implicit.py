"""Gradients of an entropic solution, by implicit differentiation.

A loss has the slope W = on_cost * M + on_plan in the plan P. With

    [[diag(a), P], [P^T, diag(b)]] [lam; mu] = [(P * W) 1; (P * W)^T 1],

its gradients are lam in a, mu in b, and P * (direct + (lam_i + mu_j - W_ij) / reg) in M, where
`direct` is the loss's slope in the cost and the objective together. Without lam, that system is
Newton's. Since M_ij = g_j - top_i - reg * log K_ij, the kernels work on

    w_ij = offset_j - on_cost * log K_ij + on_plan_ij / reg,

which is of the order of one however small reg is, and mu_j = on_cost * g_j - reg * offset_j.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints, aligned_empty, read_only
from wassermap.runtime.lanes import (
    LANES,
    full_like,
    load,
    load_some,
    padded,
    store,
    total,
    where_less,
)
from wassermap.runtime.threads import Workers, kernel
from wassermap.transport.costs.row_blocks import Blocks, CostRows, sweep
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.gibbs import gibbs_row
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.sinkhorn_newton import (
    SmallKernel,
    copy_into,
    rebuild,
    solve_hessian,
)
from wassermap.transport.problem.batch import Batch, is_small
from wassermap.transport.slopes import Merge, NoSlopes, Slopes, collect_small

# Of the tolerance. A link that carries less mass than this is not resolved by the plan either.
DAMPING = 0.01
_FLOAT32_FROM = 1e-4  # the tolerance, whose damping then outweighs float32's rounding
_LIGHT = 0.01  # of an even share: such a column hardly counts in the residual, so it is redone


class Adjoint(NamedTuple):
    """One row per item: the solution, the loss's slopes in it, and the results."""

    reg: float
    tol: float
    f: Floats
    g: Floats
    direct: Floats
    on_cost: Floats
    on_plan: Floats  # without items if the loss does not use the plan
    needs_mu: bool
    lam: Floats
    mu: Floats


class _Loss(NamedTuple):
    """What makes up one item's w."""

    on_cost: float
    on_plan: Floats
    offset: Floats


def differentiate(batch: Batch, job: Adjoint, slopes: Slopes, workers: Workers) -> None:
    """Fill in `job.lam` and `job.mu`, and give the gradient in the costs to `slopes`."""
    n, m = batch.costs.shape
    dtype = np.float32 if job.tol >= _FLOAT32_FROM else np.float64

    def add_items(items: Ints, arrays: tuple[Any, ...], out: Floats, slots: Ints) -> None:
        _small(items, *arrays, job, aligned_empty((n + 2, padded(m)), dtype), out, slots)

    if is_small(n, m):
        collect_small(batch, add_items, slopes, workers)
    else:
        for t in range(len(batch.marginals)):
            _large(batch, t, job, dtype, slopes, workers)


@kernel
def _small(
    items: Ints, matrices: Floats, of_item: Ints, all_a: Floats, all_b: Floats, of_a: Ints,
    of_b: Ints, masses: Floats, job: Adjoint, room: Floats, out: Floats, slots: Ints,
) -> None:  # fmt: skip
    (_, n, m), unused = matrices.shape, out[:0].reshape(0, 0)
    unpolled = np.zeros(1)
    for at, t in enumerate(items):
        costs, a, b, lam = matrices[of_item[at]], all_a[of_a[t]], all_b[of_b[t]], job.lam[t]
        g, right = pad_potentials(job.g[t]), np.zeros(padded(m))
        loss = _Loss(job.on_cost[t], _own(job.on_plan, t), _first_offset(b, job.on_cost[t]))
        _slope_rows(costs, a, g, job.reg, loss, 0.0, lam, right, room, unused)
        gibbs = SmallKernel(costs, room[:n], room[n:].ravel(), unpolled)
        _settle(gibbs, a, b, g, job.reg, job.tol, loss, right)
        own = out[slots[at]] if len(out) else unused
        _slope_rows(costs, a * masses[t], g, job.reg, loss, job.direct[t], lam, right, room, own)
        _set_mu(job, t, loss.offset)
        if job.needs_mu and b.min() < _LIGHT / m:
            _redo_light(costs, loss.on_plan, b, job, t)


def _large(
    batch: Batch, t: int, job: Adjoint, dtype: Any, slopes: Slopes, workers: Workers
) -> None:
    costs, (a, b) = batch.costs.single(t, workers), batch.marginals.item(t)
    g, lam, on_plan = pad_potentials(job.g[t]), job.lam[t], _own(job.on_plan, t)
    loss = _Loss(job.on_cost[t], on_plan, _first_offset(b, job.on_cost[t]))

    def over(
        rows: CostRows, a: Floats, g: Floats, loss: _Loss, direct: float, lam: Floats, to: Slopes
    ) -> Floats:
        def work(blocks: Blocks) -> tuple[Merge, Floats]:
            sums, room = np.zeros(len(g)), aligned_empty((1, len(g)), dtype)

            def add_rows(part: slice, block: Floats, out: Floats) -> None:
                own = loss._replace(on_plan=loss.on_plan[part])
                _slope_rows(block, a[part], g, job.reg, own, direct, lam[part], sums, room, out)

            return to.of_rows(t, blocks, add_rows), sums

        column_sums = np.zeros(len(g))
        for merge, sums in sweep(rows, work, workers):
            merge()
            column_sums += sums
        return column_sums

    right = over(costs, a, g, loss, 0.0, lam, NoSlopes())
    _settle(LargeKernel(costs, dtype, workers, None), a, b, g, job.reg, job.tol, loss, right)
    over(costs, a * batch.marginals.mass[t], g, loss, job.direct[t], lam, slopes)
    _set_mu(job, t, loss.offset)
    if job.needs_mu and len(light := np.flatnonzero(b < _LIGHT / len(b))):
        turned = read_only(np.ascontiguousarray(on_plan.T[light])) if len(on_plan) else on_plan
        f, mu = pad_potentials(job.f[t]), np.empty(len(light))
        loss = _Loss(loss.on_cost, turned, _row_offset(job, t))
        over(costs.columns(light), b[light], f, loss, 0.0, mu, NoSlopes())
        job.mu[t, light] = mu


@register_jitable
def _own(on_plan: Floats, t: int) -> Floats:
    return on_plan[t] if len(on_plan) else on_plan.reshape(0, 0)


@register_jitable
def _first_offset(b: Floats, on_cost: float) -> Floats:
    """Start from mu = g - reg * log(b), which tends to the answer as reg vanishes."""
    offset = np.zeros(padded(len(b)))
    _scaled_logs(b, on_cost, offset)
    return offset


@kernel
def _scaled_logs(b: Floats, factor: float, out: Floats) -> None:
    for j in range(len(b) if factor else 0):
        out[j] = factor * np.log(max(b[j], 1e-300))


@register_jitable
def _row_offset(job: Adjoint, t: int) -> Floats:
    """The offset under which the transposed problem gives mu from lam."""
    offset = np.zeros(padded(job.f.shape[1]))
    offset[: job.f.shape[1]] = (job.on_cost[t] * job.f[t] - job.lam[t]) / job.reg
    return offset


@kernel
def _set_mu(job: Adjoint, t: int, offset: Floats) -> None:
    for j in range(job.mu.shape[1]):
        job.mu[t, j] = job.on_cost[t] * job.g[t, j] - job.reg * offset[j]


@register_jitable(error_model="numpy")
def _settle(
    gibbs: Any, a: Floats, b: Floats, g: Floats, reg: float, tol: float, loss: _Loss, right: Floats
) -> None:
    """Move the offset until the slopes' column sums, which start as `right`, vanish."""
    size, offset = np.abs(right).sum(), loss.offset
    goal = tol * max(size, abs(loss.on_cost))
    if size > goal:
        weights = np.zeros(len(g))
        copy_into(weights, b)
        rebuild(gibbs, g, weights, reg, DAMPING * tol)
        # At unit size, a tiny or a huge loss cannot leave the range of float32.
        offset += size * solve_hessian(gibbs, a, weights, right / size, DAMPING * tol, goal / size)


@kernel
def _redo_light(costs: Floats, on_plan: Floats, b: Floats, job: Adjoint, t: int) -> None:
    f, n = pad_potentials(job.f[t]), len(costs)
    column, on_column = np.empty((1, n), costs.dtype), np.empty((1, n), costs.dtype)
    unused = np.empty((0, 0), costs.dtype)
    loss, room = _Loss(job.on_cost[t], on_column, _row_offset(job, t)), np.zeros((2, len(f)))
    for j in range(len(b)):
        if b[j] < _LIGHT / len(b):
            for i in range(n):
                column[0, i], on_column[0, i] = costs[i, j], on_plan[i, j] if len(on_plan) else 0
            own, mu = b[j : j + 1], job.mu[t, j : j + 1]
            _slope_rows(column, own, f, job.reg, loss, 0.0, mu, room[1], room, unused)


@kernel
def _slope_rows(
    costs: Floats, a: Floats, g: Floats, reg: float, loss: _Loss, direct: float, lam: Floats,
    column_sums: Floats, room: Floats, out: Floats,
) -> None:  # fmt: skip
    """The slopes P_ij * (direct + mean_i - w_ij), where mean_i is row i's mean of w under P.

    Sets lam, and adds the slopes to `column_sums` and, unless that is empty, to `out`.
    """
    on_cost, on_plan, offset = loss
    m, row, w, inverse = costs.shape[1], room[0], np.empty(len(g)), 1 / reg
    for i in range(len(costs)):
        top, row_sum, moment = gibbs_row(costs, i, g, reg, row), full_like(g, 0), full_like(g, 0)
        for j in range(0, m, LANES):
            logarithm = (load(g, j) - load_some(costs, i * m + j, m - j, 0) - top) * inverse
            own, entry = load(offset, j) - on_cost * logarithm, load(row, j)
            if len(on_plan):
                own += load_some(on_plan, i * m + j, m - j, 0) * full_like(g, inverse)
            own = where_less(0, entry, own, 0)
            store(w, j, own)
            row_sum, moment = row_sum + entry, moment + entry * own
        if top == -np.inf:  # an empty bin that may go nowhere
            lam[i] = 0
            continue
        mean, scale = total(moment) / total(row_sum), a[i] / total(row_sum)
        lam[i] = reg * mean - on_cost * top
        for j in range(0, m, LANES):
            slope = load(row, j) * (scale * (direct + mean - load(w, j)))
            store(column_sums, j, load(column_sums, j) + slope)
            store(w, j, slope)
        for j in range(m if len(out) else 0):
            out[i, j] += w[j]
