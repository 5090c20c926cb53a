"""Exact transport on a line. Under a convex cost, mass keeps its order."""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.transport.costs.levels import pair_costs
from wassermap.transport.costs.protocols import PointPair
from wassermap.transport.exact.flows import Flows, Optimum
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.quantiles import accumulate


def solve_line(pair: PointPair, constraint: Constraint) -> Optimum:
    """The pairs of a staircase from the first points to the last are an optimal basis."""
    rows, columns = (np.argsort(side[:, 0], kind="stable") for side in (pair.x, pair.y))
    steps = np.empty((2, len(rows) + len(columns) - 1), np.int64)
    amounts = np.empty(steps.shape[1])
    _descend(constraint.a[rows], constraint.b[columns], steps, amounts)
    sources, targets = rows[steps[0]], columns[steps[1]]
    costs = pair_costs(pair.x, pair.y, pair.metric, sources, targets)
    f, g = np.zeros(len(rows)), np.zeros(len(columns))
    _make_tight(sources, targets, costs, f, g)
    return Optimum(0, 0, float((amounts * costs).sum()), f, g, Flows(sources, targets, amounts))


@kernel
def _descend(below_x: Floats, below_y: Floats, steps: Ints, amounts: Floats) -> None:
    accumulate(below_x)
    accumulate(below_y)
    i = j = 0
    done = 0.0
    for at in range(len(amounts)):
        steps[0, at], steps[1, at] = i, j
        amounts[at] = min(below_x[i], below_y[j]) - done
        done = min(below_x[i], below_y[j])
        if j == len(below_y) - 1 or (below_x[i] <= below_y[j] and i < len(below_x) - 1):
            i += 1
        else:
            j += 1


@kernel
def _make_tight(sources: Ints, targets: Ints, costs: Floats, f: Floats, g: Floats) -> None:
    for at, (i, j) in enumerate(zip(sources, targets)):  # noqa: B905 (Numba has no `strict`)
        if at and i != sources[at - 1]:
            f[i] = costs[at] - g[j]
        else:
            g[j] = costs[at] - f[i]
