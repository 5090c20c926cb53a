"""Exact unbalanced transport, by an active set of arcs.

The optimal plan is a forest. A tree's arcs fix its potentials up to a constant, and that must make
its sources send what its targets take. An arc that would lower the cost comes in by a pivot if it
lies within a tree, and else joins two. Then `settle` finds the best flows for the arcs at hand.
Each round lowers the objective, and the last is a scan of all costs that finds no arc to bring in.
"""

import copy
from functools import partial
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.progress import tell
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import LANES, exp, load, store
from wassermap.runtime.polling import poll
from wassermap.transport.exact.arc_lists import Arcs, Candidates
from wassermap.transport.exact.basis import (
    NEXT,
    PARENT,
    SIZE,
    Basis,
    detach,
    exchange,
    find_cycle,
    potential_by_parent,
    update_potentials,
)
from wassermap.transport.exact.flows import Optimum
from wassermap.transport.exact.network_simplex import optimise
from wassermap.transport.exact.pricing import VISITS_AT_ONCE
from wassermap.transport.problem.batch import STOPPED
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import Rules, rule_error

_ROUNDING = 1e-14  # of a flow, as a share of the masses that it is the difference of
_DRY = 1e-250
_LIGHTEST_TREE = -400.0  # the log of its share of the mass
_ROUNDS_PER_SCAN = 8
_ROUNDS_PER_LOOK = 128
_MOST_ROUNDS = 5000
_SOLVED = 1e-11  # the error at which rounds that only chase rounding are ended


def optimise_forest(
    arcs: Candidates, basis: Basis, constraint: Constraint, rules: Rules, spread: float,
    pivots: int, budget: int,
) -> Optimum:  # fmt: skip
    """From any basis, after that many `pivots`."""
    with np.errstate(divide="ignore"):
        log_weights = np.log(np.concatenate(constraint))
    settled = partial(settle, basis, log_weights, 1 / rules[0].rho, 1 / rules[1].rho)
    reach = spread or 1.0
    settled(reach, True)
    is_fresh = False
    for done in range(_MOST_ROUNDS):
        if pivots > budget:
            break
        inner, joining = _sort_arcs(arcs.arcs, basis)
        made = arcs.pivot_on(inner, basis, 0.0, max(budget - pivots, 1)) if len(inner.costs) else 0
        if made:
            settled(0.0, False)
            joining = _sort_arcs(arcs.arcs, basis)[1]
        made += _join_trees(joining, basis)
        pivots += made
        alone = settled(reach, False)
        reach = min(2 * reach, 1e300) if alone else reach
        if is_fresh and not (made or alone):
            return Optimum.of(basis, 0, pivots)
        if is_fresh := not made or done % _ROUNDS_PER_SCAN == _ROUNDS_PER_SCAN - 1:
            arcs.renew(basis, 0.0)
        if done % _ROUNDS_PER_LOOK == _ROUNDS_PER_LOOK - 1:
            own = copy.deepcopy(basis)
            status, more = optimise(arcs, own, 0.0, spread, 0.0, budget - pivots)
            found = Optimum.of(own, status, pivots + more)
            error = _error(found, constraint, rules)
            tell(f"Exact, the error is {error:.0e}", np.log(error + _SOLVED) / np.log(_SOLVED))
            if status or error <= _SOLVED:
                return found
    return Optimum.of(basis, STOPPED, pivots)


def _error(found: Optimum, constraint: Constraint, rules: Rules) -> float:
    marginals = found.flows.marginals(*map(len, constraint))
    sides = zip(constraint, rules, marginals, (found.f, found.g), strict=True)
    return sum(rule_error(*side, 0.0) for side in sides)


def _sort_arcs(arcs: Arcs, basis: Basis) -> tuple[Arcs, Arcs]:
    """The arcs of trees that a pivot would improve, and those that would join two, best first."""
    reduced = np.empty(len(arcs.costs))
    inner, joining = np.empty((2, len(reduced)), np.int64)
    counts = _price(arcs, basis, reduced, inner, joining)
    order = np.argsort(reduced[: counts[1]])
    return arcs.take(inner[: counts[0]]), arcs.take(joining[order])


@kernel
def _label_trees(basis: Basis, tops: Ints) -> None:
    node = basis.links[NEXT, basis.root]
    while node != basis.root:
        parent = basis.links[PARENT, node]
        tops[node] = node if parent == basis.root else tops[parent]
        node = basis.links[NEXT, node]


@kernel
def _price(arcs: Arcs, basis: Basis, gains: Floats, inner: Ints, joining: Ints) -> tuple[int, int]:
    slack = update_potentials(basis, 0.0)[0]
    tops = np.empty(basis.root, np.uint32)
    _label_trees(basis, tops)
    can_improve = np.zeros(basis.root, np.bool_)
    n_inner = n_joining = 0
    for arc, cost in enumerate(arcs.costs):
        source, target = arcs.sources[arc], arcs.targets[arc]
        reduced = cost + basis.potential[target] - basis.potential[source]
        if reduced < -slack and tops[source] == tops[target]:
            can_improve[tops[source]] = True
        elif reduced < -slack:
            gains[n_joining], joining[n_joining] = reduced, arc
            n_joining += 1
    for arc in range(len(arcs.costs) if can_improve.any() else 0):
        inner[n_inner] = arc
        top = tops[arcs.sources[arc]]
        n_inner += can_improve[top] & (top == tops[arcs.targets[arc]])
    return n_inner, n_joining


@kernel
def _join_trees(arcs: Arcs, basis: Basis) -> int:
    """Bring in, without flow, each arc whose ends are still in different trees."""
    tops = np.empty(basis.root, np.uint32)
    _label_trees(basis, tops)
    count = 0
    for arc, cost in enumerate(arcs.costs):
        source, target = np.int64(arcs.sources[arc]), np.int64(arcs.targets[arc])
        own, other = _top_of(tops, source), _top_of(tops, target)
        if own != other:
            exchange(basis, find_cycle(basis, source, target, True), cost)
            tops[other] = own
            count += 1
    return count


@inlined
def _top_of(tops: Ints, node: Any) -> int:
    while tops[node] != node:
        tops[node] = tops[tops[node]]
        node = np.int64(tops[node])
    return node


@kernel
def settle(
    basis: Basis, log_weights: Floats, row_give: float, column_give: float, reach: float,
    is_rough: bool,
) -> int:  # fmt: skip
    """Give each tree its best flows and potentials. Returns how many bins have no arc.

    Flows move towards the best ones until an arc runs dry, and the tree is cut there. A `give` is
    1 / rho. If the flows are only rough, all arcs that would run backwards are cut at once. A bin
    without an arc raises its offer by `reach`.
    """
    root, links = basis.root, basis.links
    waiting, nodes = np.empty(root, np.int64), np.empty(root, np.int64)
    shares, wanted, gross = np.zeros(root + LANES), np.empty(root), np.empty(root)
    log_masses = np.full(root, -np.inf)
    count = alone = visits = 0
    for node in range(root):
        if links[PARENT, node] == root and log_weights[node] > -np.inf:
            waiting[count] = node
            count += 1
    while count:
        count -= 1
        top = waiting[count]
        size = np.int64(links[SIZE, top])
        basis.flow[top] = 0
        if size == 1:
            basis.anchor[top] = basis.potential[top] + (reach if top < basis.n else -reach)
            alone += 1
            continue
        sent, taken = _weigh_tree(basis, top, log_weights, row_give, column_give, nodes, shares)
        length = _best_flows(basis, nodes[:size], shares, wanted, gross)
        if length == np.inf:
            basis.anchor[top] = (sent - taken) / (row_give + column_give)
            for node in nodes[:size]:
                log_masses[node] = sent - row_give * basis.anchor[top]
                basis.flow[node] = wanted[node]
            continue
        waiting[count] = top
        count += 1
        for at in range(size - 1, 0, -1):
            node = nodes[at]
            own = basis.flow[node]
            if wanted[node] < 0 and (is_rough or own <= _DRY or own / -wanted[node] <= length):
                detach(basis, node)
                waiting[count] = node
                count += 1
            else:
                basis.flow[node] = max(own + length * wanted[node], 0) / (1 + length)
        visits += 16 * int(size)
        if visits > VISITS_AT_ONCE:
            poll()
            visits = 0
    _to_unit_mass(basis, log_masses)
    update_potentials(basis, 0.0)
    return alone


@kernel
def _weigh_tree(
    basis: Basis, top: int, log_weights: Floats, row_give: float, column_give: float, nodes: Ints,
    shares: Floats,
) -> tuple[float, float]:  # fmt: skip
    """List its nodes, and their shares of their side. Returns the logs of both sides' masses."""
    size = np.int64(basis.links[SIZE, top])
    node: Any = top
    row_peak = column_peak = -np.inf
    for at in range(size):
        nodes[at] = node
        potential = basis.potential[node] = potential_by_parent(basis, node) if at else 0.0
        shares[at] = log_weights[node] + potential * (-row_give if node < basis.n else column_give)
        row_peak = max(row_peak, shares[at] if node < basis.n else -np.inf)
        column_peak = max(column_peak, -np.inf if node < basis.n else shares[at])
        node = np.int64(basis.links[NEXT, node])
    for at in range(size):
        shares[at] -= row_peak if nodes[at] < basis.n else column_peak
    shares[size : size + LANES] = 0
    for at in range(0, size, LANES):
        store(shares, at, exp(load(shares, at)))
    sent = taken = 0.0
    for at in range(size):
        sent += shares[at] if nodes[at] < basis.n else 0
        taken += 0 if nodes[at] < basis.n else shares[at]
    for at in range(size):
        shares[at] /= sent if nodes[at] < basis.n else taken
    return row_peak + np.log(sent), column_peak + np.log(taken)


@kernel
def _best_flows(basis: Basis, nodes: Ints, shares: Floats, wanted: Floats, gross: Floats) -> float:
    """Set `wanted`. Returns how many times that may be added to the flows before one runs dry."""
    for at, node in enumerate(nodes):
        wanted[node] = gross[node] = shares[at]
    length = np.inf
    for at in range(len(nodes) - 1, 0, -1):
        node = nodes[at]
        parent = basis.links[PARENT, node]
        wanted[parent] -= wanted[node]
        gross[parent] += gross[node]
        if wanted[node] < -_ROUNDING * gross[node]:
            length = min(length, basis.flow[node] / -wanted[node], 1e200)
        else:
            wanted[node] = max(wanted[node], 0)
    wanted[nodes[0]] = 0
    return length


@kernel
def _to_unit_mass(basis: Basis, log_masses: Floats) -> None:
    peak = log_masses.max()
    mass = 0.0
    for node in range(basis.root):
        basis.flow[node] *= np.exp(max(log_masses[node] - peak, _LIGHTEST_TREE))
        mass += basis.flow[node]
    for node in range(basis.root):
        # With no arc quite dry, the pivots cannot cycle.
        is_real = basis.links[PARENT, node] != basis.root
        basis.flow[node] = max(basis.flow[node] / mass, 1e-300) if is_real else 0
