"""The neighbour graph for callers whose points are not sorted by cell."""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.metrics.points import Points
from wassermap.maps.neighbours.cells import find_cells
from wassermap.maps.neighbours.nn_descent import EXACT_UP_TO, neighbour_graph
from wassermap.maps.neighbours.sketch import sketch_of
from wassermap.runtime.threads import Workers


def neighbours_of_all(
    points: Points, k: int, workers: Workers, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Each point's k nearest others, and their squared distances."""
    if points.size <= EXACT_UP_TO:
        found = neighbour_graph(points, None, k, workers, rng)
        return found.index, found.squared
    sketch = sketch_of(points, rng)
    order = find_cells(sketch, workers, rng).order.astype(np.int32)
    found = neighbour_graph(points.take(order), sketch[order], k, workers, rng)
    place = np.argsort(order)
    return order[found.index[place]], found.squared[place]
