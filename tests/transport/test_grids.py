import itertools

import numpy as np
import ot
import pytest
from large_problems import photographs
from scipy.spatial.distance import cdist

import wassermap as wm


def images(*shape, ndim=2):
    rng = np.random.default_rng(0)
    masses = rng.random((2, *shape)) ** 4 * (rng.random((2, *shape)) < 0.7)
    return masses / masses.sum(tuple(range(-ndim, 0)), keepdims=True)


def costs_of(*axes):
    points = np.array(list(itertools.product(*axes)))
    return cdist(points, points, "sqeuclidean")


def test_two_photographs_cost_what_pot_says():
    A, B = photographs(40)
    expected = ot.emd2(A.ravel(), B.ravel(), costs_of(range(40), range(40)), numItermax=10**8)
    assert wm.solve_grid(A, B).cost == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("reg", [0, 30, 0.5, 0.01])
@pytest.mark.parametrize(
    ("spacing", "axes"),
    [
        (2, [2 * np.arange(19), 2 * np.arange(34)]),
        ((1, 0.5, 3), [np.arange(5), np.arange(9) / 2, 3 * np.arange(6)]),
        ((-(np.arange(12) ** 1.5), 1, 7), [-(np.arange(12) ** 1.5), np.arange(14), [0]]),
    ],
    ids=["image", "volume", "uneven"],
)
def test_a_grid_is_its_matrix(spacing, axes, reg):
    A, B = images(*map(len, axes), ndim=len(axes))
    costs = costs_of(*axes)
    result = wm.solve_grid(A, B, spacing=spacing, reg=reg)
    expected = wm.solve(costs, A.ravel(), B.ravel(), reg=reg, tol=1e-9)
    assert result.cost == pytest.approx(expected.cost, rel=1e-4 if reg else 1e-12)
    assert result.objective == pytest.approx(expected.objective, rel=1e-4)
    assert np.abs(result.plan.sum(0) - B.ravel()).sum() <= 1e-6
    assert (result.plan * costs).sum() == pytest.approx(result.cost, rel=1e-10)


@pytest.mark.parametrize("reg", [0, 0.3])
def test_a_shifted_image_moves_by_its_shift(reg):
    A = np.pad(photographs(60)[0], [(0, 30), (0, 40)])
    result = wm.solve_grid(A, np.roll(A, (30, 40), (0, 1)), reg=reg)
    assert 2500 - 1e-9 <= result.cost <= 2500 + reg + 1e-9
    moves = result.barycentric_map().reshape(90, 100, 2) - np.indices(A.shape).transpose(1, 2, 0)
    assert np.median(np.abs(moves[A > 0] - [30, 40])) <= reg / 10 + 1e-9
    assert np.isnan(moves[A == 0]).all()


@pytest.mark.parametrize("reg", [0, 1])
def test_batches_broadcast(monkeypatch, reg):
    monkeypatch.setattr("wassermap.transport.entropic.structured.solving.COMPILED_FROM", 2)
    A, B = images(3, 24, 24)
    alone = [wm.solve_grid(own, B[0], reg=reg).cost for own in A]
    np.testing.assert_allclose(wm.solve_grid(A, B[0], reg=reg).cost, alone, rtol=1e-9)
    assert wm.solve_grid(A, B, ndim=2, reg=reg).cost[0] == pytest.approx(alone[0], rel=1e-9)


def test_precision_follows_the_images():
    A = np.arange(120, dtype=np.uint8).reshape(10, 12)
    for dtype, expected in (np.uint8, np.float64), (np.float32, np.float32):
        result = wm.solve_grid(A.astype(dtype), A[::-1].astype(dtype), reg=1)
        assert result.cost.dtype == result.plan.dtype == expected
        assert result.plan.sum() == pytest.approx(A.sum(dtype=int), rel=1e-5)


def test_pairwise_distances_of_images_go_by_the_grid(monkeypatch):
    H = images(2, 30, 30).reshape(4, 30, 30) + 1e-4
    H /= H.sum((1, 2), keepdims=True)
    monkeypatch.setattr("wassermap.transport.pairwise.any_cost.solve_sample", None)
    found = wm.pairwise_wasserstein(H, p=2, reg=2.0)
    expected = wm.solve(costs_of(range(30), range(30)), H[0].ravel(), H.reshape(4, -1), reg=2.0)
    np.testing.assert_allclose(found[0], np.sqrt(expected.cost), rtol=1e-4)


@pytest.mark.parametrize(
    ("B", "options", "message"),
    [
        (np.ones((4, 3)), {}, "end in one grid"),
        (np.ones((3, 4)), {"ndim": 3}, "3 or more axes"),
        (np.eye(3, 4, 1) * -1, {}, r"B\[0, 1\] is -1"),
        (2 * np.ones((3, 4)), {}, "equal masses"),
        (np.ones((3, 4)), {"spacing": (1, 2, 3)}, "each of the grid's 2 axes"),
        (np.ones((3, 4)), {"spacing": 0}, "positive number"),
        (np.ones((3, 4)), {"spacing": (1, [0, 2, 1, 3])}, "strict order"),
        (np.ones((3, 4)), {"spacing": (1, [0, 1])}, "Axis 1 has 4 bins"),
    ],
)
def test_bad_input_is_named(B, options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.solve_grid(np.ones((3, 4)), B, **options)
