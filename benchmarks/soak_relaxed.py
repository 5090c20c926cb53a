"""The soak's problems with relaxed marginals, and the proof of their answers."""

import numpy as np
from scipy.special import kl_div, logsumexp, xlogy


def relax(problem, seed):
    """Change the problem's masses, and return the option that allows it."""
    rng = np.random.default_rng([seed, 1])
    problem.b = problem.b * problem.b.dtype.type(rng.choice([1, 1, 1.1, 0.3, 20]))
    if rng.random() < 0.4:
        share = rng.choice([1, 0.999, 0.9, 0.5, rng.random(), 1e-3])
        # Forbidden pairs leave a plan for the first masses, and so for any less.
        return {"mass": share * float(min(own.sum(dtype=float) for own in (problem.a, problem.b)))}
    finite = problem.cost[np.isfinite(problem.cost)].astype(float)
    rho = problem.reg * 10 ** rng.uniform(-1, 5)
    rho = rho or (np.ptp(finite) or 1) * 10 ** rng.uniform(-4, 3)
    # The mass that moves falls with exp(-cost / rho), and must stay within float32's range.
    pairs = problem.cost[np.ix_(problem.a > 0, problem.b > 0)]
    rho = max(rho, abs(float(pairs.min())) / 20, problem.reg / 10)
    choices = [(rho, rho), (rho, rho), (rho, 30 * rho), (np.inf, rho), (rho, np.inf)]
    return {"unbalanced": choices[rng.integers(5 if np.isfinite(problem.cost).all() else 3)]}


def prove_relaxed(problem, option, tol, rounding, plan, paid, f, g, objective):
    """The objective must be the plan's, and meet a lower bound that follows from g alone."""
    cost, a, b = (own.astype(float) for own in (problem.cost, problem.a, problem.b))
    reg, is_allowed = problem.reg, np.isfinite(cost)
    assert np.isfinite(np.r_[plan.ravel(), f, g, objective]).all(), "not finite"
    assert plan.min() >= 0, "negative mass"
    assert not plan[~is_allowed].any(), "a forbidden pair is used"
    sent, received, mass = plan.sum(axis=1), plan.sum(axis=0), plan.sum()
    assert not sent[a == 0].any() + received[b == 0].any(), "an empty bin is used"
    primal = plan[is_allowed] @ cost[is_allowed]
    size = plan[is_allowed] @ np.abs(cost[is_allowed]) + sent @ np.abs(f) + received @ np.abs(g)
    size += reg * mass * (abs(np.log(mass)) + np.log(2 * cost.size))
    assert abs(paid - primal) <= rounding * size, "the cost is not the plan's"
    primal += reg * xlogy(plan, plan).sum()

    g = (g - rounding / 10 * np.abs(g))[b > 0]
    slack = cost[np.ix_(a > 0, b > 0)] - g
    sent, received, a, b, f = sent[a > 0], received[b > 0], a[a > 0], b[b > 0], f[a > 0]
    reply = reg * (np.log(a) - logsumexp(-slack / reg, axis=1)) if reg else slack.min(axis=1)
    if "mass" in option:
        excess = np.maximum(sent - a, 0).sum() + np.maximum(received - b, 0).sum()
        excess += abs(mass - option["mass"])
        assert excess <= 2 * tol * mass + 1e-13 * (a.sum() + b.sum()), (
            f"the bounds are passed by {excess / mass:.2g}"
        )
        level = f.max()
        f = np.minimum(reply, level)
        moved = np.sum(a * np.exp((f - reply) / reg)) if reg else mass
        dual = mass * (level + g.max() + reg) + a @ (f - level) + b @ (g - g.max()) - reg * moved
        size += mass * (np.ptp(f[sent > 0]) + np.ptp(g[received > 0]))
    else:
        primal -= reg * mass
        f = reply / (1 + reg / option["unbalanced"][0])
        dual = 0
        sides = zip(option["unbalanced"], (a, b), (sent, received), (f, g), strict=True)
        for side, (rho, weights, marginal, potentials) in enumerate(sides):
            wanted = weights * np.exp(-potentials / rho)
            if rho == np.inf:
                assert np.abs(marginal - weights).sum() <= tol * mass, "a fixed side is not met"
                dual += weights @ potentials
            else:
                primal += rho * kl_div(marginal, weights).sum()
                dual -= rho * weights @ np.expm1(-potentials / rho)
                steepest = np.log(np.maximum(marginal / weights, 1)).max() + 1
                size += rho * (mass * steepest + rounding / tol * weights.sum())
            dual -= reg * wanted.sum() * (side == 0)
    allowed = 4 * tol * size
    assert abs(primal - dual) <= allowed, f"the gap is {primal - dual:.2g}, above {allowed:.2g}"
    assert abs(objective - dual) <= allowed, f"the objective is off by {objective - dual:.2g}"
