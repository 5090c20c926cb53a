"""The loss between predicted and target histograms."""

from typing import Any

import torch
from torch import Tensor

from wassermap.errors import InputError
from wassermap.nn.base import RELATIVE_REG, TransportLoss
from wassermap.transport.arguments import real_array
from wassermap.transport.problem.weights import is_mass, is_weight, refuse_weights
from wassermap.transport.tensors import operators
from wassermap.transport.tensors.operators import waiting_operator
from wassermap.transport.tensors.relaxed_terms import dual_value, tensor_terms
from wassermap.transport.tensors.tensor_inputs import as_array, result_dtype


class WassersteinLoss(TransportLoss):
    """The cost of moving a predicted histogram onto its target: `wassermap.solve(...).cost`.

    Call it as `loss(prediction, target)`. The prediction has the shape (..., n). The target is
    histograms of shape (..., m), or class numbers of shape (...). Each histogram is divided by its
    sum. A class number leaves only one plan, so its loss is `prediction @ cost[:, target]`.

    Parameters
    ----------
    cost : tensor or array of shape (n, m)
        The cost of predicting class i where the truth is j. It becomes a buffer, or stays a
        `Parameter` and is learnt.
    reg : float, optional
        The entropic regulariser, in the units of `cost`; 0 is exact, on the CPU. By default 5% of
        the mean cost, counted from the least.
    unbalanced : float or (float, float), optional
        As in `wassermap.solve`. The histograms then keep their masses, and the loss is the cost
        plus both KL terms. A class number stands for a histogram with one unit in that class.
    logits : bool
        Whether the prediction holds logits, to which a softmax is applied.
    reduction : "mean", "sum" or "none"
    ignore_index : int
        A class number whose samples have no loss, and do not count in the mean.
    tol, max_iter
        As in `wassermap.solve`.
    """

    cost: Tensor

    def __init__(
        self,
        cost: Any,
        *,
        reg: float | None = None,
        unbalanced: Any = None,
        logits: bool = False,
        reduction: str = "mean",
        ignore_index: int = -100,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        if not isinstance(cost, Tensor):
            cost = torch.tensor(real_array(cost, "cost"), dtype=torch.get_default_dtype())
        if not cost.is_floating_point():
            cost = cost.to(torch.get_default_dtype())
        if cost.ndim != 2 or not cost.numel() or not cost.isfinite().all():
            raise InputError(
                "cost must be a matrix of finite numbers, with a row for each predicted class "
                f"and a column for each target class. Its shape is {tuple(cost.shape)}."
            )
        typical = float((cost.detach() - cost.detach().min()).float().mean()) or 1.0
        super().__init__(
            RELATIVE_REG * typical if reg is None else reg, tol, max_iter, reduction, unbalanced
        )
        self.logits = logits
        self.ignore_index = ignore_index
        if isinstance(cost, torch.nn.Parameter):
            self.cost = cost
        else:
            self.register_buffer("cost", cost)

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        self._check(prediction, target)
        dtype = result_dtype(prediction.dtype, prediction.device)
        cost = self.cost.to(torch.promote_types(dtype, torch.float32))
        predicted = prediction.to(cost.dtype)
        predicted = self._weights(predicted.softmax(-1) if self.logits else predicted, "prediction")
        if not _holds_classes(prediction, target):
            losses = self._losses(cost, predicted, self._weights(target.to(cost.dtype), "target"))
            return self._reduce(losses).to(dtype)
        counts = target != self.ignore_index
        classes = _checked_classes(target.long() * counts, cost.shape[1])
        columns = torch.nn.functional.embedding(classes, cost.T)
        if self.unbalanced:
            losses = self._losses(columns[..., None], predicted, torch.ones_like(columns[..., :1]))
        else:
            losses = (predicted * columns).sum(-1)
        return self._reduce(losses * counts, counts.sum()).to(dtype)

    def _weights(self, histograms: Tensor, name: str) -> Tensor:
        totals = histograms.sum(-1, keepdim=True)
        zero = _zero_if_valid(histograms.detach(), totals.detach(), name)
        return histograms + zero if self.unbalanced else histograms / (totals + zero)

    def _losses(self, cost: Tensor, a: Tensor, b: Tensor) -> Tensor:
        terms = tensor_terms(self.unbalanced, None)
        problem, found = self._solve({"M": cost}, a, b, self.tol, terms=terms)
        if terms is None:
            return found.cost
        if not self.reg:
            return found.objective
        # With the potentials held, these have both the value and the gradient of the KL terms.
        plan = operators.plan(*problem, *found.solution)
        paid = (plan * (cost - found.f[..., None] - found.g[..., None, :])).sum((-1, -2))
        return paid + dual_value(a, found.f, terms[0]) + dual_value(b, found.g, terms[1])

    def _check(self, prediction: Tensor, target: Tensor) -> None:
        n, m = self.cost.shape
        if prediction.shape[-1:] != (n,) or not prediction.is_floating_point():
            raise InputError(
                f"prediction must hold floats and end in {n} classes, as cost has {n} rows, "
                f"but it is {prediction.dtype} of shape {tuple(prediction.shape)}."
            )
        batch = tuple(prediction.shape[:-1])
        if not _holds_classes(prediction, target) and target.shape != (*batch, m):
            raise InputError(
                f"target must be histograms of shape {(*batch, m)}, or integer class numbers of "
                f"shape {batch}, but it is {target.dtype} of shape {tuple(target.shape)}."
            )
        if self.cost.device != prediction.device:
            raise InputError(
                f"The loss is on {self.cost.device} and the prediction on {prediction.device}. "
                "Move the loss with .to(device)."
            )


def _holds_classes(prediction: Tensor, target: Tensor) -> bool:
    return not target.is_floating_point() and target.shape == prediction.shape[:-1]


# The checks are operators whose results are used, so that a compiled model keeps them.
@waiting_operator("zero_if_valid")
def _zero_if_valid(histograms: Tensor, totals: Tensor, name: str) -> Tensor:
    if histograms.numel() and not (is_mass(totals).all() & is_weight(histograms.min())):
        hint = " For logits, pass logits=True." * (name == "prediction")
        refuse_weights(name, as_array(histograms), as_array(totals), hint)
    return totals.new_zeros(())


@waiting_operator("checked_classes")
def _checked_classes(classes: Tensor, count: int) -> Tensor:
    if (is_outside := (classes < 0) | (classes >= count)).any():
        raise InputError(
            f"target holds the class {int(classes[is_outside][0])}, but cost has the classes "
            f"0 to {count - 1}."
        )
    return classes.clone()


_zero_if_valid.register_fake(lambda histograms, totals, name: totals.new_empty(()))
_checked_classes.register_fake(lambda classes, count: torch.empty_like(classes))
