"""One attempt at a batch's entropic problems: each item by the solver that suits its costs."""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.protocols import Structure
from wassermap.transport.entropic.attempt import Attempt, kernel_buffer, solve_large, solve_small
from wassermap.transport.entropic.relaxed_steps import new_relaxation
from wassermap.transport.entropic.structured.any_item import Item
from wassermap.transport.entropic.structured.solving import solve_structured
from wassermap.transport.problem.batch import Batch, Chunk, Solutions
from wassermap.transport.problem.constraint import Constraint

_FLOAT32_REACHES = 5e-7


def solve_entropic(
    batch: Batch, items: Ints, attempt: Attempt, solutions: Solutions, plans: Floats
) -> None:
    """Fill in these items' solutions, and their plans unless `plans` is empty."""
    dtype = np.float64 if attempt.careful or attempt.tol < _FLOAT32_REACHES else np.float32

    def small(chunk: Chunk) -> None:
        relaxation = new_relaxation(batch.rules(0), *batch.costs.shape)
        rules = batch.relaxed and batch.relaxed.table
        solve_small(
            chunk, attempt, kernel_buffer(chunk, dtype), solutions, plans, relaxation, rules
        )

    def large(t: int) -> None:
        solve_large(batch, t, attempt, dtype, solutions, plans[t : t + 1])

    def structured(t: int, costs: Structure, constraint: Constraint, workers: Workers) -> None:
        earlier = None if attempt.careful else batch.earlier(t)
        item = Item(constraint, batch.rules(t), earlier, solutions, t)
        solve_structured(costs, item, workers, attempt, dtype)

    if batch.relaxed:
        batch.relaxed.restore(items)
    batch.each(items, small, large, structured)
    if batch.relaxed:
        is_solved = (solutions.status[items] == 0) & (solutions.error[items] < np.inf)
        batch.relaxed.measure(items[is_solved], solutions, attempt.reg)
