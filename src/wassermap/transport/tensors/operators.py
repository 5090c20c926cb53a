"""The solver and its gradient as PyTorch operators, which `torch.compile` keeps in its graph.

They pass on nothing but tensors: the backward pass gets the inputs and the solution's state, so
its memory does not depend on the number of steps.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from wassermap.transport.tensors import exact_arcs, on_cpu, on_device
from wassermap.transport.tensors.device import products
from wassermap.transport.tensors.point_distances import before_preparing
from wassermap.transport.tensors.tensor_inputs import Gradients, Outputs, Problem, Upstream

_PROBLEM = (
    "Tensor first, Tensor? second, Tensor? a, Tensor? b, str metric, float reg, float tol, "
    "int budget, int? n_jobs, Tensor? start"
)
_SOLUTION = "Tensor state, Tensor by_numba, Tensor f, Tensor g"
_UPSTREAM = "Tensor? on_cost, Tensor? on_objective, Tensor? on_plan, bool[] needs"
_FIELDS = len(Problem._fields)


def _solver(problem: Problem, by_numba: bool = False) -> ModuleType:
    is_served = problem.reg and not by_numba and on_device.serves(problem.first.device)
    return on_device if is_served else on_cpu


def waiting_operator(name: str, schema: str | None = None) -> Any:
    """Declares an operator that waits for its device, which a CUDA graph cannot record."""
    options: Any = {"mutates_args": (), "schema": schema, "tags": torch.Tag.cudagraph_unsafe}
    return torch.library.custom_op(f"wassermap::{name}", **options)


def _operator(name: str, more: str, results: int) -> Any:
    """Declare a function of a `Problem`'s fields and some `more` arguments."""
    schema = f"({_PROBLEM}{more}) -> ({', '.join(['Tensor'] * results)})"

    def declare(function: Any) -> Any:
        def run(*arguments: Any) -> Any:
            # Triton launches on the current device, whichever holds the tensors.
            with (
                torch.autocast(arguments[0].device.type, enabled=False),
                torch.cuda.device_of(arguments[0]),
            ):
                return function(Problem(*arguments[:_FIELDS]), *arguments[_FIELDS:])

        return waiting_operator(name, schema)(run)

    return declare


@_operator("solve", "", len(Outputs._fields))
def solve(problem: Problem) -> tuple[Tensor, ...]:
    return tuple(output.contiguous() for output in _solver(problem).solve(problem))


@_operator("plan", f", {_SOLUTION}", 1)
def plan(problem: Problem, state: Tensor, by_numba: Tensor, f: Tensor, g: Tensor) -> Tensor:
    return _solver(problem, bool(by_numba)).plan(problem, state)


@_operator("gradients", f", {_SOLUTION}, {_UPSTREAM}", 4)
def _gradients(
    problem: Problem, state: Tensor, by_numba: Tensor, f: Tensor, g: Tensor, on_cost: Tensor | None,
    on_objective: Tensor | None, on_plan: Tensor | None, needs: list[bool],
) -> tuple[Tensor, ...]:  # fmt: skip
    """The gradients in the problem's four tensors; empty ones where they are not needed."""
    if not len(state):
        return tuple(own.zero_() for own in _gradient_shapes(*problem, needs))
    batch = problem.batch
    n, m = problem.shape
    on_objective = f.new_zeros(len(state)) if on_objective is None else on_objective.reshape(-1)
    on_cost = None if on_cost is None else on_cost.reshape(-1)
    on_plan = None if on_plan is None else on_plan.reshape(-1, n, m)
    direct = on_objective if on_cost is None else on_objective + on_cost
    upstream = Upstream(direct, on_cost, on_plan, needs[:2], needs[2] or needs[3])
    if problem.reg and (upstream.is_implicit or upstream.needs_costs):
        # Matrix products help only where no single entry of the plan is needed.
        by_products = not upstream.needs_costs and on_plan is None and products.suit(problem)
        solver = on_device if by_products else _solver(problem, bool(by_numba))
        found = solver.gradients(problem, state, upstream)
    else:
        in_costs = exact_arcs.gradients(problem, state, direct) if upstream.needs_costs else ()
        found = Gradients(0, 0, in_costs)
        on_objective = direct

    inputs: tuple[Any, ...] = problem[:4]
    results = [f.new_empty(0) for _ in range(4)]
    for at, gradient in enumerate(found.in_costs):
        if needs[at] and problem.second is None:
            results[at] = gradient
        elif needs[at]:
            points = inputs[at]
            gradient = gradient.reshape(batch + points.shape[-2:]).sum_to_size(points.shape)
            results[at] = before_preparing(gradient, points, problem.metric)
    if upstream.needs_mu:
        lam = found.lam + on_objective[:, None] * f.reshape(-1, n)
        mu = found.mu + on_objective[:, None] * g.reshape(-1, m)
        for at, gradient in enumerate(_in_weights(problem, lam, mu, on_objective), 2):
            if needs[at]:
                gradient = gradient.reshape(batch + gradient.shape[-1:])
                results[at] = gradient.sum_to_size(inputs[at].shape).to(inputs[at].dtype)
    return tuple(result.contiguous() for result in results)


def _in_weights(
    problem: Problem, lam: Tensor, mu: Tensor, on_objective: Tensor
) -> tuple[Tensor, Tensor]:
    """Fix the free constant. The mass is that of a if it is given, and the other side follows."""
    own, other, weights = (mu, lam, None) if problem.a is None else (lam, mu, problem.b)
    weights = torch.ones_like(other) if weights is None else problem.flat(weights, 1)
    mean = (other * weights).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True)
    own, other = own + mean + problem.reg * on_objective[:, None], other - mean
    return (other, own) if problem.a is None else (own, other)


@solve.register_fake
def _solve_shapes(*arguments: Any) -> tuple[Tensor, ...]:
    return tuple(Problem(*arguments).blank_outputs(by_numba=False))


@_gradients.register_fake
def _gradient_shapes(*arguments: Any) -> tuple[Tensor, ...]:
    inputs = zip(arguments[:4], arguments[-1], strict=True)
    new = arguments[0].new_empty
    return tuple(new(own.shape, dtype=own.dtype) if need else new(0) for own, need in inputs)


@plan.register_fake
def _plan_shape(*arguments: Any) -> Tensor:
    problem = Problem(*arguments[:_FIELDS])
    return problem.first.new_empty(problem.batch + problem.shape)


def _remember(ctx: Any, inputs: tuple[Any, ...], *solution: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4], *solution)
    ctx.options = *inputs[4 : _FIELDS - 1], None
    ctx.set_materialize_grads(False)


def _remember_solve(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    outputs = Outputs(*output)
    ctx.mark_non_differentiable(*outputs[2:])
    _remember(ctx, inputs, *outputs.solution)


def _remember_plan(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _remember(ctx, inputs, *inputs[_FIELDS:])


def _backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    needs = list(ctx.needs_input_grad[:4])
    found = _gradients(*saved[:4], *ctx.options, *saved[4:], *upstream, needs)
    gradients = [gradient if need else None for gradient, need in zip(found, needs, strict=True)]
    return *gradients, *[None] * (len(ctx.needs_input_grad) - 4)


solve.register_autograd(
    lambda ctx, on_cost, on_objective, *_: _backward(ctx, on_cost, on_objective, None),
    setup_context=_remember_solve,
)
plan.register_autograd(
    lambda ctx, on_plan: _backward(ctx, None, None, on_plan), setup_context=_remember_plan
)
