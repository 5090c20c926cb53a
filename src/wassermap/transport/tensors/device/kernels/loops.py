"""The host's side of a solve: its memory, its launches, and its looks at the progress."""

from typing import Any

import torch
from torch import Tensor

from wassermap.transport.entropic import step_rule
from wassermap.transport.tensors.device import masked_loop
from wassermap.transport.tensors.device.kernels import ends, large_items, small_items, tilings
from wassermap.transport.tensors.device.kernels import work as w
from wassermap.transport.tensors.device.kernels.cost_tiles import operands
from wassermap.transport.tensors.device.passes import DeviceCosts, Status
from wassermap.transport.tensors.tensor_inputs import Outputs, Problem
from wassermap.transport.tensors.unit_weights import allowed_difference

_MOST_STEPS = 2**30


def attempt(
    problem: Problem, costs: DeviceCosts, careful: bool, budget: int
) -> tuple[Outputs, Status]:
    """As `masked_attempt.attempt`."""
    count, n, m = costs.shape
    new = problem.first.new_empty
    outputs = problem.blank_outputs(by_numba=False)
    status = new(count, dtype=torch.int32)
    answers = ends.Answers(*outputs[:-1], status)
    work = _work(new((count, w.ROW_VECTORS, n)), new((count, w.COLUMN_VECTORS, m)))
    weights = (_weights(problem, side) for side in (problem.a, problem.b))
    task = (
        *operands(costs), work, answers, *weights, problem.reg, problem.tol,
        allowed_difference(problem.a, problem.b), int(careful), step_rule.patience(careful),
        min(budget, _MOST_STEPS), min(step_rule.most_cg_steps(m), _MOST_STEPS),
    )  # fmt: skip

    if tilings.is_for_one_program(costs):
        tiling = tilings.for_one_program(costs)
        sample = tilings.Constants(tiling._replace(rows=max(tiling.rows, 8), lanes=1))
        tilings.launch(small_items.solve_small, count, tiling, *task, sample)
        return outputs, greatest(status)
    tilings.launch(large_items.start, count, tilings.for_start(costs), *task)
    return outputs, _step_by_step(costs, work, answers, status)


def solve_hessian(
    gibbs: masked_loop.Gibbs, now: masked_loop.Scaled, right: Tensor, ridge: float, goal: float,
    most: int,
) -> tuple[Tensor, int]:  # fmt: skip
    """As that of `masked_loop`, but the steps are not counted."""
    costs = gibbs.costs
    count = costs.shape[0]
    found = [now.shift, now.column_log_sum]
    work = _work(
        torch.stack([gibbs.a, gibbs.log_a, *[gibbs.row_base] * 5], 1),
        torch.stack([gibbs.b, gibbs.log_b, gibbs.base, *found, *found, *[right] * 4], 1),
    )
    task = *operands(costs), work, gibbs.reg, ridge, goal, min(most, _MOST_STEPS)
    if tilings.is_for_one_program(costs):
        tilings.launch(
            small_items.solve_small_hessian, count, tilings.for_one_program(costs), *task
        )
    else:
        tilings.launch(large_items.start_hessian, count, tilings.for_start(costs), *task)
        _step_by_step(costs, work, None, right.new_empty(count, dtype=torch.int32))
    return work.columns[:, w.STEP.value], 0


def _work(rows: Tensor, columns: Tensor) -> w.Work:
    return w.Work(rows, columns, rows.new_empty((len(rows), w.NUMBERS.value), dtype=torch.float64))


def _weights(problem: Problem, given: Tensor | None) -> ends.Weights:
    if given is None:
        return ends.Weights(None, None, None)
    flat = problem.flat(given, 1)
    return ends.Weights(flat, *flat.stride())


def greatest(status: Tensor) -> Status:
    """The one place where the host waits for the device."""
    return Status(status.cpu().numpy().max())


def _step_by_step(
    costs: DeviceCosts, work: w.Work, answers: ends.Answers | None, status: Tensor
) -> Status:
    count, n, m = costs.shape
    launches: list[Any] = []
    for side in costs, costs.transposed():
        tiling = tilings.for_passes(side)
        programs = count * -(-side.shape[1] // tiling.rows)
        launches.append(
            tilings.launch(large_items.half_step, programs, tiling, *operands(side), work)
        )
    launches.append(
        tilings.launch(large_items.advance, count, tilings.STEERING, work, answers, status, n, m)
    )
    while True:
        for again in launches * masked_loop.STEPS_PER_LOOK:
            again()
        if (found := greatest(status)) != Status.RUNNING:
            return found
