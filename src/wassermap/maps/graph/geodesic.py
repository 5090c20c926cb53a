"""Distances between cells along the data, rather than through the space around it."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

from wassermap.arrays import Floats, Ints

_NEIGHBOURS = 10
_LINKING_SHARE = 0.02  # of the smaller cell's edges


def along_the_data(squared: Floats, starts: Ints, neighbours: Ints) -> Floats:
    """Mean squared distances between cells, with shortest paths in place of straight lines.

    Cells are linked where enough of their members are neighbours, and by a spanning tree.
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
    tree = minimum_spanning_tree(sparse.csr_array(between_centres)).toarray()
    linked = (edges + edges.T >= needed) | (tree > 0)
    return shortest_path(sparse.csr_array(between_centres * linked), directed=False) ** 2 + within
