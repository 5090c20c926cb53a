"""The result of a solve."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wassermap.display import summary
from wassermap.errors import InputError


class Plans(ABC):
    @abstractmethod
    def plan(self) -> Any: ...

    def sparse_plan(self) -> Any:
        raise InputError("Only an exact plan is sparse. Use reg=0, or take `plan`.")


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

    def __repr__(self) -> str:
        return summary(self)

    @cached_property
    def plan(self) -> Any:
        """P, of shape (..., n, m): how much each source sends to each target.

        Between clouds of more than 2^25 pairs it is a SciPy sparse array if `reg = 0`, and else a
        `LinearOperator`; in a batch, an object array of those. `plan @ v` works on all forms.
        """
        return self._plans.plan()

    @cached_property
    def sparse_plan(self) -> Any:
        """An exact plan as a SciPy CSR array; in a batch, an object array of those."""
        return self._plans.sparse_plan()
