"""Distances between cells along the data, rather than through the space around it."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

from wassermap.arrays import Floats, Ints
from wassermap.maps.neighbours.brute_force import Neighbours

_NEIGHBOURS = 10
_LINKING_SHARE = 0.02  # of the smaller cell's edges


def along_the_data(squared: Floats, starts: Ints, neighbours: Ints) -> Floats:
    """Mean squared distances between cells, with shortest paths in place of straight lines.

    Cells are linked where enough of their members are neighbours, and the pieces that this leaves
    by a spanning tree. That prefers their rims: no map could draw a path from a sheet's middle.
    """
    sizes = np.diff(starts)
    neighbours = neighbours[:, :_NEIGHBOURS]
    edges = _edges_between_cells(starts, neighbours)
    needed = _LINKING_SHARE * neighbours.shape[1] * np.minimum.outer(sizes, sizes)

    within = (squared.diagonal() + squared.diagonal()[:, None]) / 2
    # To the graph routines, a length of zero is no link.
    between_centres = np.sqrt(np.maximum((squared + squared.T) / 2 - within, 1e-60))
    linked = edges + edges.T >= needed
    paths = shortest_path(sparse.csr_array(between_centres * linked), directed=False)
    if not (in_piece := np.isfinite(paths)).all():
        outwardness = np.mean(paths, axis=1, where=in_piece)
        inwardness = (outwardness * in_piece).max(axis=1) - outwardness
        prices = np.where(in_piece, 1e-30, between_centres + inwardness + inwardness[:, None])
        linked |= (minimum_spanning_tree(sparse.csr_array(prices)).toarray() > 0) & ~in_piece
        paths = shortest_path(sparse.csr_array(between_centres * linked), directed=False)
    return paths**2 + within


def along_the_links(found: Neighbours, starts: Ints) -> Floats:
    """Squared distances between cells, where only the samples' neighbours are known.

    Two linked cells are a few of their members' links apart. As in the spread of heat, the square
    of that distance grows with the logarithm of how seldom they are linked.
    """
    sizes = np.diff(starts)
    first = found.first(_NEIGHBOURS * 2)
    edges = _edges_between_cells(starts, first.index)
    edges = edges + edges.T
    shares = edges / np.sqrt(np.outer(*[edges.sum(axis=1)] * 2))
    reach = first.farthest
    steps = np.sqrt([np.median(part) for part in np.split(reach, starts[1:-1])], dtype=float)
    steps = np.maximum(steps, 1e-3 * steps.mean() or 1)
    rarity = 1 - np.log(shares, where=edges > 0, out=np.ones_like(shares))
    paths = shortest_path(sparse.csr_array((steps + steps[:, None]) * rarity), directed=False)
    is_joined = np.isfinite(paths)
    paths[~is_joined] = 1.5 * paths[is_joined].max() or 1
    within = steps**2 * (sizes > 1)
    return paths**2 + (within + within[:, None]) / 2


def _edges_between_cells(starts: Ints, neighbours: Ints) -> Ints:
    count = len(starts) - 1
    cell = np.repeat(np.arange(count), np.diff(starts))
    pairs = cell[:, None] * count + cell[neighbours]
    return np.bincount(pairs.ravel(), minlength=count**2).reshape(count, count)
