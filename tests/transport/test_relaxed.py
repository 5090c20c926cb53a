"""Unbalanced and partial transport, against closed forms, POT, and their limits."""

import numpy as np
import ot
import pytest
import soak
from scipy import sparse
from scipy.special import kl_div, xlogy

import wassermap as wm

pytestmark = pytest.mark.filterwarnings("ignore:If reg_type")


@pytest.fixture(params=[(23, 31), (520, 530)], ids=["small", "large"])
def shape(request):
    return request.param


@pytest.fixture
def unequal(clouds):
    cost, a, b = clouds
    return cost, 3 * a, 2 * b


@pytest.mark.parametrize("is_structured", [False, True])
def test_random_problems_prove_themselves(is_structured):
    for seed in range(700):
        soak.check(seed, is_structured=is_structured, is_relaxed=True)


@pytest.mark.parametrize("rho", [0.02, 1.0, (0.1, 5.0), (np.inf, 0.3), (0.3, np.inf)])
def test_entropic_unbalanced_is_pots(unequal, rho):
    cost, a, b = unequal
    result = wm.solve(cost, a, b, reg=0.02, unbalanced=rho, tol=1e-10)
    theirs = ot.unbalanced.sinkhorn_unbalanced(
        a, b, cost, 0.02, rho, reg_type="entropy", stopThr=1e-13, numItermax=10**5
    )
    np.testing.assert_allclose(result.plan, theirs, rtol=1e-7, atol=1e-13)
    f, g = result.potentials
    np.testing.assert_allclose(result.plan, np.exp((f[:, None] + g - cost) / 0.02), rtol=1e-9)
    sides = zip(np.broadcast_to(rho, 2), (theirs.sum(1), theirs.sum(0)), (a, b), strict=True)
    penalties = sum(own * kl_div(sums, given).sum() for own, sums, given in sides if own < np.inf)
    entropy = (xlogy(theirs, theirs) - theirs).sum()
    assert result.cost == pytest.approx((theirs * cost).sum())
    assert result.objective == pytest.approx(result.cost + 0.02 * entropy + penalties)


def test_exact_unbalanced_is_where_pots_iteration_tends():
    rng = np.random.default_rng(0)
    cost, a, b = rng.random((6, 8)), rng.random(6), rng.random(8)
    theirs = ot.unbalanced.mm_unbalanced(a, b, cost, 0.3, numItermax=10**5, stopThr=1e-14)
    np.testing.assert_allclose(wm.solve(cost, a, b, unbalanced=0.3).plan, theirs, atol=1e-8)


@pytest.mark.parametrize("reg", [0, 0.5])
def test_two_points_have_a_closed_form(reg):
    result = wm.solve_sample([[0.0]], [[2.0]], [3], [5], unbalanced=(1, 4), reg=reg)
    mass = np.exp((np.log(3) + 4 * np.log(5) - 4) / (5 + reg))
    assert result.plan[0, 0] == pytest.approx(mass)
    assert result.objective == pytest.approx(3 + 4 * 5 - (5 + reg) * mass)


@pytest.mark.parametrize("mass", [0.01, 1.3, 2])
def test_partial_is_pots(unequal, mass):
    cost, a, b = unequal
    exact = wm.solve(cost, a, b, mass=mass)
    wanted = min(mass, b.sum())
    assert exact.cost == pytest.approx(ot.partial.partial_wasserstein2(a, b, cost, wanted))
    assert exact.sparse_plan.sum() == pytest.approx(mass)
    if len(a) < 100:
        theirs = ot.partial.entropic_partial_wasserstein(a, b, cost, 0.05, wanted, numItermax=3000)
        ours = wm.solve(cost, a, b, mass=mass, reg=0.05, tol=1e-10)
        np.testing.assert_allclose(ours.plan, theirs, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("reg", [0, 0.01])
@pytest.mark.parametrize("option", [{"unbalanced": 1e13}, {"unbalanced": np.inf}, {"mass": 1}])
def test_the_limits_are_the_balanced_problem(clouds, reg, option):
    balanced, result = wm.solve(*clouds, reg=reg), wm.solve(*clouds, reg=reg, **option)
    assert np.abs(result.plan - balanced.plan).sum() < 1e-5
    linear = reg * ("unbalanced" in option)
    assert result.objective + linear == pytest.approx(balanced.objective, abs=1e-6)


@pytest.mark.parametrize("reg", [0, 1e-7])
def test_at_a_small_rho_or_no_mass_nothing_moves(unequal, reg):
    cost, a, b = unequal
    result = wm.solve(cost + 1, a, b, reg=reg, unbalanced=1e-6)
    assert not result.plan.any()
    assert result.objective == pytest.approx(5e-6)
    result = wm.solve(cost, a, b, reg=reg, mass=0)
    assert (result.cost, result.objective, result.plan.any()) == (0, 0, False)


@pytest.mark.parametrize("reg", [0, 0.05])
@pytest.mark.parametrize("option", [{"unbalanced": 1.0}, {"mass": 0.9}])
@pytest.mark.parametrize("n", [60, 7000])
def test_outliers_are_left_alone(n, option, reg):
    x, y = np.random.default_rng(0).normal(size=(2, n, 2))
    x[: n // 20] += 1000
    y[: n // 20] -= 1000
    plan = wm.solve_sample(x, y, reg=reg, **option).plan
    for sums in plan @ np.ones(n), plan.T @ np.ones(n):
        assert sums[: n // 20].sum() < 1e-12
        assert sums.sum() > 0.7


@pytest.mark.parametrize("reg", [0, 0.3])
def test_grids_are_their_clouds(reg):
    A, B = np.random.default_rng(0).random((2, 2, 24, 25)) ** 4
    points = np.indices((24, 25)).reshape(2, -1).T
    on_grid = wm.solve_grid(A, 2 * B, ndim=2, reg=reg, unbalanced=5)
    weights = A.reshape(2, -1), 2 * B.reshape(2, -1)
    dense = wm.solve(ot.dist(points, points), *weights, reg=reg, unbalanced=5)
    np.testing.assert_allclose(on_grid.objective, dense.objective, rtol=1e-9)
    np.testing.assert_allclose(on_grid.plan.sum(-1), dense.plan.sum(-1), atol=1e-4)


@pytest.mark.parametrize("reg", [0, 0.05])
def test_a_batch_of_masses_in_float32(unequal, reg):
    cost, a, b = unequal
    masses = np.array([[0.5], [1.5]])
    result = wm.solve(cost.astype(np.float32), np.stack([a, a, 2 * a]), b, mass=masses, reg=reg)
    assert (result.cost.shape, result.plan.dtype) == ((2, 3), np.float32)
    alone = wm.solve(cost, 2 * a, b, mass=1.5, reg=reg)
    assert result.cost[1, 2] == pytest.approx(alone.cost, rel=1e-3)


@pytest.mark.parametrize("reg", [0, 0.1])
@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_a_bin_without_a_partner_keeps_its_mass(reg, form):
    cost = form(np.array([[1.0, np.inf], [np.inf, np.inf]]))
    result = wm.solve(cost, [1, 2], [1, 4], unbalanced=3, reg=reg)
    mass = np.exp(-1 / (6 + reg))
    assert result.objective == pytest.approx(3 * 8 - (6 + reg) * mass)
    with pytest.raises(wm.InputError, match="every pair of row 1"):
        wm.solve(cost, [1, 2], [1, 4], unbalanced=(np.inf, 3), reg=reg)
    with pytest.raises(wm.InputError, match=r"can carry only 0\.5 of the mass"):
        wm.solve(cost, [1, 2], [1, 4], mass=2, reg=reg)


@pytest.mark.parametrize("reg", [0, 1e-3])
@pytest.mark.parametrize("option", [{"unbalanced": 1.0}, {"mass": 1.5}])
def test_stopping_early_is_not_silent(unequal, option, reg):
    with pytest.warns(wm.ConvergenceWarning):
        assert not wm.solve(*unequal, reg=reg, max_iter=3, **option).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "unbalanced= .* mass="),
        ({"unbalanced": np.inf}, "equal masses"),
        ({"unbalanced": 0}, "unbalanced must be a number"),
        ({"unbalanced": True}, "unbalanced must be a number"),
        ({"unbalanced": (1, 2, 3)}, "not 3 values"),
        ({"unbalanced": 1, "mass": 1}, "not both"),
        ({"mass": 2.5}, "a sums to 2 and b to 3"),
        ({"mass": np.nan}, "mass must be a number"),
        ({"mass": [1, 1, 1]}, "do not broadcast"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.solve(np.ones((2, 2, 3)), [1, 1], [1, 1, 1], **options)
