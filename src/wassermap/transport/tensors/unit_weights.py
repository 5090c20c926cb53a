"""Weights brought to unit mass on their device, without waiting for it."""

import torch
from torch import Tensor

from wassermap.transport.problem.weights import ROUNDING, are_equal_masses, is_mass, is_weight
from wassermap.transport.tensors.tensor_inputs import Problem


def shares(
    a: Tensor | None, b: Tensor | None, sizes: tuple[int, int], model: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """a and b with sums of one, their mass, and whether `check_marginals` would accept them."""
    given = [side for side in (a, b) if side is not None]
    totals = [side.to(model.dtype).sum(-1, keepdim=True) for side in given]
    is_valid = torch.ones((), dtype=torch.bool, device=model.device)
    for side, total in zip(given, totals, strict=True):
        is_valid = is_valid & (is_weight(side) & is_mass(total)).all()
    if len(given) == 2:
        allowed = ROUNDING[min(side.dtype.itemsize for side in given)][1]
        is_valid = is_valid & are_equal_masses(totals[0], totals[1], allowed).all()
    a = model.new_full(sizes[:1], 1 / sizes[0]) if a is None else a.to(model.dtype) / totals[0]
    b = model.new_full(sizes[1:], 1 / sizes[1]) if b is None else b.to(model.dtype) / totals[-1]
    return a, b, totals[0][..., 0] if given else model.new_ones(()), is_valid


def unit_weights(problem: Problem) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`shares`, with a row for each item."""
    a, b, mass, is_valid = shares(problem.a, problem.b, problem.shape, problem.first)
    a, b = (problem.flat(side, 1).contiguous() for side in (a, b))
    return a, b, problem.flat(mass, 0), is_valid
