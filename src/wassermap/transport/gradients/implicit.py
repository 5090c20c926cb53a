"""Gradients of an entropic solution, by implicit differentiation.

A loss has the gradient W = on_cost * M + on_plan in the plan P. With

    [[diag(a), P], [P^T, diag(b)]] [lam; mu] = [(P * W) 1; (P * W)^T 1],

its gradients are lam in a, mu in b, and P * (direct + (lam_i + mu_j - W_ij) / reg) in M, where
`direct` is the loss's gradient in the cost and the objective together. Without lam, that system is
Newton's. Since M_ij = g_j - top_i - reg * log K_ij, the kernels work on

    w_ij = offset_j - on_cost * log K_ij + on_plan_ij / reg,

which is of the order of one however small reg is, and mu_j = on_cost * g_j - reg * offset_j.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints, aligned_empty, read_only
from wassermap.runtime.compiler import kernel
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
from wassermap.transport.costs.protocols import CostGradient, Merge
from wassermap.transport.costs.row_blocks import Blocks, CostRows
from wassermap.transport.entropic.attempt import kernel_buffer
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.gibbs import copy_into, gibbs_row
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.relaxed_steps import Curvature
from wassermap.transport.entropic.sinkhorn_newton import (
    rebuild,
    small_kernel,
    solve_hessian,
)
from wassermap.transport.gradients.relaxed_adjoints import Slack
from wassermap.transport.problem.batch import Batch, Chunk
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.marginals import constraint_of

# Of the tolerance. A link that carries less mass than this is not resolved by the plan either.
DAMPING = 0.01
_FLOAT32_FROM = 1e-4  # the tolerance, whose damping then outweighs float32's rounding
_LIGHT = 0.01  # of an even share: such a column hardly counts in the residual, so it is redone


class Adjoint(NamedTuple):
    """One row per item: the solution, the loss's gradients in it, and the results."""

    reg: float
    tol: float
    f: Floats
    g: Floats
    direct: Floats
    on_cost: Floats
    on_plan: Floats  # without items if the loss does not use the plan
    needs_mu: bool
    slack: Slack
    lam: Floats
    mu: Floats


class _Loss(NamedTuple):
    """What makes up one item's w."""

    on_cost: float
    on_plan: Floats
    offset: Floats
    firmness: Floats  # empty if all rows are firm


def differentiate(batch: Batch, job: Adjoint, gradient: CostGradient) -> None:
    """Fill in `job.lam` and `job.mu`, and give `gradient` that in the costs."""
    dtype = np.float32 if job.tol >= _FLOAT32_FROM else np.float64

    def small(chunk: Chunk) -> Merge | None:
        add = partial(_small, chunk, job, kernel_buffer(chunk, dtype))
        return gradient.of_items(chunk.items, chunk.matrices, add)

    batch.each(batch.items, small, lambda t: _large(batch, t, job, dtype, gradient))
    for t, b in enumerate(batch.marginals.b if len(job.slack.give) else ()):
        job.mu[t] = job.slack.responses(t, job.mu[t], b, b < _LIGHT / len(b))


@kernel
def _small(chunk: Chunk, job: Adjoint, buffer: Floats, out: Floats, slots: Ints) -> None:
    unused = out[:0].reshape(0, 0)
    unpolled = np.zeros(1)
    tops = np.empty(job.f.shape[1])
    for at, t in enumerate(chunk.items):
        costs = chunk.matrices[chunk.of_item[at]]
        a, b = constraint = constraint_of(chunk.marginals, t)
        g = pad_potentials(job.g[t])
        right = np.zeros(len(g))
        loss = _first_loss(job, t, b)
        _gradient_rows(costs, a, g, job.reg, loss, 0.0, job.lam[t], right, buffer, unused)
        gibbs = small_kernel(costs, buffer, tops, unpolled)
        _solve_offset(gibbs, constraint, g, job, t, loss, right)
        sent = a * chunk.marginals.mass[t]
        own = out[slots[at]] if len(out) else unused
        _gradient_rows(costs, sent, g, job.reg, loss, job.direct[t], job.lam[t], right, buffer, own)
        _set_mu(job, t, loss.offset)
        if job.needs_mu and b.min() < _LIGHT / len(b):
            _redo_light(costs, loss.on_plan, b, job, t)


def _large(batch: Batch, t: int, job: Adjoint, dtype: Any, gradient: CostGradient) -> None:
    costs, constraint = batch.item(t)
    a, b = constraint
    g = pad_potentials(job.g[t])
    on_plan = _own(job.on_plan, t)
    loss = _first_loss(job, t, b)

    def over(
        rows: CostRows, a: Floats, g: Floats, loss: _Loss, direct: float, lam: Floats,
        to: CostGradient,
    ) -> Floats:  # fmt: skip
        def work(blocks: Blocks) -> tuple[Merge, Floats]:
            sums = np.zeros(len(g))
            row = aligned_empty((1, len(g)), dtype)

            def add(part: slice, block: Floats, out: Floats) -> None:
                own = loss._replace(on_plan=loss.on_plan[part], firmness=loss.firmness[part])
                _gradient_rows(block, a[part], g, job.reg, own, direct, lam[part], sums, row, out)

            return to.of_rows(t, blocks, add), sums

        column_sums = np.zeros(len(g))
        for merge, sums in rows.map_blocks(work):
            merge()
            column_sums += sums
        return column_sums

    right = over(costs, a, g, loss, 0.0, job.lam[t], CostGradient())
    _solve_offset(LargeKernel(costs, dtype), constraint, g, job, t, loss, right)
    over(costs, a * batch.marginals.mass[t], g, loss, job.direct[t], job.lam[t], gradient)
    _set_mu(job, t, loss.offset)
    if job.needs_mu and len(light := np.flatnonzero(b < _LIGHT / len(b))):
        transposed = read_only(np.ascontiguousarray(on_plan.T[light])) if len(on_plan) else on_plan
        loss = _Loss(loss.on_cost, transposed, _row_offset(job, t), b[:0])
        f = pad_potentials(job.f[t])
        mu = np.empty(len(light))
        over(costs.columns(light), b[light], f, loss, 0.0, mu, CostGradient())
        job.mu[t, light] = mu


@register_jitable
def _own(on_plan: Floats, t: int) -> Floats:
    return on_plan[t] if len(on_plan) else on_plan.reshape(0, 0)


@register_jitable
def _first_loss(job: Adjoint, t: int, b: Floats) -> _Loss:
    """Start from mu = g - reg * log(b), which tends to the answer as reg vanishes."""
    on_cost, slack = job.on_cost[t], job.slack
    offset = np.zeros(padded(len(b)))
    _scaled_logs(b, on_cost, offset)
    if not len(slack.give):
        return _Loss(on_cost, _own(job.on_plan, t), offset, np.empty(0))
    _level_pooled(slack.is_pooled[t], job.g[t], on_cost / job.reg, offset)
    return _Loss(on_cost, _own(job.on_plan, t), offset, slack.firmness[t])


@kernel
def _level_pooled(is_pooled: Floats, g: Floats, factor: float, offset: Floats) -> None:
    level = g[np.argmax(is_pooled)]
    for j in range(len(g)):
        offset[j] = factor * (g[j] - level) if is_pooled[j] else offset[j]


@register_jitable
def curvature_of(slack: Slack, t: int, constraint: Constraint) -> Curvature:
    a, b = constraint
    if not len(slack.give):
        return Curvature(a, b[:0], b[:0])
    added = np.zeros(padded(len(b)))
    copy_into(added, slack.give[t] * b)
    return Curvature(a * slack.firmness[t], added, slack.is_pooled[t])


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
def _solve_offset(
    gibbs: Any, constraint: Constraint, g: Floats, job: Adjoint, t: int, loss: _Loss,
    right: Floats,
) -> None:  # fmt: skip
    """Move the offset until the gradient's column sums, which start as `right`, vanish."""
    curvature = curvature_of(job.slack, t, constraint)
    for j in range(len(constraint.b) if len(curvature.added) else 0):
        right[j] += curvature.added[j] * (loss.on_cost * g[j] / job.reg - loss.offset[j])
    size = np.abs(right).sum()
    goal = job.tol * max(size, abs(loss.on_cost))
    if size > goal:
        b = np.zeros(len(g))
        copy_into(b, constraint.b)
        ridge = DAMPING * job.tol
        rebuild(gibbs, g, b, job.reg, ridge)
        # At unit size, a tiny or a huge loss cannot leave the range of float32.
        step = solve_hessian(
            gibbs, Constraint(constraint.a, b), curvature, right / size, ridge, goal / size
        )
        offset = loss.offset
        offset += size * step


@kernel
def _redo_light(costs: Floats, on_plan: Floats, b: Floats, job: Adjoint, t: int) -> None:
    f = pad_potentials(job.f[t])
    n = len(costs)
    column = np.empty((1, n), costs.dtype)
    on_column = np.empty((1, n), costs.dtype)
    unused = np.empty((0, 0), costs.dtype)
    loss = _Loss(job.on_cost[t], on_column, _row_offset(job, t), np.empty(0))
    buffer = np.zeros((2, len(f)))
    for j in range(len(b)):
        if b[j] < _LIGHT / len(b):
            for i in range(n):
                column[0, i] = costs[i, j]
                on_column[0, i] = on_plan[i, j] if len(on_plan) else 0
            own = b[j : j + 1]
            mu = job.mu[t, j : j + 1]
            _gradient_rows(column, own, f, job.reg, loss, 0.0, mu, buffer[1], buffer, unused)


@kernel
def _gradient_rows(
    costs: Floats, a: Floats, g: Floats, reg: float, loss: _Loss, direct: float, lam: Floats,
    column_sums: Floats, buffer: Floats, out: Floats,
) -> None:  # fmt: skip
    """The gradients P_ij * (direct + mean_i - w_ij), where mean_i is row i's mean of w under P.

    Sets lam, and adds the gradients to `column_sums` and, unless that is empty, to `out`.
    """
    on_cost, on_plan, offset, firmness = loss
    m = costs.shape[1]
    row = buffer[0]
    w = np.empty(len(g))
    inverse = 1 / reg
    for i in range(len(costs)):
        top = gibbs_row(costs, i, g, reg, row)
        row_sum = full_like(g, 0)
        moment = full_like(g, 0)
        for j in range(0, m, LANES):
            logarithm = (load(g, j) - load_some(costs, i * m + j, m - j, 0) - top) * inverse
            own = load(offset, j) - on_cost * logarithm
            entry = load(row, j)
            if len(on_plan):
                own += load_some(on_plan, i * m + j, m - j, 0) * full_like(g, inverse)
            own = where_less(0, entry, own, 0)
            store(w, j, own)
            row_sum = row_sum + entry
            moment = moment + entry * own
        if top == -np.inf:  # an empty bin that may go nowhere
            lam[i] = 0
            continue
        mean = total(moment) / total(row_sum)
        scale = a[i] / total(row_sum)
        lam[i] = reg * mean - on_cost * top
        if len(firmness):
            mean -= (1 - firmness[i]) * lam[i] * inverse
            lam[i] *= firmness[i]
        for j in range(0, m, LANES):
            gradient = load(row, j) * (scale * (direct + mean - load(w, j)))
            store(column_sums, j, load(column_sums, j) + gradient)
            store(w, j, gradient)
        for j in range(m if len(out) else 0):
            out[i, j] += w[j]
