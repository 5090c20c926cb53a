"""An exact solution in tensors: its plan, and its gradient, which that plan is."""

import math

import torch
from torch import Tensor

from wassermap.transport.tensors.point_distances import gradient_of, prepared
from wassermap.transport.tensors.tensor_inputs import Problem


def _arcs(problem: Problem, state: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each arc's item, source, target and mass. Most items have one unused, without mass."""
    sources, targets, amounts = (layer.flatten() for layer in state.unbind(1))
    items = torch.arange(len(state)).repeat_interleave(state.shape[2])
    device = problem.first.device
    dtype = problem.first.dtype
    items, sources, targets = (at.long().to(device) for at in (items, sources, targets))
    return items, sources, targets, amounts.to(dtype).to(device)


def sparse_plan(problem: Problem, state: Tensor) -> Tensor:
    items, sources, targets, amounts = _arcs(problem, state)
    where = torch.unravel_index(items, problem.batch) if problem.batch else ()
    indices = torch.stack([*where, sources, targets])
    used = amounts > 0
    shape = problem.batch + problem.shape
    plan = torch.sparse_coo_tensor(indices[:, used], amounts[used], shape, check_invariants=False)
    return plan.coalesce()


def plan_times(problem: Problem, state: Tensor, values: Tensor) -> Tensor:
    items, sources, targets, amounts = _arcs(problem, state)
    n = problem.shape[0]
    pieces = amounts[:, None].to(values.dtype) * problem.flat(values, 2)[items, targets]
    products = values.new_zeros(len(state) * n, values.shape[-1]).index_add(
        0, items * n + sources, pieces
    )
    return products.view(*problem.batch, n, -1)


def gradients(problem: Problem, state: Tensor, direct: Tensor) -> tuple[Tensor, ...]:
    """As `Gradients.in_costs`."""
    items, sources, targets, amounts = _arcs(problem, state)
    n, m = problem.shape
    gradients = amounts * direct[items]
    if problem.second is None:
        own = problem.first.shape[:-2]
        matrices = problem.flat(torch.arange(math.prod(own), device=items.device).view(own), 0)
        entries = (matrices[items] * n + sources) * m + targets
        total = problem.first.new_zeros(problem.first.numel()).index_add_(0, entries, gradients)
        return (total.view(problem.first.shape),)
    x, y = prepared(problem)
    pulls = gradients[:, None] * gradient_of(x[items, sources] - y[items, targets], problem.metric)
    in_x, in_y = x.new_zeros(x.shape), y.new_zeros(y.shape)
    in_x.flatten(0, 1).index_add_(0, items * n + sources, pulls)
    in_y.flatten(0, 1).index_add_(0, items * m + targets, -pulls)
    return in_x, in_y
