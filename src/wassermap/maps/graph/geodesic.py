"""Distances between cells along the data, rather than through the space around it."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

from wassermap.arrays import Floats, Ints

_NEIGHBOURS = 10
_LINKING_SHARE = 0.02  # of the smaller cell's edges


def along_the_data(squared: Floats, starts: Ints, neighbours: Ints) -> Floats:
    """Mean squared distances between cells, with shortest paths in place of straight lines.

    Cells are linked where enough of their members are neighbours, and the pieces that this leaves
    by a spanning tree. That prefers their rims: no map could draw a path from a sheet's middle.
    """
    sizes = np.diff(starts)
    neighbours = neighbours[:, :_NEIGHBOURS]
    cell = np.repeat(np.arange(len(sizes)), sizes)
    pairs = cell[:, None] * len(sizes) + cell[neighbours]
    edges = np.bincount(pairs.ravel(), minlength=squared.size).reshape(squared.shape)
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
