"""A k-d tree over the map, whose nodes know their centre, spread and weight."""

from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import Depth, depth_of

_LEAF = 8


class Tree(NamedTuple):
    """Nodes in depth-first order, so that a node's first child follows it.

    `points` and `weights` are in the tree's `order`. A row of `links` is a node's first and
    past-last place in that order, and the node after its subtree. A row of `moments` is its centre,
    its spread (the mean squared distance from the centre) and its weight. `squared_radii` are the
    greatest such distances when the tree was built.
    """

    order: Ints
    points: Floats
    weights: Floats
    links: Ints
    moments: Floats
    squared_radii: Floats


def build_tree(y: Floats, v: Floats) -> Tree:
    n, dims = y.shape
    order = np.arange(n, dtype=np.int32)
    points = y.copy()
    depth = depth_of(dims)
    links = np.empty((2 * n, 3), np.int32)
    count = _split(points, order, links, _LEAF, depth)
    moments = np.empty((count, dims + 2), np.float32)
    squared_radii = np.empty(count, np.float32)
    tree = Tree(order, points, np.empty_like(v), links[:count], moments, squared_radii)
    refresh(tree, y, v, depth)
    _measure_radii(tree, depth)
    return tree


@kernel
def _split(points: Floats, order: Ints, links: Ints, leaf: int, depth: Depth) -> int:
    """Cut each node at the mean of its widest axis; returns the number of nodes."""
    count = 0
    pending = [(0, len(order))]
    while pending:
        start, stop = pending.pop()
        links[count, 0], links[count, 1], links[count, 2] = start, stop, count + 1
        count += 1
        if stop - start <= leaf:
            continue
        widest = 0
        widest_variance = np.float32(-1)
        middle = np.float32(0)
        for axis in range(len(depth)):
            origin = points[start, axis]
            linear = np.float32(0)
            square = np.float32(0)
            for i in range(np.uint64(start), np.uint64(stop)):
                gap = points[i, axis] - origin
                linear = linear + gap
                square = square + gap * gap
            mean = linear / np.float32(stop - start)
            if square - linear * mean > widest_variance:
                widest = axis
                widest_variance = square - linear * mean
                middle = origin + mean
        cut = np.uint64(start)
        for i in range(np.uint64(start), np.uint64(stop)):  # swaps always: no branch to mispredict
            below = points[i, widest] < middle
            order[i], order[cut] = order[cut], order[i]
            for axis in range(len(depth)):
                points[i, axis], points[cut, axis] = points[cut, axis], points[i, axis]
            cut += np.uint64(below)
        half: Any = np.int64(cut) if start < cut < stop else (start + stop) // 2
        pending.append((half, stop))
        pending.append((start, half))
    for node in range(count - 1, -1, -1):
        if links[node, 1] - links[node, 0] > leaf:
            links[node, 2] = links[links[node + 1, 2], 2]
    return count


@kernel
def refresh(tree: Tree, y: Floats, v: Floats, depth: Depth) -> None:
    """Bring the tree up to the map y, whose points have the weights v."""
    dims = len(depth)
    order, points, weights, links, moments, _ = tree
    for at in range(len(order)):
        weights[at] = v[np.uint32(order[at])]
        for axis in range(dims):
            points[at, axis] = y[np.uint32(order[at]), axis]
    for node in range(len(links) - 1, -1, -1):
        weight = spread = np.float32(0)
        if links[node, 2] == node + 1:
            members = range(np.uint64(links[node, 0]), np.uint64(links[node, 1]))
            for at in members:
                weight += weights[at]
            for axis in range(dims):
                centre = np.float32(0)
                for at in members:
                    centre += points[at, axis] * weights[at]
                centre /= weight
                for at in members:
                    spread += (points[at, axis] - centre) ** 2 * weights[at]
                moments[node, axis] = centre
            spread /= weight
        else:
            left, right = node + 1, links[node + 1, 2]
            weight = moments[left, dims + 1] + moments[right, dims + 1]
            a = moments[left, dims + 1] / weight
            b = np.float32(1) - a
            spread = a * moments[left, dims] + b * moments[right, dims]
            for axis in range(dims):
                moments[node, axis] = a * moments[left, axis] + b * moments[right, axis]
                spread += a * b * (moments[left, axis] - moments[right, axis]) ** 2
        moments[node, dims] = spread
        moments[node, dims + 1] = weight


@kernel
def _measure_radii(tree: Tree, depth: Depth) -> None:
    for node in range(len(tree.links)):
        greatest = np.int32(0)
        for at in range(np.uint64(tree.links[node, 0]), np.uint64(tree.links[node, 1])):
            squared = np.float32(0)
            for axis in range(len(depth)):
                squared += (tree.points[at, axis] - tree.moments[node, axis]) ** 2
            # Positive floats order as their bits do, and a maximum of integers vectorises.
            greatest = max(greatest, np.float32(squared).view(np.int32))
        tree.squared_radii[node] = np.int32(greatest).view(np.float32)
