import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.metrics.points import Dense, Sparse
from wassermap.maps.metrics.tiles import squared_distances
from wassermap.maps.neighbours.brute_force import nearest
from wassermap.maps.neighbours.cells import find_cells
from wassermap.maps.neighbours.nn_descent import neighbour_graph, neighbours_of_all
from wassermap.maps.neighbours.sketch import sketch_of
from wassermap.runtime.threads import Workers

WORKERS = Workers()


def recall(x, k=60):
    rng = np.random.default_rng(0)
    points = fit_metric("euclidean", x).points(x, WORKERS)
    sketch = sketch_of(points, WORKERS, rng)
    order = find_cells(sketch, WORKERS, rng).order
    found = neighbour_graph(points.take(order), sketch[order], k, WORKERS, rng).index[::20]
    assert all(len(set(row)) == k for row in found)
    x = x[order]
    true = NearestNeighbors(algorithm="brute").fit(x).kneighbors(x[::20], k + 1)[1][:, 1:]
    return np.mean((found[:, :, None] == true[:, None]).any(axis=2))


@pytest.mark.parametrize(("n", "m", "k"), [(1, 1, 1), (17, 5, 5), (33, 700, 9), (300, 300, 100)])
def test_exact_search_matches_sorting(n, m, k):
    rng = np.random.default_rng(0)
    queries, points = (rng.integers(0, 4, (size, 7)).astype(np.float32) for size in (n, m))
    found = nearest(Dense(queries), Dense(points), k, WORKERS)
    squared = cdist(queries, points, "sqeuclidean")
    np.testing.assert_array_equal(found.index, np.argsort(squared, kind="stable")[:, :k])
    np.testing.assert_array_equal(found.squared, np.sort(squared)[:, :k])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("dense", [False, True])
def test_distances_are_the_metric_up_to_scale(metric, dense):
    x = sparse.random_array((90, 60_000), density=0.002, format="csr", rng=0)
    x.data += 0.5
    given = x.toarray() if dense else x
    points = fit_metric(metric, given).points(given, WORKERS)
    assert isinstance(points, Dense if dense else Sparse)
    ours = squared_distances(points, points, WORKERS)
    true = cdist(x.toarray(), x.toarray(), "sqeuclidean" if metric == "euclidean" else metric)
    np.testing.assert_allclose(ours / ours.mean(), true / true.mean(), atol=2e-4)
    assert not ours.diagonal().any()


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("dense", [False, True])
def test_an_empty_row_is_not_everyones_neighbour(metric, dense):
    x = sparse.random_array((300, 20_000), density=0.01, format="lil", rng=0)
    x[0] = 0
    x = x.toarray() if dense else x.tocsr()
    points = fit_metric(metric, x).points(x, WORKERS)
    assert np.mean(nearest(points, points, 2, WORKERS).index[:, 1] == 0) < 0.05


def test_recall_on_clusters(clusters):
    assert recall(clusters(20_000)[0]) >= 0.95


@pytest.mark.parametrize("features", [14, 50])
def test_recall_on_noise(features):
    assert recall(np.random.default_rng(0).normal(size=(20_000, features))) >= 0.95


@pytest.mark.parametrize("decay", [0, 0.5, 1])
def test_recall_on_wide_rows_whatever_their_sketch_holds(decay):
    x = np.random.default_rng(0).normal(size=(9000, 300)) / np.arange(1, 301) ** decay
    assert recall(x, k=36) >= 0.95


def test_no_sample_of_a_sheet_is_left_with_wrong_neighbours():
    x = np.random.default_rng(0).random((60_000, 2), np.float32)
    found = neighbours_of_all(Dense(x), 36, WORKERS, np.random.default_rng(0))[0][:, :10]
    true = NearestNeighbors(n_neighbors=10).fit(x).kneighbors()[1]
    assert (found[:, :, None] == true[:, None]).any(axis=2).mean(axis=1).min() >= 0.4


def test_recall_on_sparse_rows(clusters):
    x, labels = clusters(10_000)
    columns = np.arange(30) + 15 * labels[:, None]
    rows = sparse.csr_array(
        (x.ravel(), columns.ravel(), np.arange(0, x.size + 1, 30)), (len(x), 5000)
    )
    assert recall(rows) >= 0.95


def test_recall_on_real_images(real_data):
    assert recall(np.load(real_data / "maps" / "caltech101_hog.npz")["X"].astype(float)) >= 0.95
