"""The gradients of `gradients.implicit`, on a device. There, w is on_plan / reg - on_cost * L."""

import torch
from torch import Tensor

from wassermap.transport.entropic.step_rule import most_cg_steps
from wassermap.transport.gradients.implicit import DAMPING
from wassermap.transport.problem.weights import ROUNDING
from wassermap.transport.tensors.device import masked_loop, passes
from wassermap.transport.tensors.device.passes import Factors
from wassermap.transport.tensors.device.placed import Placed
from wassermap.transport.tensors.tensor_inputs import Gradients, Upstream


def gradients(placed: Placed, state: Tensor, upstream: Upstream) -> Gradients:
    factors = Factors(upstream.direct)
    in_weights: tuple[Tensor | float, Tensor | float] = 0, 0
    if upstream.is_implicit:
        on_cost = torch.zeros_like(placed.mass) if upstream.on_cost is None else upstream.on_cost
        lam, mu = _multipliers(placed, *placed.restore(state), on_cost[:, None], upstream.on_plan)
        factors = Factors(upstream.direct, on_cost, lam, mu)
        if upstream.needs_mu:
            in_weights = (
                torch.addcmul(placed.problem.reg * lam, on_cost[:, None], placed.gibbs.row_base),
                torch.addcmul(placed.problem.reg * mu, on_cost[:, None], placed.gibbs.base),
            )
    in_costs = None
    if upstream.needs_costs and placed.kernels and upstream.on_plan is None:
        in_costs = _by_kernels(placed, state, factors, upstream.needs_sides)
    if upstream.needs_costs and in_costs is None:
        in_costs = _by_blocks(placed, state, factors, upstream.on_plan)
    return Gradients(*in_weights, tuple(in_costs or ()))


def _by_kernels(
    placed: Placed, state: Tensor, factors: Factors, needs: list[bool]
) -> list[Tensor | None] | None:
    """None where that would take a matrix for each item, and the solve did not."""
    problem = placed.problem
    given = placed.given
    if problem.a is not None or problem.b is not None:
        factors = factors.times(placed.mass)

    def gradient(costs: passes.DeviceCosts) -> Tensor:
        return placed.kernels.gradients(costs, state, factors, problem.reg)

    if isinstance(given, passes.Matrices):
        is_shared = problem.first.numel() < given.matrices.numel()
        return None if is_shared else [gradient(given).view(problem.first.shape)]
    if placed.kernels.fits_one_tile(given):
        return [
            gradient(given) if needs[0] else None,
            gradient(given.transposed()) if needs[1] else None,
        ]
    if isinstance(placed.costs, passes.Matrices):
        return [*given.pull_back(gradient(placed.costs), placed.costs.matrices, slice(None))]
    return None


def _by_blocks(
    placed: Placed, state: Tensor, factors: Factors, on_plan: Tensor | None
) -> list[Tensor | None]:
    problem = placed.problem
    given = placed.given
    shift = placed.restore(state)[1]
    direct, on_cost, lam, mu = factors
    shapes = (
        [problem.first.shape]
        if isinstance(given, passes.Matrices)
        else [given.x.shape, given.y.shape]
    )
    found = [problem.first.new_zeros(shape) for shape in shapes]
    for part, rows in passes.blocks(placed.costs):
        logits = placed.logits(part, rows)
        in_costs = placed.plan_rows(part, logits, shift)
        weights = direct[:, None, None]
        if on_cost is not None and lam is not None and mu is not None:
            weights = logits.clamp_(min=-1e4).mul_(on_cost[:, None, None]).add_(mu[:, None])
            weights += (direct[:, None] + lam[:, part])[..., None]
        if on_plan is not None:
            weights.sub_(on_plan[:, part], alpha=1 / problem.reg)
        in_costs *= weights
        if isinstance(given, passes.Matrices):
            own = found[0][..., part, :]
            own += in_costs.reshape(problem.batch + in_costs.shape[1:]).sum_to_size(own.shape)
        else:
            found[0][:, part], share = given.pull_back(in_costs, rows, part)
            found[1] += share
    return [*found]


def _multipliers(
    placed: Placed, row_shift: Tensor, shift: Tensor, on_cost: Tensor, on_plan: Tensor | None
) -> tuple[Tensor, Tensor]:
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
    now = masked_loop.Scaled(shift, row_shift, columns.log_sum, received, received[:, 0])
    right = received * (in_column - gibbs.by_columns(row_shift, in_row).of_values)
    # At unit size, a tiny or a huge loss cannot leave the range of float32.
    size = torch.maximum(right.abs().sum(-1, keepdim=True), on_cost.abs()).clamp_(min=1e-37)
    least = 2 * ROUNDING[right.dtype.itemsize][0]
    tol = placed.problem.tol
    limits = max(DAMPING * tol, least), tol, most_cg_steps(shift.shape[1])
    mu = size * (placed.kernels or masked_loop).solve_hessian(gibbs, now, right / size, *limits)[0]
    lam = in_row - gibbs.by_rows(shift, mu).of_values
    # One more half step gives the light and the empty columns their share.
    return lam, in_column - gibbs.by_columns(row_shift, lam).of_values
