import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import wassermap as wm
from wassermap.maps.graph.build import Graph, build_graph
from wassermap.maps.layout.coarse_to_fine import lay_out
from wassermap.maps.method import Method
from wassermap.maps.metrics.points import Dense
from wassermap.maps.neighbours.brute_force import Neighbours
from wassermap.maps.neighbours.cells import one_cell_each
from wassermap.runtime.threads import Workers


def test_another_librarys_neighbours_give_the_same_graph_and_a_map(clusters):
    x, labels = clusters(200)
    method, workers, rng = Method(2, 10, transport_weight=2), Workers(), np.random.default_rng(0)
    distances, index = NearestNeighbors(n_neighbors=30).fit(x).kneighbors()
    found = Neighbours(200, 30)
    found.index[:], found.squared[:] = index, distances**2
    graph = Graph.of_neighbours(
        one_cell_each(200), cdist(x, x, "sqeuclidean"), found, method, workers
    )

    own = build_graph(Dense(x.astype(np.float32)), method, workers)
    np.testing.assert_allclose(graph.affinities.toarray(), own.affinities.toarray(), atol=1e-4)
    y = lay_out(graph, method, None, workers, rng, lambda *_: None, lambda *_: False)
    assert wm.map_quality(x, y, labels).accuracy == 1
