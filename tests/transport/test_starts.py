"""`init=`. A good start saves steps, and a bad one costs nothing else; the soak tries many more."""

import numpy as np
import pytest
from large_problems import clouds as simulated
from large_problems import photographs
from scipy import sparse

import wassermap as wm

FORMS = {
    "small": lambda x, y, **options: wm.solve_sample(x[:150], y[:170], **options),
    "large": lambda x, y, **options: wm.solve_sample(x[:500], y[:600], **options),
    "wide": lambda x, y, **options: wm.solve_sample(x[:100], y, **options),
    "tree": wm.solve_sample,
    "sparse": lambda x, y, **options: wm.solve(
        sparse.csr_array(np.square(x[:90, None] - y[:80]).sum(2)), **options
    ),
}


@pytest.mark.parametrize("reg", [0, 0.02])
@pytest.mark.parametrize("form", FORMS)
def test_a_near_start_saves_steps_and_a_wild_one_changes_nothing(request, form, reg):
    if form == "tree":
        request.getfixturevalue("as_if_large")
    solve = FORMS[form]
    x, y = simulated(1600, 2)
    near = solve(x + 1e-4 * np.sin(x[:, ::-1]), y, reg=reg)
    cold = solve(x, y, reg=reg)
    assert solve(x, y, reg=reg, init=near).n_iter < 0.7 * cold.n_iter
    for init in near, solve(1e6 * y, -x), solve(y, x, reg=5.0):
        assert solve(x, y, reg=reg, init=init).cost == pytest.approx(
            cold.cost, rel=1e-5 if reg else 1e-12
        )


def test_a_grid_resumes_where_it_ended():
    A, B = photographs(48)
    for reg in 0, 1:
        result = wm.solve_grid(A, B, reg=reg)
        assert wm.solve_grid(A, B, reg=reg, init=result).n_iter < result.n_iter / 10


def test_one_start_serves_a_batch_and_a_batch_its_like(clouds):
    cost, a, b = clouds
    costs = np.stack([cost, cost**1.01])
    cold = wm.solve(costs, a, b)
    for init in wm.solve(cost, a, b), cold:
        warm = wm.solve(costs, a, b, init=init)
        np.testing.assert_allclose(warm.cost, cold.cost, rtol=1e-12)
        assert warm.n_iter[0] == 0


def test_a_start_that_does_not_fit_is_named():
    earlier = wm.solve(np.ones((2, 3, 4)))
    for cost, init, message in (
        (np.ones((3, 5)), earlier, "3 x 4, but this one is 3 x 5"),
        (np.ones((5, 3, 4)), earlier, "init is a batch of shape"),
        (np.ones((3, 4)), earlier.potentials, "not tuple"),
    ):
        with pytest.raises(wm.InputError, match=message):
            wm.solve(cost, init=init)
