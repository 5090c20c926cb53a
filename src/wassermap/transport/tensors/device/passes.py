"""Passes over a batch of costs in plain torch, a block of rows at a time, for any device.

A plan is held as log P_ij = L_ij + shift_i + shift_j, with L_ij = (base_i + base_j - M_ij) / reg.
The bases hold the potentials roughly and seldom change, so float32 rounds L in the same way in
every pass, by rows or by columns. The shifts hold the rest.
"""

from collections.abc import Iterator
from copy import copy
from enum import IntEnum
from typing import NamedTuple, Self

import torch
from torch import Tensor

from wassermap.transport.costs.distances import pull_back, uses_products
from wassermap.transport.tensors.point_distances import length_of

FORBIDDEN = -1e30  # stands for minus infinity, so that a mean of logits is a number
_BLOCK = 2**25  # entries


class Status(IntEnum):
    """How an attempt ended. That of a batch is the greatest of its items'."""

    CONVERGED = 0
    STALLED = 1
    STOPPED = 2  # by `max_iter`
    SUSPECT = 3  # the input looks wrong
    RUNNING = 4


class Factors(NamedTuple):
    """The gradient in M_ij is P_ij * (direct + lam_i + mu_j + on_cost * L_ij), or P_ij * direct."""

    direct: Tensor
    on_cost: Tensor | None = None
    lam: Tensor | None = None
    mu: Tensor | None = None

    def times(self, mass: Tensor) -> Factors:
        given = (own for own in self if own is not None)
        return Factors(*(own * (mass if own.ndim == 1 else mass[:, None]) for own in given))


class Means(NamedTuple):
    """Of each row, under the weights exp(L_ij + shift_j)."""

    log_sum: Tensor
    of_values: Tensor
    of_logits: Tensor


class Matrices:
    """Costs of shape (items, n, m), of any strides."""

    def __init__(self, matrices: Tensor, is_transposed: bool = False) -> None:
        self.matrices = matrices
        self.is_transposed = is_transposed
        self.shape = matrices.shape
        self.itemsize = matrices.itemsize
        self.floats_per_entry = 1

    def transposed(self) -> Self:
        return type(self)(self.matrices.mT, not self.is_transposed)

    def rows(self, part: slice) -> Tensor:
        return self.matrices[:, part]


class Clouds:
    """Distances between points of shapes (items, n, d) and (items, m, d)."""

    def __init__(self, x: Tensor, y: Tensor, metric: str) -> None:
        # The root of a product's rounding would be far from zero.
        self.by_products = metric != "euclidean" and uses_products(x, metric)
        self.x, self.y = _centred(x, y) if self.by_products else (x, y)
        self.metric = metric
        self.is_transposed = False
        self.shape = (*x.shape[:2], y.shape[1])
        self.itemsize = x.itemsize
        self.floats_per_entry = 1 if self.by_products else x.shape[2]

    def transposed(self) -> Self:
        other = copy(self)
        other.x = self.y
        other.y = self.x
        other.is_transposed = not self.is_transposed
        other.shape = self.shape[0], self.shape[2], self.shape[1]
        return other

    def rows(self, part: slice) -> Tensor:
        x, y = self.x[:, part], self.y
        if not self.by_products:
            return length_of(x[:, :, None] - y[:, None], self.metric)
        if x.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32":
            x, y = x.double(), y.double()  # three digits of a cost say little of its plan
        lengths = x.square().sum(-1)[:, :, None] + y.square().sum(-1)[:, None]
        return lengths.baddbmm_(x, y.mT, alpha=-2).clamp_(min=0).to(self.x.dtype)

    def pull_back(self, in_costs: Tensor, rows: Tensor, part: slice) -> tuple[Tensor, Tensor]:
        """The gradient in these rows' points, and their share of that in y."""
        x, y = (self.x, self.y) if self.by_products else _centred(self.x, self.y)
        return pull_back(in_costs, rows, x[:, part], y, self.metric)


def _centred(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """About the median of a few points, where products lose few digits."""
    few = x[:, :: max(x.shape[1] // 15, 1)].sort(1).values
    centre = few[:, (few.shape[1] - 1) // 2, None]
    return x - centre, y - centre


DeviceCosts = Matrices | Clouds


def blocks(costs: DeviceCosts) -> Iterator[tuple[slice, Tensor]]:
    count, n, m = costs.shape
    size = max(_BLOCK // (count * m * costs.floats_per_entry), 1)
    for start in range(0, n, size):
        yield slice(start, start + size), costs.rows(slice(start, start + size))


def logits(rows: Tensor, own: Tensor, other: Tensor, reg: float) -> Tensor:
    return (own[:, :, None] + other[:, None]).sub_(rows).mul_(1 / reg).clamp_(min=FORBIDDEN)


def row_means(
    costs: DeviceCosts, own: Tensor, other: Tensor, shift: Tensor, reg: float,
    values: Tensor | None = None, with_logits: bool = False,
) -> Means:  # fmt: skip
    """`own` and `other` are the bases of the rows and the columns. Unwanted means are unset."""
    means = Means(*own.new_empty((3, *own.shape)))
    for part, rows in blocks(costs):
        block = logits(rows, own[:, part], other, reg)
        weights = block + shift[:, None]
        top = weights.amax(-1, keepdim=True)
        total = weights.sub_(top).exp_().sum(-1)
        means.log_sum[:, part] = total.log() + top[..., 0]
        if values is not None:
            means.of_values[:, part] = (weights * values[:, None]).sum(-1) / total
        if with_logits:
            means.of_logits[:, part] = block.mul_(weights).sum(-1) / total
    return means
