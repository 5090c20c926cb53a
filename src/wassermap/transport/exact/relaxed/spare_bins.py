"""Exact partial transport, as a balanced problem with one more bin on each side.

The spare target takes what the sources keep, and the spare source fills what the targets leave
empty. They share no arc, so exactly the wanted mass moves between the other bins.
"""

import numpy as np

from wassermap.arrays import Floats, read_only
from wassermap.transport.exact.arc_lists import Arcs, Candidates
from wassermap.transport.exact.basis import Basis
from wassermap.transport.exact.flows import Optimum
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import Rules, below_level
from wassermap.transport.problem.start import Start

_MOST_ROOM = 2  # times the mass that moves: more would only add rounding


def spare_weights(constraint: Constraint, rules: Rules) -> Constraint:
    rooms = [
        np.minimum(weights * rule.capacity, _MOST_ROOM)
        for weights, rule in zip(constraint, rules, strict=True)
    ]
    spares = [
        max(room.sum() - 1, 0) * (rule.capacity > 1)
        for room, rule in zip(rooms, rules, strict=True)
    ]
    return Constraint(np.append(rooms[0], spares[1]), np.append(rooms[1], spares[0]))


def spare_matrix(costs: Floats) -> Floats:
    """The spare bins' own pair has a price that no plan would pay. inf would slow the start."""
    least, greatest = float(costs.min()), float(costs.max())
    least = least if np.isfinite(least) else 0
    whole = np.full((len(costs) + 1, costs.shape[1] + 1), least, costs.dtype)
    whole[:-1, :-1] = costs
    whole[-1, -1] = greatest if greatest > least else np.inf
    return read_only(whole)


def spare_start(start: Start, constraint: Constraint, rules: Rules) -> Start:
    f, g = (
        below_level(rule, weights, np.nan_to_num(rough[: len(weights)]))
        for rule, weights, rough in zip(rules, constraint, start[:2], strict=True)
    )
    tops = f[constraint.a > 0].max(), g[constraint.b > 0].max()
    return Start(np.append(f, -tops[1]), np.append(g, -tops[0]), start.uncertainty)


def spare_candidates(own: Candidates) -> Candidates:
    n, m = own.shape
    rows, columns = np.r_[:n, np.full(m, n)], np.r_[np.full(n, m), :m]
    spares = Arcs.between(rows, columns, np.zeros(n + m), n + 1)

    def renumbered(arcs: Arcs) -> Arcs:
        return arcs._replace(targets=arcs.targets + np.uint32(1))

    def scan(basis: Basis, slack: float) -> list[Arcs]:
        assert own.scan
        potential = np.delete(basis.potential, [n, n + m + 1])
        found = own.scan(basis._replace(n=n, root=n + m, potential=potential), slack)
        return [spares, *map(renumbered, found)]

    first = Arcs._make(map(np.concatenate, zip(renumbered(own.first), spares, strict=True)))
    return Candidates((n + 1, m + 1), scan if own.scan else None, first)


def without_spares(found: Optimum) -> Optimum:
    sources, targets, _ = found.flows
    is_real = (sources < len(found.f) - 1) & (targets < len(found.g) - 1)
    return found._replace(f=found.f[:-1], g=found.g[:-1], flows=found.flows.part(is_real))
