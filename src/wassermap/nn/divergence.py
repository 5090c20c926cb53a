"""The debiased loss between clouds of points."""

from typing import Any

import torch
from torch import Tensor

from wassermap.nn.base import TransportLoss
from wassermap.transport.costs.distances import check_metric
from wassermap.transport.tensors.point_distances import length_of
from wassermap.transport.tensors.tensor_inputs import as_clouds, as_tensors, weights_match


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
        unit: Any = 1
        if self.reg is None and self.metric != "cosine" and _can_be_pooled(x, y, a, b):
            x, y, unit = _standardised(x, y, a, b, self.metric)
        between = self._value(x, y, a, b)
        if (a is None) != (b is None):  # a missing side is uniform, with the other's mass
            a, b = _matching(a, b, x), _matching(b, a, y)
        within = self._value(x, x, a, a) + self._value(y, y, b, b)
        return self._reduce(unit * (between - within / 2)).to(dtype)

    def _value(self, x: Tensor, y: Tensor, a: Tensor | None, b: Tensor | None) -> Tensor:
        """The objective, at its dual value: that one errs by the square of the marginals' error."""
        found = self._solve({"x": x, "y": y}, a, b, self.metric)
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


def _average(values: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None:
        return values.mean(-2, keepdim=True)
    shares = (weights / weights.sum(-1, keepdim=True)).to(values.dtype)
    return (values * shares[..., None]).sum(-2, keepdim=True)
