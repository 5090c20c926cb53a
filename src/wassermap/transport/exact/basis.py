"""The network simplex's basis, a spanning tree, and its pivot.

Nodes are the n sources, the m targets, and a root. Every arc leads from a source to a target, from
a source to the root, or from the root to a target. So a source's arc to its parent points up and a
target's points down, and a node can hold that arc's flow and cost. The tree refers to no list of
arcs, which leaves the pricing free to take them from anywhere.

The root's arcs are artificial: they carry what is not yet delivered, and never return once they
leave. A node's `potential` is f for a source and -g for a target; an arc's reduced cost is
M_ij - price_i + price_j. Empty bins have infinite potentials, so that no arc of theirs enters.

In a thin problem, the few nodes of one side are hubs, each with thousands of leaves. Shifting those
at every pivot would take quadratic time. So there only the hubs' potentials are kept up to date,
and any other node's is taken from its parent when it is needed.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import LANES

# The rows of `links`. A subtree is the run of nodes in preorder from its top to its LAST.
# _CYCLE is a buffer for a pivot's nodes, each doubled, plus one on the source's side.
PARENT, NEXT, PREVIOUS, LAST, SIZE, _CYCLE = range(6)

_SLACK = 1e-13  # of the potentials' size
_EPSILON = 2.0**-52  # of that size, for each arc on the way down from the root
_DRIFT = 16  # times that size

Hubs = tuple[int, int]  # a range of nodes
NO_HUBS = 0, 0


class Basis(NamedTuple):
    n: int
    root: int
    links: Ints
    flow: Floats
    cost: Floats
    potential: Floats
    anchor: Floats  # each node's potential while it hangs from the root, without the penalty


@register_jitable
def new_basis(n: int, m: int) -> Basis:
    nodes = n + m + 1
    links = np.empty((6, nodes), np.uint32)
    potential = np.zeros(nodes + LANES)
    return Basis(n, n + m, links, np.empty(nodes), np.empty(nodes), potential, np.empty(nodes))


@kernel
def set_artificial_basis(basis: Basis, a: Floats, b: Floats, f: Floats, g: Floats) -> None:
    """Start with nothing delivered, from the rough potentials f and g."""
    n = basis.n
    root = basis.root
    links = basis.links
    for node in range(root + 1):
        links[PARENT, node] = root
        links[LAST, node] = node
        links[SIZE, node] = 1
        links[NEXT, node] = node + 1
        links[PREVIOUS, node] = node - 1
    links[NEXT, root] = 0
    links[PREVIOUS, 0] = root
    links[LAST, root] = root - 1
    links[SIZE, root] = root + 1
    for i in range(n):
        basis.flow[i] = a[i]
        basis.anchor[i] = f[i] if a[i] > 0 else -np.inf
    for j in range(root - n):
        rough = g[j] if abs(g[j]) < np.inf else 0
        basis.flow[n + j] = b[j]
        basis.anchor[n + j] = -rough if b[j] > 0 else np.inf


@inlined
def potential_by_parent(basis: Basis, node: int) -> float:
    """The potential at which the node's own arc has no reduced cost."""
    cost = basis.cost[node]
    return basis.potential[basis.links[PARENT, node]] + (cost if node < basis.n else -cost)


@kernel
def update_potentials(basis: Basis, penalty: float) -> tuple[float, float]:
    """Recompute the potentials, with `penalty` on each unit that a target takes from the root.

    Returns the slack, within which a reduced cost is rounding, and the ceiling: the greatest
    potential for which that still holds. Pivots carry potentials away from zero, and past the
    ceiling they would chase rounding for ever.
    """
    n = basis.n
    root = basis.root
    links = basis.links
    potential = basis.potential
    depths = links[_CYCLE]
    depths[root] = 0
    potential[root] = 0
    size = 0.0
    height = 0
    node = links[NEXT, root]
    while node != root:
        parent = links[PARENT, node]
        if parent == root:
            basis.cost[node] = basis.anchor[node] if node < n else penalty - basis.anchor[node]
        potential[node] = potential_by_parent(basis, node)
        size = max(size, abs(potential[node])) if abs(potential[node]) < np.inf else size
        depths[node] = depths[parent] + 1
        height = max(height, int(depths[node]))
        node = links[NEXT, node]
    return size * max(_SLACK, height * _EPSILON), size * _DRIFT


@kernel
def undelivered(basis: Basis) -> float:
    """The mass that the targets still take from the root."""
    mass = 0.0
    for node in range(basis.n, basis.root):
        mass += basis.flow[node] if basis.links[PARENT, node] == basis.root else 0
    return mass


@kernel
def plan_cost(basis: Basis) -> float:
    cost = 0.0
    for node in range(basis.root):
        if basis.links[PARENT, node] != basis.root:
            cost += basis.flow[node] * basis.cost[node]
    return cost


class Cycle(NamedTuple):
    """What an entering arc changes: the subtree of `leaving` will hang by `top` from `parent`."""

    length: Any
    amount: float
    source_moves: bool
    leaving: Any
    top: Any
    parent: Any


@inlined
def pivot(basis: Basis, source: int, target: int, cost: float, is_closed: bool, hubs: Hubs) -> int:
    """Bring in the arc between these nodes. Returns the nodes visited."""
    cycle = find_cycle(basis, source, target, is_closed)
    reduced = cost - basis.potential[source] + basis.potential[target]
    exchange(basis, cycle, cost)
    n_hubs = hubs[1] - hubs[0]
    if n_hubs and basis.links[SIZE, cycle.top] > 4 * n_hubs:
        _update_hubs(basis, hubs)
        return int(cycle.length) + 2 * n_hubs
    shift = reduced if cycle.source_moves else -reduced
    return int(cycle.length) + _shift_potentials(basis, cycle.top, shift)


@inlined
def find_cycle(basis: Basis, source: int, target: int, is_closed: bool) -> Cycle:
    """Of the arcs that run dry, the last one round the cycle from its apex leaves.

    That rules out cycling. Once the root `is_closed`, no flow may return to it.
    """
    n = basis.n
    links = basis.links
    flow = basis.flow
    up, down = np.uint32(source), np.uint32(target)
    source_leaving = up
    source_capacity = np.inf
    target_leaving = down
    target_capacity = np.inf
    below = down
    length = np.uint32(0)
    while up != down:
        if links[SIZE, up] < links[SIZE, down]:
            if up < n and flow[up] < source_capacity:
                source_leaving = up
                source_capacity = flow[up]
            links[_CYCLE, length] = 2 * up + 1
            up = links[PARENT, up]
        else:
            if down >= n and flow[down] <= target_capacity:
                target_leaving = down
                target_capacity = flow[down]
            links[_CYCLE, length] = 2 * down
            below, down = down, links[PARENT, down]
        length = np.uint32(length + 1)
    if is_closed and up == basis.root:
        target_leaving = below
        target_capacity = 0.0
    amount = min(source_capacity, target_capacity)
    source_moves = source_capacity < target_capacity

    top = np.uint32(source if source_moves else target)
    parent = np.uint32(target if source_moves else source)
    leaving = source_leaving if source_moves else target_leaving
    return Cycle(length, amount, source_moves, leaving, top, parent)


@inlined
def exchange(basis: Basis, cycle: Cycle, cost: float) -> None:
    """Push flow round the cycle, and swap the two arcs. The potentials stay as they were."""
    moved = np.int64(basis.links[SIZE, cycle.leaving])
    _push(basis, cycle.length, cycle.amount, cycle.source_moves, moved)
    _regraft(basis, cycle.leaving, cycle.top, cycle.parent, cycle.amount, cost)


@inlined
def detach(basis: Basis, node: int) -> None:
    """Drop the node's arc, and hang its subtree from the root."""
    above = basis.links[PARENT, node]
    while above != basis.root:
        basis.links[SIZE, above] -= basis.links[SIZE, node]
        above = basis.links[PARENT, above]
    _regraft(basis, np.uint32(node), np.uint32(node), np.uint32(basis.root), 0.0, 0.0)


@inlined
def _update_hubs(basis: Basis, hubs: Hubs) -> None:
    """Climb from each hub to one that is done, or to the root, and update the way back down."""
    first, stop = hubs
    links = basis.links
    potential = basis.potential
    for hub in range(first, stop):
        potential[hub] = np.nan
    for hub in range(first, stop):
        node = hub
        height = 0
        while node != basis.root and (not first <= node < stop or np.isnan(potential[node])):
            links[_CYCLE, height] = node
            node = int(links[PARENT, node])
            height += 1
        for at in range(height - 1, -1, -1):
            potential[links[_CYCLE, at]] = potential_by_parent(basis, links[_CYCLE, at])


@inlined
def _push(basis: Basis, length: int, amount: float, source_moves: bool, moved: int) -> None:
    """Send `amount` round the cycle, and count `moved` nodes over from one side to the other.

    The cycle was listed on the way up, since following links again would wait on each load.
    """
    links = basis.links
    for at in range(length):
        node = np.uint32(links[_CYCLE, at] >> 1)
        is_source_side = links[_CYCLE, at] & 1
        basis.flow[node] += amount * (1 - 2 * np.int64((node < basis.n) == is_source_side))
        size = np.int64(links[SIZE, node])
        gains = is_source_side != source_moves
        loses = (size > moved) & (not gains)  # it lies above the part that is cut off
        links[SIZE, node] = size + moved * (np.int64(gains) - np.int64(loses))


@inlined
def _join(links: Ints, first: int, second: int) -> None:
    links[NEXT, first] = second
    links[PREVIOUS, second] = first


@inlined
def _move_last(basis: Basis, node: int, old: int, new: int) -> None:
    """Subtrees from `node` up that ended at `old` now end at `new`."""
    while basis.links[LAST, node] == old:
        basis.links[LAST, node] = new
        node = basis.links[PARENT, node]


@inlined
def _regraft(basis: Basis, leaving: int, top: int, parent: int, flow: float, cost: float) -> None:
    """Cut off the subtree of `leaving`, make `top` its top, and hang that from `parent`."""
    links = basis.links
    moved = np.int64(links[SIZE, leaving])
    end = links[LAST, leaving]
    _move_last(basis, links[PARENT, leaving], end, links[PREVIOUS, leaving])
    _join(links, links[PREVIOUS, leaving], links[NEXT, end])

    # Climb from `top`. Each node becomes its child's last child, and keeps the parts of its
    # subtree that came before and after that child's.
    node = top
    above = parent
    size = moved
    tail = child_end = links[LAST, top]
    before, after = links[PREVIOUS, top], links[NEXT, tail]
    while True:
        former = links[PARENT, node]
        links[PARENT, node] = above
        links[SIZE, node], size = size, moved - np.int64(links[SIZE, node])
        basis.flow[node], flow = flow, basis.flow[node]
        basis.cost[node], cost = cost, basis.cost[node]
        if node == leaving:
            break
        above = node
        node = former
        own_before = links[PREVIOUS, node]
        own_end = links[LAST, node]
        _join(links, tail, node)
        tail = before
        before = own_before
        if own_end != child_end:
            _join(links, tail, after)
            tail = own_end
            child_end = own_end
            after = links[NEXT, own_end]
    while node != parent:
        links[LAST, node] = tail
        node = links[PARENT, node]

    _join(links, tail, links[NEXT, parent])
    _join(links, parent, top)
    _move_last(basis, parent, parent, tail)


@inlined
def _shift_potentials(basis: Basis, top: int, shift: float) -> int:
    """Shift the subtree of `top`, or the rest the other way if that is smaller. Returns how many.

    Following links is bound by latency, so the run is walked from both ends at once.
    """
    links = basis.links
    count = np.int64(basis.links[SIZE, top])
    first, last = top, links[LAST, top]
    if 2 * count > basis.root:
        first, last = links[NEXT, last], links[PREVIOUS, top]
        count = basis.root + 1 - count
        shift = -shift
    for _ in range(count // 2):
        basis.potential[first] += shift
        basis.potential[last] += shift
        first, last = links[NEXT, first], links[PREVIOUS, last]
    if count % 2:
        basis.potential[first] += shift
    return int(count)
