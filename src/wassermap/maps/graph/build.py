"""The graph of a map: from neighbours however they were found, or from the points themselves."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.maps.graph.affinities import balance, joint_affinities, neighbour_count
from wassermap.maps.graph.geodesic import along_the_data, along_the_links
from wassermap.maps.method import Method
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import Dense, Links, Points, Precomputed, stored
from wassermap.maps.metrics.tiles import squared_distances
from wassermap.maps.neighbours.brute_force import Neighbours
from wassermap.maps.neighbours.cells import (
    CELLS,
    Cells,
    cell_distances,
    distances_by_medoids,
    find_cells,
    one_cell_each,
)
from wassermap.maps.neighbours.linked import (
    among_links,
    between_samples,
    cells_of_links,
    renumbered,
)
from wassermap.maps.neighbours.nn_descent import neighbour_graph
from wassermap.maps.neighbours.reduced_cost import FLOW_NEIGHBOURS, potentials, under_reduced_cost
from wassermap.maps.neighbours.sketch import sketch_of
from wassermap.runtime.threads import Workers

_FEW = 10


@dataclass(frozen=True)
class Graph:
    """All that a layout knows of the data. Its samples stand in `cells.order`."""

    cells: Cells
    cell_squared: Floats  # mean squared distances between cells, as the method measures them
    straight_squared: Floats  # the same in straight lines, where the data has such
    affinities: sparse.csr_array
    nearest: Neighbours  # each sample's first few
    strongest: Ints  # its first few by affinity, which in W-map are not the hubs

    @classmethod
    def of_neighbours(
        cls, cells: Cells, cell_squared: Floats, found: Neighbours, method: Method,
        workers: Workers, in_flow: Neighbours | None = None,
    ) -> Graph:  # fmt: skip
        """`in_flow` are W-map's neighbours, under the reduced cost."""
        affinities = joint_affinities(in_flow or found, method.perplexity, workers)
        if method.has_flow:
            balance(affinities, workers)
        strongest = (in_flow or found).index[:, :_FEW].copy()
        ground = cell_squared
        if method.is_geodesic:
            ground = along_the_data(cell_squared, cells.starts, found.index)
        return cls(cells, ground, cell_squared, affinities, found.first(_FEW), strongest)


def build_graph(points: Points | Links, method: Method, workers: Workers) -> Graph:
    """That of two or more distinct points. It takes no seed, so all seeds draw one layout."""
    rng = np.random.default_rng(0)
    n = points.size
    method.check_size(n)
    k = neighbour_count(method.perplexity, n - 1)
    if isinstance(points, Links):
        return _graph_of_links(points, k, method, workers, rng)
    if isinstance(points, Histograms) and (method.is_pure or points.are_few):
        points = Precomputed.of(squared_distances(points, points, workers))
    squared: Floats
    if method.is_pure or n <= CELLS:
        cells = one_cell_each(n)
        sketch = None
        squared = squared_distances(points, points, workers).astype(np.float64)
    else:
        sketch = sketch_of(points, workers, rng)
        cells = find_cells(sketch, workers, rng)
        is_own_sketch = isinstance(points, Dense) and sketch is points.values
        points = points.take(cells.order)
        sketch = stored(points).values if is_own_sketch else sketch[cells.order]
        if isinstance(points, Histograms):
            squared = distances_by_medoids(points, cells.starts, workers)
        else:
            vectors = points.values if isinstance(points, Dense) else sketch
            squared = cell_distances(vectors, cells.starts, workers)
    first_k = min(FLOW_NEIGHBOURS, n - 1) if method.has_flow else k
    found = neighbour_graph(points, sketch, first_k, workers, rng)
    in_flow = None
    if method.has_flow:
        discounted = under_reduced_cost(points, found, workers)
        in_flow = neighbour_graph(discounted, sketch, k, workers, rng)
    return Graph.of_neighbours(cells, squared, found, method, workers, in_flow)


def _graph_of_links(
    links: Links, k: int, method: Method, workers: Workers, rng: np.random.Generator
) -> Graph:
    links = between_samples(links, k)
    found = among_links(links, k, workers)
    cells = one_cell_each(links.size)
    if not method.is_pure and links.size > CELLS:
        cells = cells_of_links(found, workers, rng)
    in_flow = None
    if method.has_flow:
        f = potentials(found.first(FLOW_NEIGHBOURS), workers)
        in_flow = renumbered(among_links(links, k, workers, f), cells.order, workers)
    found = renumbered(found, cells.order, workers)
    squared = along_the_links(found, cells.starts)
    method = replace(method, is_geodesic=False)  # as they are already
    return Graph.of_neighbours(cells, squared, found, method, workers, in_flow)
