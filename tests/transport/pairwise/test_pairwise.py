import joblib
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import wasserstein_distance

import wassermap as wm
from wassermap.transport.pairwise.job import Job

GRID = np.indices((4, 4)).reshape(2, -1).T


def histograms(n, bins, filled=0.6, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.random((n, bins)) * (rng.random((n, bins)) < filled)
    rows[np.arange(n), rng.integers(0, bins, n)] = 1
    return rows * rng.uniform(0.1, 10, (n, 1))


def least_cost(a, b, cost):
    n, m = cost.shape
    sums = sparse.vstack(
        [sparse.kron(sparse.eye(n), np.ones(m)), sparse.kron(np.ones(n), sparse.eye(m))]
    )
    allowed = np.isfinite(cost).ravel()
    marginals = np.r_[a / a.sum(), b / b.sum()]
    found = linprog(cost.ravel()[allowed], A_eq=sums.tocsc()[:, allowed], b_eq=marginals)
    return found.fun if found.success else np.inf


def by_linprog(H, G, cost):
    return np.array([[least_cost(a, b, cost) for b in G] for a in H])


@pytest.mark.parametrize("bins, filled", [(37, 0.6), (900, 0.003)])
def test_on_a_line_it_is_scipys_distance(bins, filled):
    H = histograms(21, bins, filled)
    x = np.random.default_rng(1).integers(-300, 300, bins) / 7  # in no order, and with ties
    expected = np.array([[wasserstein_distance(x, x, a, b) for b in H] for a in H])
    np.testing.assert_allclose(wm.pairwise_wasserstein(H, positions=x), expected, atol=1e-11)
    found = wm.pairwise_wasserstein(sparse.coo_matrix(H[:5]), H[2:], positions=x)
    np.testing.assert_allclose(found, expected[:5, 2:], atol=1e-11)


@pytest.mark.parametrize("p", [1, 2, 3.5, np.inf])
def test_a_shift_along_a_line_is_its_own_distance(p):
    shifts = np.array([0, 3, 4, 11])
    H = [np.roll(np.r_[1, 5, 2, 0, 3, np.zeros(12)], shift) for shift in shifts]
    np.testing.assert_allclose(wm.pairwise_wasserstein(H, p=p), abs(shifts - shifts[:, None]))


@pytest.mark.parametrize("p", [1, 2, 3])
def test_positions_images_and_their_cost_agree_with_linprog(p):
    H, cost = histograms(5, 16), cdist(GRID, GRID)
    expected = by_linprog(H, H, cost**p)
    for found in (
        wm.pairwise_wasserstein(H, positions=GRID, p=p),
        wm.pairwise_wasserstein(H.reshape(5, 4, 4), p=p),
        wm.pairwise_wasserstein(sparse.csr_array(H), cost=cost, p=p),
    ):
        np.testing.assert_allclose(found**p, expected, atol=1e-9)
        assert (found == found.T).all() and not found.diagonal().any()


@pytest.mark.parametrize("p", [1, 2, 16])
def test_a_shifted_image_is_at_its_shift_whatever_its_brightness(p):
    image = np.pad(histograms(9, 9), 3)
    others = [0.3 * image, 0.7 * np.roll(image, 2, axis=1)]
    np.testing.assert_allclose(wm.pairwise_wasserstein([image], others, p=p), [[0, 2]], rtol=1e-9)


@pytest.mark.parametrize("kind", ["shortcuts", "one way", "negative", "forbidden", "huge"])
def test_costs_that_are_no_metric(kind):
    rng = np.random.default_rng(2)
    H, cost = histograms(6, 9, 0.5), rng.random((9, 9)) * (1 - np.eye(9))
    far = rng.random((9, 9)) < 0.35
    cost = {
        "shortcuts": cost + cost.T,
        "one way": np.maximum(np.arange(9.0) - np.arange(9)[:, None], 0),
        "negative": cost - 0.5,
        "forbidden": np.where(far, np.inf, cost),
        "huge": np.where(far, np.inf, cost),
    }[kind]
    expected = by_linprog(H, H, cost)
    assert np.isinf(expected).any() == np.isinf(cost).any()
    found = wm.pairwise_wasserstein(H, cost=np.minimum(cost, 1e32) if kind == "huge" else cost)
    np.testing.assert_allclose(np.where(found > 1e20, np.inf, found), expected, atol=1e-9)
    if kind == "forbidden":
        blurred = wm.pairwise_wasserstein(H, cost=cost, reg=0.1)
        assert (np.isinf(blurred) == np.isinf(expected)).all()


def test_two_sets_may_have_different_bins():
    H, G, cost = histograms(3, 50), histograms(2, 70, seed=1), histograms(50, 70, 1)
    found = wm.pairwise_wasserstein(H, G, cost=cost)
    np.testing.assert_allclose(found, by_linprog(H, G, cost), atol=1e-9)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("bins", [150, 900])
def test_a_slanted_line_in_the_plane_gives_the_closed_form(bins, p):
    H, x = histograms(3, bins, 0.95), np.random.default_rng(3).normal(size=bins)
    expected = wm.wasserstein_1d(x, x, (H / H.sum(axis=1)[:, None])[:, None], None, p=p)
    for given in {"positions": x[:, None] * [0.6, 0.8]}, {"cost": abs(x - x[:, None])}:
        found = wm.pairwise_wasserstein(H, np.ones((1, bins)), p=p, **given)
        np.testing.assert_allclose(found, expected, atol=1e-11)


def test_entropic_distances_are_those_of_plain_sinkhorn():
    H, cost, reg = histograms(4, 16), cdist(GRID, GRID) ** 2, 0.7
    found = wm.pairwise_wasserstein(H, positions=GRID, p=2, reg=reg)
    for i, j in np.ndindex(4, 4):
        a, b = (row[row > 0] / row.sum() for row in H[[i, j]])
        own, v = cost[H[i] > 0][:, H[j] > 0], 0
        for _ in range(250):
            u = np.log(a)[:, None] - logsumexp(v - own / reg, axis=1, keepdims=True)
            v = np.log(b) - logsumexp(u - own / reg, axis=0)
        assert found[i, j] ** 2 == pytest.approx((np.exp(u + v - own / reg) * own).sum(), rel=1e-4)


@pytest.mark.parametrize(
    "shape, options",
    [((700, 300), {}), ((90, 60), {"p": 2}), ((40, 6, 6), {}), ((24, 5, 5), {"reg": 1})],
)
def test_blocks_and_threads_leave_no_trace(shape, options):
    H = histograms(shape[0], np.prod(shape[1:])).reshape(shape)
    assert Job.of(H, **options).block_count > 1
    whole = wm.pairwise_wasserstein(H, **options)
    with joblib.parallel_config(backend="sequential"):
        assert (wm.pairwise_wasserstein(H, **options) == whole).all()
    assert (wm.pairwise_wasserstein(H, n_jobs=3, **options) == whole).all()
    assert (wm.pairwise_wasserstein(H[3:9], H[9:], **options) == whole[3:9, 9:]).all()


def test_no_rows_give_an_empty_matrix_and_the_input_stays():
    H = histograms(3, 16)
    before, held = H.copy(), sparse.csr_array(H)
    for options in {}, {"p": 2}, {"positions": GRID}:
        assert wm.pairwise_wasserstein(H[:0], H, **options).shape == (0, 3)
        assert wm.pairwise_wasserstein(held, H[:0], **options).shape == (3, 0)
    assert (before == H).all() and (before == held.toarray()).all()


def spoiled(row, value):
    H = np.ones((4, 16))
    H[row, slice(None) if value == 0 else 5] = value
    return H


@pytest.mark.parametrize("ground", [{}, {"positions": GRID}])
@pytest.mark.parametrize(
    "arguments, message",
    [
        ([spoiled(2, -1)], r"row 2 of H .* -1 in bin 5"),
        ([spoiled(1, np.nan)], r"row 1 of H .* nan in bin 5"),
        ([spoiled(3, 0)], r"row 3 of H .* sums to 0"),
        ([spoiled(0, 1), sparse.csr_array(spoiled(1, 0))], r"row 1 of G .* sums to 0"),
        ([np.ones(16)], "one histogram a row"),
        ([np.ones((2, 16)), np.ones((2, 15))], "the same bins"),
    ],
)
def test_bad_rows_are_named(arguments, message, ground):
    with pytest.raises(wm.InputError, match=message):
        wm.pairwise_wasserstein(*arguments, **ground)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"cost": np.eye(16), "positions": GRID}, "not both"),
        ({"cost": np.eye(15)}, r"shape \(16, 16\)"),
        ({"cost": -np.eye(16), "p": 2}, r"cost\[0, 0\] is -1"),
        ({"positions": GRID[1:]}, "one per bin"),
        ({"positions": np.r_[np.ones(15), np.nan]}, r"positions\[15\] is nan"),
        ({"positions": GRID, "p": np.inf}, "at most 16"),
        ({"positions": GRID * 1e200}, "another unit"),
        ({"p": 0.5}, "p must be"),
        ({"reg": -1}, "reg must be"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.pairwise_wasserstein(np.ones((3, 16)), **options)


def test_what_is_too_large_for_memory_is_refused():
    with pytest.raises(wm.InputError, match="10,201 do in row 0"):
        wm.pairwise_wasserstein(np.ones((2, 101, 101)), p=3)
    with pytest.raises(wm.InputError, match="wassermap distances"):
        wm.pairwise_wasserstein(np.ones((60_000, 2)))
