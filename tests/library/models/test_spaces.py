"""Spaces, the chemistry model and the limits, against independent answers."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import wassermap as wm
from wassermap.library.models.chemistry import (
    _RIDGES,
    ChemistryModel,
    _informative_rows,
    _kernel_ridge,
)
from wassermap.library.models.limits import DistanceScale, PCAModel
from wassermap.library.models.projection import principal_components, whitening
from wassermap.library.models.spaces import Choice, SpaceFitter


@pytest.fixture(scope="module")
def features(scans):
    return wm.Recipe().fit_transform(scans.average()).values


def distances(fitter, choice):
    points = fitter.fit(choice).transform(fitter.features)
    return cdist(points, points)


def test_plain_spaces_match_scipy(features):
    fitter = SpaceFitter(features, np.empty((80, 0)))
    euclidean, correlation = (distances(fitter, Choice(n)) for n in ("euclidean", "correlation"))
    np.testing.assert_allclose(euclidean, cdist(features, features), atol=1e-12)
    expected = cdist(features, features, "correlation")
    np.testing.assert_allclose(correlation**2 / 2, expected, atol=1e-12)


def test_pca_and_pls_are_mahalanobis_on_scikit_learns_scores(features):
    y = features[:, [10]] - features[:, [50]]
    fitter = SpaceFitter(features, y)
    for name, model in ("pca", PCA(4)), ("pls", PLSRegression(4, scale=False)):
        scores = model.fit(features, y * 1e4).transform(features)
        expected = cdist(scores, scores, "mahalanobis", VI=np.linalg.inv(np.cov(scores.T)))
        np.testing.assert_allclose(distances(fitter, Choice(name, 4)), expected, atol=1e-4)


def test_the_papers_space_is_mahalanobis_on_a_6d_map_and_places_like_it(features):
    fitter = SpaceFitter(features[:70], np.empty((70, 0)))
    space, estimator = fitter.fit(Choice("wtsne")), wm.WtSNE(6).fit(fitter.scores)
    new = estimator.transform(fitter.components.transform(features[70:]))
    inverse = np.linalg.inv(np.cov(estimator.embedding_.T))
    expected = cdist(new, estimator.embedding_, "mahalanobis", VI=inverse)
    found = cdist(space.transform(features[70:]), space.transform(features[:70]))
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_pooled_covariance_evens_out_the_spread_within_classes():
    rng = np.random.default_rng(0)
    classes = np.repeat(np.array(["a", "b"], object), 500)
    points = rng.normal(size=(1000, 2)) * [1, 5] + np.outer(classes == "a", [30, 0])
    within = (points @ whitening(points, classes))[:500]
    np.testing.assert_allclose(np.cov(within.T), np.eye(2), atol=0.15)


def test_few_long_spectra_are_not_all_equally_far(scans):
    hits = wm.Library.build(scans[:60], space="pca").search("L001", k=19).hits()
    assert hits["distance"].max() > 1.5 * hits["distance"].min()


def test_the_ridge_and_its_leave_one_out_residuals_match_refitting():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25, 2))
    kernel, y = np.exp(-cdist(x, x)), np.sin(x[:, :1]) + rng.normal(0, 0.3, (25, 1))
    models = [KernelRidge(alpha=ridge, kernel="precomputed") for ridge in _RIDGES]
    expected = [y - cross_val_predict(model, kernel, y, cv=LeaveOneOut()) for model in models]
    best = np.linalg.norm(expected, axis=(1, 2)).argmin()
    duals, residuals = _kernel_ridge(kernel, y)
    np.testing.assert_allclose(residuals, expected[best], atol=1e-6)
    np.testing.assert_allclose(duals, models[best].fit(kernel, y).dual_coef_, atol=1e-6)


def test_the_model_learns_a_curve_and_keeps_measured_values():
    rng = np.random.default_rng(0)
    amounts = rng.uniform(-1, 1, (200, 2))
    features = amounts @ rng.normal(size=(2, 30)) + rng.normal(0, 0.01, (200, 30))
    truth = np.column_stack([amounts[:, 0] ** 2, 1e6 + amounts[:, 1]])
    measured = np.where(rng.random(truth.shape) < 0.4, np.nan, truth)
    completed = ChemistryModel.fit(features, measured).complete(features, measured)
    assert np.abs(completed - truth).max() < 0.1
    assert np.array_equal(completed[np.isfinite(measured)], truth[np.isfinite(measured)])


def test_a_rare_property_keeps_its_lots_in_a_large_library():
    known = np.column_stack([np.ones(9000, bool), np.arange(9000) % 300 == 0])
    rows = _informative_rows(known)
    assert (len(rows), known[rows, 1].sum()) == (1500, 30)


def test_t2_and_q_match_their_definitions(features):
    model = PCAModel.fit(principal_components(features[:60]), features[:60], 3)
    pca = PCA(3).fit(features[:60])
    scores = pca.transform(features[60:])
    t2 = (scores**2 / pca.explained_variance_).sum(axis=1)
    q = ((features[60:] - pca.inverse_transform(scores)) ** 2).sum(axis=1)
    np.testing.assert_allclose(model.statistics(features[60:]).T, [t2, q], rtol=1e-6)


def test_close_is_the_gap_between_lots_widened_by_one_scans_noise():
    points = 4.0 * np.arange(20)[:, None]
    # Each of the two scans has a noise of length 3, at right angles to the other's.
    scale = DistanceScale.measure(points, np.arange(20), 3 * np.eye(2), np.array([0, 0]))
    assert scale.noise == pytest.approx(3 * 2**0.5)
    assert scale.max_distance == pytest.approx(5)
