"""A user's graph of neighbours, as scikit-learn and scanpy make them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph, radius_neighbors_graph
from sklearn.pipeline import make_pipeline

import wassermap as wm


def test_sixty_neighbours_map_as_well_as_the_rows(method, digits):
    x, labels = digits
    graph = KNeighborsTransformer(n_neighbors=60).fit_transform(x)
    before = graph.copy()
    of_rows, of_graph = method().fit_transform(x), method(metric="precomputed").fit_transform(graph)
    ours, theirs = (wm.map_quality(x, y, labels) for y in (of_graph, of_rows))
    assert ours.recall > theirs.recall - 0.02
    assert ours.accuracy > 0.97
    np.testing.assert_array_equal(graph.indices, before.indices)
    np.testing.assert_array_equal(graph.data, before.data)


GRAPHS = {
    "scanpy's 15": lambda x: kneighbors_graph(x, 14, mode="distance"),
    "three": lambda x: kneighbors_graph(x, 3, mode="distance"),
    "without lengths": lambda x: KNeighborsTransformer(
        n_neighbors=15, mode="connectivity"
    ).fit_transform(x),
    "half of it": lambda x: sparse.triu(
        (g := kneighbors_graph(x, 20, mode="distance")).maximum(g.T)
    ),
    "by radius, with lone samples": lambda x: radius_neighbors_graph(x, 27, mode="distance"),
}


@pytest.mark.parametrize("make", GRAPHS.values(), ids=GRAPHS)
def test_few_and_unequally_many_neighbours(method, digits, make):
    x, labels = digits
    graph = make(x).tocsr()
    before = graph.copy()
    quality = wm.map_quality(x, method(metric="precomputed").fit_transform(graph), labels)
    assert quality.accuracy > 0.94
    assert quality.trustworthiness > 0.97
    np.testing.assert_array_equal(graph.indices, before.indices)


@pytest.mark.parametrize("n", [120, 3000])
def test_separate_components_stand_apart(method, clusters, n):
    x, labels = clusters(n)
    parts = [x[labels == label] for label in range(12)]
    graphs = [kneighbors_graph(part, min(14, len(part) - 1), mode="distance") for part in parts]
    y = method(metric="precomputed").fit_transform(sparse.block_diag(graphs))
    assert silhouette_score(y, np.sort(labels)) > 0.45


def test_stored_zeros_are_neighbours(method, digits):
    x = np.vstack([digits[0][:400], np.repeat(digits[0][:1], 40, axis=0)])
    y = method(metric="precomputed").fit_transform(
        KNeighborsTransformer(n_neighbors=15).fit_transform(x)
    )
    copies = [0, *range(400, 440)]
    beside = kneighbors_graph(y, 3)[copies].indices
    assert np.isin(beside, copies).mean() > 0.95


def test_far_samples_are_measured_along_the_graph():
    points, unrolled, piece = wm.broken_swiss_roll(6000)
    points, unrolled = points[piece == 1], unrolled[piece == 1]
    y = wm.WtSNE(metric="precomputed").fit_transform(kneighbors_graph(points, 30, mode="distance"))
    assert wm.map_quality(unrolled, y).distance_correlation > 0.95


def test_a_large_sheet_is_laid_flat_from_few_neighbours():
    x = np.random.default_rng(0).random((40_000, 2))
    y = wm.WtSNE(metric="precomputed").fit_transform(kneighbors_graph(x, 14, mode="distance"))
    assert wm.map_quality(x, y).distance_correlation > 0.95


def test_a_pipeline_places_and_judges_new_rows(digits):
    x, labels = digits
    graph = KNeighborsTransformer(n_neighbors=40)
    pipeline = make_pipeline(graph, model := wm.WtSNE(metric="precomputed")).fit(x[:1500])
    np.testing.assert_array_equal(pipeline.transform(x[:50]), model.embedding_[:50])
    beside = np.linalg.norm(pipeline.transform(x[1500:])[:, None] - model.embedding_, axis=2)
    assert np.mean(labels[beside.argmin(axis=1)] == labels[1500:]) > 0.9
    assert model.novelty(graph.transform(16 - x[:5])).min() > 0.99
    with pytest.raises(wm.InputError, match="Row 0 of X"):
        model.transform(sparse.csr_array((1, 1500)))
    with pytest.raises(wm.InputError, match="sparse graph"):
        model.transform(np.ones((1, 1500)))


@pytest.mark.parametrize("n", [1, 2, 3, 12])
def test_tiny_graphs(method, n):
    graph = sparse.csr_array(squareform(pdist(np.arange(n)[:, None] ** 2)))
    y = method(metric="precomputed").fit_transform(graph)
    assert len(np.unique(y, axis=0)) == n
    assert np.isfinite(y).all()


def test_what_is_no_graph_of_distances_is_refused(digits):
    graph = kneighbors_graph(digits[0][:100], 10, mode="distance")
    weights = graph.copy()
    weights.data = np.exp(graph.data[::10].repeat(10) - graph.data)
    refused = {
        "connectivities": weights.maximum(weights.T),
        "Negative": -graph,
        "square": graph[:50],
        "from itself": graph + sparse.eye_array(100),
        "links no samples": sparse.csr_array((9, 9)),
    }
    for message, given in refused.items():
        with pytest.raises(wm.InputError, match=message):
            wm.WtSNE(metric="precomputed").fit(given)
    with pytest.raises(wm.InputError, match="Pass the rows"):
        wm.map_quality(graph, digits[0][:100, :2], metric="precomputed")


def test_the_vector_of_pdist_is_its_table(digits):
    vector = pdist(digits[0][:80])
    y = wm.WtSNE(metric="precomputed").fit_transform(vector)
    np.testing.assert_array_equal(
        y, wm.WtSNE(metric="precomputed").fit_transform(squareform(vector))
    )
    assert wm.map_quality(vector, y, metric="precomputed").recall > 0.7
    with pytest.raises(wm.InputError, match="3,159 pairs"):
        wm.WtSNE(metric="precomputed").fit(vector[1:])


def test_anndata_gives_the_graph_under_its_key(digits):
    x, labels = digits[0][:500], digits[1][:500]
    adata = pytest.importorskip("anndata").AnnData(np.zeros((500, 2)))
    with pytest.raises(wm.InputError, match=r"scanpy\.pp\.neighbors"):
        wm.embed_anndata(adata, neighbors_key="neighbors")
    adata.uns["corrected"] = {"distances_key": "corrected_distances"}
    adata.obsp["corrected_distances"] = kneighbors_graph(x, 14, mode="distance")
    wm.embed_anndata(adata, neighbors_key="corrected")
    assert wm.map_quality(x, adata.obsm["X_wtsne"], labels).accuracy > 0.95
    assert adata.uns["wtsne"]["params"]["neighbors_key"] == "corrected"
    with pytest.raises(wm.InputError, match="It has: corrected"):
        wm.embed_anndata(adata, neighbors_key="neighbors")


def test_a_start_can_be_named(method, digits):
    x, labels = digits
    first, second = (method(init="random", random_state=seed).fit_transform(x) for seed in (0, 1))
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.9
    assert wm.map_quality(x, first, labels).accuracy > 0.97
    axis = wm.ProbabilisticPCA(1).fit_transform(x)[:, 0]
    assert abs(np.corrcoef(method(init="pca").fit_transform(x)[:, 0], axis)[0, 1]) > 0.5
