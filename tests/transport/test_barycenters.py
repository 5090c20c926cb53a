"""Barycentres, against closed forms and POT."""

import numpy as np
import ot
import pytest
from family_problems import bumps, shapes
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

import wassermap as wm

BINS = np.arange(100.0)
SQUARES = np.square(BINS[:, None] - BINS)


def gaussian(mean, width, bins=BINS):
    heights = np.exp(-0.5 * ((bins - mean) / width) ** 2)
    return heights / heights.sum()


def distance(first, second):
    return np.abs(first - second).sum()


@pytest.mark.parametrize(("reg", "error"), [(None, 1e-3), (10, 3e-3), (0, 0.3)])
@pytest.mark.parametrize(
    "support", [{}, {"cost": SQUARES}, {"positions": BINS}, {"shape": (1, 100)}]
)
def test_gaussians_on_a_line(support, reg, error):
    found = wm.barycenter([gaussian(25, 4), gaussian(70, 4)], weights=[1, 2], reg=reg, **support)
    assert distance(found, gaussian(55, 4)) < error


def test_widths_are_averaged_and_the_plain_barycentre_is_wider():
    H = [gaussian(30, 3), gaussian(60, 7)]
    # Janati, Cuturi and Gramfort (2020), theorem 3. The width tends to 5 as reg vanishes.
    width = brentq(lambda s: np.hypot(2, [6 * s, 14 * s]).mean() - np.hypot(2, 2 * s**2), 3, 7)
    assert wm.barycenter(H, reg=4) @ (BINS - 45) ** 2 == pytest.approx(width**2, rel=1e-4)
    same = [gaussian(30, 4), gaussian(60, 4)]
    plain = wm.barycenter(same, reg=18, debiased=False)
    assert distance(plain, gaussian(45, (16 + 18 / 2) ** 0.5)) < 1e-5


@pytest.mark.parametrize("reg", [None, 0, 50])
def test_copies_give_it_back(reg):
    rough = np.random.default_rng(0).dirichlet(np.full(100, 0.3))
    assert distance(wm.barycenter([5 * rough] * 3, reg=reg), 5 * rough) < 1e-12


def test_shifted_rough_copies_give_the_middle_one():
    rough = np.pad(np.random.default_rng(0).dirichlet(np.ones(36)).reshape(6, 6), 8)
    H = [np.roll(rough, (shift, -shift), (0, 1)) for shift in (-3, 3)]
    found = wm.barycenter(H, shape=rough.shape, tol=1e-6, full_output=True)
    assert found.converged
    assert found.error <= 1e-6
    assert distance(found.barycenter, rough) < 1e-3


@pytest.mark.parametrize("debiased", [False, True])
def test_any_cost_gives_pots(debiased):
    rng = np.random.default_rng(0)
    points, H, weights = (
        rng.random((30, 5)),
        rng.dirichlet(np.ones(30), 4),
        rng.dirichlet(np.ones(4)),
    )
    cost = cdist(points, points)
    theirs = (ot.bregman.barycenter_debiased if debiased else ot.barycenter)(
        H.T, cost, 0.2, weights, "sinkhorn_log", stopThr=1e-14
    )
    ours = wm.barycenter(H, cost=cost, weights=weights, reg=0.2, debiased=debiased, tol=1e-10)
    assert distance(ours, theirs) < 1e-8


def test_images_give_pots():
    H = shapes(24)
    theirs = ot.bregman.convolutional_barycenter2d(H, 0.01, stopThr=1e-12)
    ours = wm.barycenter(H, shape=(24, 24), spacing=1 / 23, reg=0.01, debiased=False)
    assert distance(ours, theirs) < 1e-5


def test_a_wide_blur_ends_before_it_makes_spikes():
    H = shapes(48)
    sharp, wide = (
        wm.barycenter(H, shape=(48, 48), reg=reg, full_output=True) for reg in (None, 10)
    )
    assert wide.converged
    assert sharp.error <= 1e-4 < wide.error <= 0.01
    assert wide.barycenter.max() < 1.5 * sharp.barycenter.max()


def test_many_scattered_bins_take_the_trees(as_if_large):
    positions = np.sort(np.random.default_rng(0).uniform(0, 100, 300))
    H = [gaussian(mean, 4, positions) for mean in (30, 60)]
    dense = wm.barycenter(H, cost=np.square(positions[:, None] - positions), reg=2, debiased=False)
    assert distance(wm.barycenter(H, positions=positions, reg=2, debiased=False), dense) < 1e-5


@pytest.mark.parametrize(("n", "dims"), [(12, 1), (12, 2), (60, 1), (60, 2)])
def test_exact_barycentres_pay_what_pots_programme_does(n, dims):
    rng = np.random.default_rng(n)
    points, weights = rng.random((n, dims)), rng.dirichlet(np.ones(3))
    H = rng.random((3, n)) * (rng.random((3, n)) < 0.8)
    H /= H.sum(1, keepdims=True)
    cost = ot.dist(points, points)
    theirs = np.maximum(ot.lp.barycenter(H.T, cost, weights), 0)
    ours = wm.barycenter(H, positions=points, weights=weights, reg=0)
    paid = [weights @ wm.solve(cost, H, own).cost for own in (ours, theirs)]
    assert paid[0] == pytest.approx(paid[1], rel=1e-7)


def test_random_histograms_converge():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        count, n = rng.integers(1, 6), rng.choice([1, 2, 7, 40, 150])
        H = bumps(rng, count, n) if seed % 2 else rng.dirichlet(np.full(n, 0.1), count)
        weights = rng.random(count) ** 6
        reg = rng.choice([None, 0.05, 30.0])
        found = wm.barycenter(H, weights=weights, reg=reg, debiased=seed % 3, full_output=True)
        assert found.barycenter.sum() == pytest.approx(1)
        assert found.barycenter.min() >= 0
        if reg != 30:  # the mean is the mean of the means, but for the bins' width
            mean = np.average(H @ np.arange(n), weights=weights)
            assert found.barycenter @ np.arange(n) == pytest.approx(mean, abs=0.6)


def test_a_batch_of_weights_in_float32():
    H = np.array([gaussian(25, 4), gaussian(75, 4)], np.float32)
    found = wm.barycenter(H, weights=[[1, 0], [1, 1], [1, 4]], full_output=True)
    assert (found.barycenter.dtype, found.error.shape) == (np.float32, (3,))
    np.testing.assert_allclose(found.barycenter @ BINS, [25, 50, 65], atol=0.02)


@pytest.mark.parametrize(
    ("H", "options", "message"),
    [
        ([1, 2], {}, r"shape \(\.\.\., k, n\)"),
        ([[1, 2], [2, 2]], {}, r"H\[0\] sums to 3 and H\[1\] to 4"),
        ([[1, 2], [4, -1]], {}, r"H\[1, 1\] is -1"),
        ([[1, 2]], {"weights": [1, 1]}, "one per histogram"),
        ([[1, 2]], {"shape": (2, 2)}, "do not fill"),
        ([[1, 2]], {"cost": [[0, 1], [2, 0]]}, "symmetric"),
        ([[1, 2]], {"cost": [[1, 0], [0, 1]]}, "staying in a bin"),
        ([[1, 2]], {"cost": [[0, np.inf], [1, 0]]}, r"cost\[0, 1\] is inf"),
        ([[1, 2]], {"positions": [1, 2, 3]}, "a row for each bin"),
        ([[1, 2]], {"positions": [1, 2], "shape": (2,)}, "only one of"),
        (np.ones((2, 10_000)), {"shape": (100, 100), "reg": 0}, "limited to 4,096 bins"),
    ],
)
def test_refusals(H, options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.barycenter(H, **options)


def test_stopping_early_is_not_silent():
    with pytest.warns(wm.ConvergenceWarning):
        assert not wm.barycenter(shapes(16), shape=(16, 16), max_iter=3, full_output=True).converged
    with pytest.warns(wm.ConvergenceWarning):
        wm.barycenter_sample(np.random.default_rng(0).random((3, 20, 2)), max_iter=1)


@pytest.mark.parametrize("reg", [0, 0.1])
def test_moved_copies_of_a_cloud(reg):
    cloud = np.random.default_rng(0).normal(size=(40, 2))
    found = wm.barycenter_sample([cloud + 1e6, cloud[::-1] - 3e6], weights=[3, 1], reg=reg)
    assert wm.solve_sample(found, cloud).cost < 1e-6


def test_clouds_on_a_line_average_their_quantiles():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    found = wm.barycenter_sample([x, np.repeat(y, 2)], size=30)
    np.testing.assert_allclose(np.sort(found), (np.sort(x) + np.sort(y)) / 2)


def test_gaussian_clouds_have_the_mean_of_their_widths():
    rng = np.random.default_rng(0)
    given = [rng.normal(size=(n, 2)) * width for n, width in ((900, [1, 3]), (700, [3, 1]))]
    widths = {
        (reg, debiased): wm.barycenter_sample(given, size=200, reg=reg, debiased=debiased).std(0)
        for reg, debiased in ((0, True), (4, True), (4, False))
    }
    np.testing.assert_allclose([widths[0, True], widths[4, True]], 2, rtol=0.06)
    assert widths[4, False].max() < 0.9 * widths[4, True].min()


def test_clouds_end_where_pots_do():
    rng = np.random.default_rng(0)
    given = [rng.normal(size=(n, 3)) for n in (30, 40, 25)]
    masses = [rng.dirichlet(np.ones(len(own))) for own in given]
    init = rng.normal(size=(20, 3))
    theirs = ot.lp.free_support_barycenter(given, masses, init, stopThr=1e-20)
    np.testing.assert_allclose(
        wm.barycenter_sample(given, masses=masses, init=init, tol=1e-9), theirs
    )


def test_a_batch_of_clouds_in_float32():
    x, y = np.random.default_rng(0).random((2, 3, 10, 2), np.float32)
    found = wm.barycenter_sample([x, y[0]], size=25)
    assert (found.shape, found.dtype) == ((3, 25, 2), np.float32)
    np.testing.assert_array_equal(found[2], wm.barycenter_sample([x[2], y[0]], size=25))


@pytest.mark.parametrize(
    ("clouds", "options", "message"),
    [
        ([], {}, "one at least"),
        ([np.ones((3, 2)), np.ones((3, 1))], {}, "equally many coordinates"),
        ([[[np.nan]]], {}, r"clouds\[0\]\[0, 0\] is nan"),
        ([np.ones((3, 2))], {"size": 0}, "size must be"),
        ([np.ones((3, 2))], {"masses": [[1, 1]]}, "one per point"),
        ([np.ones((3, 2))], {"init": np.ones((2, 2)), "size": 3}, "init has 2"),
    ],
)
def test_refusals_of_clouds(clouds, options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.barycenter_sample(clouds, **options)
