"""Manhattan, Hamming, Jaccard, Hellinger and a user's function, against SciPy's distances."""

import pickle

import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import wassermap as wm
from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.metrics.points import Sparse, stored
from wassermap.maps.metrics.tiles import squared_distances
from wassermap.maps.neighbours.nn_descent import neighbours_of_all
from wassermap.runtime.threads import Workers


@numba.njit
def chebyshev(a, b):
    most = 0.0
    for k in range(len(a)):
        most = max(most, abs(a[k] - b[k]))
    return most


def true_distances(metric, x, y):
    if metric == "hellinger":
        return cdist(*(np.sqrt(z / z.sum(axis=1, keepdims=True)) for z in (x, y)))
    if metric == "jaccard":
        return cdist(x != 0, y != 0, metric)
    return cdist(x, y, {"manhattan": "cityblock", chebyshev: "chebyshev"}.get(metric, metric))


NAMED = ["manhattan", "hamming", "jaccard", "hellinger"]
every_metric = pytest.mark.parametrize(
    "metric", [*NAMED, chebyshev], ids=lambda metric: getattr(metric, "__name__", metric)
)


@every_metric
@pytest.mark.parametrize("form", ["dense", "sparse", "small and sparse"])
def test_distances_are_scipys_up_to_scale(metric, form):
    shape = (70, 600) if form == "small and sparse" else (70, 70_000)
    x = sparse.random_array((70, 600), density=0.1, format="csr", rng=0)
    x.data = np.ceil(9 * x.data) * (1 if metric == "hellinger" else np.resize([1, -1], x.nnz))
    true = true_distances(metric, x.toarray(), x.toarray())
    x.resize(shape)
    given = x.toarray()[:, :600] if form == "dense" else x
    points = fit_metric(metric, given).points(given, Workers())
    assert isinstance(stored(points), Sparse) == (form == "sparse" and metric in NAMED)
    ours = np.sqrt(squared_distances(points, points, Workers()))
    np.testing.assert_allclose(ours / ours.mean(), true / true.mean(), atol=1e-4)


def test_hamming_tells_apart_codes_that_float32_would_merge():
    x = 10**12 + np.random.default_rng(0).integers(0, 3, (40, 9))
    points = fit_metric("hamming", x).points(x, Workers())
    ours = np.sqrt(squared_distances(points, points, Workers()))
    np.testing.assert_allclose(ours, 9 * cdist(x, x, "hamming"))


def test_empty_rows_are_equal_under_jaccard_and_far_from_the_rest():
    x = np.array([[0, 0, 0], [0, 0, 0], [1, 0, 2]])
    points = fit_metric("jaccard", x).points(x, Workers())
    assert squared_distances(points, points, Workers())[0].tolist() == [0, 0, 1]


@every_metric
def test_a_map_is_as_good_as_that_of_the_full_table(metric, digits):
    x, new = digits[0][:600], digits[0][600:650]
    table = true_distances(metric, x, x)
    model = wm.WtSNE(metric=metric).fit(x)
    of_table = wm.WtSNE(metric="precomputed").fit_transform(table)
    ours = wm.map_quality(x, model.embedding_, metric=metric)
    by_table = wm.map_quality(table, model.embedding_, metric="precomputed")
    assert ours.trustworthiness == pytest.approx(by_table.trustworthiness, abs=0.005)
    assert by_table.recall > wm.map_quality(table, of_table, metric="precomputed").recall - 0.02

    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(model.transform(x[:20]), model.embedding_[:20])
    beside = cdist(model.transform(sparse.csr_array(new)), model.embedding_).argmin(axis=1)
    assert np.mean(digits[1][beside] == digits[1][600:650]) > 0.6


@every_metric
def test_the_search_among_many_finds_the_true_neighbours(metric):
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(size=(9000, 5)) @ rng.normal(0, 0.5, (5, 80)))
    x = rng.poisson(rates).astype(float)
    points = fit_metric(metric, x).points(x, Workers())
    index = neighbours_of_all(points, 20, Workers(), rng)[0][:200]
    true = true_distances(metric, x[:200], x)
    reach = np.sort(true)[:, 20:21] * (1 + 1e-6)
    assert np.mean(np.take_along_axis(true, index, axis=1) <= reach) > 0.94


@pytest.mark.parametrize("metric", ["jaccard", chebyshev], ids=["jaccard", "function"])
def test_compare_maps_and_scores_under_the_metric(metric, digits):
    x = digits[0][:120]
    result = wm.compare(sparse.csr_array(x), methods=["pca", "wmap"], metric=metric)
    np.testing.assert_array_equal(result.maps["W-map"], wm.WMap(metric=metric).fit_transform(x))
    quality = wm.map_quality(x, result.maps["PCA"], metric=metric)
    assert result.summary.loc["PCA", "recall"] == quality.recall


def nan_on_zeros(a, b):
    return abs(a[0] - b[0]) if a[1] else np.nan


def dividing_by_zero(a, b):
    return abs(a[0] - b[0]) * int(a[1]) / int(a[1])


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (nan_on_zeros, "NaN or a negative distance"),
        (dividing_by_zero, "failed on two rows"),
        (lambda a, b: a[0] * b[0], "zero from a row to itself"),
        (lambda a, b: max(a[0] - b[0], 0), "same both ways"),
        (lambda a: 1.0, "two rows of float32"),
        (print, "two rows of float32"),
        ("hellinger", "row 99, column 0"),
        ("manhatan", "manhattan"),
    ],
)
def test_a_bad_metric_is_named(metric, message):
    x = np.column_stack([np.arange(100.0), np.ones(100)])
    x[99] = -1, 0
    with pytest.raises(wm.InputError, match=message):
        wm.WtSNE(metric=metric).fit(x)
