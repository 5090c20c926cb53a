import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.manifold import trustworthiness
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import wassermap as wm
from wassermap.maps import quality


@pytest.fixture(scope="module")
def projected():
    x = np.random.default_rng(0).normal(size=(300, 5)) * [3, 2, 1, 1, 1]
    return x, x[:, :2], np.digitize(x[:, 0] + x[:, 2], [-2, 2])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_figures_match_independent_ones(projected, metric):
    x, y, labels = projected
    got = wm.map_quality(x, y, labels, k=7, metric=metric)
    table = cdist(x, x, metric)
    in_data, in_map = (d.argsort()[:, 1:8] for d in (table, cdist(y, y)))
    vote = cross_val_score(KNeighborsClassifier(7), y, labels, cv=LeaveOneOut())
    assert got.trustworthiness == pytest.approx(trustworthiness(x, y, n_neighbors=7, metric=metric))
    assert got.recall == pytest.approx((in_data[:, :, None] == in_map[:, None]).sum() / 2100)
    assert got.accuracy == pytest.approx(vote.mean())
    assert got.distance_correlation == pytest.approx(spearmanr(pdist(x, metric), pdist(y))[0], 1e-5)
    assert got.sample_trustworthiness.mean() == pytest.approx(got.trustworthiness)
    assert (got.k, got.n_queries) == (7, 300)
    if metric == "euclidean":
        assert got.continuity == pytest.approx(trustworthiness(y, x, n_neighbors=7))
        assert wm.map_quality(table, y, labels, k=7, metric="precomputed").recall == got.recall


def test_a_perfect_map_with_ties_scores_one():
    grid = np.indices((9, 9)).reshape(2, -1).T.repeat(2, axis=0)
    got = wm.map_quality(grid, grid)
    assert (got.trustworthiness, got.continuity, got.recall, got.accuracy) == (1, 1, 1, None)


def test_a_collapsed_map_scores_as_chance(projected):
    got = wm.map_quality(projected[0], np.zeros((300, 2)))
    assert got.continuity == pytest.approx(0.5, abs=0.1)
    assert got.trustworthiness == pytest.approx(0.5, abs=0.1)
    assert np.isnan(got.distance_correlation)


def test_sampled_figures_are_close_to_exact_ones(monkeypatch):
    x = np.random.default_rng(0).normal(size=(9000, 4)) * [3, 2, 1, 1]
    y = x[:, :2].copy()
    y[17] = -y[np.argmax(x[:, 0])]
    x[17] = x[np.argmax(x[:, 0])] + 0.01
    sampled = wm.map_quality(x, y)
    monkeypatch.setattr(quality, "EXACT_UP_TO", 9000)
    exact = wm.map_quality(x, y)
    assert (sampled.n_queries, exact.n_queries) == (5000, 9000)
    for name in "trustworthiness", "continuity", "recall":
        assert getattr(sampled, name) == pytest.approx(getattr(exact, name), abs=0.004)
    errors = np.abs(sampled.sample_trustworthiness - exact.sample_trustworthiness)
    assert np.quantile(errors, 0.99) < 0.01
    assert np.argmin(sampled.sample_trustworthiness) == 17


def test_text_and_missing_labels():
    y = np.repeat([[0.0], [100.0]], 20, axis=0) + np.arange(40)[:, None]
    labels = ["NA"] * 10 + [None] * 5 + [np.nan] * 5 + ["茶"] * 20
    assert wm.map_quality(y, y, labels).accuracy == 1


def test_k_is_lowered_for_few_samples():
    assert wm.map_quality(np.eye(3), np.eye(3)).k == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(5), np.eye(4)), "5 and 4"),
        ((np.eye(2), np.eye(2)), "at least 3"),
        ((np.eye(5), np.eye(5), [1, 2]), "one per sample"),
        ((np.eye(5), np.full((5, 2), np.nan)), "Y holds NaN"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(wm.InputError, match=message):
        wm.map_quality(*arguments)
