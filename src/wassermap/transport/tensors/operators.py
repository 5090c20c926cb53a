"""The solver and its gradient as PyTorch operators, which `torch.compile` keeps in its graph.

They pass on nothing but tensors: the backward pass gets the inputs and the solution's state, so
its memory does not depend on the number of steps.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from wassermap.transport.tensors import exact_arcs, on_cpu, on_device, relaxed_terms
from wassermap.transport.tensors.device import products
from wassermap.transport.tensors.point_distances import before_preparing
from wassermap.transport.tensors.tensor_inputs import Gradients, Outputs, Problem, Upstream

_PROBLEM = (
    "Tensor first, Tensor? second, Tensor? a, Tensor? b, str metric, float reg, float tol, "
    "int budget, int? n_jobs, Tensor? terms, Tensor? start"
)
_SOLUTION = "Tensor state, Tensor by_numba, Tensor f, Tensor g"
_UPSTREAM = "Tensor? on_cost, Tensor? on_objective, Tensor? on_plan, bool[] needs"
_FIELDS = len(Problem._fields)
_TERMS = Problem._fields.index("terms")
_TRACKED = 0, 1, 2, 3, _TERMS  # the fields that have gradients


def solver_for(problem: Problem, by_numba: bool = False) -> ModuleType:
    is_suited = problem.reg and problem.terms is None and not by_numba
    return on_device if is_suited and on_device.serves(problem.first.device) else on_cpu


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
    return tuple(output.contiguous() for output in solver_for(problem).solve(problem))


@_operator("plan", f", {_SOLUTION}", 1)
def plan(problem: Problem, state: Tensor, by_numba: Tensor, f: Tensor, g: Tensor) -> Tensor:
    return solver_for(problem, bool(by_numba)).plan(problem, state)


@_operator("gradients", f", {_SOLUTION}, {_UPSTREAM}", len(_TRACKED))
def _gradients(
    problem: Problem, state: Tensor, by_numba: Tensor, f: Tensor, g: Tensor, on_cost: Tensor | None,
    on_objective: Tensor | None, on_plan: Tensor | None, needs: list[bool],
) -> tuple[Tensor, ...]:  # fmt: skip
    """The gradients in the tracked fields; empty ones where they are not needed."""
    if not len(state):
        return tuple(own.zero_() for own in _gradient_shapes(*problem, needs))
    batch = problem.batch
    n, m = problem.shape
    on_objective = f.new_zeros(len(state)) if on_objective is None else on_objective.reshape(-1)
    on_cost = None if on_cost is None else on_cost.reshape(-1)
    on_plan = None if on_plan is None else on_plan.reshape(-1, n, m)
    direct = on_objective if on_cost is None else on_objective + on_cost
    upstream = Upstream(direct, on_cost, on_plan, needs[:2], any(needs[2:]))
    if problem.reg and (upstream.is_implicit or upstream.needs_costs):
        # Matrix products help only where no single entry of the plan is needed.
        by_products = not upstream.needs_costs and on_plan is None and products.suit(problem)
        solver = on_device if by_products else solver_for(problem, bool(by_numba))
        found = solver.gradients(problem, state, upstream)
    elif problem.terms is not None and on_cost is not None and (problem.terms[..., 2] < 0).all():
        *adjoints, arcs = relaxed_terms.exact_adjoint(problem, state, f, g, on_cost, on_objective)
        found = Gradients(
            adjoints[0], adjoints[1], exact_arcs.gradients(problem, arcs, torch.ones_like(direct))
        )
    else:
        in_costs = exact_arcs.gradients(problem, state, direct) if upstream.needs_costs else ()
        found = Gradients(0, 0, in_costs)
        on_objective = direct

    inputs: list[Any] = [problem[at] for at in _TRACKED]
    results = [f.new_empty(0) for _ in inputs]
    for at, gradient in enumerate(found.in_costs):
        if needs[at] and problem.second is None:
            results[at] = gradient
        elif needs[at]:
            points = inputs[at]
            gradient = gradient.reshape(batch + points.shape[-2:]).sum_to_size(points.shape)
            results[at] = before_preparing(gradient, points, problem.metric)
    if upstream.needs_mu:
        pull_back = _in_weights if problem.terms is None else relaxed_terms.in_weights_and_terms
        for at, gradient in enumerate(pull_back(problem, found, f, g, on_objective), 2):
            if needs[at]:
                gradient = gradient.reshape(batch + gradient.shape[-1:])
                results[at] = gradient.sum_to_size(inputs[at].shape).to(inputs[at])
    return tuple(result.contiguous() for result in results)


def _in_weights(
    problem: Problem, found: Gradients, f: Tensor, g: Tensor, on_objective: Tensor
) -> list[Tensor]:
    """Fix the free constant. The mass is that of a if it is given, and the other side follows."""
    lam = found.lam + on_objective[:, None] * f.reshape(len(on_objective), -1)
    mu = found.mu + on_objective[:, None] * g.reshape(len(on_objective), -1)
    own, other, weights = (mu, lam, None) if problem.a is None else (lam, mu, problem.b)
    weights = torch.ones_like(other) if weights is None else problem.flat(weights, 1)
    mean = (other * weights).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True)
    own, other = own + mean + problem.reg * on_objective[:, None], other - mean
    return [other, own] if problem.a is None else [own, other]


@solve.register_fake
def _solve_shapes(*arguments: Any) -> tuple[Tensor, ...]:
    return tuple(Problem(*arguments).blank_outputs(by_numba=False))


@_gradients.register_fake
def _gradient_shapes(*arguments: Any) -> tuple[Tensor, ...]:
    inputs = zip((arguments[at] for at in _TRACKED), arguments[-1], strict=True)
    new = arguments[0].new_empty
    return tuple(own.new_empty(own.shape) if need else new(0) for own, need in inputs)


@plan.register_fake
def _plan_shape(*arguments: Any) -> Tensor:
    problem = Problem(*arguments[:_FIELDS])
    return problem.first.new_empty(problem.batch + problem.shape)


def _remember(ctx: Any, inputs: tuple[Any, ...], *solution: Tensor) -> None:
    ctx.save_for_backward(*(inputs[at] for at in _TRACKED), *solution)
    ctx.options = inputs[4:_TERMS]
    ctx.set_materialize_grads(False)


def _remember_solve(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    outputs = Outputs(*output)
    ctx.mark_non_differentiable(*outputs[2:])
    _remember(ctx, inputs, *outputs.solution)


def _remember_plan(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _remember(ctx, inputs, *inputs[_FIELDS:])


def _backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    needs = [ctx.needs_input_grad[at] for at in _TRACKED]
    found = _gradients(*saved[:4], *ctx.options, saved[4], None, *saved[5:], *upstream, needs)
    gradients = dict(zip(_TRACKED, found, strict=True))
    return tuple(gradients[at] if need else None for at, need in enumerate(ctx.needs_input_grad))


solve.register_autograd(
    lambda ctx, on_cost, on_objective, *_: _backward(ctx, on_cost, on_objective, None),
    setup_context=_remember_solve,
)
plan.register_autograd(
    lambda ctx, on_plan: _backward(ctx, None, None, on_plan), setup_context=_remember_plan
)
