"""The NumPy solvers, on the memory of CPU tensors. Other tensors are copied over and back."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wassermap.arrays import Floats, read_only
from wassermap.runtime.compiler import kernel
from wassermap.runtime.process import single_blas_thread
from wassermap.transport.costs.clouds import PointCosts
from wassermap.transport.costs.dense import MatrixCosts
from wassermap.transport.costs.grids import named_grid
from wassermap.transport.costs.protocols import CostGradient, Costs
from wassermap.transport.dispatch import solve_batch
from wassermap.transport.entropic.plans import EntropicPlans
from wassermap.transport.entropic.structured.lazy_plans import StructuredPlans
from wassermap.transport.exact.flows import ExactPlans
from wassermap.transport.gradients.by_passes import differentiate_structured
from wassermap.transport.gradients.envelope import add_plans
from wassermap.transport.gradients.implicit import Adjoint, differentiate
from wassermap.transport.gradients.relaxed_adjoints import NO_SLACK, in_weights, slack_of
from wassermap.transport.problem.batch import Batch
from wassermap.transport.problem.solver_options import Options
from wassermap.transport.tensors.tensor_inputs import (
    Gradients,
    Outputs,
    Problem,
    Upstream,
    as_array,
)


def solve(problem: Problem) -> Outputs:
    options = Options(problem.reg, problem.tol, problem.budget, _threads(problem))
    costs = _costs(problem)
    weights = (as_array(problem.a), as_array(problem.b))
    batch, solutions, converged, plans, unit_potentials = solve_batch(
        costs, *weights, options, as_array(problem.start), False, as_array(problem.terms)
    )
    if isinstance(plans, ExactPlans):
        sources, targets, amounts = plans.flows
        state = torch.from_numpy(np.stack([sources, targets, amounts * plans.mass[:, None]], 1))
    elif unit_potentials:
        a, b, *_, mass, _ = batch.marginals
        rows = np.hstack(unit_potentials), np.hstack([a, b]), mass[:, None]
        state = torch.from_numpy(np.stack(np.broadcast_arrays(*rows), 1))
    else:
        layers = np.empty((len(converged), 2, sum(costs.shape)), costs.dtype)
        unit_f = solutions.f - problem.reg * np.log(batch.marginals.mass)[:, None]
        _split(unit_f, solutions.g, problem.reg, layers)
        state = _like(layers, problem.first)

    def shaped(values: Any) -> Tensor:
        return _like(values.reshape(batch.shape + values.shape[1:]), problem.first)

    by_numba = torch.ones((), dtype=torch.bool, device="cpu")
    figures = (
        solutions.cost,
        solutions.objective,
        solutions.f,
        solutions.g,
        converged,
        solutions.error,
    )
    return Outputs._make([*map(shaped, (*figures, solutions.n_iter)), state, by_numba])


def plan(problem: Problem, state: Tensor) -> Tensor:
    return _like(_plans(problem, state).dense(), problem.first)


def plan_times(problem: Problem, state: Tensor, values: Tensor) -> Tensor:
    plans = _plans(problem, state)
    return _like(plans.times(as_array(values), plans.plan), problem.first)


def _plans(problem: Problem, state: Tensor) -> EntropicPlans:
    batch = _batch(problem, state)
    parts = batch, _potentials(problem, state)[1], problem.reg
    is_structured = batch.costs.is_structured(is_exact=False)
    return StructuredPlans(*parts, problem.tol) if is_structured else EntropicPlans(*parts)


def gradients(problem: Problem, state: Tensor, upstream: Upstream) -> Gradients:
    batch = _batch(problem, state)
    f, g = _potentials(problem, state)
    relaxed = batch.relaxed if upstream.is_implicit else None
    slack = slack_of(relaxed, f, g, problem.reg) if relaxed else NO_SLACK
    gradient = batch.costs.gradient(batch.shape) if upstream.needs_costs else CostGradient()
    direct = as_array(upstream.direct).astype(float)
    lam = np.zeros(f.shape)
    mu = np.zeros(g.shape)
    on_cost = np.zeros(len(f)) if upstream.on_cost is None else as_array(upstream.on_cost)
    on_plan = np.empty((0, 0, 0)) if upstream.on_plan is None else as_array(upstream.on_plan)
    on_plan = read_only(np.ascontiguousarray(on_plan, batch.costs.dtype))
    loss = direct, on_cost.astype(float), on_plan, upstream.needs_mu
    job = Adjoint(problem.reg, problem.tol, f, g, *loss, slack, lam, mu)
    with single_blas_thread() if problem.second is not None else nullcontext():
        if upstream.on_plan is None and batch.costs.is_structured(is_exact=False):
            differentiate_structured(batch, job, gradient, upstream.needs_sides)
        elif upstream.is_implicit:
            differentiate(batch, job, gradient)
        else:
            add_plans(batch, f, g, problem.reg, direct, gradient)
    in_mass = torch.from_numpy(in_weights(relaxed, slack, lam, mu)) if relaxed else 0.0
    in_a, in_b, *in_tensors = (_like(part, problem.first) for part in (lam, mu, *gradient.arrays))
    return Gradients(in_a, in_b, tuple(in_tensors), in_mass)


def _threads(problem: Problem) -> int:
    return torch.get_num_threads() if problem.n_jobs is None else problem.n_jobs


def _costs(problem: Problem) -> Costs:
    if problem.second is None:
        return MatrixCosts(as_array(problem.first))
    if problem.metric.startswith("grid"):
        return named_grid(problem.metric, as_array(problem.first))
    return PointCosts(as_array(problem.first), as_array(problem.second), problem.metric)


def _batch(problem: Problem, state: Tensor) -> Batch:
    a, b, terms = map(as_array, (problem.a, problem.b, problem.terms))
    batch = Batch(_costs(problem), a, b, _threads(problem), None, terms)
    if batch.relaxed:
        a, b, *_, mass, _ = batch.marginals
        a[:], b[:] = np.hsplit(as_array(state)[:, 1], [a.shape[1]])
        mass[:] = as_array(state)[:, 2, 0]
    return batch


def _potentials(problem: Problem, state: Tensor) -> list[Any]:
    if problem.terms is not None:
        return [own.copy() for own in np.hsplit(as_array(state)[:, 0], problem.shape[:1])]
    f, g = (np.empty((len(state), size)) for size in problem.shape)
    _join(as_array(state), problem.reg, f, g)
    return [f, g]


@kernel
def _split(f: Floats, g: Floats, reg: float, layers: Floats) -> None:
    """The potentials as bases, and shifts that hold what those lose to rounding."""
    n = f.shape[1]
    for t in range(len(layers)):
        for at in range(layers.shape[2]):
            potential = f[t, at] if at < n else g[t, at - n]
            layers[t, 0, at] = potential
            layers[t, 1, at] = (potential - layers[t, 0, at]) / reg


@kernel
def _join(layers: Floats, reg: float, f: Floats, g: Floats) -> None:
    n = f.shape[1]
    for t in range(len(layers)):
        for i in range(n):
            f[t, i] = layers[t, 0, i] + reg * layers[t, 1, i]
        for j in range(g.shape[1]):
            g[t, j] = layers[t, 0, n + j] + reg * layers[t, 1, n + j]


def _like(values: Any, model: Tensor) -> Tensor:
    # NumPy casts: an operation of torch's would leave its threads spinning against ours.
    if values.dtype == np.float64 and model.dtype == torch.float32:
        values = values.astype(np.float32)
    return torch.from_numpy(values).to(model.device)
