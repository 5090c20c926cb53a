"""The NumPy solvers, on the memory of CPU tensors. Other tensors are copied over and back."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wassermap.arrays import read_only
from wassermap.threads import Workers, single_blas_thread
from wassermap.transport.adjoint import Adjoint, differentiate
from wassermap.transport.batch import Batch
from wassermap.transport.costs import Costs, MatrixCosts, PointCosts
from wassermap.transport.envelope import add_plans
from wassermap.transport.plans import EntropicPlans, ExactPlans
from wassermap.transport.slopes import MatrixSlopes, NoSlopes, PointSlopes, Slopes
from wassermap.transport.solution import Options, find_solution
from wassermap.transport.tensors.problem import Gradients, Outputs, Problem, Upstream, as_array


def solve(problem: Problem) -> Outputs:
    """The state is in float64 on the CPU: the potentials, or an exact plan's three `Flows`."""
    options = Options(problem.reg, problem.tol, problem.budget, _threads(problem))
    weights = as_array(problem.a), as_array(problem.b)
    batch, answers, converged, plans = find_solution(_costs(problem), *weights, options, False)
    if isinstance(plans, ExactPlans):
        sources, targets, amounts = plans.flows
        state = np.stack([sources, targets, amounts * plans.mass[:, None]], axis=1)
    else:
        state = np.concatenate([answers.f, answers.g], axis=1)[:, None]

    def shaped(values: Any) -> Tensor:
        return _like(values.reshape(batch + values.shape[1:]), problem.first)

    figures = answers.cost, answers.objective, answers.f, answers.g, converged, answers.error
    return Outputs._make([*map(shaped, (*figures, answers.n_iter)), torch.from_numpy(state)])


def plan(problem: Problem, state: Tensor) -> Tensor:
    g, workers = _potentials(problem, state)[1], Workers(_threads(problem))
    return torch.from_numpy(EntropicPlans(_batch(problem), g, problem.reg, workers).dense())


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
    sides = np.split(as_array(state)[:, 0], [problem.shape[0]], axis=1)
    return [np.ascontiguousarray(side) for side in sides]


def _like(values: Any, model: Tensor) -> Tensor:
    # NumPy casts: an operation of torch's would leave its threads spinning against ours.
    if values.dtype == np.float64 and model.dtype == torch.float32:
        values = values.astype(np.float32)
    return torch.from_numpy(values).to(model.device)
