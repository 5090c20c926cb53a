"""`masked_loop` for small problems: one program solves one item.

Its matrix stays in registers through the whole loop, and it stops by itself.
"""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

from types import ModuleType
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from wassermap.transport.entropic import step_rule
from wassermap.transport.tensors.device import masked_loop
from wassermap.transport.tensors.device.kernels.tiled import logits_of, on_device_of
from wassermap.transport.tensors.device.passes import Matrices

_MOST_BYTES = 2**16  # of a padded matrix
_MOST_STEPS = 2**30


# The interpreter replaces Triton's own functions at each launch, so they are looked up only then.
@triton.jit
def _where(condition, chosen, other):
    return tl.where(condition, chosen, other)


@triton.jit
def _minimum(first, second):
    return tl.minimum(first, second)


@triton.jit
def _maximum(first, second):
    return tl.maximum(first, second)


rule = ModuleType("rule")  # Triton looks into modules only
vars(rule).update(
    vars(
        step_rule.rebound(
            tl.constexpr, triton.jit, tl=tl, where=_where, minimum=_minimum, maximum=_maximum
        )
    )
)


def _padded(size: int) -> int:
    return max(triton.next_power_of_2(size), 16)


def fits_one_program(n: int, m: int, dtype: torch.dtype) -> bool:
    return _padded(n) * _padded(m) * dtype.itemsize <= _MOST_BYTES


def _launch(kernel: Any, gibbs: masked_loop.Gibbs, *arguments: Any) -> None:
    assert isinstance(gibbs.costs, Matrices)
    matrices = gibbs.costs.matrices
    count, n, m = gibbs.costs.shape
    rows, columns = _padded(n), _padded(m)
    # A matrix takes 16 of a thread's registers, or 32 at the largest size.
    warps = min(max(rows * columns * matrices.dtype.itemsize // 2048, 1), 16)
    with on_device_of(matrices):
        kernel[(count,)](
            matrices, *matrices.stride(), n, m, gibbs.a, gibbs.b, gibbs.row_base, gibbs.base,
            *arguments, ROWS=rows, COLUMNS=columns, num_warps=warps,
        )  # fmt: skip


def anneal(
    gibbs: masked_loop.Gibbs, tol: float, careful: bool, budget: int
) -> tuple[Tensor, Tensor]:
    shift = torch.empty_like(gibbs.b)
    n_iter = gibbs.b.new_empty(len(gibbs.b), dtype=torch.int64)
    limits = (
        step_rule.patience(careful),
        step_rule.most_cg_steps(shift.shape[1]),
        min(budget, _MOST_STEPS),
    )
    aims = gibbs.reg, tol, careful
    _launch(_anneal, gibbs, gibbs.log_a, gibbs.log_b, shift, n_iter, *aims, *limits)
    return shift, n_iter


def solve_hessian(
    gibbs: masked_loop.Gibbs,
    now: masked_loop.Scaled,
    right: Tensor,
    ridge: Tensor,
    goal: Tensor,
    most: int,
) -> tuple[Tensor, int]:
    """The steps are not counted."""
    answer = torch.empty_like(gibbs.b)
    vectors = (vector.contiguous() for vector in (now.shift, right, ridge, goal))
    _launch(_solve_hessian, gibbs, *vectors, answer, 1 / gibbs.reg, most)
    return answer, 0


@triton.jit
def _softmax(exponents):
    """Each row's shares, and the logarithm of its sum."""
    top = tl.max(exponents, 1)
    weights = tl.exp(exponents - top[:, None])
    total = tl.sum(weights, 1)
    return weights * (1 / total)[:, None], top + tl.log(total)


@triton.jit
def _scaled(logits, log_a, b, shift, is_column):
    """As `Gibbs.scaled`: the rows' shifts, the logarithms of the columns' sums, and the error."""
    row_shift = log_a - _softmax(logits + shift[None, :])[1]
    exponents = logits + row_shift[:, None]
    top = tl.max(exponents, 0)
    log_sum = tl.where(is_column, top + tl.log(tl.sum(tl.exp(exponents - top[None, :]), 0)), 0)
    return row_shift, log_sum, tl.sum(tl.abs(tl.exp(shift + log_sum) - b))


@triton.jit
def _conjugate_gradients(shares, a, b, received, right, ridge, goal, most):
    added = rule.added_curvature(ridge, received, b)
    inverse = rule.preconditioner(added, received, b)
    answer = right * 0
    residual = right
    direction = right * inverse
    energy = tl.sum(residual * direction)
    used = 0
    active = tl.sum(tl.abs(residual)) > goal
    while active & (used < most):
        means = tl.sum(shares * direction[None, :], 1)
        echo = tl.sum(shares * (a * means)[:, None], 0)
        product = received * direction - echo + added * direction
        curvature = tl.sum(direction * product)
        length = tl.where(curvature > 0, energy / curvature, 0)
        answer = answer + length * direction
        residual = residual - length * product
        before = energy
        energy = tl.sum(residual * inverse * residual)
        direction = residual * inverse + energy / before * direction
        active = (curvature > 0) & (tl.sum(tl.abs(residual)) > goal)
        used = used + 1
    return answer, used


@triton.jit
def _solve_hessian(
    matrices, item, row, column, n, m, all_a, all_b, row_bases, bases, shifts, rights, ridges,
    goals, answers, inverse: tl.float64, most, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    t = tl.program_id(0).to(tl.int64)
    i = tl.arange(0, ROWS)
    j = tl.arange(0, COLUMNS)
    is_row = i < n
    is_column = j < m
    at_i = t * n + i
    at_j = t * m + j
    entries = matrices + t * item + i[:, None].to(tl.int64) * row + j[None, :].to(tl.int64) * column
    costs = tl.load(entries, is_row[:, None] & is_column[None, :], 0)
    a, b = tl.load(all_a + at_i, is_row, 0), tl.load(all_b + at_j, is_column, 0)
    own, other = tl.load(row_bases + at_i, is_row, 0), tl.load(bases + at_j, is_column, 0)
    logits = logits_of(costs, own, other, tl.full((), inverse, b.dtype))
    shares = _softmax(logits + tl.load(shifts + at_j, is_column, -float("inf"))[None, :])[0]
    received = tl.sum(shares * a[:, None], 0)
    right = tl.load(rights + at_j, is_column, 0)
    ridge = tl.load(ridges + t)
    goal = tl.load(goals + t)
    answer, _ = _conjugate_gradients(shares, a, b, received, right, ridge, goal, most)
    tl.store(answers + at_j, answer, is_column)


@triton.jit
def _anneal(
    matrices, item, row, column, n, m, all_a, all_b, row_bases, bases, logs_a, logs_b, shifts,
    n_iter, last_reg: tl.float64, last_tol: tl.float64, careful, patience,
    most_cg_steps, budget, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    t = tl.program_id(0).to(tl.int64)
    i = tl.arange(0, ROWS)
    j = tl.arange(0, COLUMNS)
    is_row = i < n
    is_column = j < m
    at_i = t * n + i
    at_j = t * m + j
    entries = matrices + t * item + i[:, None].to(tl.int64) * row + j[None, :].to(tl.int64) * column
    is_entry = is_row[:, None] & is_column[None, :]
    a, b = tl.load(all_a + at_i, is_row, 0), tl.load(all_b + at_j, is_column, 0)
    # Padding has no weight, so it takes no part in any sum.
    log_a = tl.load(logs_a + at_i, is_row, -float("inf"))
    log_b = tl.load(logs_b + at_j, is_column, -float("inf"))

    costs = tl.load(entries, is_entry, float("inf"))
    above = costs - tl.min(costs, 1)[:, None]
    reg = tl.full((), last_reg, b.dtype)
    inverse = (1 / tl.full((), last_reg, tl.float64)).to(b.dtype)  # rounded as in the other passes
    spread = tl.max(tl.max(tl.where(above < rule.USED_COSTS * reg, above, 0), 1))
    stage = 0
    while reg * rule.ONE_STAGE_UP_TO < spread:
        reg = reg * rule.STAGE_RATIO
        inverse = inverse / rule.STAGE_RATIO
        stage = stage + 1

    own = a * 0
    other = b * 0
    shift = log_b
    spent = 0
    while (stage >= 0) & (spent < budget):
        tol = rule.stage_tolerance(tl.full((), last_tol, b.dtype), stage, careful)
        logits = logits_of(tl.load(entries, is_entry, 0), own, other, inverse)
        row_shift, log_sum, error = _scaled(logits, log_a, b, shift, is_column)
        spent = spent + 1
        idle = 0
        best = error
        is_slow = error < 0
        damping = tl.full((), rule.FIRST_DAMPING, b.dtype)
        while (error > tol) & (spent < budget) & (idle < patience):
            before = error
            shift = log_b - log_sum
            row_drift = tl.where(is_row, row_shift - log_a, 0)
            if tl.maximum(tl.max(tl.abs(row_drift)), tl.max(tl.abs(log_sum))) > rule.REACH:
                moved = other - reg * log_sum
                shift = shift - (moved - other) * inverse
                other = moved
                own = own + reg * row_drift
                logits = logits_of(tl.load(entries, is_entry, 0), own, other, inverse)
            row_shift, log_sum, error = _scaled(logits, log_a, b, shift, is_column)
            spent = spent + 1
            is_slow = is_slow | (error > rule.FAST * before)
            if is_slow & (error > tol) & (spent + 1 < budget):
                shares = _softmax(logits + shift[None, :])[0]
                received = tl.sum(shares * a[:, None], 0)
                wanted, used = _conjugate_gradients(
                    shares, a, b, received, b - received, rule.ridge(damping, error, tol),
                    rule.cg_goal(error, tol), tl.minimum(budget - spent - 1, most_cg_steps),
                )  # fmt: skip
                step = rule.clipped(wanted)
                new_rows, new_sum, new_error = _scaled(logits, log_a, b, shift + step, is_column)
                spent += used + 1
                gain = tl.sum(b * step) + tl.sum(tl.where(is_row, a * (new_rows - row_shift), 0))
                is_kept = rule.helps(new_error, error, gain)
                clipped_mass = tl.sum(tl.where(step != wanted, received, 0))
                damping = rule.next_damping(damping, error, is_kept, clipped_mass)
                if is_kept:
                    shift = shift + step
                    row_shift = new_rows
                    log_sum = new_sum
                    error = new_error
            best, idle = rule.progress(error, best, idle)
        if stage > 0:
            own += reg * tl.where(is_row, row_shift - log_a, 0)
            other = other + reg * tl.where(is_column, shift - log_b, 0)
            shift = log_b
        reg = reg / rule.STAGE_RATIO
        inverse = inverse * rule.STAGE_RATIO
        stage = stage - 1
    tl.store(row_bases + at_i, own, is_row)
    tl.store(bases + at_j, other, is_column)
    tl.store(shifts + at_j, shift, is_column)
    tl.store(n_iter + t, spent)
