"""Distances between points in tensors, and their gradients."""

import torch
from torch import Tensor

from wassermap.transport.tensors.tensor_inputs import Problem


def prepared(problem: Problem) -> tuple[Tensor, Tensor]:
    """Each item's clouds. For the cosine they are of length sqrt(1/2), as in `transport.ground`."""
    assert problem.second is not None
    sides = problem.first, problem.second
    x, y = (side / _scales(side) if problem.metric == "cosine" else side for side in sides)
    return problem.flat(x, 2), problem.flat(y, 2)


def before_preparing(gradient: Tensor, points: Tensor, metric: str) -> Tensor:
    """The gradient in the given points, from that in the prepared ones."""
    if metric != "cosine":
        return gradient
    scales = _scales(points)
    unit = points / scales
    return (gradient - 2 * unit * (unit * gradient).sum(-1, keepdim=True)) / scales


def _scales(points: Tensor) -> Tensor:
    peaks = points.abs().amax(-1, keepdim=True)
    return peaks * (2 * (points / peaks).square().sum(-1, keepdim=True)).sqrt()


def length_of(gaps: Tensor, metric: str) -> Tensor:
    if metric == "cityblock":
        return gaps.abs().sum(-1)
    return (
        torch.linalg.vector_norm(gaps, dim=-1) if metric == "euclidean" else gaps.square().sum(-1)
    )


def gradient_of(gaps: Tensor, metric: str) -> Tensor:
    """The gradient of `length_of`, and zero at a kink."""
    if metric == "euclidean":
        lengths = length_of(gaps, metric)[..., None]
        return gaps / torch.where(lengths > 0, lengths, 1)
    return gaps.sign() if metric == "cityblock" else 2 * gaps
