"""The papers' baselines against closed forms and known answers."""

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import eigh
from scipy.spatial.distance import cdist, pdist
from scipy.special import log_softmax
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

import wassermap as wm
from wassermap.maps.layout.gaussian_kl import GaussianKLTerm
from wassermap.runtime.threads import Workers

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 6)) * [5, 3, 1, 1, 0.5, 0.5]
every = pytest.mark.parametrize("baseline", [wm.LPP, wm.ProbabilisticPCA, wm.Charting, wm.SNE])


@parametrize_with_checks([wm.LPP(), wm.ProbabilisticPCA(), wm.Charting(), wm.SNE()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_probabilistic_pca_is_the_posterior_mean_of_its_model():
    fitted, reference = wm.ProbabilisticPCA().fit(X), PCA(2).fit(X)
    covariance = fitted.loadings_ @ fitted.loadings_.T + fitted.noise_variance_ * np.eye(6)
    np.testing.assert_allclose(covariance, reference.get_covariance() * 199 / 200)
    expected = (X - X.mean(axis=0)) @ np.linalg.solve(covariance, fitted.loadings_)
    np.testing.assert_allclose(fitted.transform(X), expected)


def test_lpp_solves_its_eigenproblem():
    squared = kneighbors_graph(X, 10, mode="distance").power(2)
    squared.data = np.exp(-squared.data / np.median(squared.data))
    weights, rows = squared.maximum(squared.T).toarray(), X - X.mean(axis=0)
    degrees = np.diag(weights.sum(axis=1))
    vectors = eigh(rows.T @ (degrees - weights) @ rows, rows.T @ degrees @ rows)[1][:, :2]
    np.testing.assert_allclose(np.abs(wm.LPP().fit(X).components_), np.abs(vectors.T), atol=1e-6)


def test_lpp_finds_the_gap_that_pca_misses():
    side = np.arange(400) % 2
    x = np.column_stack([RNG.uniform(0, 10, 400), side + RNG.normal(0, 0.001, 400)])
    assert abs(np.corrcoef(wm.LPP(1).fit_transform(x)[:, 0], side)[0, 1]) > 0.99


def test_lpp_places_new_samples_when_features_outnumber_samples():
    labels = np.arange(120) % 3
    x = RNG.normal(size=(3, 2000))[labels] / 3 + RNG.normal(size=(120, 2000))
    fitted = wm.LPP().fit(x[:80])
    vote = KNeighborsClassifier().fit(fitted.embedding_, labels[:80])
    assert vote.score(fitted.transform(x[80:]), labels[80:]) > 0.95


def test_charting_recovers_a_plane_exactly():
    flat = RNG.random((800, 2))
    y = wm.Charting().fit_transform(flat @ RNG.normal(size=(2, 5)))
    assert np.linalg.lstsq(y, flat - flat.mean(axis=0))[1].max() < 1e-8
    np.testing.assert_allclose(np.cov(y.T, bias=True), np.eye(2), atol=1e-6)


def test_charting_unrolls_a_spiral():
    t = RNG.uniform(5, 14, 1500)
    y = wm.Charting(1).fit_transform(np.column_stack([t * np.cos(t), t * np.sin(t)]))
    assert abs(spearmanr(y[:, 0], t)[0]) > 0.99


def test_snes_gradient_matches_finite_differences():
    conditional = RNG.dirichlet(np.ones(37), 37) * (1 - np.eye(37))
    conditional /= conditional.sum(axis=1, keepdims=True)
    y, direction = RNG.normal(size=(2, 37, 3))
    y[0] = 30  # so far out that its kernel underflows

    def cross_entropy(y):
        log_q = log_softmax(-cdist(y, y, "sqeuclidean") - 1e9 * np.eye(37), axis=1)
        return -np.sum(conditional * log_q)

    joint = sparse.csr_array((conditional + conditional.T) / 2, dtype=np.float32)
    gradient, value = GaussianKLTerm(joint, Workers()).evaluate(y.astype(np.float32), 1.0, True)
    slope = (cross_entropy(y + 1e-6 * direction) - cross_entropy(y - 1e-6 * direction)) / 2e-6
    assert 37 * value == pytest.approx(cross_entropy(y), rel=1e-4)
    assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-3)


def test_sne_recovers_a_plane():
    flat = RNG.random((400, 2))
    assert spearmanr(pdist(wm.SNE().fit_transform(flat)), pdist(flat))[0] > 0.98


def test_sne_states_its_limit():
    with pytest.raises(wm.InputError, match="20,000"):
        wm.SNE().fit(RNG.random((20_001, 2)))


@every
@pytest.mark.parametrize("shape", [(1, 3), (3, 2), (10, 50), (68, 5000), (300, 1)])
def test_small_and_wide_data(baseline, shape):
    for x in RNG.normal(size=shape), np.full(shape, 0.1):
        y = baseline().fit_transform(x)
        assert y.shape == (len(x), 2)
        assert np.isfinite(y).all()
    assert not y.any()


@every
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e-12,
        lambda x: x * 1e12,
        lambda x: x + 1e6,
        lambda x: np.column_stack([x, np.full(len(x), 7.1)]),
    ],
)
def test_units_and_constant_columns_do_not_matter(baseline, change):
    plain, changed = (wm.map_quality(X, baseline().fit_transform(x)) for x in (X, change(X)))
    assert changed.trustworthiness == pytest.approx(plain.trustworthiness, abs=0.01)


@every
def test_repeats_an_outlier_and_separate_clusters(baseline):
    x = np.vstack([X, X + 1000, np.tile(X[7], (100, 1)), X[:1] * 1e9])
    y = baseline().fit_transform(x)
    assert np.isfinite(y).all()
    np.testing.assert_allclose(y[400:500], np.tile(y[7], (100, 1)))
