import numba
import numpy as np
import pytest

from wassermap.lanes import LANES, depth_of, exp, gather, load, log, store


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
    [(log, np.log, np.geomspace(1e-37, 1e38, 4096)), (exp, np.exp, np.linspace(-86, 87, 4096))],
)
def test_functions_match_numpy(function, exact, values):
    @numba.njit
    def apply(x):
        for at in range(0, len(x), LANES):
            store(x, at, function(load(x, at)))
        return x

    x = values.astype(np.float32)
    np.testing.assert_allclose(apply(x.copy()), exact(x.astype(float)), rtol=2e-6)
