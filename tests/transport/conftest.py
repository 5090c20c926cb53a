import numpy as np
import pytest
import soak


@pytest.fixture(params=[(23, 31), (370, 400)], ids=["small", "large"])
def shape(request):
    """Small problems and large ones take different paths."""
    return request.param


@pytest.fixture
def clouds(shape):
    """Squared distances of at most one between two clouds, and uneven weights."""
    rng = np.random.default_rng(0)
    x, y = (rng.random((size, 2)) for size in shape)
    a, b = (rng.random(size) + 0.1 for size in shape)
    cost = np.square(x[:, None] - y).sum(axis=2)
    return cost / cost.max(), a / a.sum(), b / b.sum()


@pytest.fixture(scope="session")
def assert_solved():
    """Check the conditions that prove a result optimal, from its plan and potentials alone."""

    def check(result, cost, a, b, reg=0.0, tol=None):
        plan, (f, g) = result.plan, result.potentials
        assert result.converged
        assert np.isfinite(np.concatenate([plan.ravel(), f, g])).all()
        assert plan.min() >= 0
        error = (np.abs(plan.sum(axis=1) - a).sum() + np.abs(plan.sum(axis=0) - b).sum()) / a.sum()
        assert error <= (tol or (1e-6 if reg else 1e-12))
        assert result.error == pytest.approx(error, abs=1e-12)
        used = plan > 0
        size = np.abs(cost[used]).max() + 1e-300
        assert result.cost == pytest.approx(plan[used] @ cost[used], abs=1e-11 * size * a.sum())
        slack = cost - f[:, None] - g
        if reg:
            np.testing.assert_allclose(plan, np.exp(-slack / reg), rtol=1e-6, atol=1e-200)
            entropy = plan[used] @ np.log(plan[used])
            assert result.objective == pytest.approx(
                result.cost + reg * entropy, rel=1e-8, abs=1e-12
            )
        else:
            size = max(size, np.abs(f[a > 0]).max())
            assert slack.min() >= -1e-11 * size
            assert a @ f + b @ g == pytest.approx(result.cost, abs=1e-11 * size * a.sum())
            assert result.objective == result.cost

    return check


@pytest.fixture
def as_if_large(monkeypatch):
    """Small clouds go from coarse to fine, and their plans are sparse or operators."""
    for name, value in soak.LOWERED.items():
        monkeypatch.setattr(f"wassermap.transport.{name}", value)
