"""Exact barycentres of histograms: a closed form on a line, and else a linear programme.

Its variables are the plans' entries and the barycentre. HiGHS gets only some entries, and more are
added until the duals show that no other would lower the cost.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import spsolve

from wassermap.arrays import Floats, Ints
from wassermap.errors import ConvergenceError, InputError
from wassermap.progress import tell
from wassermap.runtime.threads import heed_interrupt
from wassermap.transport.barycenters.agreement import Aim, solve_agreement
from wassermap.transport.barycenters.support import Support
from wassermap.transport.front_doors import solve

MOST_BINS = 4096
MOST_FILLED = 10_000  # bins with mass, in all histograms
_ALL_AT_ONCE = 5000  # entries
_PER_BIN = 6  # first entries
_SLACK = 1e-9  # of the costs' spread
_PRECISE = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-10}


class Entries(NamedTuple):
    plans: Ints
    sources: Ints
    targets: Ints


class Vertex(NamedTuple):
    barycenter: Floats
    used: Entries
    error: float
    rounds: int
    converged: bool


def on_line(positions: Floats, shares: Floats, weights: Floats) -> Vertex:
    """Each quantile goes to the bin nearest to the weighted mean of the histograms' quantiles."""
    order = np.argsort(positions, kind="stable")
    ordered = positions[order]
    below = shares[:, order].cumsum(axis=1)
    below /= below[:, -1:]
    # At each step of a distribution function, that histogram's quantile moves on by one bin.
    turns = np.argsort(below[:, :-1], axis=None, kind="stable")
    levels = np.concatenate([[0], below[:, :-1].ravel()[turns], [1]])
    moves = (weights[:, None] * np.diff(ordered)).ravel()[turns]
    means = ordered[0] + np.append(0, moves.cumsum())
    targets = np.searchsorted((ordered[1:] + ordered[:-1]) / 2, means)
    barycenter = np.bincount(order[targets], np.diff(levels), len(order))

    reached = barycenter[order].cumsum()
    pieces = []
    for plan, own in enumerate(below):
        steps = np.union1d(own, reached)
        middles = ((steps + np.append(0, steps[:-1])) / 2)[np.diff(steps, prepend=0) > 1e-14]
        ends = (
            order[np.searchsorted(side, middles).clip(max=len(order) - 1)]
            for side in (own, reached)
        )
        pieces.append([np.full(len(middles), plan), *ends])
    return Vertex(barycenter, Entries(*np.hstack(pieces)), 0.0, 0, True)


def by_programme(support: Support, shares: Floats, weights: Floats, budget: int) -> Vertex:
    count, n = shares.shape
    if n > MOST_BINS or np.count_nonzero(shares) > MOST_FILLED:
        raise InputError(
            f"Off a line, an exact barycentre is limited to {MOST_BINS:,} bins, and to "
            f"{MOST_FILLED:,} with mass in all histograms together. Leave out reg=0: the default "
            "is nearly as sharp."
        )
    costs = (support.whole - support.whole.min()) / (support.spread or 1)
    sizes = count, n, n
    known = np.unique(np.ravel_multi_index(_first_entries(support, shares, weights), sizes))
    masses = np.append(n * shares.ravel(), np.zeros(count * n))  # HiGHS's tolerances are absolute
    rounds = 0
    while True:
        heed_interrupt()
        entries = Entries(*np.unravel_index(known, sizes))
        prices = np.append(weights[entries.plans] * costs[entries[1:]], np.zeros(n))
        matrix = _equations(entries, np.arange(n), count, n)
        found = linprog(prices, A_eq=matrix, b_eq=masses, method="highs-ipm", options=_PRECISE)
        if not found.success:
            raise ConvergenceError(f"HiGHS did not solve the barycentre: {found.message}")
        rounds += 1
        f = found.eqlin.marginals[: count * n].reshape(count, n)
        better, gap = _better_entries(costs, weights, np.where(shares > 0, f, -np.inf))
        new = np.setdiff1d(np.ravel_multi_index(better, sizes), known)
        tell(f"Exact, within {gap:.0e}", np.log(gap + _SLACK) / np.log(_SLACK))
        if not len(new) or rounds >= budget:
            break
        known = np.append(known, new)
    barycenter = np.maximum(found.x[-n:], 0)
    used = Entries(*(own[found.x[:-n] > 1e-12] for own in entries))
    error = np.abs(matrix @ found.x - masses).sum() / (n * count)
    return Vertex(barycenter / barycenter.sum(), used, error, rounds, not len(new))


def _first_entries(support: Support, shares: Floats, weights: Floats) -> Entries:
    """All if they are few. Else exact plans to a blurred barycentre, and the next best pairs."""
    n = shares.shape[1]
    plans, sources = np.nonzero(shares)
    if len(plans) * n <= _ALL_AT_ONCE or n <= _PER_BIN:
        return Entries(plans.repeat(n), sources.repeat(n), np.tile(np.arange(n), len(plans)))
    aim = Aim(support.default_reg() / 4, False, 1e-3, 2000, False)
    agreement, _, _, g, *_ = solve_agreement(support, shares, weights, aim)
    blurred = agreement.barycenter / agreement.barycenter.sum()
    exact = solve(support.whole, shares, blurred, n_jobs=support.workers.count).sparse_plan
    pieces = []
    for plan, potentials in enumerate(agreement.by_plan(g)):
        rows = sources[plans == plan]
        best = np.argpartition(support.whole[rows] - potentials, _PER_BIN)[:, :_PER_BIN]
        used = exact[plan].nonzero()
        ends = np.append(rows.repeat(_PER_BIN), used[0]), np.append(best, used[1])
        pieces.append([np.full(len(ends[0]), plan), *ends])
    return Entries(*np.hstack(pieces))


def _better_entries(costs: Floats, weights: Floats, f: Floats) -> tuple[Entries, float]:
    """The best source in each plan for each bin at which they would gain together, and the most."""
    bins = np.arange(len(costs))
    sources = np.array(
        [(w * costs - own[:, None]).argmin(0) for w, own in zip(weights, f, strict=True)]
    )
    gains = (np.take_along_axis(f, sources, 1) - weights[:, None] * costs[sources, bins]).sum(0)
    plans, targets = np.nonzero(np.broadcast_to(gains > _SLACK, sources.shape))
    return Entries(plans, sources[plans, targets], targets), max(float(gains.max()), 0)


def _equations(entries: Entries, bins: Ints, count: int, n: int) -> sparse.csc_array:
    """Each plan's rows, then its columns less the barycentre, whose `bins` come last."""
    plans, sources, targets = entries
    own = np.arange(len(plans))
    of_bins = (n * (count + np.arange(count))[:, None] + bins).ravel()
    rows = np.concatenate([n * plans + sources, n * (count + plans) + targets, of_bins])
    columns = np.concatenate([own, own, np.tile(len(own) + np.arange(len(bins)), count)])
    signs = np.where(columns < len(own), 1.0, -1.0)
    return sparse.csc_array((signs, (rows, columns)), (2 * count * n, len(own) + len(bins)))


def gradient_in_shares(vertex: Vertex, count: int, upstream: Floats) -> Floats:
    """While the same entries are used, the barycentre is linear in the histograms."""
    n = len(upstream)
    bins = np.unique(vertex.used.targets)
    matrix = _equations(vertex.used, bins, count, n)
    normal = matrix.T @ matrix + 1e-13 * sparse.eye_array(matrix.shape[1])
    right = np.append(np.zeros(len(vertex.used.plans)), upstream[bins])
    return (matrix @ spsolve(normal.tocsc(), right))[: count * n].reshape(count, n)
