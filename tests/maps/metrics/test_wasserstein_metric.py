import pickle
import runpy
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.manifold import trustworthiness

import wassermap as wm
from wassermap.maps import quality
from wassermap.maps.graph.build import build_graph
from wassermap.maps.method import Method
from wassermap.maps.metrics import histogram_points as histograms
from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.neighbours.nn_descent import neighbour_graph
from wassermap.maps.neighbours.reduced_cost import under_reduced_cost
from wassermap.maps.neighbours.rescoring import nearest_histograms
from wassermap.runtime.threads import Workers
from wassermap.transport.pairwise.any_cost import GeneralSolver

IMAGES = {"metric": "wasserstein", "metric_params": {"shape": (8, 8)}}


@pytest.fixture(scope="module")
def images(digits):
    """500 digits, and the distances between them."""
    X = digits[0][:500]
    return X, wm.pairwise_wasserstein(X.reshape(-1, 8, 8))


@pytest.fixture
def never_few(monkeypatch):
    """Take the path of large data."""
    monkeypatch.setattr(histograms, "_FEW_SECONDS", 0)


def peaks(n, seed=0):
    """Simulated: one narrow peak a row, and where it lies."""
    centres = np.random.default_rng(seed).uniform(10, 190, n)
    return np.exp(-((np.arange(200) - centres[:, None]) ** 2) / 2), centres


def points_of(X, **params):
    return fit_metric("wasserstein", X, params).points(X, Workers())


def recall(index, table):
    reach = np.sort(table)[:, index.shape[1] - 1 : index.shape[1]]
    return np.mean(np.take_along_axis(table, index, 1) <= reach * (1 + 1e-6))


def graph(points, k):
    return neighbour_graph(points, None, k, Workers(), np.random.default_rng(0))


def test_the_graph_is_found_from_a_fraction_of_the_pairs(images, monkeypatch):
    (X, table), solved, pairs = images, [], GeneralSolver.pairs
    points = points_of(X, shape=(8, 8))

    def counted(self, a, of_a, b, of_b):
        solved.extend(map(frozenset, zip(of_a, of_b, strict=True)))
        return pairs(self, a, of_a, b, of_b)

    monkeypatch.setattr(GeneralSolver, "pairs", counted)
    found = graph(points, 15)
    assert recall(found.index, table + np.diag(np.full(500, np.inf))) > 0.95
    exact = np.take_along_axis(table, found.index, 1)
    np.testing.assert_allclose(np.sqrt(found.squared) * points.scale, exact, rtol=1e-6)
    assert len(solved) == len(set(solved)) < 0.15 * 500 * 499 / 2


def test_a_useless_proxy_costs_time_but_no_neighbours():
    X, _ = peaks(400)
    points, table = points_of(X), wm.pairwise_wasserstein(X) + np.diag(np.full(400, np.inf))
    points.proxy[:] = np.random.default_rng(0).normal(size=points.proxy.shape)
    assert recall(graph(points, 40).index, table) > 0.95


def test_wmaps_reduced_cost_is_searched_as_well(images):
    X, table = images
    points = points_of(X, shape=(8, 8))
    reduced = under_reduced_cost(points, graph(points, 30), Workers())
    costs = (table / points.scale) ** 2 - reduced.f - reduced.f[:, None]
    assert (
        recall(graph(reduced, 30).index, np.maximum(costs, 0) + np.diag(np.full(500, np.inf)))
        > 0.95
    )


def test_new_samples_find_their_neighbours(images, never_few):
    X, table = images
    points, rows = points_of(X, shape=(8, 8)), np.arange(500)
    found = nearest_histograms(points.take(rows[:80]), points.take(rows[80:]), 20, Workers())
    assert recall(found.index, table[:80, 80:]) > 0.95


def test_the_cells_lie_as_far_apart_as_their_members(images, never_few):
    graph = build_graph(points_of(images[0], shape=(8, 8)), Method(2, 5), Workers())
    order, starts = graph.cells.order, graph.cells.starts
    sums = np.add.reduceat(
        np.add.reduceat(images[1][np.ix_(order, order)] ** 2, starts[:-1]), starts[:-1], 1
    )
    means = sums / np.outer(np.diff(starts), np.diff(starts))
    assert spearmanr(means.ravel(), graph.cell_squared.ravel())[0] > 0.9


@pytest.mark.parametrize("name", ["WtSNE", "WMap", "TSNE", "SNE"])
def test_every_method_maps_places_and_pickles(name, images, never_few):
    X, table = images
    model = clone(getattr(wm, name)(perplexity=6, **IMAGES)).fit(X[:300])
    on_table = getattr(wm, name)(perplexity=6, metric="precomputed").fit(table[:300, :300])
    scores = [
        trustworthiness(table[:300, :300], m.embedding_, metric="precomputed")
        for m in (model, on_table)
    ]
    assert scores[0] > scores[1] - 0.02

    placed = pickle.loads(pickle.dumps(model)).transform(sparse.csr_array(X[290:330]))
    assert (placed[:10] == model.embedding_[290:]).all()
    assert (placed[25] == model.transform(X[315:316])).all()
    closest = table[300:330, :300].argmin(axis=1)
    gaps = np.linalg.norm(placed[10:] - model.embedding_[closest], axis=1)
    assert np.median(gaps) < 0.25 * model.embedding_.std()


def test_threads_leave_no_trace(images, never_few):
    first, second = (wm.TSNE(perplexity=4, n_jobs=n, **IMAGES).fit(images[0][:280]) for n in (1, 3))
    assert (first.embedding_ == second.embedding_).all()


@pytest.mark.parametrize("n", [120, 6000])
@pytest.mark.parametrize("p", [1, 2])
def test_shifted_peaks_keep_their_order(n, p):
    (X, centres), (new, new_centres) = peaks(n), peaks(30, seed=1)
    params = {"positions": np.arange(200) * 1e-9, "p": p}
    model = wm.WtSNE(perplexity=10, metric="wasserstein", metric_params=params).fit(X)
    y, centres = (
        np.vstack([model.embedding_, model.transform(new)])[-120:],
        np.r_[centres, new_centres][-120:],
    )
    apart = abs(centres - centres[:, None])
    assert spearmanr(cdist(y, y).ravel(), apart.ravel())[0] > 0.8


def test_rows_count_by_their_shares_and_a_cost_equals_its_positions(images):
    X, grid = np.vstack([images[0][:40], 4 * images[0][:1]]), np.indices((8, 8)).reshape(2, -1).T
    for params in {"positions": grid}, {"cost": cdist(grid, grid)}:
        y = wm.WtSNE(kl_weight=0, metric="wasserstein", metric_params=params).fit_transform(X)
        assert (y[0] == y[40]).all()
        assert trustworthiness(images[1][:40, :40], y[:40], metric="precomputed") > 0.9
    assert not wm.WtSNE(metric="wasserstein").fit_transform(np.ones((5, 3))).any()
    assert not wm.WtSNE(metric="wasserstein").fit_transform(np.arange(1, 6)[:, None]).any()


def test_quality_is_that_of_the_table(images, monkeypatch):
    X, table = images[0][:300], images[1][:300, :300]
    Y = wm.ProbabilisticPCA().fit_transform(X)
    expected = wm.map_quality(table, Y, metric="precomputed")
    found = wm.map_quality(X, Y, **IMAGES)
    assert found.trustworthiness == pytest.approx(
        trustworthiness(table, Y, n_neighbors=10, metric="precomputed"), abs=1e-5
    )
    assert found.continuity == pytest.approx(expected.continuity, abs=1e-5)

    monkeypatch.setattr(histograms, "_FEW_SECONDS", 0)
    monkeypatch.setattr(quality, "_TRANSPORT_SECONDS", 0)
    rough = wm.map_quality(X, Y, **IMAGES)
    each = rough.sample_trustworthiness, expected.sample_trustworthiness
    assert rough.n_queries == 64 <= np.isclose(*each, atol=1e-4).sum()
    assert np.corrcoef(*each)[0, 1] > 0.9
    assert rough.distance_correlation == pytest.approx(expected.distance_correlation, abs=0.05)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"metric_params": {"reg": 1}}, "not 'reg'"),
        ({"metric_params": 2}, "must be a dict"),
        ({"metric_params": {"shape": (3, 3)}}, "9 pixels, but X has 4"),
        ({"metric_params": {"shape": (2, 2), "positions": range(4)}}, "only one of"),
        ({"metric_params": {"cost": np.triu(np.ones((4, 4)), 1)}}, "symmetric"),
        ({"metric_params": {"p": 2}, "metric": "cosine"}, "belongs to"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.WtSNE(**{"metric": "wasserstein"} | options).fit(np.eye(4))


def test_a_row_that_is_no_histogram_is_named():
    model = wm.TSNE(metric="wasserstein").fit(np.eye(4))
    with pytest.raises(wm.InputError, match=r"row 1 of X .* sums to 0"):
        model.transform([[1, 0, 0, 0], [0, 0, 0, 0]])
    with pytest.raises(wm.InputError, match=r"row 2 of X .* -1 in bin 2"):
        model.fit(np.diag([1, 1, -1, 1]))


def test_the_example_of_shifted_peaks(tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    kept = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "shifted_peaks.py"))["kept"]
    assert kept["wasserstein"] > 0.95 > 0.6 > kept["euclidean"]
    assert (tmp_path / "shifted-peaks.png").stat().st_size > 10_000
