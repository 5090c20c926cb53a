"""Random Gromov problems, and the proof that an answer is a stationary point."""

import time

import numpy as np
import ot
from family_problems import GROMOV
from scipy.special import xlogy

import wassermap as wm


def _matrices(rng, n):
    others = {
        "signed": lambda: [rng.normal(size=(size, size)) for size in (n, rng.integers(1, 30))],
        "ties": lambda: [rng.integers(0, 2, (size, size)).astype(float) for size in (n, n)],
        "cycle": lambda: [np.abs(np.sin(np.pi / n * (np.arange(n)[:, None] - np.arange(n))))] * 2,
        "constant": lambda: [np.ones((n, n)), rng.random((3, 3))],
    }
    kind = rng.choice([*GROMOV, *others])
    return others[kind]() if kind in others else GROMOV[kind](rng, n + 11)


def check(seed):
    """Raise unless the seed's problem is solved. Returns the seconds."""
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.choice([0, 0, -5, 5])
    first, second, *costs = _matrices(
        rng, rng.choice([1, 2, 5, 20, 100], p=[0.1, 0.1, 0.3, 0.4, 0.1])
    )
    first, second, costs = unit * first, unit * second, [unit**2 * own for own in costs]
    mass = rng.choice([1, 1, 7])
    a, b = (
        rng.random(len(own)) ** rng.choice([0, 1, 8])
        * (rng.random(len(own)) > rng.choice([0, 0.3]))
        for own in (first, second)
    )
    a, b = (
        mass * own / own.sum() if own.any() else np.full(len(own), mass / len(own))
        for own in (a, b)
    )
    size = mass * (np.square(first).max() + np.square(second).max()) or 1.0
    reg = rng.choice([0, size * 10 ** rng.uniform(-4, 0)])
    alpha = rng.random() if costs else 1
    start = time.perf_counter()
    result = wm.solve_gromov(first, second, *costs or [None], a, b, alpha=alpha, reg=reg)
    seconds = time.perf_counter() - start

    plan, (f, g) = result.plan, result.potentials
    assert plan.min() >= 0, "negative mass"
    error = np.abs(plan.sum(1) - a).sum() + np.abs(plan.sum(0) - b).sum()
    assert error <= mass * (1e-6 if reg else 1e-12), f"the marginals are off by {error:.2g}"
    halves = [
        alpha * ((A**2 @ a)[:, None] + B**2 @ b - 2 * A @ plan @ B.T)
        for A, B in ((first, second), (first.T, second.T))
    ]
    linear = (1 - alpha) * costs[0] if costs else 0
    cost = np.vdot(halves[0] + linear, plan)
    allowed = mass * size * (1e-5 if reg else 1e-12)
    assert abs(result.cost - cost) <= allowed, "the cost is not the plan's"
    assert (
        abs(result.objective - cost - reg * xlogy(plan, plan).sum()) <= allowed + 1e-4 * reg * mass
    )
    gradient = sum(halves) + linear
    slack = gradient - f[:, None] - g
    if reg:
        moved = np.abs(np.exp(-slack / reg) - plan).sum() / mass
        assert moved <= 2e-6 * (1 + size / reg), f"a step would move it by {moved:.2g}"
    else:
        assert slack.min() >= -1e-9 * size, "the potentials are not the gradient's"
        gap = (
            np.vdot(gradient, plan)
            - ot.emd2(a, b, np.ascontiguousarray(gradient - gradient.min()))
            - mass * gradient.min()
        )
        assert gap <= 1e-6 * cost + 1e-9 * mass * size, f"a step would gain {gap:.2g}"
    return seconds
