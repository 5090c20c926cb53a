"""Weights brought to unit mass on their device, without waiting for it."""

from typing import Any

import torch
from torch import Tensor

from wassermap.transport.problem.weights import ROUNDING, are_equal_masses, is_mass, is_weight
from wassermap.transport.tensors.tensor_inputs import Problem


def allowed_difference(a: Tensor | None, b: Tensor | None) -> float:
    """Between the masses, as a share."""
    return ROUNDING[min(8 if side is None else side.itemsize for side in (a, b))][1]


def are_valid(a: Tensor | None, b: Tensor | None, model: Tensor) -> Tensor:
    """Whether `check_marginals` would accept them. `model` has the working precision."""
    given = [side for side in (a, b) if side is not None]
    totals = [side.sum(-1, keepdim=True, dtype=model.dtype) for side in given]
    is_valid = torch.ones((), dtype=torch.bool, device=model.device)
    for side, total in zip(given, totals, strict=True):
        is_valid = is_valid & (is_weight(side) & is_mass(total)).all()
    if len(given) == 2:
        is_valid = is_valid & are_equal_masses(totals[0], totals[1], allowed_difference(a, b)).all()
    return is_valid


def total_mass(a: Tensor | None, b: Tensor | None, model: Tensor) -> Tensor:
    given = b if a is None else a
    return model.new_ones(()) if given is None else given.sum(-1, dtype=model.dtype)


def shares(weights: Tensor | None, size: int, model: Tensor) -> Tensor:
    if weights is None:
        return model.new_full((size,), 1 / size)
    return weights / weights.sum(-1, keepdim=True, dtype=model.dtype)


def unit_weights(problem: Problem) -> list[Tensor]:
    """The `shares` of a and b, with a row for each item."""
    sides = zip((problem.a, problem.b), problem.shape, strict=True)
    return [problem.flat(shares(*side, problem.first), 1).contiguous() for side in sides]


def both_weights(a: Tensor | None, b: Tensor | None, n: int, m: int) -> tuple[Any, Any]:
    """If one side is given, the other too: uniform, with the same mass."""
    given = b if a is None else a
    if given is None or not given.ndim or (a is not None and b is not None):
        return a, b
    size = n if a is None else m
    uniform = (given.sum(-1, keepdim=True) / size).expand(*given.shape[:-1], size)
    return (uniform, b) if a is None else (a, uniform)
