import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

import wassermap as wm


def widened(x):
    """The same rows among many empty columns, so that they stay sparse."""
    return sparse.hstack([sparse.csr_array(x), sparse.csr_array((len(x), 10_000))], format="csr")


@pytest.mark.parametrize(
    ("n", "metric", "form"),
    [
        (1000, "euclidean", np.asarray),
        (9000, "euclidean", np.asarray),
        (1000, "cosine", np.asarray),
        (1000, "correlation", np.asarray),
        (1000, "euclidean", widened),
        (1000, "cosine", widened),
        (1000, "correlation", widened),
        (1000, "precomputed", None),
    ],
)
def test_transform(method, n, metric, form, clusters):
    x, labels = clusters(n + 300)
    x[7] = x[3]
    x = form(x) if form else cdist(x, x[:n])
    fitted = method(metric=metric).fit(x[:n])
    np.testing.assert_array_equal(fitted.transform(x[:n]), fitted.embedding_)

    placed = fitted.transform(x[n:])
    vote = KNeighborsClassifier().fit(fitted.embedding_, labels[:n])
    assert vote.score(placed, labels[n:]) > 0.99
    assert cdist(placed, fitted.embedding_).min() > 0

    for batch in [0], [299, 5, 5, 17], np.random.default_rng(0).permutation(300)[:100]:
        np.testing.assert_array_equal(fitted.transform(x[n + np.array(batch)]), placed[batch])


def test_new_samples_land_among_their_neighbours(digits):
    fitted = wm.WtSNE().fit(digits[0][::2])
    in_data = cdist(digits[0][1::2], digits[0][::2]).argsort()[:, :10]
    in_map = cdist(fitted.transform(digits[0][1::2]), fitted.embedding_).argsort()[:, :10]
    recall = np.mean((in_map[:, :, None] == in_data[:, None]).any(axis=2))
    assert recall > 0.9 * wm.map_quality(digits[0][::2], fitted.embedding_).recall


def test_rounding_does_not_move_a_fitted_sample(digits):
    x = digits[0][:300]
    fitted = wm.WtSNE().fit(x)
    np.testing.assert_array_equal(fitted.transform(x * (1 + 1e-6)), fitted.embedding_)


def test_a_wild_sample_stays_inside_the_map(digits):
    fitted = wm.WtSNE().fit(digits[0][:300])
    placed = fitted.transform(np.full((1, 64), 1e300))
    assert (np.abs(placed) <= np.abs(fitted.embedding_).max(axis=0)).all()


def test_the_map_keeps_no_link_to_arrays_that_the_user_holds(digits):
    x = digits[0][:100].astype(np.float32)
    fitted = wm.WtSNE()
    y = fitted.fit_transform(x)
    before = y.copy()
    x[:], y[:] = 0, 0
    np.testing.assert_array_equal(fitted.embedding_, before)
    np.testing.assert_array_equal(fitted.transform(digits[0][:100]), before)


def test_a_precomputed_table_is_not_stored(digits):
    fitted = wm.TSNE(metric="precomputed").fit(cdist(digits[0], digits[0]))
    assert len(pickle.dumps(fitted)) < 200_000
