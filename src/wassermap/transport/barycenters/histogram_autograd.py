"""A barycentre of histograms as a tensor on the autograd graph of its inputs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wassermap.arrays import Floats
from wassermap.runtime.process import single_blas_thread
from wassermap.transport.tensors.tensor_inputs import as_array, as_tensors


def tracked(
    values: Floats, pull_backs: list[Any], count: int, H: Any, weights: Any, cost: Any,
    positions: Any,
) -> Tensor:  # fmt: skip
    """`values` are for unit mass, and each item has its function from `fixed_support._solve`."""
    given = {"H": H, "weights": weights, "cost": cost, "positions": positions}
    names = [name for name, value in given.items() if value is not None]
    tensors, dtype = as_tensors({name: given[name] for name in names}, None, None, "H")
    given |= zip(names, tensors, strict=False)
    batch, n = values.shape[:-1], values.shape[-1]
    histograms = given["H"]
    while histograms.shape[-2:] != (count, n):
        histograms = histograms.flatten(-2)
    masses = histograms.sum(-1, keepdim=True)
    weights = histograms.new_ones(count) if weights is None else given["weights"]
    cost = given["cost"]
    if positions is not None and given["positions"].requires_grad:
        points = given["positions"].reshape(n, -1)
        cost = (points[:, None] - points).square().sum(-1)
    shares = (histograms / masses).expand(*batch, count, n)
    fractions = (weights / weights.sum(-1, keepdim=True)).expand(*batch, count)
    return (_Solved.apply(values, pull_backs, shares, fractions, cost) * masses.mean(-2)).to(dtype)


class _Solved(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Floats, pull_backs: list[Any], shares: Tensor, *_: Any) -> Tensor:
        ctx.pull_backs = pull_backs
        return shares.new_tensor(values)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        *batch, n = upstream.shape
        needs_costs = ctx.needs_input_grad[4]
        items = zip(ctx.pull_backs, as_array(upstream.double()).reshape(-1, n), strict=True)
        with single_blas_thread():
            found = [pull_back(own, needs_costs) for pull_back, own in items]
        in_shares, in_weights = (
            upstream.new_tensor(np.array([own[at] for own in found])) for at in (0, 1)
        )
        in_costs = None
        if needs_costs:
            each = (own.in_costs for own in found if own.in_costs is not None)
            in_costs = upstream.new_tensor(sum(each, np.zeros((n, n))))
        return None, None, in_shares.view(*batch, -1, n), in_weights.view(*batch, -1), in_costs
