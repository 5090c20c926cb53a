"""The debiased loss between clouds of points."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wassermap.nn.base import RELATIVE_REG, TransportLoss
from wassermap.nn.wide_clouds import are_wide, squared_distances
from wassermap.transport.costs.distances import check_metric
from wassermap.transport.problem.solver_options import SINGLE_TOL
from wassermap.transport.tensors.point_distances import length_of
from wassermap.transport.tensors.tensor_inputs import as_clouds, as_tensors, weights_match
from wassermap.transport.tensors.unit_weights import total_mass

_NEARLY_EQUAL = 0.01  # times reg: a divergence so small shows the solves' errors
_FINE_TOL = 1e-7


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
        metric: str = "sqeuclidean",
        reduction: str = "mean",
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        super().__init__(reg, tol, max_iter, reduction)
        check_metric(metric)
        self.metric = metric

    def forward(self, x: Tensor, y: Tensor, a: Any = None, b: Any = None) -> Tensor:
        (x, y, a, b), dtype = as_tensors({"x": x, "y": y}, a, b)
        x, y = as_clouds(x, y)
        # The three terms cancel, so they must not be rounded to float32 first.
        precise = torch.float64 if x.device.type == "cpu" else x.dtype
        is_raised = self.tol is None and precise != x.dtype
        unit: Any = 1
        is_formed = _can_be_pooled(x, y, a, b)
        costs: list[dict[str, Tensor]]
        if is_formed and self.metric == "sqeuclidean" and are_wide(x, y):
            matrices = squared_distances(x, y)
            if self.reg is None:
                unit = _unit_of(matrices, a, b)
                matrices = [own / unit[..., None, None] for own in matrices]
            costs = [{"M": own} for own in matrices]
        else:
            x, y = x.to(precise), y.to(precise)
            if self.reg is None and self.metric != "cosine" and is_formed:
                x, y, unit = _standardised(x, y, a, b, self.metric)
            costs = [{"x": x, "y": y}, {"x": x, "y": x}, {"x": y, "y": y}]
        if not is_raised:
            found = self._divergence(costs, a, b, self.tol)
        elif torch.compiler.is_compiling():  # a graph cannot branch on the value
            found = self._divergence(costs, a, b, _FINE_TOL)
        else:
            found = self._divergence(costs, a, b, SINGLE_TOL)
            blur = (RELATIVE_REG if self.reg is None else self.reg) * total_mass(a, b, found)
            if (found < _NEARLY_EQUAL * blur).any():
                found = self._divergence(costs, a, b, _FINE_TOL)
        return self._reduce(unit * found).to(dtype)

    def _divergence(
        self, costs: list[dict[str, Tensor]], a: Tensor | None, b: Tensor | None, tol: float | None
    ) -> Tensor:
        between = self._value(costs[0], a, b, tol)
        if (a is None) != (b is None):  # a missing side is uniform, with the other's mass
            x, y = (next(iter(own.values())) for own in costs[1:])
            a, b = _matching(a, b, x), _matching(b, a, y)
        return between - (self._value(costs[1], a, a, tol) + self._value(costs[2], b, b, tol)) / 2

    def _value(
        self, costs: dict[str, Tensor], a: Tensor | None, b: Tensor | None, tol: float | None
    ) -> Tensor:
        """The objective, at its dual value: that one errs by the square of the marginals' error."""
        found = self._solve(costs, a, b, tol, self.metric)
        # The potentials are balanced, so either side gives half of it.
        f, weights = (found.g, b) if a is None else (found.f, a)
        dual = 2 * (f.mean(-1) if weights is None else (weights.detach() * f).sum(-1))
        return dual + (found.objective - found.objective.detach())


def _matching(weights: Tensor | None, other: Any, points: Tensor) -> Tensor:
    if weights is not None:
        return weights
    n = points.shape[-2]
    return (other.sum(-1, keepdim=True) / n).expand(*other.shape[:-1], n)


def _can_be_pooled(x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None) -> bool:
    """If not, the solver will say why."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        return False
    return weights_match(a, b, (x.shape[-2], y.shape[-2]), x.shape[:-2], y.shape[:-2])


def _standardised(
    x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None, metric: str
) -> tuple[Tensor, Tensor, Tensor]:
    """The clouds at a mean cost of one from their centre, and the unit of their former costs."""

    def mean(of_x: Tensor, of_y: Tensor) -> Tensor:
        # A bad value must stay in its own place, for the solver to name.
        return ((_average(of_x, a) + _average(of_y, b)) / 2).nan_to_num(0, 0, 0)

    centre = mean(x, y)
    x, y = x - centre, y - centre
    unit = mean(length_of(x, metric)[..., None], length_of(y, metric)[..., None])
    unit = torch.where(unit > 0, unit, 1)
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
