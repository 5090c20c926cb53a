import numpy as np
import ot
import pytest

import wassermap as wm
from wassermap.transport.quantiles import sort_rows


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_given_directions_give_pots(p, is_weighted):
    rng = np.random.default_rng(0)
    x, y, directions = (rng.normal(size=(n, 4)) for n in (50, 9000, 40))
    a, b = (rng.dirichlet(np.ones(len(own))) if is_weighted else None for own in (x, y))
    unit = directions / np.linalg.norm(directions, axis=1)[:, None]
    theirs = ot.sliced_wasserstein_distance(x, y, a, b, p=p, projections=unit.T)
    assert wm.sliced_wasserstein(x, y, a, b, p=p, projections=directions) == pytest.approx(theirs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_shift_counts_by_the_root_of_the_dimension(dtype):
    """Orthogonal directions make that exact."""
    x = np.random.default_rng(0).integers(0, 100, (60, 4)).astype(dtype) + 10**6
    found = wm.sliced_wasserstein(x, np.stack([x + 1, x[::-1], x - 3]))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, [1, 0, 3], atol=1e-5)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_on_a_line_it_is_the_distance_itself(p):
    x, y, a = np.random.default_rng(0).random((3, 20))
    assert wm.sliced_wasserstein(x, y, a, p=p) == pytest.approx(wm.wasserstein_1d(x, y, a, p=p))


def test_the_seed_decides_and_the_threads_do_not():
    x, y = np.random.default_rng(0).random((2, 5000, 3))
    found = [
        wm.sliced_wasserstein(x, y, random_state=seed, n_jobs=jobs)
        for seed, jobs in ((0, 1), (0, 2), (1, 2))
    ]
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize("scale", [1, 1e-12, 1e-15, 0])
def test_rows_are_sorted_where_values_differ_in_their_last_bits(scale):
    rows = [[-1], [0], [1]] + scale * np.random.default_rng(0).normal(size=(3, 3000))
    ascending, order = sort_rows(rows, True)
    np.testing.assert_array_equal(ascending, np.sort(rows))
    np.testing.assert_array_equal(np.take_along_axis(rows, order, 1), ascending)
    np.testing.assert_array_equal(np.sort(order)[0], np.arange(3000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.ones((3, 3))}, "equally many coordinates"),
        ({"y": [[0, np.nan]]}, r"y\[0, 1\] is nan"),
        ({"a": [1, 1, 1], "b": [1, 1, 2]}, "equal masses"),
        ({"p": 0.5}, "p must be"),
        ({"n_projections": 0}, "n_projections must be"),
        ({"random_state": "x"}, "random_state must be"),
        ({"projections": [[0, 0]]}, "all zeros"),
        ({"projections": np.ones((2, 5))}, r"\(n_projections, 2\)"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.sliced_wasserstein(**{"x": np.ones((3, 2)), "y": np.ones((3, 2))} | options)
