"""Guesses of the gradient at a good plan. The problem is not convex, so the start decides."""

import itertools
from collections.abc import Iterator

import numpy as np

from wassermap.arrays import Floats
from wassermap.transport.gromov.distortion import Distortion, Space, times

_AXES = 6
_LEADING = 3
_WALKS = 4
_SIGNS = np.array(list(itertools.product((1.0, -1.0), repeat=_AXES)))


def first_costs(objective: Distortion) -> Iterator[Floats]:
    """That of matching the sides' walks, and those of matching their axes under likely signs."""
    first, second = objective.spaces

    def matching(own: Floats, other: Floats, strengths: Floats) -> Floats:
        costs = times(own * (-objective.factor * strengths), other.T, first.workers)
        costs += objective.linear
        return costs

    count = min(_AXES, len(first.weights), len(second.weights))
    (own, own_sizes), (other, other_sizes) = (_axes(side, count) for side in objective.spaces)
    strengths = np.abs(own_sizes * other_sizes)
    yield matching(_walks(first), _walks(second), np.full(_WALKS, strengths.sum() / _WALKS))
    signs = _likely_signs(_skews(first, own, own_sizes) * _skews(second, other, other_sizes))
    for chosen in signs[: 4 if objective.is_factored else 2]:  # a trial is cheaper then
        yield matching(own, other, strengths * chosen)


def _likely_signs(overlap: Floats) -> Floats:
    """In the order in which they make the third moments agree, each with other first signs."""
    count = len(overlap)
    signs = _SIGNS[:: 2 ** (_AXES - count), :count]
    scores = np.einsum("si,sj,sk,ijk->s", signs, signs, signs, overlap)
    order = np.argsort(-scores, kind="stable")
    firsts = np.unique(order // 2 ** max(count - _LEADING, 0), return_index=True)[1]
    return signs[order[np.sort(firsts)]]


def _axes(space: Space, count: int) -> tuple[Floats, Floats]:
    """About the leading eigenvectors under the weights, of unit variance, and their values."""
    weights = space.weights[:, None]
    columns = times(space.centred, weights * space.sketch[1], space.workers)
    columns = np.linalg.qr(columns)[0]
    variances, turn = np.linalg.eigh(columns.T @ (weights * columns))
    columns = columns @ (turn / np.sqrt(np.maximum(variances, 1e-12 * variances[-1] + 1e-300)))
    reduced = (weights * columns).T @ times(space.centred, weights * columns, space.workers)
    values, vectors = np.linalg.eigh(reduced + reduced.T)
    leading = np.argsort(-np.abs(values))[:count]
    return columns @ vectors[:, leading], values[leading] / 2


def _skews(space: Space, axes: Floats, sizes: Floats) -> Floats:
    """The third moments, in which the leading axes count more."""
    axes = axes * np.abs(sizes / (sizes[0] or 1)) ** 0.25
    pairs = (axes[:, :, None] * axes[:, None]).reshape(len(axes), -1)
    return ((space.weights * axes.T) @ pairs).reshape([len(sizes)] * 3)


def _walks(space: Space) -> Floats:
    """A bin's mean entry, its neighbours' means, and so on. They tell apart nodes of one degree."""
    walks = [_standard(space.terms[:, 0], space.weights), _standard(space.squares, space.weights)]
    while len(walks) < _WALKS:
        walks.append(
            _standard(space.centred @ (space.weights * (walks[-1] + walks[-2] ** 2)), space.weights)
        )
    return np.column_stack(walks)


def _standard(values: Floats, weights: Floats) -> Floats:
    centred = values - weights @ values
    return centred / (np.sqrt(weights @ centred**2) or 1)
