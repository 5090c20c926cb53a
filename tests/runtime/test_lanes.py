import numba
import numpy as np
import pytest

from wassermap.runtime.lanes import LANES, depth_of, exp, gather, load, load_some, log, store


@pytest.mark.parametrize("dims", [1, 2, 3, 6, 16])
def test_gather_transposes_the_chosen_rows(dims):
    @numba.njit
    def gathered(points, rows, out, depth):
        store(out, 0, gather(points, rows, 1, depth))

    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, dims)).astype(np.float32)
    rows = rng.integers(0, 40, LANES + 1, np.int32)
    out = np.empty((dims, LANES), np.float32)
    gathered(points, rows, out, depth_of(dims))
    np.testing.assert_array_equal(out, points[rows[1:]].T)


@pytest.mark.parametrize(
    ("function", "exact", "values"),
    [(log, np.log, np.geomspace(1e-37, 1e38, 4096)), (exp, np.exp, np.linspace(-59, 87, 4096))],
)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 5e-6), (np.float64, 1e-14)])
def test_functions_match_numpy(function, exact, values, dtype, rtol):
    @numba.njit
    def apply(x):
        for at in range(0, len(x), LANES):
            store(x, at, function(load(x, at)))
        return x

    x = values.astype(dtype)
    np.testing.assert_allclose(apply(x.copy()), exact(x.astype(float)), rtol=rtol)


def test_a_short_load_is_filled_and_exp_of_minus_infinity_is_zero():
    @numba.njit
    def apply(x, out):
        store(out, 0, exp(load_some(x, 1, 2, -np.inf)))
        return out

    np.testing.assert_array_equal(apply(np.zeros(3), np.ones(LANES)), [1, 1] + [0] * 14)
