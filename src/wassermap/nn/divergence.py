"""The debiased loss between clouds of points."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from wassermap.errors import InputError
from wassermap.nn.base import RELATIVE_REG, TransportLoss
from wassermap.nn.wide_clouds import are_wide, squared_distances
from wassermap.transport.costs.distances import check_metric
from wassermap.transport.problem.solver_options import SINGLE_TOL
from wassermap.transport.tensors.point_distances import length_of
from wassermap.transport.tensors.tensor_inputs import as_clouds, as_tensors, weights_match
from wassermap.transport.tensors.unit_weights import both_weights, shares, total_mass

_NEARLY_EQUAL = 0.01  # times reg: a divergence so small shows the solves' errors
_FINE_TOL = 1e-7
_MOST_BLUR = 20  # times rho: powers of the weights must not underflow


class SinkhornDivergence(TransportLoss):
    """`OT(x, y) - OT(x, x) / 2 - OT(y, y) / 2`, where OT is the `objective` of `solve_sample`.

    It is zero between equal clouds, and does not shrink a cloud that is trained on it as OT alone
    would. Call it as `loss(x, y, a=None, b=None)`, with the arguments of `solve_sample`.

    Parameters
    ----------
    reg : float, optional
        The entropic regulariser, in the units of the cost; 0 is exact, on the CPU. By default 5%
        of the mean cost between a point and the centre of both clouds, so that units do not
        matter; for the cosine, 0.05. The gradient allows for that dependence.
    unbalanced : float, optional
        `rho`, as in `wassermap.solve`: the masses may differ, and points beyond a cost of about
        `rho` are ignored. OT is then regularised by `reg * KL(P, a b)`, and the divergence gains
        `reg / 2 * (sum(a) - sum(b))**2` (Séjourné et al. 2019). The default `reg` is at most `rho`.
    metric : "sqeuclidean", "euclidean", "cityblock" or "cosine"
    reduction : "mean", "sum" or "none"
        Over a batch of clouds.
    tol, max_iter
        As in `wassermap.solve`.
    """

    def __init__(
        self,
        *,
        reg: float | None = None,
        unbalanced: float | None = None,
        metric: str = "sqeuclidean",
        reduction: str = "mean",
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        super().__init__(reg, tol, max_iter, reduction, unbalanced)
        self._rho = self.unbalanced[0] if self.unbalanced else math.inf
        if self.unbalanced and self.unbalanced[1] != self._rho:
            raise InputError("A divergence is symmetric, so unbalanced must be one number.")
        if (self.reg or 0) > _MOST_BLUR * self._rho:
            raise InputError(f"reg must be at most {_MOST_BLUR} times unbalanced, not {reg!r}.")
        check_metric(metric)
        self.metric = metric

    def forward(self, x: Tensor, y: Tensor, a: Any = None, b: Any = None) -> Tensor:
        (x, y, a, b), dtype = as_tensors({"x": x, "y": y}, a, b)
        x, y = as_clouds(x, y)
        # The three terms cancel, so they must not be rounded to float32 first.
        precise = torch.float64 if x.device.type == "cpu" else x.dtype
        is_raised = self.tol is None and precise != x.dtype
        unit: Any = 1
        most_unit = self._rho / RELATIVE_REG
        is_formed = _can_be_pooled(x, y, a, b)
        costs: list[dict[str, Tensor]]
        if is_formed and self.metric == "sqeuclidean" and are_wide(x, y):
            matrices = squared_distances(x, y)
            if self.reg is None:
                unit = _unit_of(matrices, a, b).clamp(max=most_unit)
                matrices = [own / unit[..., None, None] for own in matrices]
            costs = [{"M": own} for own in matrices]
        else:
            x, y = x.to(precise), y.to(precise)
            if self.reg is None and self.metric != "cosine" and is_formed:
                x, y, unit = _standardised(x, y, a, b, self.metric, most_unit)
            costs = [{"x": x, "y": y}, {"x": x, "y": x}, {"x": y, "y": y}]
        rho = (
            torch.as_tensor(self._rho / unit, dtype=torch.float64) if self._rho < math.inf else None
        )
        if not is_raised:
            found = self._divergence(costs, a, b, rho, self.tol)
        elif torch.compiler.is_compiling():  # a graph cannot branch on the value
            found = self._divergence(costs, a, b, rho, _FINE_TOL)
        else:
            found = self._divergence(costs, a, b, rho, SINGLE_TOL)
            blur = (RELATIVE_REG if self.reg is None else self.reg) * total_mass(a, b, found)
            if (found < _NEARLY_EQUAL * blur).any():
                found = self._divergence(costs, a, b, rho, _FINE_TOL)
        return self._reduce(unit * found).to(dtype)

    def _divergence(
        self, costs: list[dict[str, Tensor]], a: Any, b: Any, rho: Tensor | None, tol: float | None
    ) -> Tensor:
        x, y = (next(iter(own.values())) for own in costs[1:])
        if min(x.ndim, y.ndim) > 1:
            a, b = both_weights(a, b, x.shape[-2], y.shape[-2])
        value = partial(self._value, tol=tol)
        if rho is not None and min(x.ndim, y.ndim) > 1:
            # The plain entropy under these weights is KL(P, a b) under the given ones, but for
            # terms that cancel, with that in the masses.
            power = 1 + (RELATIVE_REG if self.reg is None else self.reg) / rho[..., None].to(x)
            a, b = (_raised(own, power, side) for own, side in ((a, x), (b, y)))
            value = partial(self._unbalanced_value, rho=rho, tol=tol)
        return value(costs[0], a, b) - (value(costs[1], a, a) + value(costs[2], b, b)) / 2

    def _value(
        self, costs: dict[str, Tensor], a: Tensor | None, b: Tensor | None, tol: float | None
    ) -> Tensor:
        """The objective, at its dual value: that one errs by the square of the marginals' error."""
        found = self._solve(costs, a, b, tol, self.metric)[1]
        # The potentials are balanced, so either side gives half of it.
        f, weights = (found.g, b) if a is None else (found.f, a)
        dual = 2 * (f.mean(-1) if weights is None else (weights.detach() * f).sum(-1))
        return dual + (found.objective - found.objective.detach())

    def _unbalanced_value(
        self, costs: dict[str, Tensor], a: Tensor, b: Tensor, rho: Tensor, tol: float | None
    ) -> Tensor:
        terms = torch.stack([rho, rho, torch.full_like(rho, -1)], -1).cpu()
        return self._solve(costs, a, b, tol, self.metric, terms)[1].objective


def _raised(weights: Tensor | None, power: Tensor, points: Tensor) -> Tensor:
    """A weight that is not valid stays, for the solver to name."""
    weights = shares(None, points.shape[-2], points) if weights is None else weights.to(points)
    is_positive = weights > 0
    return torch.where(is_positive, torch.where(is_positive, weights, 1) ** power, weights)


def _can_be_pooled(x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None) -> bool:
    """If not, the solver will say why."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        return False
    return weights_match(a, b, (x.shape[-2], y.shape[-2]), x.shape[:-2], y.shape[:-2])


def _standardised(
    x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None, metric: str, most_unit: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The clouds at a mean cost of one from their centre, and the unit of their former costs."""

    def mean(of_x: Tensor, of_y: Tensor) -> Tensor:
        # A bad value must stay in its own place, for the solver to name.
        return ((_average(of_x, a) + _average(of_y, b)) / 2).nan_to_num(0, 0, 0)

    centre = mean(x, y)
    x, y = x - centre, y - centre
    unit = mean(length_of(x, metric)[..., None], length_of(y, metric)[..., None])
    unit = torch.where(unit > 0, unit, 1).clamp(max=most_unit)
    scale = unit.sqrt() if metric == "sqeuclidean" else unit
    return x / scale, y / scale, unit[..., 0, 0]


def _unit_of(matrices: Sequence[Tensor], a: Tensor | None, b: Tensor | None) -> Tensor:
    """That of `_standardised`, which is half the mean squared distance between any two points."""
    terms = zip(matrices, (a, a, b), (b, a, b), strict=True)
    means = [
        _average(_average(costs, rows).mT, columns)[..., 0, 0] for costs, rows, columns in terms
    ]
    unit = (2 * means[0] + means[1] + means[2]).nan_to_num(0, 0, 0) / 8
    return torch.where(unit > 0, unit, 1)


def _average(values: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None:
        return values.mean(-2, keepdim=True)
    shares = (weights / weights.sum(-1, keepdim=True)).to(values.dtype)
    return (values * shares[..., None]).sum(-2, keepdim=True)
