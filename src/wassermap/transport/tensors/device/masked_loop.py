"""The entropic solver of `sinkhorn_newton`, for a batch of tensors that stay on their device.

Choices are made per item, by masks. The host asks whether all are done once in several steps.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from wassermap.transport.costs.row_blocks import PROBED_ROWS
from wassermap.transport.entropic import step_rule
from wassermap.transport.problem.constraint import EMPTY_BIN
from wassermap.transport.tensors.device.passes import DeviceCosts, Means

STEPS_PER_LOOK = 4

rule = step_rule.rebound(
    float, lambda own: own, where=torch.where, minimum=torch.clamp_max, maximum=torch.clamp_min
)


class Scaled(NamedTuple):
    """The plan that the columns' shifts give, once its rows are scaled to a."""

    shift: Tensor
    row_shift: Tensor
    column_log_sum: Tensor
    received: Tensor
    error: Tensor


class Gibbs:
    """The kernel of a batch at one regulariser, between weights of sum one."""

    def __init__(
        self, costs: DeviceCosts, row_means: Callable[..., Means], a: Tensor, b: Tensor, reg: float
    ) -> None:
        self.costs = costs
        self._transposed = costs.transposed()
        self._row_means = row_means
        self.a = a
        self.b = b
        self.reg = reg
        self.log_a, self.log_b = (side.log().clamp_(min=EMPTY_BIN) for side in (a, b))
        self.row_base = torch.zeros_like(a)
        self.base = torch.zeros_like(b)

    def by_rows(self, shift: Tensor, values: Tensor | None = None, logits: bool = False) -> Means:
        bases = self.row_base, self.base
        return self._row_means(self.costs, *bases, shift, self.reg, values, logits)

    def by_columns(
        self, shift: Tensor, values: Tensor | None = None, logits: bool = False
    ) -> Means:
        bases = self.base, self.row_base
        return self._row_means(self._transposed, *bases, shift, self.reg, values, logits)

    def scaled(self, shift: Tensor) -> Scaled:
        row_shift = self.log_a - self.by_rows(shift).log_sum
        log_sum = self.by_columns(row_shift).log_sum
        received = (shift + log_sum).exp_()
        return Scaled(shift, row_shift, log_sum, received, (received - self.b).abs_().sum(-1))

    def absorb(self, row_shift: Tensor, shift: Tensor, chosen: Tensor) -> Tensor:
        """Move the chosen items' shifts into their bases. Returns what rounding leaves of them."""
        before = self.base
        step = self.reg * chosen[:, None].to(self.base.dtype)
        self.row_base = self.row_base + step * (row_shift - self.log_a)
        self.base = before + step * (shift - self.log_b)
        return shift - (self.base - before) / self.reg


def anneal(gibbs: Gibbs, tol: float, careful: bool, budget: int) -> tuple[Tensor, Tensor]:
    """Set the bases. Returns the columns' shifts, and each item's number of steps."""
    reg = gibbs.reg
    stages = step_rule.count_stages(_spread(gibbs), gibbs.reg)
    steps = torch.zeros_like(gibbs.b[:, 0], dtype=torch.int64)
    shift = gibbs.log_b
    spent = 0
    gibbs.row_base = torch.zeros_like(gibbs.a)
    gibbs.base = torch.zeros_like(gibbs.b)
    for stage in range(stages, -1, -1):
        gibbs.reg = reg * rule.STAGE_RATIO**stage
        if spent < budget:
            stage_tol = step_rule.stage_tolerance(tol, stage, careful)
            now, spent = _converge(gibbs, stage_tol, careful, spent, budget, steps)
            shift = now.shift
            if stage:
                gibbs.absorb(now.row_shift, shift, torch.ones_like(steps))
                shift = gibbs.log_b
    return shift, steps


def _spread(gibbs: Gibbs) -> float:
    rows = gibbs.costs.rows(slice(None, None, max(gibbs.costs.shape[1] // PROBED_ROWS, 1)))
    above = rows - rows.amin(-1, keepdim=True)
    return float(torch.where(above < rule.USED_COSTS * gibbs.reg, above, 0).max())


def _converge(
    gibbs: Gibbs, tol: float, careful: bool, spent: int, budget: int, steps: Tensor
) -> tuple[Scaled, int]:
    now = gibbs.scaled(gibbs.log_b)
    spent = spent + 1
    steps += 1
    best = now.error
    idle = torch.zeros_like(steps)
    is_slow = False
    damping = torch.full_like(best, rule.FIRST_DAMPING)
    active = now.error > tol
    while spent < budget:
        start = spent
        if is_slow and spent + 2 < budget:
            now, damping, used = _newton_step(gibbs, now, active, damping, tol, budget - spent - 2)
            spent += used
        before = now.error
        count = min(1 if is_slow else STEPS_PER_LOOK - 1, budget - spent)
        for step in range(count):
            shift = torch.where(active[:, None], gibbs.log_b - now.column_log_sum, now.shift)
            if step == 0:
                shift = gibbs.absorb(now.row_shift, shift, active & _has_drifted(gibbs, now))
            now = gibbs.scaled(shift)
        spent += count
        steps += active * (spent - start)
        best, idle = rule.progress(now.error, best, idle)
        active = (now.error > tol) & (idle < step_rule.patience(careful))
        lagging = active & (now.error > rule.FAST**count * before)
        is_active, lags = torch.stack([active.any(), lagging.any()]).tolist()
        if not is_active:
            break
        is_slow = is_slow or lags
    return now, spent


def _has_drifted(gibbs: Gibbs, now: Scaled) -> Tensor:
    drifts = now.shift - gibbs.log_b, now.row_shift - gibbs.log_a
    return torch.cat(drifts, -1).abs().amax(-1) > rule.REACH


def _newton_step(
    gibbs: Gibbs, now: Scaled, active: Tensor, damping: Tensor, tol: float, most: int
) -> tuple[Scaled, Tensor, int]:
    """A step that does not help is dropped, and the next one is damped more."""
    goal = torch.where(active, rule.cg_goal(now.error, tol), math.inf)
    most = min(most, step_rule.most_cg_steps(now.shift.shape[1]))
    ridge = rule.ridge(damping, now.error, torch.full_like(damping, tol))
    wanted, used = solve_hessian(gibbs, now, gibbs.b - now.received, ridge[:, None], goal, most)
    step = rule.clipped(wanted)
    trial = gibbs.scaled(now.shift + step)
    gain = (gibbs.b * step).sum(-1) + (gibbs.a * (trial.row_shift - now.row_shift)).sum(-1)
    is_kept = active & rule.helps(trial.error, now.error, gain)
    clipped_mass = (now.received * (step != wanted)).sum(-1)
    damping = rule.next_damping(damping, now.error, is_kept, clipped_mass)
    masks = *[is_kept[:, None]] * 4, is_kept
    return Scaled(*map(torch.where, masks, trial, now, strict=True)), damping, used + 1


def solve_hessian(
    gibbs: Gibbs, now: Scaled, right: Tensor, ridge: Tensor | float, goal: Tensor | float, most: int
) -> tuple[Tensor, int]:
    """Conjugate gradients on Newton's system, to an L1 `goal`. Returns the answer and the steps."""
    added = rule.added_curvature(ridge, now.received, gibbs.b)
    inverse = rule.preconditioner(added, now.received, gibbs.b)
    answer = torch.zeros_like(right)
    residual = right
    direction = right * inverse
    energy = (residual * direction).sum(-1)
    active = right.abs().sum(-1) > goal
    for used in range(1, most + 1):
        echo = gibbs.by_columns(now.row_shift, gibbs.by_rows(now.shift, direction).of_values)
        product = now.received * (direction - echo.of_values) + added * direction
        curvature = (direction * product).sum(-1)
        active = active & (curvature > 0)
        length = torch.where(active, energy / curvature, 0)[:, None]
        answer = answer + length * direction
        residual = residual - length * product
        before = energy
        energy = (residual * inverse * residual).sum(-1)
        direction = (
            residual * inverse + torch.where(active, energy / before, 0)[:, None] * direction
        )
        active = active & (residual.abs().sum(-1) > goal)
        if used % STEPS_PER_LOOK == 0 and not active.any():
            break
    return answer, used
