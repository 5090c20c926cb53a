"""Exact transport on the arcs of a sparse matrix, and the rows that such arcs cannot serve."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from wassermap.arrays import Floats, Ints
from wassermap.runtime.lanes import padded
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.sparse_pairs import least_in_rows, rows_of_entries
from wassermap.transport.entropic.structured.arc_kernel import ArcKernel
from wassermap.transport.exact.arc_lists import Arcs, Candidates
from wassermap.transport.exact.flows import Flows, Optimum
from wassermap.transport.exact.network_simplex import Task
from wassermap.transport.exact.relaxed.by_rule import solve_listed
from wassermap.transport.exact.warm_starts import Followed, anneal_roughly
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import Rules
from wassermap.transport.problem.start import Start

_ROUGH_REG = 0.1
_ROUGH_TOL = 1e-3
_ROUGH_PASSES = 40


def solve_sparse(
    matrix: sparse.csr_array, constraint: Constraint, task: Task, workers: Workers
) -> Optimum:
    n, m = matrix.shape
    rows = rows_of_entries(matrix)
    g = np.zeros(m)
    f = least_in_rows(matrix, g)
    above = matrix.data - f[rows]
    dearer = above[:: len(above) // 4096 + 1]
    dearer = dearer[dearer > 0]
    usual = float(np.quantile(dearer, min(n / len(above), 0.5))) if len(dearer) else 1.0
    arcs = Candidates((n, m), None, Arcs.between(rows, matrix.indices, matrix.data, n))
    spread = above.max(initial=0)
    followed = None
    if earlier := task.exact_earlier:
        pairs = earlier.sources, earlier.targets
        is_allowed = sparse.csr_array(
            (np.ones(len(rows), bool), matrix.indices, matrix.indptr), (n, m)
        )
        followed = Followed(
            *pairs, np.where(is_allowed[pairs], matrix[pairs], np.inf), min(spread, usual * n)
        )
    start = Start(f, g, usual)
    if not followed:
        start, likely = _rough_start(matrix, constraint, usual, task.rules, workers)
        task = task._replace(likely=likely)
    found = solve_listed(arcs, constraint, start, spread, task, followed)
    f, g = found.f, found.g
    if (is_empty := constraint.b == 0).any():
        g[is_empty] = least_in_rows(matrix.T.tocsr(), f)[is_empty]
    if (is_empty := constraint.a == 0).any():
        f[is_empty] = least_in_rows(matrix, g)[is_empty]
    return found


def _rough_start(
    matrix: sparse.csr_array,
    constraint: Constraint,
    usual: float,
    rules: Rules | None,
    workers: Workers,
) -> tuple[Start, Constraint]:
    """From a few entropic steps. `usual` is about how much a row's second best arc costs more."""
    n, m = matrix.shape
    reg = _ROUGH_REG * usual
    start = Start(np.zeros(n), np.zeros(padded(m)), 0.0)
    gibbs = ArcKernel(matrix, np.float32, workers)
    likely = anneal_roughly(gibbs, constraint, start, reg, _ROUGH_TOL, _ROUGH_PASSES, rules)
    g = start.g[:m] - reg * np.log(np.maximum(constraint.b, 1e-300))
    g[~np.isfinite(g)] = g[np.isfinite(g)].min(initial=0)
    return Start(least_in_rows(matrix, g), g, 3 * reg), likely


def unserved(allowed: sparse.csr_array, flows: Flows, a: Floats) -> tuple[Ints, Ints]:
    """Rows that hold more than all the columns that they may reach take, and those columns.

    `flows` must deliver as much as can be. They are what the row with most left over reaches, by
    allowed pairs forward and used pairs back.
    """
    n, m = allowed.shape
    sources, targets, amounts = flows.part(flows.amounts > 0)
    forward = rows_of_entries(allowed), n + allowed.indices
    ends = np.append(forward[0], n + targets), np.append(forward[1], sources)
    graph = sparse.csr_array((np.ones(len(ends[0]), bool), ends), (n + m, n + m))
    worst = np.argmax(a - np.bincount(sources, amounts, n))
    reached = np.sort(breadth_first_order(graph, worst, return_predecessors=False))
    return reached[reached < n], reached[reached >= n] - n
