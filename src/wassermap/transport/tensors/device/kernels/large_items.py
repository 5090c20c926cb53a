"""A large item's solve, as launches: two halves of a pass on many programs, and a step on one.

The programs of an item that has finished return at once.
"""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl

from wassermap.transport.tensors.device.kernels import ends, steps
from wassermap.transport.tensors.device.kernels import work as w
from wassermap.transport.tensors.device.kernels.cost_tiles import own_rows
from wassermap.transport.tensors.device.kernels.row_means import means_of_rows
from wassermap.transport.tensors.device.kernels.work import get, put, vector

_BLOCK = tl.constexpr(2048)  # of the vectors


@triton.jit(do_not_specialize=ends.COUNTS)
def start(
    x, y, work, answers, a, b, reg: tl.float64, tol: tl.float64, allowed, is_careful, patience,
    budget, most_cg_steps, TILING: tl.constexpr,
):  # fmt: skip
    t = tl.program_id(0).to(tl.int64)
    rows, columns, numbers = w.of_item(work, t, x.size, y.size)
    ends.start(
        x, y, a, b, t, rows, columns, numbers, reg, tol, allowed, is_careful, patience, budget,
        most_cg_steps, _BLOCK, TILING,
    )  # fmt: skip


@triton.jit(do_not_specialize=["most"])
def start_hessian(x, y, work, reg: tl.float64, ridge, goal, most, TILING: tl.constexpr):
    _, columns, numbers = w.of_item(work, tl.program_id(0).to(tl.int64), x.size, y.size)
    steps.pose_hessian(columns, numbers, reg, ridge, goal, most, _BLOCK)


@triton.jit
def half_step(x, y, work, TILING: tl.constexpr):
    t, i = own_rows(x.size, TILING)
    if TILING.is_transposed:
        other, own, numbers = w.of_item(work, t, y.size, x.size)
    else:
        own, other, numbers = w.of_item(work, t, x.size, y.size)
    phase = tl.load(numbers + w.PHASE)
    if phase != w.DONE:
        _for_rows(x, y, t, i, own, other, numbers, phase == w.PRODUCT, TILING)


@triton.jit
def _for_rows(x, y, t, i, own, other, numbers, is_product, TILING: tl.constexpr):
    """For the rows i of one side. Each kind of pass has a loop without the other's sums."""
    base = get(own, w.BASE, i)
    inverse = w.inverse_reg(numbers, base.dtype)
    bases = vector(other, w.BASE)
    shifts = vector(other, w.SHIFT + w.TRIAL)
    values = vector(other, w.FOUND + w.TRIAL if TILING.is_transposed else w.DIRECTION)
    if is_product:
        log_sum, mean, _ = means_of_rows(
            x, y, t, i, base, bases, shifts, values, inverse, "costs", TILING
        )
    else:
        log_sum, _, mean = means_of_rows(
            x, y, t, i, base, bases, shifts, values, inverse, "costs", TILING
        )
        if TILING.is_transposed:
            mean = log_sum
    if not TILING.is_transposed:
        put(own, w.SHIFT + w.TRIAL, i, get(own, w.LOG_WEIGHT, i) - log_sum)
        put(own, w.FOUND + w.TRIAL, i, mean)
    elif is_product:
        put(own, w.ECHO, i, tl.exp(get(own, w.SHIFT + w.TRIAL, i) + log_sum) * mean)
    else:
        put(own, w.FOUND + w.TRIAL, i, log_sum)


@triton.jit(do_not_specialize=["n", "m"])
def advance(work, answers, status, n, m, TILING: tl.constexpr):
    """Without `answers`, only the Hessian's system is solved."""
    t = tl.program_id(0).to(tl.int64)
    rows, columns, numbers = w.of_item(work, t, n, m)
    if tl.load(numbers + w.PHASE) != w.DONE:
        if answers is None:
            goes_on = steps.cg_step(columns, numbers, _BLOCK)
            tl.store(numbers + w.PHASE, tl.where(goes_on, w.PRODUCT, w.DONE))
            tl.store(status + t, tl.where(goes_on, ends.RUNNING, ends.CONVERGED))
        elif steps.advance(rows, columns, numbers, _BLOCK) == w.DONE:
            ends.finish(answers, t, rows, columns, numbers, _BLOCK)
        else:
            tl.store(status + t, ends.RUNNING)
