"""A solved Gromov problem as tensors on the autograd graph of its inputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wassermap.arrays import dense
from wassermap.transport.arguments import is_tracked
from wassermap.transport.front_doors import solve
from wassermap.transport.gromov.local_optimum import LocalOptimum
from wassermap.transport.problem.solver_options import Options
from wassermap.transport.result import Plans, Transport
from wassermap.transport.tensors.fixed_points import at_fixed_point
from wassermap.transport.tensors.tensor_inputs import as_tensors


def tracked(
    result: Transport, optima: list[LocalOptimum], given: dict[str, Any], alpha: float,
    options: Options,
) -> Transport:  # fmt: skip
    matrices = {name: dense(given[name]) for name in ("Ca", "Cb", "M") if given[name] is not None}
    tensors, dtype = as_tensors(matrices, given["a"], given["b"])
    device = tensors[0].device

    def moved(values: Any, dtype: torch.dtype | None = dtype) -> Tensor:
        return torch.as_tensor(np.array(values)).to(device, dtype)

    cost, objective, plan = moved(result.cost), moved(result.objective), moved(result.plan)
    if is_tracked(*tensors) and optima:
        *own, a, b = (None if side is None else side.to("cpu", torch.float64) for side in tensors)
        exact = torch.from_numpy(np.array([dense(found.plan) for found in optima])).view(plan.shape)
        slopes = _with_slopes(
            _Problem(own[0], own[1], own[2] if len(own) > 2 else None, alpha),
            a,
            b,
            exact,
            result,
            options,
        )
        cost, objective, plan = (
            value + (slope - slope.detach()).to(value)
            for value, slope in zip((cost, objective, plan), slopes, strict=True)
        )
    return replace(
        result,
        cost=cost,
        objective=objective,
        potentials=(moved(result.potentials[0]), moved(result.potentials[1])),
        converged=moved(result.converged, None),
        error=moved(result.error),
        n_iter=moved(result.n_iter, None),
        _plans=_TensorPlans(plan, not options.reg),
    )


@dataclass(frozen=True)
class _Problem:
    first: Any
    second: Any
    costs: Any
    alpha: float

    def halves(self, plan: Tensor, is_turned: bool) -> Tensor:
        """Each entry's sum of (Ca_ik - Cb_jl)^2 P_kl."""
        A, B = (own.mT if is_turned else own for own in (self.first, self.second))
        squares = (
            A.square() @ plan.sum(-1, keepdim=True) + plan.sum(-2, keepdim=True) @ B.square().mT
        )
        return self.alpha * (squares - 2 * A @ plan @ B.mT)

    def linear(self) -> Any:
        return 0 if self.costs is None else (1 - self.alpha) * self.costs

    def value(self, plan: Tensor) -> Tensor:
        return (plan * (self.halves(plan, False) + self.linear())).sum((-1, -2))

    def gradient(self, plan: Tensor) -> Tensor:
        return self.halves(plan, False) + self.halves(plan, True) + self.linear()


def _with_slopes(
    problem: _Problem, a: Any, b: Any, plan: Tensor, result: Transport, options: Options
) -> tuple[Tensor, Tensor, Tensor]:
    """Stand-ins for the cost, the objective and the plan, which have their gradients."""
    reg, tol, _, n_jobs = options
    settings: dict[str, Any] = {"reg": reg, "tol": tol / 10, "init": result, "n_jobs": n_jobs}
    objective = problem.value(plan)
    if is_tracked(a, b):  # the envelope theorem: the weights' prices are the linear problem's
        objective = objective + solve(problem.gradient(plan).detach(), a, b, **settings).objective
    if not reg:
        return objective, objective, plan
    plan = at_fixed_point(
        lambda own: solve(problem.gradient(own), a, b, **settings).plan, plan, tol
    )
    return problem.value(plan), objective, plan


@dataclass(frozen=True)
class _TensorPlans(Plans):
    whole: Tensor
    is_exact: bool

    def plan(self) -> Tensor:
        return self.whole

    def sparse_plan(self) -> Any:
        return self.whole.to_sparse() if self.is_exact else super().sparse_plan()
