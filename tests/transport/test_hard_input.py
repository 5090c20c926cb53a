"""Input that breaks other solvers, and input that must be refused."""

import numpy as np
import pytest

import wassermap as wm

REGS = [0, 0.05, 1e-3]


@pytest.mark.parametrize("offset", [1, -1e4])
def test_costs_far_from_zero(clouds, offset, assert_solved):
    cost, a, b = clouds
    assert_solved(wm.solve(cost + offset, a, b, reg=1e-3), cost + offset, a, b, 1e-3)


@pytest.mark.parametrize("reg", REGS)
@pytest.mark.parametrize("kind", ["zeros", "softmax"])
def test_vanishing_weights(clouds, reg, kind, assert_solved):
    cost, a, b = clouds
    rng = np.random.default_rng(1)
    for weights in a, b:
        n = len(weights)
        weights *= (
            rng.random(n) < 0.5
            if kind == "zeros"
            else 10 ** -rng.permutation(np.linspace(0, 300, n))
        )
        weights /= weights.sum()
    result = wm.solve(cost, a, b, reg=reg)
    assert_solved(result, cost, a, b, reg)
    assert not result.plan[a == 0].any()
    assert not result.plan[:, b == 0].any()


@pytest.mark.parametrize("reg", REGS)
def test_weights_of_mixed_precision(clouds, reg):
    cost, a, b = clouds
    assert wm.solve(cost, a.astype(np.float32), b, reg=reg).cost == pytest.approx(
        wm.solve(cost, a, b, reg=reg).cost, rel=1e-4
    )


@pytest.mark.parametrize("reg", REGS)
@pytest.mark.parametrize("huge", [1e6, 1e32, 1e300, np.inf])
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_unused_huge_costs(clouds, reg, huge, share, assert_solved):
    cost, a, b = clouds
    plain = wm.solve(cost, a, b)
    cost[(np.random.default_rng(1).random(cost.shape) < share) & (plain.plan == 0)] = huge
    result = wm.solve(cost, a, b, reg=reg)
    assert_solved(result, cost, a, b, reg)
    assert reg or result.cost == pytest.approx(plain.cost, rel=1e-12)


@pytest.mark.parametrize("reg", REGS)
@pytest.mark.parametrize("huge", [1e32, np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_separate_blocks_whose_masses_agree_up_to_rounding(clouds, reg, huge, dtype):
    cost, a, b = clouds
    blocks = np.full(np.multiply(cost.shape, 2), huge)
    blocks[: len(a), : len(b)] = blocks[len(a) :, len(b) :] = cost
    both = (np.concatenate([0.3 * w, 0.7 * w]).astype(dtype) for w in (a, b))
    expected = wm.solve(cost, a, b, reg=reg).cost
    assert wm.solve(blocks, *both, reg=reg).cost == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("reg", REGS)
@pytest.mark.parametrize("huge", [1e32, np.inf])
def test_empty_bins_that_nothing_can_reach(clouds, reg, huge, assert_solved):
    cost, a, b = clouds
    cost[0], cost[:, 1], a[0], b[1] = huge, huge, 0, 0
    a, b = a / a.sum(), b / b.sum()
    result = wm.solve(cost, a, b, reg=reg)
    assert result.cost == pytest.approx(
        wm.solve(np.delete(cost[1:], 1, axis=1), a[1:], np.delete(b, 1), reg=reg).cost, rel=1e-4
    )
    assert np.isfinite(np.concatenate(result.potentials)).all()


def test_a_huge_cost_that_must_be_paid():
    assert wm.solve([[0, 1e32], [1e32, 0]], [0.75, 0.25], [0.5, 0.5]).cost == 0.25e32


@pytest.mark.parametrize("reg", [0, 1e-2, 1e-4])
@pytest.mark.parametrize("stray", [1e-2, 1e-4])
def test_a_little_mass_that_must_travel_far(shape, reg, stray, assert_solved):
    rng = np.random.default_rng(0)
    x, y = (rng.random(n) + 10 * (np.arange(n) % 2) for n in shape)
    a, b = (
        np.where(z > 5, share / np.sum(z > 5), (1 - share) / np.sum(z < 5))
        for z, share in [(x, 0.5), (y, 0.5 + stray)]
    )
    cost = (x[:, None] - y) ** 2
    assert_solved(wm.solve(cost, a, b, reg=reg), cost, a, b, reg)


@pytest.mark.parametrize("reg", [0, 0.1])
def test_a_chain_of_forced_moves(reg, assert_solved):
    cost = np.where(np.eye(40) + np.eye(40, k=1), np.random.default_rng(0).random((40, 40)), np.inf)
    a, b = np.full(40, 2.0), np.full(40, 2.0)
    a[0], b[-1] = 3, 3
    assert_solved(wm.solve(cost, a, b, reg=reg), cost, a, b, reg)


@pytest.mark.parametrize("reg", REGS)
@pytest.mark.parametrize("value", [0.0, -3.0])
def test_all_costs_equal(clouds, reg, value, assert_solved):
    cost = np.full_like(clouds[0], value)
    assert_solved(wm.solve(cost, *clouds[1:], reg=reg), cost, *clouds[1:], reg)


@pytest.mark.parametrize("reg", [0, 0.1])
@pytest.mark.parametrize("kind", ["row", "column", "blocks"])
def test_an_infeasible_item_is_named(shape, reg, kind):
    cost = np.random.default_rng(0).random((3, *shape))
    forbidden = {"row": np.s_[4], "column": np.s_[:, 4], "blocks": np.s_[3:, : shape[1] // 2]}
    cost[2][forbidden[kind]] = np.inf
    with pytest.raises(
        wm.InputError, match=r"No plan exists in batch item 2: .* that M forbids .* From rows? \d"
    ):
        wm.solve(cost, reg=reg)


@pytest.mark.parametrize("reg", [0, 0.1])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_cost_is_named(shape, reg, value):
    cost = np.ones((3, *shape))
    cost[1, -1, -1] = value
    with pytest.raises(wm.InputError, match=rf"M\[1, {shape[0] - 1}, {shape[1] - 1}\] is {value}"):
        wm.solve(cost, reg=reg)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": [[1, 1], [3, -1]]}, r"a\[1, 1\] is -1"),
        ({"b": [1, np.nan, 1]}, r"b\[1\] is nan"),
        ({"b": [np.inf, 0, 1]}, r"b\[0\] is inf"),
        ({"a": [[1, 1], [0, 0]]}, r"a\[1\] sums to 0"),
        ({"a": [[1, 2], [2, 2]], "b": [1, 1, 1]}, "batch item 1 a sums to 4 and b to 3"),
        ({"a": [0.5, 0.5], "b": [0.5, 0.25, 0.250001]}, "a sums to 1 and b to 1.000001"),
        ({"a": [1, 1, 1]}, r"a must end in 2 weights.*\(3,\)"),
        ({"a": np.ones((4, 2)), "b": np.ones((5, 3))}, r"a has \(4,\), b has \(5,\)"),
        ({"a": ["x", "y"]}, "a must be a dense array of real numbers"),
        ({"M": [1, 2]}, r"M must have the shape"),
        ({"M": [[1j]]}, "real numbers"),
        ({"M": np.ones((0, 3))}, "a source and a target"),
        ({"reg": -1}, "reg must be"),
        ({"reg": np.nan}, "reg must be"),
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(wm.InputError, match=message):
        wm.solve(**{"M": np.ones((2, 3))} | arguments)


def test_a_tight_tolerance_on_a_nearly_broken_plan_takes_few_passes():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(700, 20)), rng.normal(size=(900, 20)) + 1
    result = wm.solve_sample(x, y, None, np.arange(900) % 3 / 900, reg=0.003, tol=1e-9)
    assert result.n_iter < 30_000


def test_options_as_people_type_them(clouds):
    exact, blurred = wm.solve(*clouds).cost, wm.solve(*clouds, reg=0.25, tol=1e-8).cost
    assert wm.solve(*clouds, reg=None, max_iter=1e7).cost == exact
    assert wm.solve(*clouds, max_iter=np.inf).cost == exact
    for reg in np.array(0.25), np.float32(0.25):
        assert (
            wm.solve(*clouds, reg=reg, tol=np.array(1e-8), max_iter=np.array(1e5)).cost == blurred
        )
    rows = clouds[0][:3]
    np.testing.assert_array_equal(
        wm.pairwise_wasserstein(rows, reg=None, p=np.array(2)), wm.pairwise_wasserstein(rows, p=2)
    )
    for options in {"max_iter": 2.5}, {"reg": np.array([0.1, 0.2])}, {"reg": "0.1"}, {"reg": True}:
        with pytest.raises(wm.InputError, match=f"{next(iter(options))} must be"):
            wm.solve(*clouds, **options)


@pytest.mark.parametrize("reg", [0, 0.05])
def test_weights_that_were_once_float32(clouds, reg):
    cost, a, b = clouds
    expected = wm.solve(cost, a, b, reg=reg).cost
    summed_badly = (b * (1 + 5e-6)).astype(np.float32).astype(float)
    for rough in summed_badly, b.astype(np.float32) * np.float64(1 + 2e-7):
        assert wm.solve(cost, a, rough, reg=reg).cost == pytest.approx(expected, rel=1e-5)

    blocks = np.full(np.multiply(cost.shape, 2), np.inf)
    blocks[: len(a), : len(b)] = blocks[len(a) :, len(b) :] = cost
    both = [np.concatenate([0.3 * w, 0.7 * w]).astype(np.float32).astype(float) for w in (a, b)]
    assert wm.solve(blocks, *both, reg=reg).cost == pytest.approx(expected, rel=1e-4)
    with pytest.raises(wm.InputError, match="No plan exists"):
        wm.solve(blocks, *both, reg=0.05, tol=1e-12)


def test_counts_that_differ_by_one_in_a_million_are_unequal():
    with pytest.raises(wm.InputError, match="equal masses"):
        wm.solve(np.eye(2), [400_001.0, 600_000.0], [500_001.0, 500_001.0])


@pytest.mark.parametrize("offsets", [1e15, 1e30])
def test_rows_whose_least_costs_dwarf_their_spread(shape, offsets):
    least = offsets * np.random.default_rng(0).random((shape[0], 1))
    assert wm.solve(least + np.zeros(shape)).cost == pytest.approx(least.mean(), rel=1e-12)


@pytest.mark.parametrize("reg", [0, 0.1])
def test_the_error_counts_stranded_mass_on_both_sides(clouds, reg):
    cost, a, b = clouds
    cost[0] = np.inf
    a[0] = 2e-7
    a /= a.sum()
    result = wm.solve(cost, a, b, reg=reg)
    missing = np.abs(result.plan.sum(axis=1) - a).sum() + np.abs(result.plan.sum(axis=0) - b).sum()
    assert result.error == pytest.approx(missing, abs=1e-12)
    assert missing >= 2 * a[0] - 1e-12
