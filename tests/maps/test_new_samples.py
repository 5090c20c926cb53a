"""Novelty, and a map that is extended."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors, kneighbors_graph

import wassermap as wm


@pytest.mark.parametrize("left_out", [(0, 1), (3, 8), (5, 9)])
def test_novelty_finds_unseen_classes_as_well_as_its_peers(digits, left_out):
    x, labels = digits
    is_novel = np.isin(labels, left_out)
    fitted = ~is_novel & (np.random.default_rng(0).random(len(x)) < 0.7)
    old, new = x[fitted], x[~fitted]
    ours, *peers = (
        roc_auc_score(is_novel[~fitted], score)
        for score in (
            wm.WtSNE().fit(old).novelty(new),
            NearestNeighbors(n_neighbors=10).fit(old).kneighbors(new)[0][:, -1],
            -LocalOutlierFactor(novelty=True).fit(old).score_samples(new),
        )
    )
    assert ours >= max(peers)


@pytest.mark.parametrize("n", [3000, 12_000])
def test_the_novelty_of_ordinary_samples_is_uniform(method, clusters, n):
    x = clusters(n + 5000)[0]
    model = method(max_iter=1).fit(x[:n])
    novelty = model.novelty(x[n:])
    assert 0.004 < np.mean(novelty > 0.99) < 0.02
    assert np.median(novelty) == pytest.approx(0.5, abs=0.05)
    assert model.novelty(x[:3] + 100).tolist() == [1, 1, 1]
    np.testing.assert_array_equal(model.novelty(x[n : n + 7]), novelty[:7])


def agreement(y, other):
    return np.corrcoef(*((z - z.mean(axis=0)).ravel() for z in (y, other)))[0, 1]


@pytest.mark.parametrize("dims", [2, 3])
def test_a_new_kind_gets_room_and_the_old_stay_put(method, digits, dims):
    order = np.argsort(np.isin(digits[1], (3, 7)), kind="stable")
    x, labels = digits[0][order], digits[1][order]
    n = np.count_nonzero(~np.isin(labels, (3, 7)))
    model = method(dims).fit(x[:n])
    before = model.embedding_.copy()
    extended = model.extend(x[n:])

    np.testing.assert_array_equal(model.embedding_, before)
    assert agreement(extended.embedding_[:n], before) > 0.95
    assert np.median(np.linalg.norm(extended.embedding_[:n] - before, axis=1)) < 0.3 * before.std()
    ours, fresh = (
        wm.map_quality(x, y, labels) for y in (extended.embedding_, method(dims).fit_transform(x))
    )
    assert ours.recall > fresh.recall - 0.03
    assert ours.accuracy > 0.97
    np.testing.assert_array_equal(extended.transform(x[-5:]), extended.embedding_[-5:])


def test_rows_may_repeat_be_sparse_or_be_few(digits):
    x = digits[0][:300]
    extended = wm.WtSNE().fit(sparse.csr_array(x[:299])).extend(x[[299, 0]]).extend(x[:1])
    np.testing.assert_array_equal(extended.embedding_[[300, 301]], extended.embedding_[[0, 0]])
    assert wm.map_quality(x, wm.WtSNE().fit(x[:1]).extend(x[1:]).embedding_).recall > 0.6
    assert np.isfinite(wm.WtSNE(kl_weight=0).fit(x[:40]).extend(x[40:50]).embedding_).all()


def test_later_changes_to_the_users_rows_do_not_reach_the_model(digits):
    x = digits[0][:100].copy()
    model = wm.WtSNE().fit(x)
    x[:] = 0
    np.testing.assert_array_equal(model.transform(digits[0][:100]), model.embedding_)


def test_columns_are_checked(digits):
    frame = pd.DataFrame(digits[0][:100]).add_prefix("p")
    model = wm.WtSNE().fit(frame[:80])
    for call in model.novelty, model.extend, model.extend(frame[80:]).transform:
        with pytest.raises(wm.InputError, match="feature names"):
            call(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "make", [lambda x: cdist(x, x), lambda x: kneighbors_graph(x, 30, mode="distance")]
)
def test_given_distances_are_extended_by_those_of_all_samples(digits, make):
    x = digits[0][:700]
    model = wm.WtSNE(metric="precomputed").fit(make(x[:500]))
    assert agreement(model.extend(make(x)).embedding_[:500], model.embedding_) > 0.95
    with pytest.raises(wm.InputError, match="500 old ones first"):
        model.extend(make(x)[500:, :500])
