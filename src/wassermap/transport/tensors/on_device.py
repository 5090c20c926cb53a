"""Entropic transport and its gradients on the tensors' own device.

Input that looks wrong, and a problem that stalls, go to the CPU solver: that one knows how to
name the fault, to tell an infeasible problem from a slow one, and to finish in float64. CPU
tensors come here only if they suit `products`.
"""

import math
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from wassermap.transport.costs.clouds import MOST_PAIRS
from wassermap.transport.costs.distances import METRICS, pull_back
from wassermap.transport.dispatch import report_unconverged
from wassermap.transport.entropic.step_rule import AIM, most_cg_steps
from wassermap.transport.gradients.implicit import DAMPING
from wassermap.transport.problem.weights import ROUNDING
from wassermap.transport.tensors import on_cpu
from wassermap.transport.tensors.device import masked_loop, passes, products
from wassermap.transport.tensors.point_distances import prepared
from wassermap.transport.tensors.tensor_inputs import Gradients, Outputs, Problem, Upstream
from wassermap.transport.tensors.unit_weights import unit_weights


def serves(device: torch.device) -> bool:
    return device.type != "cpu"


@cache
def kernels_for(device: torch.device) -> ModuleType | None:
    """The Triton kernels, where they can run."""
    if device.type != "cuda" or torch.version.hip or find_spec("triton") is None:
        return None
    is_recent = torch.cuda.get_device_capability(device) >= (8, 0)
    return import_module("wassermap.transport.tensors.device.kernels") if is_recent else None


class _OnDevice:
    """A problem at unit mass, with the fastest passes that its device and size allow."""

    def __init__(self, problem: Problem) -> None:
        kernels = kernels_for(problem.first.device)
        a, b, self.mass, self.is_valid = unit_weights(problem)
        self.clouds = None
        costs: passes.DeviceCosts
        if problem.second is None:
            costs = passes.Matrices(problem.flat(problem.first, 2))
        else:
            costs = self.clouds = passes.Clouds(*prepared(problem), problem.metric)
        is_small = kernels is not None and kernels.fits_one_program(*problem.shape, a.dtype)
        if is_small and self.clouds:
            costs = passes.Matrices(torch.cat([rows for _, rows in passes.blocks(costs)], 1))
        is_cpu = not serves(problem.first.device)
        row_means = products.RowMeans(problem) if is_cpu else (kernels or passes).row_means
        self.gibbs = masked_loop.Gibbs(costs, row_means, a, b, problem.reg)
        self.solver = kernels if kernels and is_small else masked_loop

    def restore(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take the bases from a solution's state, and return its two shifts."""
        gibbs = self.gibbs
        sizes = list(self.gibbs.costs.shape[1:])
        gibbs.row_base, gibbs.base = (side.contiguous() for side in state[:, 0].split(sizes, 1))
        row_shift, shift = (side.contiguous() for side in state[:, 1].split(sizes, 1))
        return row_shift, shift

    def logits(self, part: slice, rows: Tensor) -> Tensor:
        return passes.logits(rows, self.gibbs.row_base[:, part], self.gibbs.base, self.gibbs.reg)

    def plan_rows(self, part: slice, logits: Tensor, shift: Tensor) -> Tensor:
        sent = self.mass[:, None] * self.gibbs.a[:, part]
        return (logits + shift[:, None]).softmax(-1).mul_(sent[..., None])


def solve(problem: Problem) -> Outputs:
    if not _is_well_formed(problem):
        return on_cpu.solve(problem)
    placed = _OnDevice(problem)
    spent = None
    for careful in False, True:  # as on the CPU
        budget = problem.budget - (0 if spent is None else int(spent.max()))
        shift, n_iter = placed.solver.anneal(placed.gibbs, AIM * problem.tol, careful, budget)
        spent = n_iter if spent is None else spent + n_iter
        outputs, is_valid = _measured(problem, placed, shift, spent)
        flags = is_valid, outputs.converged.all(), spent.max() >= problem.budget
        is_valid, is_done, is_stopped = torch.stack(flags).tolist()
        if not is_valid:
            break
        if is_stopped and not is_done:
            state = f" with a marginal error of {outputs.error.max():.2g}"
            report_unconverged(problem.budget, problem.tol, state)
        if is_done or is_stopped:
            return outputs
    return on_cpu.solve(problem)


def _measured(
    problem: Problem, placed: _OnDevice, shift: Tensor, n_iter: Tensor
) -> tuple[Outputs, Tensor]:
    """The outputs for these shifts, and whether the input looks right."""
    gibbs = placed.gibbs
    reg = problem.reg
    mass = placed.mass
    a = placed.gibbs.a
    b = placed.gibbs.b
    rows = gibbs.by_rows(shift, gibbs.base, logits=True)
    row_shift = gibbs.log_a - rows.log_sum
    columns = gibbs.by_columns(row_shift)
    received = (shift + columns.log_sum).exp_()
    error = (received - b).abs_().sum(-1)
    cost = (a * (gibbs.row_base + rows.of_values - reg * rows.of_logits)).sum(-1)
    entropy = (a * (rows.of_logits + row_shift)).sum(-1) + (received * shift).sum(-1)
    f = gibbs.row_base + reg * row_shift
    g = gibbs.base + reg * shift
    lift = reg * mass.log()
    gap = (a * f).sum(-1) - (b * g).sum(-1)
    f, g = f + ((lift - gap) / 2)[:, None], g + ((lift + gap) / 2)[:, None]

    converged = error <= problem.tol
    has_partners = torch.cat([rows.log_sum, columns.log_sum], 1).min() > passes.FORBIDDEN / 10
    is_valid = placed.is_valid & has_partners & (cost + error).isfinite().all()
    state = torch.cat([gibbs.row_base, gibbs.base, row_shift, shift], 1).unflatten(1, (2, -1))
    figures = mass * cost, mass * (cost + reg * entropy + lift), f, g, converged, error, n_iter
    shaped = (own.reshape(problem.batch + own.shape[1:]) for own in figures)
    by_numba = torch.zeros((), dtype=torch.bool, device="cpu")
    return Outputs._make([*shaped, state, by_numba]), is_valid


def _is_well_formed(problem: Problem) -> bool:
    first, second = problem[:2]
    sides = [side for side in (first, second) if side is not None]
    if any(side.ndim < 2 or not side.numel() for side in sides):
        return False
    if second is not None and (
        first.shape[-1] != second.shape[-1]
        or problem.metric not in METRICS
        or math.prod(problem.shape) > MOST_PAIRS
    ):
        return False
    return problem.has_matching_shapes()


def plan(problem: Problem, state: Tensor) -> Tensor:
    plans = problem.first.new_empty(problem.batch + problem.shape)
    if plans.numel():
        placed = _OnDevice(problem)
        shift = placed.restore(state)[1]
        stack = plans.view(placed.gibbs.costs.shape)
        for part, rows in passes.blocks(placed.gibbs.costs):
            stack[:, part] = placed.plan_rows(part, placed.logits(part, rows), shift)
    return plans


def gradients(problem: Problem, state: Tensor, upstream: Upstream) -> Gradients:
    """As in `adjoint`, on w = on_plan / reg - on_cost * L."""
    placed = _OnDevice(problem)
    reg = problem.reg
    gibbs = placed.gibbs
    row_shift, shift = placed.restore(state)
    on_cost = torch.zeros_like(placed.mass) if upstream.on_cost is None else upstream.on_cost
    on_cost = on_cost[:, None]
    on_plan = upstream.on_plan
    lam, mu = torch.zeros_like(row_shift), torch.zeros_like(shift)
    if upstream.on_cost is not None or on_plan is not None:
        lam, mu = _multipliers(placed, row_shift, shift, on_cost, on_plan, problem.tol)

    clouds = placed.clouds
    in_costs = []
    if upstream.needs_costs:
        shapes = [problem.first.shape] if clouds is None else [clouds.x.shape, clouds.y.shape]
        in_costs = [problem.first.new_zeros(shape) for shape in shapes]
        for part, rows in passes.blocks(gibbs.costs):
            logits = placed.logits(part, rows)
            gradients = placed.plan_rows(part, logits, shift)
            factors = logits.clamp_(min=-1e4).mul_(on_cost[..., None]).add_(mu[:, None])
            factors += (upstream.direct[:, None] + lam[:, part])[..., None]
            gradients *= (
                factors if on_plan is None else factors.sub_(on_plan[:, part], alpha=1 / reg)
            )
            if clouds is None:
                own = in_costs[0][..., part, :]
                own += gradients.reshape(problem.batch + gradients.shape[1:]).sum_to_size(own.shape)
            else:
                in_x, in_y = pull_back(gradients, rows, clouds.x[:, part], clouds.y, clouds.metric)
                in_costs[0][:, part] = in_x
                in_costs[1] += in_y
    lam, mu = on_cost * gibbs.row_base + reg * lam, on_cost * gibbs.base + reg * mu
    return Gradients(lam, mu, tuple(in_costs))


def _multipliers(
    placed: _OnDevice, row_shift: Tensor, shift: Tensor, on_cost: Tensor, on_plan: Tensor | None,
    tol: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    gibbs = placed.gibbs
    in_row = -on_cost * gibbs.by_rows(shift, logits=True).of_logits
    columns = gibbs.by_columns(row_shift, logits=True)
    in_column = -on_cost * columns.of_logits
    if on_plan is not None:
        for part, rows in passes.blocks(gibbs.costs):
            logits = placed.logits(part, rows)
            gradients = on_plan[:, part] / gibbs.reg
            in_row[:, part] += ((logits + shift[:, None]).softmax(-1) * gradients).sum(-1)
            logits += row_shift[:, part, None] - columns.log_sum[:, None]
            in_column += (logits.exp_() * gradients).sum(-2)

    received = (shift + columns.log_sum).exp_()
    now = masked_loop.Scaled(
        shift, row_shift, columns.log_sum, received, torch.zeros_like(placed.mass)
    )
    right = received * (in_column - gibbs.by_columns(row_shift, in_row).of_values)
    # At unit size, a tiny or a huge loss cannot leave the range of float32.
    size = torch.maximum(right.abs().sum(-1, keepdim=True), on_cost.abs()).clamp_(min=1e-37)
    least = 2 * ROUNDING[right.dtype.itemsize][0]
    goal = torch.full_like(placed.mass, tol)
    damping = (DAMPING * goal).clamp(min=least)
    most = most_cg_steps(shift.shape[1])
    mu = size * placed.solver.solve_hessian(gibbs, now, right / size, damping, goal, most)[0]
    lam = in_row - gibbs.by_rows(shift, mu).of_values
    # One more half step gives the light and the empty columns their share.
    return lam, in_column - gibbs.by_columns(row_shift, lam).of_values
