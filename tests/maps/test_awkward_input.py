import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import wassermap as wm

RNG = np.random.default_rng(0)


def farthest_over_typical(y):
    radii = np.linalg.norm(y - np.median(y, axis=0), axis=1)
    return radii.max() / np.median(radii)


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (10, 50), (68, 5000), (257, 1), (300, 2)])
@pytest.mark.parametrize("dims", [2, 6])
def test_small_and_wide_data(method, shape, dims):
    x = np.random.default_rng(0).normal(size=shape)
    y = method(dims).fit_transform(x)
    assert y.shape == (len(x), dims)
    assert np.isfinite(y).all()
    assert len(np.unique(y, axis=0)) == len(x)


def test_few_wide_samples_keep_their_groups(method):
    labels = np.arange(68) % 4
    x = RNG.normal(size=(4, 5000))[labels] / 2 + RNG.normal(size=(68, 5000))
    assert wm.map_quality(x, method().fit_transform(x), labels).accuracy == 1


@pytest.mark.parametrize("n", [1, 50])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_all_rows_equal(method, n, metric):
    fitted = method(metric=metric).fit(np.full((n, 4), 0.1))
    np.testing.assert_array_equal(fitted.embedding_, np.zeros((n, 2)))
    np.testing.assert_array_equal(fitted.transform([[1, 2, 3, 4]]), [[0, 0]])


def test_all_rows_equally_far(method):
    y = method().fit_transform(np.eye(400))
    assert np.isfinite(y).all()


def test_a_constant_column_changes_nothing(method, digits):
    x = digits[0][:200]
    with_it = np.column_stack([x, np.full(200, 1e15)])
    np.testing.assert_array_equal(method().fit_transform(with_it), method().fit_transform(x))


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_repeated_row_has_one_position(method, metric, digits):
    x = np.vstack([digits[0][:500], np.tile(digits[0][7], (100, 1))])
    y = method(metric=metric).fit_transform(x if metric == "euclidean" else cdist(x, x))
    assert (y[500:] == y[7]).all()
    assert wm.map_quality(x[:500], y[:500]).trustworthiness > 0.985


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-12, 0), (1e12, 0), (1e-200, 0), (1e200, 0), (1, 1e6), (1e-3, 1e6)]
)
def test_units_and_offsets_do_not_matter(method, scale, offset, digits):
    x = digits[0][:600]
    plain, changed = (wm.map_quality(x, method().fit_transform(z)) for z in (x, x * scale + offset))
    assert changed.recall == pytest.approx(plain.recall, abs=0.015)
    assert changed.trustworthiness == pytest.approx(plain.trustworthiness, abs=0.003)


@pytest.mark.parametrize("wild", [1e3, 1e9, 1e100])
@pytest.mark.parametrize("form", ["few", "dense", "sparse", "precomputed"])
def test_a_wild_outlier_does_not_fly_off(method, wild, form, digits):
    x = digits[0][: 100 if form == "few" else 900].copy()
    plain = wm.map_quality(x[1:], method().fit_transform(x[1:]))
    x[0] *= wild
    if form == "precomputed":
        y = method(metric=form).fit_transform(cdist(x, x))
    else:
        padded = sparse.hstack([sparse.csr_array(x), sparse.csr_array((len(x), 9000))])
        y = method().fit_transform(padded if form == "sparse" else x)
    assert farthest_over_typical(y) < 4
    quality = wm.map_quality(x[1:], y[1:])
    assert quality.recall > 0.96 * plain.recall
    assert quality.distance_correlation > plain.distance_correlation - 0.12


@pytest.mark.parametrize("gap", [10, 1e4])
def test_separate_clusters_stay_whole_and_apart(method, gap):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(6), [700, 400, 300, 100, 70, 70])
    x = gap * rng.normal(size=(6, 8))[labels] + rng.normal(size=(len(labels), 8))
    quality = wm.map_quality(x, method().fit_transform(x), labels)
    assert quality.accuracy == 1
    assert quality.continuity > 0.94


def test_the_pure_loss_on_awkward_input(digits):
    x = digits[0][:150].copy()
    x[0] *= 1e9
    y = wm.WtSNE(kl_weight=0).fit_transform(x)
    assert farthest_over_typical(y) < 4
    assert wm.map_quality(x[1:], y[1:]).trustworthiness > 0.95
    for n in 2, 3:
        assert np.isfinite(wm.WtSNE(kl_weight=0).fit_transform(x[1 : 1 + n])).all()


@pytest.mark.parametrize("weight", [3, 20])
def test_a_heavy_transport_weight_throws_no_point_out(weight, clusters):
    y = wm.WtSNE(transport_weight=weight).fit_transform(clusters(10_000)[0])
    assert farthest_over_typical(y) < 3


def with_cell(value):
    frame = pd.DataFrame(RNG.normal(size=(5, 3)), list("abcde"), ["x", "y", "z"])
    frame = frame.astype(object) if not isinstance(value, float) else frame
    frame.loc["d", "y"] = value
    return frame


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (with_cell(np.nan), "NaN at row 'd', column 'y'"),
        (with_cell(np.nan).astype("Float64"), "NaN at row 'd', column 'y'"),
        (with_cell(-np.inf).to_numpy(), "infinity at row 3, column 1"),
        (sparse.csc_array(with_cell(np.nan).to_numpy()), "NaN at row 3, column 1"),
        (with_cell("n.d."), "'n.d.', which is not a number, at row 'd', column 'y'"),
        (with_cell("n.d.").to_numpy(), "'n.d.', which is not a number, at row 3, column 1"),
        (with_cell("n.d.").to_numpy().tolist(), "'n.d.', .* row 3, column 1"),
        (with_cell(None), "row 'd', column 'y'"),
        (with_cell(1.0).assign(day=pd.Timestamp("2020-01-01")), "row 'a', column 'day'"),
        (np.empty((0, 3)), "0 sample"),
        (np.empty((3, 0)), "0 feature"),
        (pd.DataFrame(), "X "),
        (np.ones(5), "2D array"),
    ],
)
def test_bad_data_is_named(x, message):
    with pytest.raises(wm.InputError, match=message):
        wm.WtSNE().fit(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 17}, "n_components must be a whole number from 1 to 16"),
        ({"n_components": 2.5}, "n_components"),
        ({"perplexity": 0}, "perplexity"),
        ({"perplexity": np.nan}, "perplexity"),
        ({"kl_weight": -1}, "kl_weight"),
        ({"transport_weight": np.inf}, "transport_weight"),
        ({"kl_weight": 0, "transport_weight": 0}, "both 0"),
        ({"kl_weight": 0}, "at most 2,000 distinct samples"),
        ({"metric": "manhatan"}, "metric must be one of"),
        ({"metric": "precomputed"}, "square"),
        ({"init": "spectral"}, r"shape \(2001, 2\)"),
        ({"init": np.full((2001, 2), np.nan)}, "init holds NaN"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": -1}, "random_state"),
        ({"callback": 3}, "callback"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.WtSNE(**options).fit(RNG.normal(size=(2001, 3)))


def test_too_many_links_are_refused():
    with pytest.raises(wm.InputError, match="Lower the perplexity"):
        wm.TSNE(perplexity=1e6).fit(RNG.normal(size=(40_000, 2)))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[1, 0.5], [0.5, 1]], "similarities"),
        ([[0, 1, 2], [1, 0, -1], [2, -1, 0]], "row 1, column 2"),
        ([[0, 1, 2], [0, 0, 1], [0, 0, 0]], "symmetric"),
    ],
)
def test_bad_distance_tables_are_named(table, message):
    with pytest.raises(wm.InputError, match=message):
        wm.WtSNE(metric="precomputed").fit(table)


def test_zeros_in_a_table_do_not_make_samples_equal(method, digits):
    x = np.vstack([digits[0][:300], digits[0][:2]])
    table = cdist(x, x)
    chain = np.arange(2, 60)
    table[chain, chain + 1] = table[chain + 1, chain] = 0
    fitted = method(metric="precomputed").fit(table)
    y = fitted.embedding_
    assert len(np.unique(y, axis=0)) == 300
    assert (y[300:] == y[:2]).all()
    assert wm.map_quality(x[:300], y[:300]).trustworthiness > 0.9
    np.testing.assert_array_equal(fitted.transform(table), y)


def test_distances_that_were_rounded_to_zero_are_mapped():
    x = np.random.default_rng(0).random((400, 2))
    table = np.floor(10 * cdist(x, x))
    y = wm.WtSNE(metric="precomputed").fit_transform(table)
    assert len(np.unique(y, axis=0)) == len(np.unique(table, axis=0))
    assert wm.map_quality(x, y).trustworthiness > 0.95


@pytest.mark.parametrize("kind", ["far pairs", "random pairs"])
def test_zeros_for_unknown_distances_are_refused(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 5))
    table = cdist(x, x)
    is_unknown = table > 1.5 if kind == "far pairs" else rng.random(table.shape) < 0.05
    table[is_unknown | is_unknown.T] = 0
    with pytest.raises(wm.InputError, match="zero stands for unknown"):
        wm.WtSNE(metric="precomputed").fit(table)
