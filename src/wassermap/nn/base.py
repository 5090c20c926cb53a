"""What both losses share: the solver's options, and the reduction."""

from typing import Any

import torch
from torch import Tensor

from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.transport.problem.relaxation import checked_rhos
from wassermap.transport.problem.solver_options import Settings
from wassermap.transport.tensors.tensor_inputs import Outputs, Problem
from wassermap.transport.tensors.tensor_results import solved

RELATIVE_REG = 0.05  # the default, over a typical cost


class TransportLoss(torch.nn.Module):
    def __init__(
        self, reg: float | None, tol: float | None, max_iter: int | None, reduction: str,
        unbalanced: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        if reg is not None:
            reg = as_number("reg", reg, 0)
        if reduction not in ("mean", "sum", "none"):
            raise InputError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
        self.reg = reg
        self.unbalanced = None if unbalanced is None else checked_rhos(unbalanced)
        self.tol = tol
        self.max_iter = max_iter
        self.reduction = reduction

    def _solve(
        self, costs: dict[str, Any], a: Any, b: Any, tol: float | None, metric: str = "",
        terms: Tensor | None = None,
    ) -> tuple[Problem, Outputs]:  # fmt: skip
        reg = RELATIVE_REG if self.reg is None else self.reg
        return solved(costs, a, b, metric, Settings(reg, tol, self.max_iter), terms)[:2]

    def _reduce(self, losses: Tensor, count: Tensor | None = None) -> Tensor:
        if self.reduction == "mean":
            return losses.mean() if count is None else losses.sum() / count
        return losses.sum() if self.reduction == "sum" else losses

    def extra_repr(self) -> str:
        relaxed = f"unbalanced={self.unbalanced}, " if self.unbalanced else ""
        return f"reg={self.reg}, {relaxed}reduction={self.reduction!r}"
