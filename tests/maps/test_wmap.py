import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.special import rel_entr
from scipy.stats import spearmanr

import wassermap as wm
from wassermap.maps.graph.build import build_graph
from wassermap.maps.layout.kl import KLTerm
from wassermap.maps.method import Method
from wassermap.maps.metrics.points import Dense
from wassermap.runtime.threads import Workers


def graph_of(x, **options):
    method = Method(2, 10, **options)
    return build_graph(Dense(x.astype(np.float32)), method, Workers())


def order_kept(true, y):
    return spearmanr(pdist(true[:600]), pdist(y[:600]))[0]


def test_the_flow_is_a_transport_plan_without_hubs():
    x = np.random.default_rng(0).normal(size=(1000, 100))
    flow, plain = graph_of(x, has_flow=True).affinities, graph_of(x).affinities
    np.testing.assert_allclose(flow.sum(axis=1), 1, atol=5e-3)
    assert abs(flow - flow.T).max() < 1e-6
    assert not flow.diagonal().any()
    assert np.diff(flow.indptr).max() < np.diff(plain.indptr).max() / 3


def test_geodesics_follow_a_circle():
    angles = 2 * np.pi * np.arange(200) / 200
    squared = graph_of(
        np.column_stack([np.cos(angles), np.sin(angles)]), is_geodesic=True
    ).cell_squared
    np.testing.assert_allclose(
        np.sqrt(squared[0]), np.minimum(angles, 2 * np.pi - angles), atol=0.01
    )


def test_the_balanced_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    affinities = graph_of(rng.normal(size=(40, 5)), has_flow=True).affinities
    y, direction = rng.normal(size=(2, 40, 2)).astype(np.float32)

    def dense(y):
        w, v = 1 / (1 + cdist(y, y, "sqeuclidean")) - np.eye(40), np.ones(40)
        for _ in range(200):
            v = np.sqrt(v / (w @ v))
        return rel_entr(affinities.toarray(), v[:, None] * w * v).sum()

    term = KLTerm(affinities, 2, Workers(), is_balanced=True)
    for _ in range(60):
        gradient, value = term.evaluate(y, 1.0, True)
    step = 1e-5 * direction.astype(float)
    assert 40 * value == pytest.approx(dense(y), rel=1e-3)
    assert np.sum(gradient * direction) == pytest.approx(
        (dense(y + step) - dense(y - step)) / 2e-5, 1e-2
    )


@pytest.mark.parametrize("seed", range(3))
def test_each_piece_of_the_broken_swiss_roll_is_unrolled(seed):
    roll = wm.broken_swiss_roll(random_state=seed)
    y = wm.WMap().fit_transform(roll.points)
    for piece in 0, 1:
        assert order_kept(roll.unrolled[roll.piece == piece], y[roll.piece == piece]) > 0.8
    assert wm.map_quality(roll.unrolled, y, roll.piece).accuracy == 1
    assert order_kept(roll.unrolled, y) > order_kept(
        roll.unrolled, wm.TSNE().fit_transform(roll.points)
    )


def test_the_rolls_unrolled_coordinates_keep_short_distances():
    roll = wm.broken_swiss_roll(1000, noise=0)
    near = pdist(roll.unrolled) < 1
    np.testing.assert_allclose(pdist(roll.points)[near], pdist(roll.unrolled)[near], rtol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"balance_map": True},
        {"ground": "euclidean"},
        {"ground": "euclidean", "transport_weight": 0, "balance_map": True},
        {"kl_weight": 0},
        {"metric": "cosine"},
    ],
)
def test_variants_map_digits_well(options, digits):
    x, labels = (part[: 400 if "kl_weight" in options else None] for part in digits)
    quality = wm.map_quality(x, wm.WMap(**options).fit_transform(x), labels)
    assert quality.accuracy > 0.96
    assert quality.trustworthiness > 0.97


def test_the_flow_helps_on_real_images(real_data):
    data = np.load(real_data / "maps" / "caltech101_hog.npz")
    x, labels = data["X"], data["y"]
    flow, plain = (wm.map_quality(x, m().fit_transform(x), labels) for m in (wm.WMap, wm.TSNE))
    assert flow.accuracy > plain.accuracy + 0.03


@pytest.mark.parametrize("options", [{"ground": "manifold"}, {"balance_map": "no"}])
def test_bad_options_are_named(options):
    with pytest.raises(wm.InputError, match=next(iter(options))):
        wm.WMap(**options).fit(np.eye(5))
