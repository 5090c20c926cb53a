"""Pivots in a large basis, where one often shifts the potentials of a tenth of all nodes.

The tree is cut into connected patches, and a node's potential is its own plus its patch's offset.
A pivot then splits one patch, and shifts the offsets of those that move. The patches form a tree
too, in which each lists its children.
"""

from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import inlined, kernel
from wassermap.transport.exact.basis import LAST, NEXT, PARENT, SIZE, Basis, exchange, find_cycle

# The rows of `links`. Patch 0 holds the root, so zero also stands for no child or sibling.
_ABOVE, _CHILD, _AFTER, _BEFORE = range(4)
_FEW = 128  # nodes, which simply join their new parent's patch


class Patches(NamedTuple):
    of_node: Ints
    offset: Floats
    links: Ints
    used: Ints  # one number: how many there are

    @classmethod
    def blank(cls, nodes: int) -> Patches:
        # Cutting anew takes time in the nodes, and a pivot in the patches.
        most = min(8 * int(np.sqrt(nodes)) + 8, 2**16)
        links = np.zeros((4, most), np.uint16)
        return cls(np.zeros(nodes, np.uint16), np.zeros(most), links, np.zeros(1, np.int64))


@kernel
def cut_patches(basis: Basis, patches: Patches) -> None:
    """The potentials must be up to date."""
    links = basis.links
    size = 8 * basis.root // len(patches.offset) + 1
    patches.used[0] = 1
    patches.links[_CHILD, 0] = 0
    node = links[NEXT, basis.root]
    while node != basis.root:
        parent = links[PARENT, node]
        patch = patches.of_node[parent]
        if 0 < links[SIZE, node] // size < links[SIZE, parent] // size:
            patch = _new_patch(patches, patch, 0.0)
        patches.of_node[node] = patch
        node = links[NEXT, node]


@inlined
def are_used_up(patches: Patches) -> bool:
    return patches.used[0] == len(patches.offset)


@inlined
def potential_of(basis: Basis, patches: Patches, node: int) -> float:
    return basis.potential[node] + patches.offset[patches.of_node[node]]


@inlined
def pivot_in_patches(
    basis: Basis, patches: Patches, source: int, target: int, cost: float, is_closed: bool
) -> int:
    """As `pivot`."""
    cycle = find_cycle(basis, source, target, is_closed)
    reduced = cost - potential_of(basis, patches, source) + potential_of(basis, patches, target)
    shift = reduced if cycle.source_moves else -reduced
    moved = np.int64(basis.links[SIZE, cycle.leaving])
    above = patches.of_node[cycle.parent]
    if moved <= _FEW:
        node = cycle.leaving
        for _ in range(moved):
            basis.potential[node] += shift + (
                patches.offset[patches.of_node[node]] - patches.offset[above]
            )
            patches.of_node[node] = above
            node = basis.links[NEXT, node]
        visits = int(moved)
    else:
        visits = _split(basis, patches, cycle.leaving)
        visits += _move(
            patches, patches.of_node[cycle.top], patches.of_node[cycle.leaving], above, shift
        )
    exchange(basis, cycle, cost)
    return int(cycle.length) + visits


@inlined
def _new_patch(patches: Patches, above: int, offset: float) -> int:
    patch = patches.used[0]
    patches.used[0] += 1
    patches.offset[patch] = offset
    patches.links[_CHILD, patch] = 0
    _hang(patches.links, patch, above)
    return patch


@inlined
def _hang(links: Ints, patch: int, above: int) -> None:
    after = links[_CHILD, above]
    links[_ABOVE, patch] = above
    links[_AFTER, patch] = after
    links[_BEFORE, patch] = 0
    links[_BEFORE, after] = patch
    links[_CHILD, above] = patch


@inlined
def _rehang(links: Ints, patch: int, above: int) -> None:
    before, after = links[_BEFORE, patch], links[_AFTER, patch]
    links[_BEFORE, after] = before
    if before:
        links[_AFTER, before] = after
    else:
        links[_CHILD, links[_ABOVE, patch]] = after
    _hang(links, patch, above)


@inlined
def _split(basis: Basis, patches: Patches, top: int) -> int:
    """Make the node the top of a patch. Returns the nodes visited."""
    links = basis.links
    old = patches.of_node[top]
    if patches.of_node[links[PARENT, top]] != old:
        return 0
    new = _new_patch(patches, old, patches.offset[old])
    stop = links[NEXT, links[LAST, top]]
    node = top
    visits = 0
    while node != stop:
        if patches.of_node[node] == old:
            patches.of_node[node] = new
        else:
            _rehang(patches.links, patches.of_node[node], new)
            node = links[LAST, node]
        node = links[NEXT, node]
        visits += 1
    return visits


@inlined
def _move(patches: Patches, top: int, leaving: int, above: int, shift: float) -> int:
    """Hang the subtree of `leaving` by `top` from `above`, and shift it. Returns its size."""
    links = patches.links
    patch = top
    while True:
        former = links[_ABOVE, patch]
        _rehang(links, patch, above)
        if patch == leaving:
            break
        patch, above = former, patch
    patch = top
    visits = 0
    while True:
        patches.offset[patch] += shift
        visits += 1
        if links[_CHILD, patch]:
            patch = links[_CHILD, patch]
            continue
        while patch != top and not links[_AFTER, patch]:
            patch = links[_ABOVE, patch]
        if patch == top:
            return visits
        patch = links[_AFTER, patch]
