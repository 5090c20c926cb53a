"""One attempt at an item with a structure, by the kernel that suits it."""

from typing import Any

import numpy as np
from scipy import sparse

from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import padded
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.levels import Level, SortedCloud
from wassermap.transport.costs.protocols import PointPair, Structure
from wassermap.transport.costs.sparse_pairs import least_in_rows, rows_of_entries
from wassermap.transport.entropic.attempt import Attempt, anneal_item
from wassermap.transport.entropic.relaxed_steps import cold_start, new_relaxation
from wassermap.transport.entropic.step_rule import USED_COSTS
from wassermap.transport.entropic.structured.any_item import (
    Item,
    measure,
    resume,
)
from wassermap.transport.entropic.structured.any_kernel import (
    Kernel,
)
from wassermap.transport.entropic.structured.arc_kernel import ArcKernel
from wassermap.transport.entropic.structured.cloud_levels import solve_clouds
from wassermap.transport.entropic.structured.grid_kernel import (
    LONGEST_AXIS,
    Grid,
    GridKernel,
    new_grid,
)
from wassermap.transport.entropic.structured.tree_kernel import TreeKernel
from wassermap.transport.problem.batch import FORBIDDEN, Solutions
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.start import Start

SMALL_GRID = 2**19  # its size times its longest axis: one compiled call can solve it
COMPILED_FROM = 256  # items


def kernels(costs: Structure, constraint: Constraint, workers: Workers) -> tuple[Kernel, Kernel]:
    """Of the costs and of their transpose, in float64."""
    if isinstance(costs, sparse.csr_array):
        turned = costs.T.tocsr()
        return ArcKernel(costs, np.float64, workers), ArcKernel(turned, np.float64, workers)
    if _is_separable(costs):
        return GridKernel(costs.axes, workers), GridKernel(costs.axes, workers)
    level = _level(costs, constraint, workers)
    return TreeKernel(level, np.float64), TreeKernel(level.transposed(), np.float64)


def solve_structured(
    costs: Structure, item: Item, workers: Workers, attempt: Attempt, dtype: Any
) -> None:
    constraint, rules, earlier, solutions, t = item
    attempt = attempt._replace(budget=int(attempt.budget - solutions.n_iter[t]))
    size = len(constraint.a)
    gibbs: Kernel
    if isinstance(costs, sparse.csr_array):
        solutions.status[t] = 0 if attempt.is_feasible else FORBIDDEN
        if solutions.status[t]:
            return
        start = _sparse_start(costs, attempt.reg)
        gibbs = ArcKernel(costs, dtype, workers)
        measuring = kernels(costs, constraint, workers)
    elif _is_separable(costs):
        spread = sum(np.ptp(own) ** 2 for own in costs.axes)
        start = Start(np.zeros(size), np.zeros(padded(size)), float(spread))
        longest = max(map(len, costs.axes))
        is_worth_compiling = len(solutions.status) >= COMPILED_FROM and not (earlier or rules)
        if size * longest <= SMALL_GRID and is_worth_compiling:
            grid = new_grid(costs.axes, longest)
            _solve_small_grid(grid, constraint, start, attempt, solutions, t)
            return
        gibbs = GridKernel(costs.axes, workers)
        measuring = gibbs, gibbs
    else:
        level = _level(costs, constraint, workers)
        solve_clouds(level, item, attempt, dtype)
        return
    if rules:
        start = cold_start(rules, start, isinstance(costs, sparse.csr_array))
    if earlier is not None:
        start = resume(gibbs, constraint, start, earlier, attempt.reg)
    relaxation = new_relaxation(rules, size, len(constraint.b))
    solutions.n_iter[t] += anneal_item(
        gibbs, constraint, start, attempt, attempt.budget, relaxation
    )
    measure(*measuring, constraint, start.g, attempt, solutions, t, rules is not None)


def _sparse_start(costs: sparse.csr_array, reg: float) -> Start:
    g = np.zeros(padded(costs.shape[1]))
    f = least_in_rows(costs, g)
    above = costs.data - f[rows_of_entries(costs)]
    return Start(f, g, float(above[above < USED_COSTS * reg].max(initial=0)))


def _is_separable(pair: PointPair) -> bool:
    return len(pair.axes) > 1 and max(map(len, pair.axes)) <= LONGEST_AXIS


def _level(pair: PointPair, constraint: Constraint, workers: Workers) -> Level:
    x, y = SortedCloud.of(pair.x, constraint.a), SortedCloud.of(pair.y, constraint.b)
    return Level(x, y, pair.metric, workers)


@kernel
def _solve_small_grid(
    grid: Grid, constraint: Constraint, start: Start, attempt: Attempt, solutions: Solutions, t: int
) -> None:
    solutions.n_iter[t] += anneal_item(grid, constraint, start, attempt, attempt.budget, None)
    measure(grid, grid, constraint, start.g, attempt, solutions, t, False)
