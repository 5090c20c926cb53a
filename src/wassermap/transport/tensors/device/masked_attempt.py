"""One attempt at a batch in plain torch: from the user's weights to the measured outputs."""

import torch
from torch import Tensor

from wassermap.transport.entropic.step_rule import AIM
from wassermap.transport.tensors.device import masked_loop, passes
from wassermap.transport.tensors.device.passes import Status
from wassermap.transport.tensors.tensor_inputs import Outputs, Problem


def attempt(
    problem: Problem, gibbs: masked_loop.Gibbs, mass: Tensor, is_valid: Tensor, careful: bool,
    budget: int,
) -> tuple[Outputs, Status]:  # fmt: skip
    shift, n_iter = masked_loop.anneal(gibbs, AIM * problem.tol, careful, budget)
    outputs, looks_right = _measured(problem, gibbs, mass, shift, n_iter)
    flags = is_valid & looks_right, outputs.converged.all(), n_iter.max() >= budget
    is_trusted, has_converged, is_stopped = torch.stack(flags).tolist()
    if not is_trusted:
        return outputs, Status.SUSPECT
    if has_converged:
        return outputs, Status.CONVERGED
    return outputs, Status.STOPPED if is_stopped else Status.STALLED


def _measured(
    problem: Problem, gibbs: masked_loop.Gibbs, mass: Tensor, shift: Tensor, n_iter: Tensor
) -> tuple[Outputs, Tensor]:
    """The outputs for these shifts, and whether the costs look right."""
    reg = problem.reg
    a = gibbs.a
    b = gibbs.b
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
    is_valid = has_partners & (cost + error).isfinite().all()
    state = torch.cat([gibbs.row_base, gibbs.base, row_shift, shift], 1).unflatten(1, (2, -1))
    figures = mass * cost, mass * (cost + reg * entropy + lift), f, g, converged, error, n_iter
    shaped = (own.reshape(problem.batch + own.shape[1:]) for own in figures)
    by_numba = torch.zeros((), dtype=torch.bool, device="cpu")
    return Outputs._make([*shaped, state, by_numba]), is_valid
