"""A batch under one cost goes by matrix products, and must give what its items would alone."""

import numpy as np
import pytest

import wassermap as wm
from wassermap.transport import dispatch


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("reg", [0.1, 0.01, 0.0011])
@pytest.mark.parametrize("kind", ["even", "sparse", "thin tails"])
def test_products_agree_with_single_solves(monkeypatch, thin_tails, kind, reg, dtype):
    rng = np.random.default_rng(0)
    cost, a, b = thin_tails(80, 90)
    if kind != "thin tails":
        drawn = rng.random((2, 80, 90)) * (
            rng.random((2, 80, 90)) < (0.2 if kind == "sparse" else 1)
        )
        a, b = drawn / drawn.sum(2, keepdims=True)
    given = [own.astype(dtype) for own in (cost + np.arange(90)[:, None] / 100, 3 * a, 3 * b)]
    left = []
    solve_shared = dispatch.solve_shared
    monkeypatch.setattr(
        dispatch, "solve_shared", lambda *own: left.append(solve_shared(*own)) or left[0]
    )
    result = wm.solve(*given, reg=reg)
    assert len(left[0]) < 8 or reg < 0.01

    tol = 1e-4 if dtype == np.float32 else 1e-6
    plans = result.plan.astype(float) / 3
    errors = np.abs(plans.sum(1) - b).sum(1) + np.abs(plans.sum(2) - a).sum(1)
    assert errors.max() <= tol
    np.testing.assert_allclose(result.error, errors, atol=tol / 10)
    alone = wm.solve(given[0].astype(float), 3 * a[:8], 3 * b[:8], reg=reg, tol=1e-10)
    np.testing.assert_allclose(result.cost[:8], alone.cost, atol=5 * tol)
    np.testing.assert_allclose(result.objective[:8], alone.objective, atol=5 * tol)
    assert np.isfinite(result.potentials).all()


@pytest.mark.parametrize("reg", [0, 0.02])
def test_a_wide_problem_is_its_transpose(reg, assert_solved):
    rng = np.random.default_rng(0)
    cost, a, b = rng.random((7, 30_000)), rng.dirichlet(np.ones(7)), rng.dirichlet(np.ones(30_000))
    result = wm.solve(cost, a, b, reg=reg)
    assert_solved(result, cost, a, b, reg)
    assert result.n_iter == wm.solve(cost.T, b, a, reg=reg).n_iter or reg
