"""The result of a solve."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wassermap.display import summary
from wassermap.errors import InputError
from wassermap.transport.arguments import has_tensor, real_array


class Plans(ABC):
    @abstractmethod
    def plan(self) -> Any: ...

    def sparse_plan(self) -> Any:
        raise InputError("Only an exact plan is sparse. Use reg=0, or take `plan`.")

    def arcs(self) -> tuple[Any, Any] | None:
        """The sources and the targets of exact plans, with a row for each item."""
        return None

    def times(self, values: Any, plan: Callable[[], Any]) -> Any:
        """Each item's plan times its values, of shape (..., m, k). `plan` is the one kept."""
        return each_times(plan(), values)


def each_times(plans: Any, values: Any) -> Any:
    """`plans` is an array of numbers, one sparse array or operator, or an array of those."""
    is_array = isinstance(plans, np.ndarray)
    if plans.dtype != object and (is_array or values.ndim == 2):
        return plans @ values
    each = np.empty(plans.shape if is_array else (), object)
    each[()] = plans
    batch = np.broadcast_shapes(each.shape, values.shape[:-2])
    each, values = np.broadcast_to(each, batch), np.broadcast_to(values, batch + values.shape[-2:])
    products = np.array([each[at] @ values[at] for at in np.ndindex(batch)])
    return products.reshape(batch + products.shape[1:])


class Origin(NamedTuple):
    """What a result keeps of its problem."""

    reg: float
    weights: Any  # the `Marginals`, or tensors a and b
    targets: Any = None  # their points


@dataclass(frozen=True, eq=False)
class Transport:
    """A solved transport problem, or a batch of them. Its arrays are read-only.

    Attributes
    ----------
    cost : `<P, M>`, the price of the plan P.
    objective : `cost + reg * sum(P log P)`, which the solver minimises.
    potentials : (f, g), in the units of M. With `reg > 0`, `P = exp((f_i + g_j - M_ij) / reg)`.
        With `reg = 0`, `f_i + g_j <= M_ij`, with equality wherever P is positive. The constant that
        one may gain and the other lose is set so that `<a, f> = <b, g>`.
    converged : whether the solver finished. It can be False only under a `max_iter`.
    error : the L1 error of both marginals, over the total mass.
    n_iter : passes over the kernel, or pivots if `reg = 0`.

    In a batch, each has the batch's dimensions first.
    """

    cost: Any
    objective: Any
    potentials: tuple[Any, Any] = field(repr=False)
    converged: Any
    error: Any
    n_iter: Any
    _plans: Plans = field(repr=False)
    _origin: Origin = field(repr=False)

    def __repr__(self) -> str:
        return summary(self)

    @cached_property
    def plan(self) -> Any:
        """P, of shape (..., n, m): how much each source sends to each target.

        Under a sparse M it is a SciPy sparse array. So it is between clouds or grids of more than
        2^25 pairs if `reg = 0`, and else a `LinearOperator`. A batch of those is an object array.
        """
        return self._plans.plan()

    @cached_property
    def sparse_plan(self) -> Any:
        """An exact plan as a SciPy CSR array; in a batch, an object array of those."""
        return self._plans.sparse_plan()

    def apply(self, values: Any) -> Any:
        """`plan @ values`, in any form of the plan and without making it dense.

        `values` has the shape (m,) or (..., m, k): a number or a row for each target.
        """
        g = self.potentials[1]
        if has_tensor(g):
            values = (
                values.to(g) if has_tensor(values) else g.new_tensor(real_array(values, "values"))
            )
        else:
            values = real_array(values, "values")
        if values.ndim == 0 or values.shape[-min(values.ndim, 2)] != g.shape[-1]:
            raise InputError(
                f"values must have the shape ({g.shape[-1]},) or (..., {g.shape[-1]}, k), with a "
                f"row for each target, not {tuple(values.shape)}."
            )
        if values.ndim == 1:
            return self.apply(values[:, None])[..., 0]
        return self._plans.times(values, lambda: self.plan)

    def barycentric_map(self, points: Any = None) -> Any:
        """Where each source goes: the mean of the targets' points under its row of the plan.

        `points` is as the `values` of `apply`; by default y, or the positions of a grid's bins. A
        source without mass gives NaN.
        """
        points = self._origin.targets if points is None else points
        if points is None:
            raise InputError("A matrix of costs has no points. Give those of the targets.")
        moved = self.apply(points)
        sent = self.apply(np.ones(self.potentials[1].shape[-1]))
        with np.errstate(invalid="ignore"):
            return moved / (sent if np.ndim(points) == 1 else sent[..., None])
