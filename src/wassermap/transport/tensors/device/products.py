"""The backward pass by matrix products, for CPU tensors under one large cost and a mild reg.

There exp(L_ij) splits into a factor for each bin and the kernel exp(-M_ij / reg) that all share.
"""

import math

import torch
from torch import Tensor

from wassermap.transport.tensors.device.passes import DeviceCosts, Matrices, Means
from wassermap.transport.tensors.tensor_inputs import Problem

_LEAST_ITEMS, _LEAST_SIDE, _LEAST_ENTRIES = 8, 360, 2**22  # below, item by item is faster
_MOST_SPREAD = 300  # of the costs, over reg
# Factors lie between exp(_LIFT - depth) and exp(_LIFT), so that no product is subnormal, and slow.
_LIFT = 35
_DEPTH = {torch.float32: 75, torch.float64: 380}
_CLEARANCE = 22  # a sum this far above that floor owes nothing to it
_FLOAT32_FROM = 5e-5  # the tolerance


def suit(problem: Problem) -> bool:
    matrix = problem.first
    if (
        not matrix.is_cpu
        or problem.terms is not None
        or problem.second is not None
        or matrix.ndim != 2
        or min(matrix.shape) < _LEAST_SIDE
    ):
        return False
    count = math.prod(problem.batch)
    is_large = count >= _LEAST_ITEMS and count * matrix.numel() >= _LEAST_ENTRIES
    return is_large and float(matrix.max() - matrix.min()) <= _MOST_SPREAD * problem.reg


class RowMeans:
    """Stands in for `passes.row_means`. It works in float32 until a sum nears underflow."""

    def __init__(self, problem: Problem) -> None:
        self._least = float(problem.first.min())
        self._excess = problem.first.double() - self._least
        self._reg = 0.0
        precision = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
        is_exact = precision in ("ieee", "none")
        self._dtype = torch.float32 if is_exact and problem.tol >= _FLOAT32_FROM else torch.float64

    def __call__(
        self, costs: DeviceCosts, own: Tensor, other: Tensor, shift: Tensor, reg: float,
        values: Tensor | None = None, with_logits: bool = False,
    ) -> Means:  # fmt: skip
        assert isinstance(costs, Matrices)
        if reg != self._reg:
            self._kernel = self._factors(self._excess / -reg)
            self._reg = reg

        def summed(weights: Tensor, matrix: Tensor) -> Tensor:
            return weights @ (matrix if costs.is_transposed else matrix.T)

        bases = (own, other)
        level = other.amax(-1, keepdim=True).double()
        own, other = (own + (level - self._least)) / reg, (other - level) / reg
        exponents = other + shift
        top = exponents.amax(-1, keepdim=True)
        weights = self._factors(exponents.sub_(top))
        total = of_values = of_logits = summed(weights, self._kernel)
        least_sum = math.exp(2 * _LIFT - _DEPTH[self._dtype] + _CLEARANCE)
        if self._dtype == torch.float32 and total.min() < least_sum:
            self._dtype = torch.float64
            self._reg = 0.0
            return self(costs, *bases, shift, reg, values, with_logits)
        if values is not None:
            size = values.abs().amax(-1, keepdim=True).clamp_(min=1e-30)
            scaled = (values / size).to(self._dtype)
            of_values = summed(weights * scaled, self._kernel) / total * size
        if with_logits:
            gained = summed(weights * other.to(self._dtype), self._kernel)
            paid = summed(weights, self._kernel * (self._excess / reg).to(self._dtype))
            of_logits = own + (gained - paid) / total
        log_sum = own.add_(top - 2 * _LIFT).add_(total.double().log_())
        return Means(*(mean.to(shift.dtype) for mean in (log_sum, of_values, of_logits)))

    def _factors(self, exponents: Tensor) -> Tensor:
        floored = exponents.to(self._dtype).clamp_(min=-_DEPTH[self._dtype])
        return floored.exp_().mul_(math.exp(_LIFT))
