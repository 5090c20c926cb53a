"""The NumPy solvers, on the memory of CPU tensors. Other tensors are copied over and back."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wassermap.arrays import Floats, read_only
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers, kernel
from wassermap.transport.costs.clouds import Costs, MatrixCosts, PointCosts
from wassermap.transport.dispatch import Options, find_solution
from wassermap.transport.entropic.plans import EntropicPlans, ExactPlans
from wassermap.transport.gradients.envelope import add_plans
from wassermap.transport.gradients.implicit import Adjoint, differentiate
from wassermap.transport.problem.batch import Batch
from wassermap.transport.slopes import MatrixSlopes, NoSlopes, PointSlopes, Slopes
from wassermap.transport.tensors.tensor_inputs import (
    Gradients,
    Outputs,
    Problem,
    Upstream,
    as_array,
)


def solve(problem: Problem) -> Outputs:
    options = Options(problem.reg, problem.tol, problem.budget, _threads(problem))
    costs, weights = _costs(problem), (as_array(problem.a), as_array(problem.b))
    batch, answers, converged, plans = find_solution(costs, *weights, options, False)
    if isinstance(plans, ExactPlans):
        sources, targets, amounts = plans.flows
        state = torch.from_numpy(np.stack([sources, targets, amounts * plans.mass[:, None]], 1))
    else:
        layers = np.empty((len(converged), 2, sum(costs.shape)), costs.dtype)
        unit_f = answers.f - problem.reg * np.log(batch.marginals.mass)[:, None]
        _split(unit_f, answers.g, problem.reg, layers)
        state = _like(layers, problem.first)

    def shaped(values: Any) -> Tensor:
        return _like(values.reshape(batch.marginals.batch + values.shape[1:]), problem.first)

    by_numba = torch.ones((), dtype=torch.bool, device="cpu")
    figures = answers.cost, answers.objective, answers.f, answers.g, converged, answers.error
    return Outputs._make([*map(shaped, (*figures, answers.n_iter)), state, by_numba])


def plan(problem: Problem, state: Tensor) -> Tensor:
    g, workers = _potentials(problem, state)[1], Workers(_threads(problem))
    return _like(EntropicPlans(_batch(problem), g, problem.reg, workers).dense(), problem.first)


def gradients(problem: Problem, state: Tensor, upstream: Upstream) -> Gradients:
    batch, (f, g) = _batch(problem), _potentials(problem, state)
    costs, workers = batch.costs, Workers(_threads(problem))
    slopes: Slopes
    if not upstream.needs_costs:
        slopes, in_costs = NoSlopes(), []
    elif isinstance(costs, PointCosts):
        slopes = PointSlopes(costs, len(f), problem.first.shape[-1])
        in_costs = [slopes.in_x, slopes.in_y]
    else:
        slopes = MatrixSlopes(tuple(problem.first.shape), batch.marginals.batch, costs.dtype)
        in_costs = [slopes.in_matrices]

    direct, lam, mu = as_array(upstream.direct).astype(float), np.zeros(f.shape), np.zeros(g.shape)
    with single_blas_thread() if isinstance(costs, PointCosts) else nullcontext():
        if upstream.on_cost is None and upstream.on_plan is None:
            add_plans(batch, f, g, problem.reg, direct, slopes, workers)
        else:
            on_cost = np.zeros(len(f)) if upstream.on_cost is None else as_array(upstream.on_cost)
            on_plan = (
                np.empty((0, 0, 0)) if upstream.on_plan is None else as_array(upstream.on_plan)
            )
            on_plan = read_only(np.ascontiguousarray(on_plan, costs.dtype))
            loss = direct, on_cost.astype(float), on_plan, upstream.needs_mu
            job = Adjoint(problem.reg, problem.tol, f, g, *loss, lam, mu)
            differentiate(batch, job, slopes, workers)
    in_a, in_b, *in_tensors = (_like(part, problem.first) for part in (lam, mu, *in_costs))
    return Gradients(in_a, in_b, tuple(in_tensors))


def _threads(problem: Problem) -> int:
    return torch.get_num_threads() if problem.n_jobs is None else problem.n_jobs


def _costs(problem: Problem) -> Costs:
    if problem.second is None:
        return MatrixCosts(as_array(problem.first))
    return PointCosts(as_array(problem.first), as_array(problem.second), problem.metric)


def _batch(problem: Problem) -> Batch:
    return Batch.of(_costs(problem), as_array(problem.a), as_array(problem.b))


def _potentials(problem: Problem, state: Tensor) -> list[Any]:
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
