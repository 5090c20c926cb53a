"""The solvers' front doors for tensors."""

import math
from typing import Any

import torch
from torch import Tensor

from wassermap.errors import InputError
from wassermap.transport.costs.clouds import HELD_UP_TO
from wassermap.transport.earlier_results import starts_from
from wassermap.transport.problem.solver_options import (
    TOL_FOR_DIFFERENCES,
    Settings,
    checked_options,
)
from wassermap.transport.result import Origin, Plans, Transport
from wassermap.transport.tensors import exact_arcs, on_cpu, operators
from wassermap.transport.tensors.relaxed_terms import tensor_terms
from wassermap.transport.tensors.tensor_inputs import Outputs, Problem, as_clouds, as_tensors
from wassermap.transport.tensors.unit_weights import both_weights

MOST_PLAN_ENTRIES = 2**30


def solved(
    costs: dict[str, Any], a: Any, b: Any, metric: str, settings: Settings,
    terms: Tensor | None = None,
) -> tuple[Problem, Outputs, torch.dtype]:  # fmt: skip
    """The outputs in working precision, and the dtype that the user expects."""
    (*sides, a, b), dtype = as_tensors(costs, a, b)
    reg, tol, max_iter, n_jobs, init, _, unbalanced, mass = settings
    terms = tensor_terms(unbalanced, mass) if terms is None else terms
    is_double = sides[0].dtype == torch.float64
    needs_gradient = any(own is not None and own.requires_grad for own in (*sides, a, b, terms))
    tol = TOL_FOR_DIFFERENCES if tol is None and is_double and needs_gradient else tol
    options = checked_options(reg, tol, max_iter, n_jobs, is_double)
    first, second = as_clouds(*sides) if len(sides) == 2 else (sides[0], None)
    problem = Problem(first, second, a, b, metric, *options, terms)
    if terms is not None and min(own.ndim for own in (first, second) if own is not None) > 1:
        a, b = both_weights(a, b, *problem.shape)
        problem = problem._replace(a=a, b=b)
    if init is not None and first.ndim > 1 and operators.solver_for(problem) is on_cpu:
        problem = problem._replace(start=torch.from_numpy(starts_from(init, problem.shape)))
    return problem, Outputs(*operators.solve(*problem)), dtype


def solve_tensors(
    costs: dict[str, Any], a: Any, b: Any, metric: str, settings: Settings
) -> Transport:
    problem, outputs, dtype = solved(costs, a, b, metric, settings)
    plans: Plans
    if problem.reg:
        plans = _EntropicPlans(problem, outputs, dtype)
        kept = plans.problem
    else:
        plans = _ExactPlans(problem, outputs, dtype)
        kept = problem._replace(second=None if problem.second is None else problem.second.clone())
    return Transport(
        cost=outputs.cost.to(dtype),
        objective=outputs.objective.to(dtype),
        potentials=(outputs.f.to(dtype, copy=True), outputs.g.to(dtype, copy=True)),
        converged=outputs.converged,
        error=outputs.error.to(dtype),
        n_iter=outputs.n_iter,
        _plans=plans,
        _origin=Origin(problem.reg, (kept.a, kept.b), kept.second),
    )


class _ExactPlans(Plans):
    def __init__(self, problem: Problem, outputs: Outputs, dtype: torch.dtype) -> None:
        self._problem = problem
        self._state = outputs.state
        self._dtype = dtype

    def plan(self) -> Tensor:
        is_held = self._problem.second is None or math.prod(self._problem.shape) <= HELD_UP_TO
        return self.sparse_plan().to_dense() if is_held else self.sparse_plan()

    def sparse_plan(self) -> Tensor:
        return exact_arcs.sparse_plan(self._problem, self._state).to(self._dtype)

    def arcs(self) -> tuple[Tensor, Tensor]:
        return self._state[:, 0], self._state[:, 1]

    def times(self, values: Tensor, plan: Any) -> Tensor:
        return exact_arcs.plan_times(self._problem, self._state, values)


class _EntropicPlans(Plans):
    """Keeps copies of the inputs, as an optimiser may change those before the plan is asked for.

    Matrices that are as large as the plan are watched instead.
    """

    def __init__(self, problem: Problem, outputs: Outputs, dtype: torch.dtype) -> None:
        first = problem.first
        self._version = None
        is_shared = first.shape[:-2].numel() < outputs.cost.numel()
        if problem.second is not None or is_shared or first.is_inference():
            first = first.clone()
        else:
            self._version = first._version
        copies = (None if tensor is None else tensor.clone() for tensor in problem[1:4])
        self.problem = Problem._make([first, *copies, *problem[4:-1], None])
        self._solution = outputs.solution
        self._dtype = dtype
        self._has_gradient = torch.is_grad_enabled()

    def plan(self) -> Tensor:
        problem = self.problem
        n, m = problem.shape
        if self._version is not None and self._version != problem.first._version:
            raise InputError(
                "M was changed in place after the solve. Take `plan` before that, or solve "
                "on M.clone()."
            )
        if problem.second is not None and n * m > MOST_PLAN_ENTRIES:
            raise InputError(
                f"A plan of {n:,} x {m:,} is past the limit of {MOST_PLAN_ENTRIES:,} entries for a "
                "tensor. Use `apply` or `barycentric_map`, which do without it."
            )
        with torch.set_grad_enabled(self._has_gradient):
            return operators.plan(*problem, *self._solution).to(self._dtype)

    def times(self, values: Tensor, plan: Any) -> Tensor:
        problem = self.problem
        inputs = (own for own in (*problem[:4], values) if own is not None)
        is_tracked = torch.is_grad_enabled() and any(own.requires_grad for own in inputs)
        if problem.second is None or math.prod(problem.shape) <= HELD_UP_TO:
            return plan() @ values
        if not is_tracked:
            return on_cpu.plan_times(problem, self._solution[0], values).to(self._dtype)
        if math.prod(problem.shape) <= MOST_PLAN_ENTRIES:
            return plan() @ values
        raise InputError(
            f"A gradient through a plan takes it whole, which is limited to {MOST_PLAN_ENTRIES:,} "
            "entries. Call this under torch.no_grad()."
        )
