"""Faults that the eye sees and averages miss, on simulated data."""

import map_sets
import numpy as np
import pytest
from map_scores import glob, recall, stray, tear
from scipy.optimize import approx_fprime
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

import wassermap as wm
from wassermap.maps.layout.local_shape import LocalShape, local_dimensions
from wassermap.maps.metrics.points import Dense
from wassermap.maps.neighbours.brute_force import nearest_others
from wassermap.runtime.threads import Workers


@pytest.mark.parametrize("dims", [2, 3])
def test_a_tree_is_drawn_whole(method, dims):
    x = map_sets.tree(seed=3)[0]
    assert tear(x, method(dims).fit_transform(x)) < 0.08


def test_without_ties_a_tree_is_torn():
    x = map_sets.tree(seed=3)[0]
    tied, loose = (tear(x, wm.TSNE(ties=ties).fit_transform(x)) for ties in (True, False))
    assert loose > 1.5 * tied


def test_ties_draw_no_trail_between_clusters(method):
    x = map_sets.counts()[0]
    y = method().fit_transform(x)
    assert stray(x, y) < 5
    assert tear(x, y) > 0.4


@pytest.mark.parametrize("dims", [2, 3])
def test_noise_has_no_strays(method, dims):
    x = map_sets.noise(seed=3)[0]
    assert stray(x, method(dims).fit_transform(x)) < 5.5


def test_families_stand_apart_by_the_distance_term():
    x, family = map_sets.families(seed=3)
    assert silhouette_score(wm.WtSNE().fit_transform(x), family) > 0.55
    assert silhouette_score(wm.WtSNE(distance_weight=0).fit_transform(x), family) < 0.5


def test_like_clusters_keep_like_shares_of_their_neighbours():
    rng, labels = np.random.default_rng(2), np.repeat(range(3), [9000, 6000, 5000])
    x = 0.9 * rng.normal(size=(3, 50))[labels] + rng.normal(size=(20_000, 50))
    in_data = NearestNeighbors(n_neighbors=10).fit(x).kneighbors()[1]
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(x))
        y = wm.WtSNE().fit_transform(x[order])[np.argsort(order)]
        in_map = NearestNeighbors(n_neighbors=10).fit(y).kneighbors()[1]
        kept = (in_data[:, :, None] == in_map[:, None]).any(axis=2).mean(axis=1)
        assert min(kept[labels == label].mean() for label in range(3)) > 0.14


def test_every_seed_draws_the_same_way_up(method, digits):
    first, *others = (method(random_state=seed).fit_transform(digits[0]) for seed in range(3))
    assert min(np.corrcoef(first.ravel(), y.ravel())[0, 1] for y in others) > 0.9


def test_exaggeration_trades_detail_for_tight_clusters(method, digits):
    x, labels = digits
    plain, tight = (method(exaggeration=factor).fit_transform(x) for factor in (None, 4))
    assert silhouette_score(tight, labels) > silhouette_score(plain, labels)
    assert wm.map_quality(x, tight).recall < wm.map_quality(x, plain).recall


@pytest.mark.parametrize("count", [1, 50, 300])
def test_max_iter_counts_the_samples_steps(method, digits, count):
    assert method(max_iter=count).fit(digits[0][:300]).history_["step"][-1] == count


@pytest.mark.parametrize("n", [900, 6000])
def test_map_quality_reports_tears_and_strays_of_any_map(n):
    x = np.random.default_rng(0).random((n, 2))
    y = x + (x[:, :1] > 0.5) * [0.4, 0]
    y[7] = -0.2
    quality = wm.map_quality(x, y)
    assert (quality.tear, quality.stray) == pytest.approx((tear(x, y), stray(x, y)), rel=1e-3)


@pytest.mark.parametrize("dims", [2, 3])
def test_an_even_sheet_or_solid_is_drawn_without_holes(method, dims):
    x = np.random.default_rng(1).random((3000, dims))
    far = NearestNeighbors(n_neighbors=60).fit(x).kneighbors()[1][:, -1]

    def holes(y):
        """How far from all samples a point between two near ones can be."""
        in_map = NearestNeighbors(n_neighbors=5).fit(y)
        room = in_map.kneighbors((y + y[far]) / 2)[0][:, -1]
        return np.quantile(room, 0.99) / np.median(in_map.kneighbors()[0][:, -1])

    held, loose = (method(dims, ties=ties).fit_transform(x) for ties in (True, False))
    assert recall(x, held) > recall(x, loose) + 0.05
    assert holes(held) < 0.7 * holes(loose)


def test_a_large_sheet_keeps_its_neighbours():
    x = np.random.default_rng(1).random((40_000, 2))
    y = wm.WtSNE().fit_transform(x)
    assert recall(x, y) > 0.87
    assert wm.map_quality(x, y).tear == pytest.approx(tear(x, y), rel=0.01)
    assert tear(x, y) < 0.05


@pytest.mark.parametrize("seed", [1, 4, 6, 10, 11])
def test_wmap_lays_each_piece_of_the_roll_flat(seed):
    points, unrolled, piece = wm.broken_swiss_roll(random_state=seed)
    y = wm.WMap().fit_transform(points)
    assert min(glob(unrolled[piece == p], y[piece == p]) for p in (0, 1)) > 0.97
    assert recall(unrolled, y) > 0.88
    assert tear(points, y) < 0.07


def test_the_shape_term_has_the_gradient_of_its_formula():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 60, 2), np.float32)
    y *= 5
    found = nearest_others(Dense(x), np.arange(60), 10, Workers())
    shape = LocalShape(found, dims=3)  # so that every sample has the full weight

    def value(y):
        lengths = np.linalg.norm(y[:, None] - y[found.index], axis=2)
        fitted = np.sum(lengths * np.sqrt(found.squared), axis=1) ** 2 / found.squared.sum(axis=1)
        squares = np.sum(lengths**2, axis=1)
        return 6 * np.sum((squares - fitted) / (10 + squares))

    gradient = np.zeros_like(y)
    shape.add_gradient(1, 1, y, 1.0, gradient)
    by_differences = approx_fprime(y.ravel().astype(float), lambda y: value(y.reshape(-1, 2)))
    assert gradient.ravel() == pytest.approx(by_differences, abs=1e-4)


@pytest.mark.parametrize("dims", [1, 2, 4])
def test_the_local_dimension_of_a_cube_is_its_own(dims):
    x = np.random.default_rng(0).random((4000, dims), np.float32)
    found = nearest_others(Dense(x), np.arange(4000), 10, Workers())
    assert np.median(local_dimensions(found)) == pytest.approx(dims, rel=0.1)


def test_the_papers_wmap_throws_no_sample_out():
    x = wm.broken_swiss_roll().points
    model = wm.WMap(ground="euclidean", transport_weight=0, balance_map=True, ties=False)
    assert stray(x, model.fit_transform(x)) < 7
