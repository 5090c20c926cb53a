import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.sparse.linalg import LinearOperator
from scipy.spatial.distance import cdist

import wassermap as wm
from wassermap.transport.costs import clouds as costs

METRICS = ["sqeuclidean", "euclidean", "cityblock", "cosine"]


def two_clouds(shape, dims=3):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(n, dims)) + at for at, n in enumerate(shape))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dims", [3, 40])
@pytest.mark.parametrize("reg", [0, 0.1])
def test_clouds_equal_their_cost_matrix(shape, metric, dims, reg, assert_solved):
    x, y = two_clouds(shape, dims)
    a, b = (np.random.default_rng(0).dirichlet(np.ones(n)) for n in shape)
    assert_solved(
        wm.solve_sample(x, y, a, b, metric=metric, reg=reg), cdist(x, y, metric), a, b, reg
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dims", [1, 40])
def test_a_cloud_is_at_zero_from_itself(shape, metric, dims):
    x, _ = two_clouds(shape, dims)
    assert wm.solve_sample(x, x, metric=metric).cost == 0
    assert wm.solve_sample(x[:1], x[:1], metric=metric, reg=1).cost == 0


@pytest.mark.parametrize("dims", [3, 40])
@pytest.mark.parametrize("reg", [0, 0.1])
def test_float32_clouds_far_from_the_origin(shape, dims, reg):
    x, y = (np.float32(np.round(8 * cloud) / 8) for cloud in two_clouds(shape, dims))
    far = wm.solve_sample(x + 2**19, y + 2**19, reg=reg)
    assert far.plan.dtype == np.float32
    assert far.cost == wm.solve_sample(x, y, reg=reg).cost


@pytest.mark.parametrize("reg", [0, 0.1])
@pytest.mark.parametrize("dims", [2, 20])
def test_a_batch_of_clouds_against_one(shape, reg, dims):
    rng = np.random.default_rng(0)
    x, y = rng.random((3, shape[0], dims)), rng.random((shape[1], dims))
    together = wm.solve_sample(x, y, reg=reg)
    for item, plan in zip(x, together.plan, strict=True):
        np.testing.assert_allclose(plan, wm.solve_sample(item, y, reg=reg).plan, atol=1e-12)


@pytest.mark.parametrize("reg", [0, 0.5, 0.003])
@pytest.mark.parametrize("dims", [2, 20])
def test_without_the_matrix(reg, dims, monkeypatch):
    x, y = two_clouds((700, 900), dims)
    b = np.arange(900) % 3 / 900
    held = wm.solve_sample(x, y, None, b, reg=reg, tol=1e-9)
    monkeypatch.setattr(costs, "HELD_UP_TO", 1000)
    result = wm.solve_sample(x, y, None, b, reg=reg, tol=1e-9)
    assert isinstance(result.plan, LinearOperator if reg else sparse.sparray)
    assert result.cost == pytest.approx(held.cost, rel=1e-7)
    np.testing.assert_allclose(result.plan @ y, held.plan @ y, atol=1e-7)
    np.testing.assert_allclose(result.plan.T @ x[:, 0], held.plan.T @ x[:, 0], atol=1e-7)


@pytest.mark.parametrize("reg", [0, 0.5])
def test_large_clouds_take_little_memory(reg):
    x, y = two_clouds((9000, 9000))
    tracemalloc.start()
    result = wm.solve_sample(x, y, reg=reg, tol=1e-3, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 9000**2
    assert np.abs(result.plan @ np.ones(9000) - 1 / 9000).sum() < 1e-9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [[0, 1], [np.nan, 1]]}, r"x\[1, 0\] is nan"),
        ({"y": np.ones((4, 3))}, r"\(2, 2\) and \(4, 3\)"),
        ({"metric": "chebyshev"}, "metric must be one of"),
        ({"metric": "cosine", "y": [[1, 1], [0, 0]]}, r"y\[1\] is all zeros"),
        ({"x": np.ones((3, 2, 2)), "y": np.ones((4, 2, 2))}, r"x has \(3,\), y has \(4,\)"),
        (dict.fromkeys("xy", np.zeros((400_000, 9), np.float32)), "past the limit .* pairs"),
        ({"x": np.zeros(2**24 + 1, np.float32), "y": np.zeros(2)}, "points are past the limit"),
    ],
)
def test_bad_clouds_are_named(arguments, message):
    with pytest.raises(wm.InputError, match=message):
        wm.solve_sample(**{"x": np.eye(2), "y": np.eye(2)} | arguments)


@pytest.mark.parametrize("p", [1, 1.5, 2, 7])
def test_a_line_agrees_with_the_exact_solver(p):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, y = (rng.normal(size=n).round(seed % 3) for n in rng.integers(1, 30, 2))
        a, b = (rng.multinomial(12, np.ones(len(z)) / len(z)) if seed % 2 else None for z in (x, y))
        exact = wm.solve(np.abs(x[:, None] - y) ** p, a, b).cost
        assert wm.wasserstein_1d(x, y, a, b, p=p) ** p == pytest.approx(exact, rel=1e-9, abs=1e-9)


def test_a_long_line_with_float32_weights():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 10**6)) + np.array([[0], [1]])
    a, b = rng.dirichlet(np.ones(10**6), 2).astype(np.float32)
    expected = stats.wasserstein_distance(x, y, a, b)
    assert wm.wasserstein_1d(x, y, a, b) == pytest.approx(expected, rel=1e-5)


def test_a_batch_of_lines_agrees_with_scipy():
    rng = np.random.default_rng(0)
    x, y, a = rng.normal(size=(4, 1, 50)), rng.normal(size=(3, 70)), rng.dirichlet(np.ones(50), 3)
    expected = [
        [stats.wasserstein_distance(u[0], *pair) for pair in zip(y, a, strict=True)] for u in x
    ]
    np.testing.assert_allclose(wm.wasserstein_1d(x, y, a), expected, rtol=1e-12)


@pytest.mark.parametrize("p", [1, 2, 1000, np.inf])
def test_a_shifted_line_is_its_shift_away(p):
    x, a = np.array([0, 1, 1e6, 2e6]), np.array([0.1, 0.2, 0.3, 0.4])
    split = np.repeat(x, 3) + 5, np.repeat(a / 3, 3)
    assert wm.wasserstein_1d(x, split[0], a, split[1], p=p) == pytest.approx(5, rel=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"p": 0.5}, "p must be"), ({"x": [0, np.inf]}, r"x\[1\] is inf"), ({"a": [1]}, "2 weights")],
)
def test_bad_lines_are_named(arguments, message):
    with pytest.raises(wm.InputError, match=message):
        wm.wasserstein_1d(**{"x": [0, 1], "y": [2]} | arguments)


@pytest.mark.parametrize("reg", [1.0, 0.02, 1e-4])
def test_a_cloud_against_itself_takes_few_passes(reg, assert_solved):
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=(600, 2)), rng.random(600) * (np.arange(600) % 5 > 0)
    result = wm.solve_sample(x, x.copy(), a, a, reg=reg)
    assert_solved(result, np.square(x[:, None] - x).sum(axis=2), a, a, reg)
    assert result.n_iter <= 40


def test_a_column_is_one_sample_of_values():
    rng = np.random.default_rng(0)
    x, y, a = rng.normal(size=(3, 50, 1)), rng.normal(size=(3, 60, 1)), rng.random((50, 1))
    expected = wm.wasserstein_1d(x[..., 0], y[..., 0], a[:, 0])
    assert wm.wasserstein_1d(x[0], y[0], a) == wm.wasserstein_1d(x[0], y[0], a[:, 0]) == expected[0]
    np.testing.assert_array_equal(wm.wasserstein_1d(x, y, a), expected)
    with pytest.raises(wm.InputError, match=r"x is a column.*x\[..., 0\]"):
        wm.wasserstein_1d(x[0], y[0, :, 0])
    each_point = wm.wasserstein_1d(x[0], y[0].T)
    np.testing.assert_allclose(each_point, np.abs(x[0] - y[0].T).mean(axis=1))
