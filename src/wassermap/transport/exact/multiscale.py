"""Exact transport between clouds of few dimensions, from coarse to fine.

A level starts from the c-transform of the coarser one's potentials, with the children of its plan's
pairs as candidates. More come from walks of the trees, which see every pair that could lower the
cost. So a walk that finds none is the same certificate as a scan of all pairs.
"""

from functools import partial

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.distances import METRICS, Cloud, distances
from wassermap.transport.costs.levels import Level, SortedCloud
from wassermap.transport.costs.protocols import PointPair
from wassermap.transport.exact.arc_lists import Arcs, Candidates
from wassermap.transport.exact.basis import Basis
from wassermap.transport.exact.coincident import Places
from wassermap.transport.exact.flows import Flows, Optimum
from wassermap.transport.exact.network_simplex import Task
from wassermap.transport.exact.relaxed.by_rule import solve_held, solve_listed
from wassermap.transport.exact.warm_starts import Followed
from wassermap.transport.problem.batch import STOPPED
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import below_level
from wassermap.transport.problem.solver_options import UNLIMITED
from wassermap.transport.problem.start import Start

MERGED = 4
COARSEST = 2**16  # pairs
LONGEST_COARSE = 2048  # points on a side
_PER_POINT = 5  # candidates in a walk
_PIVOTS_PER_POINT = 5  # about what a coarse start takes


def solve_clouds(pair: PointPair, constraint: Constraint, task: Task, workers: Workers) -> Optimum:
    """Points without mass are left out, and those that coincide are one."""
    places = Places(pair.x, constraint.a), Places(pair.y, constraint.b)
    x, y = (SortedCloud.of(own.points, own.weights) for own in places)
    level = Level(x, y, pair.metric, workers)
    found = None
    if earlier := task.exact_earlier:
        rows, columns = places[0].numbers(x.order), places[1].numbers(y.order)
        found = _resume(
            level,
            task,
            earlier.f[places[0].first[x.order]],
            rows[earlier.sources],
            columns[earlier.targets],
        )
    found = found or _solve(level, task._replace(earlier=None))

    f, g = places[0].spread(x.in_given_order(found.f)), places[1].spread(y.in_given_order(found.g))
    if (is_empty := constraint.b == 0).any():
        g[is_empty] = level.transposed().c_transform(found.f, pair.y[is_empty])
    if (is_empty := constraint.a == 0).any():
        whole = y if constraint.b.all() else SortedCloud.of(pair.y, constraint.b)
        own = found.g if whole is y else g[whole.order]
        f[is_empty] = level._replace(y=whole).c_transform(own, pair.x[is_empty])
    sources, targets, amounts = found.flows
    sources, kept, amounts = places[0].share_out(x.order[sources], amounts)
    targets, kept, amounts = places[1].share_out(y.order[targets[kept]], amounts)
    return found._replace(f=f, g=g, flows=Flows(sources[kept], targets, amounts))


def _solve(level: Level, task: Task) -> Optimum:
    n, m = level.shape
    constraint = Constraint(level.x.weights, level.y.weights)
    if n * m <= COARSEST and max(n, m) <= LONGEST_COARSE:
        costs = distances(Cloud(level.x.points), Cloud(level.y.points), METRICS[level.metric])
        costs.flags.writeable = False
        found = solve_held(costs, constraint, task)
        assert found  # distances are valid
        return found
    coarse, of_x, of_y = level.coarser(MERGED)
    rough = _solve(coarse, task._replace(budget=UNLIMITED))
    g = rough.g if of_y == 1 else coarse.transposed().c_transform(rough.f, level.y.points)
    if task.rules:
        g = below_level(task.rules[1], level.y.weights, g)
        sent, received = rough.flows.marginals(*coarse.shape)
        shares = (sent / coarse.x.weights).repeat(of_x), (received / coarse.y.weights).repeat(of_y)
        task = task._replace(
            likely=Constraint(constraint.a * shares[0][:n], constraint.b * shares[1][:m])
        )
    return _solve_from(level, task, g, _children(level, *rough.flows, of_x, of_y))


def _resume(level: Level, task: Task, f: Floats, rows: Ints, columns: Ints) -> Optimum | None:
    """From an earlier plan. None if that takes more pivots than a coarse start would."""
    is_kept = (rows >= 0) & (columns >= 0)
    rows, columns = rows[is_kept], columns[is_kept]
    followed = Followed(rows, columns, level.costs(rows, columns), np.inf)
    # A c-transform varies no more than the costs do, however wild the earlier potentials were.
    g = level.transposed().c_transform(f - f.max())
    patience = _PIVOTS_PER_POINT * sum(level.shape)
    found = _solve_from(level, task._replace(budget=min(task.budget, patience)), g, None, followed)
    return None if found.status == STOPPED and task.budget > patience else found


def _solve_from(
    level: Level, task: Task, g: Floats, first: Arcs | None, followed: Followed | None = None
) -> Optimum:
    reduced = level.least_reduced(g, _PER_POINT)[1]
    spread = level.spread()
    start = Start(reduced[:, 0].copy(), g, _grain(reduced, spread))
    candidates = Candidates(level.shape, partial(_walk, level), first)
    constraint = Constraint(level.x.weights, level.y.weights)
    return solve_listed(candidates, constraint, start, spread, task, followed)


def _grain(reduced: Floats, spread: float) -> float:
    """By how much a point's next partners usually cost more than its best."""
    gaps = reduced[:, -1] - reduced[:, 0]
    gaps = gaps[gaps > 1e-9 * np.median(np.abs(reduced[:, 0]))]  # not ties
    return float(np.median(gaps)) if len(gaps) else spread / len(reduced) or 1.0


def _children(
    level: Level, rows: Ints, columns: Ints, amounts: Floats, of_x: int, of_y: int
) -> Arcs:
    """They hold a plan, so all mass can be delivered from the start."""
    n, m = level.shape
    i = np.minimum(rows[amounts > 0, None] * of_x + np.arange(of_x).repeat(of_y), n - 1).ravel()
    j = np.minimum(
        columns[amounts > 0, None] * of_y + np.tile(np.arange(of_y), of_x), m - 1
    ).ravel()
    return Arcs.between(i, j, level.costs(i, j), n)


def _walk(level: Level, basis: Basis, slack: float) -> list[Arcs]:
    """The best few arcs of each source and of each target."""
    n = basis.n
    arcs = []
    for side, potentials in (
        (level, -basis.potential[n : basis.root]),
        (level.transposed(), basis.potential[:n]),
    ):
        best = side.least_reduced(potentials, _PER_POINT, slack=slack)[0]
        ends = np.arange(len(best)).repeat(best.shape[1]), best.ravel()
        i, j = ends if side is level else ends[::-1]
        arcs.append(Arcs.between(i, j, level.costs(i, j), n))
    return arcs
