"""What a user of the neighbour maps can rely on."""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn import manifold
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

import wassermap as wm


@parametrize_with_checks(
    [wm.WtSNE(), wm.TSNE(), wm.WtSNE(metric="cosine"), wm.TSNE(metric="precomputed"), wm.WMap()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_detail_matches_scikit_learn(method, digits):
    x = digits[0][:800]
    ours = wm.map_quality(x, method().fit_transform(x))
    theirs = wm.map_quality(x, manifold.TSNE(perplexity=20, random_state=0).fit_transform(x))
    # W-map changes on purpose who counts as a neighbour.
    assert ours.recall > (0.95 if method is wm.WMap else 0.98) * theirs.recall
    assert ours.trustworthiness > theirs.trustworthiness - 0.002


def test_transport_gives_a_truer_global_layout(clusters):
    x = clusters(3000)[0]
    with_it, without = (wm.map_quality(x, m().fit_transform(x)) for m in (wm.WtSNE, wm.TSNE))
    assert with_it.distance_correlation > without.distance_correlation + 0.05
    assert with_it.recall > 0.95 * without.recall


def test_no_transport_weight_is_tsne(digits):
    x = digits[0][:500]
    same = wm.WtSNE(transport_weight=0).fit_transform(x)
    np.testing.assert_array_equal(same, wm.TSNE().fit_transform(x))


def test_only_the_ratio_of_the_weights_matters(digits):
    x = digits[0][:300]
    scaled = wm.WtSNE(kl_weight=64, transport_weight=128).fit_transform(x)
    np.testing.assert_array_equal(scaled, wm.WtSNE().fit_transform(x))


def test_pure_wasserstein_loss(digits):
    x, labels = (part[:400] for part in digits)
    pure = wm.WtSNE(kl_weight=0).fit(x)
    quality = wm.map_quality(x, pure.embedding_, labels)
    assert quality.accuracy > 0.97
    assert quality.recall > 0.6
    assert quality.distance_correlation > 0.55
    assert np.isnan(pure.history_["kl"]).all()
    assert 0 < pure.history_["transport"][-1] < pure.history_["transport"][0] / 2


@pytest.mark.parametrize("dims", [1, 3, 10, 16])
def test_any_number_of_components(dims, digits):
    y = wm.WtSNE(dims).fit_transform(digits[0])
    assert y.shape == (len(y), dims)
    assert wm.map_quality(digits[0], y, digits[1]).accuracy > 0.97
    spreads = np.linalg.svd(y - y.mean(axis=0), compute_uv=False)
    assert spreads[-1] > 0.01 * spreads[0]


@pytest.mark.parametrize(
    "form",
    [pd.DataFrame, sparse.csr_matrix, sparse.coo_array, np.asfortranarray, np.uint8, np.float32],
)
def test_the_form_of_the_input_does_not_matter(form, digits):
    x = digits[0][:300]
    np.testing.assert_array_equal(wm.WtSNE().fit_transform(form(x)), wm.WtSNE().fit_transform(x))


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_angular_metrics_ignore_brightness(metric, digits):
    rng = np.random.default_rng(0)
    x = digits[0] * rng.lognormal(0, 3, (len(digits[0]), 1))
    x += 100 * rng.random((len(x), 1)) * (metric == "correlation")
    y = wm.WtSNE(metric=metric).fit_transform(x)
    assert wm.map_quality(x, y, digits[1], metric=metric).accuracy > 0.97


@pytest.mark.parametrize("distance", ["euclidean", "cityblock"])
def test_precomputed_distances(distance, digits):
    table = cdist(digits[0], digits[0], distance)
    y = wm.WtSNE(metric="precomputed").fit_transform(table)
    quality = wm.map_quality(table, y, digits[1], metric="precomputed")
    assert quality.accuracy > 0.97
    assert quality.distance_correlation > 0.45


@pytest.mark.parametrize("angle", [2, 4])
def test_a_given_start_sets_the_layout(method, clusters, angle):
    x, labels = clusters(600)
    own = method().fit_transform(x)
    start = own @ [[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]]
    y = method(init=1e3 * start + 5e4).fit_transform(x)
    assert agreement(y, start) > 0.9 > agreement(own, start)
    assert wm.map_quality(x, y, labels).accuracy == 1


def agreement(y, other):
    return np.corrcoef((y - y.mean(axis=0)).ravel(), (other - other.mean(axis=0)).ravel())[0, 1]


def test_without_transport_a_start_may_put_the_clusters_in_any_order(clusters):
    x, labels = clusters(600)
    angle = 2 * np.pi * labels / 12
    start = np.column_stack([np.cos(angle), np.sin(angle)])
    assert np.corrcoef(pdist(wm.TSNE(init=start).fit_transform(x)), pdist(start))[0, 1] > 0.8


def test_callback_sees_the_map_and_can_stop_it(digits):
    seen = {}

    def callback(step, embedding):
        seen[step] = embedding
        return step >= 40

    fitted = wm.WtSNE(callback=callback).fit(digits[0][:300])
    assert list(seen) == list(fitted.history_["step"]) == [0, 8, 16, 24, 32, 40]
    np.testing.assert_array_equal(seen[40], fitted.embedding_)


def test_history_falls(digits):
    history = wm.WtSNE().fit(digits[0]).history_
    assert history["step"][-1] == 256
    assert 0 < history["kl"][-1] < history["kl"][0] / 2
    assert 0 < history["transport"][-1] < history["transport"][0]


def test_the_progress_bar_goes_to_standard_error(digits, capsys):
    wm.WtSNE().fit(digits[0][:50])
    assert capsys.readouterr() == ("", "")
    wm.WtSNE(verbose=True).fit(digits[0][:50])
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err


@pytest.mark.parametrize(("n", "options"), [(10_000, {}), (300, {"kl_weight": 0})])
def test_one_seed_gives_one_map_at_any_thread_count(n, options, clusters):
    x = clusters(n)[0]
    with threadpool_limits(1):
        alone = wm.WMap(n_jobs=1, **options).fit_transform(x)
    np.testing.assert_array_equal(wm.WMap(n_jobs=5, **options).fit_transform(x), alone)


def test_another_seed_gives_another_map(digits):
    a, b = (wm.WtSNE(random_state=seed).fit_transform(digits[0][:300]) for seed in (0, 1))
    assert not np.allclose(a, b)


def test_fits_from_two_threads_at_once(method, digits):
    with ThreadPoolExecutor(2) as pool:
        maps = list(pool.map(lambda _: method().fit_transform(digits[0]), range(4)))
    for y in maps:
        np.testing.assert_array_equal(y, method().fit_transform(digits[0]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork(method, digits):
    before = method().fit_transform(digits[0])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        after = pool.apply_async(method().fit_transform, (digits[0],)).get(timeout=120)
    np.testing.assert_array_equal(after, before)


def test_in_a_pipeline(digits):
    pipeline = make_pipeline(PCA(30), wm.WtSNE(), KNeighborsClassifier())
    assert cross_val_score(pipeline, *digits, cv=3).mean() > 0.93


def test_pandas_output_and_pickling(digits):
    frame = pd.DataFrame(digits[0][:200], index=[f"s{i}" for i in range(200)]).add_prefix("pixel")
    fitted = wm.WtSNE().set_output(transform="pandas").fit(frame[:150])
    placed = pickle.loads(pickle.dumps(fitted)).transform(frame)
    assert list(placed.columns) == ["wtsne0", "wtsne1"]
    assert placed.index.equals(frame.index)
    assert placed.equals(fitted.transform(frame))
