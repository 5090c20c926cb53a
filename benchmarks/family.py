"""Time unbalanced and partial transport, barycentres, sliced and Gromov transport beside peers.

An iterative peer gets the fewest steps that reach the error, found beforehand, so it pays for no
stopping test. It is given up at `PATIENCE` times our time, which then counts as its time. Ours is
for the precision that the fastest peer used.
"""

import statistics
import warnings
from contextlib import suppress
from functools import partial

import family_peers as peers
import numpy as np
import ot
import torch
from family_problems import GROMOV, bumps, shapes
from harness import header, main, row, timed
from large_problems import clouds, mixture, photographs
from scipy.special import xlogy

import wassermap as wm

PATIENCE = 50
ERROR = 1e-4
SEED = 100  # development used others


def ours(call):
    call()
    result, seconds = timed(call, 1)
    return result, timed(call, 9 if seconds < 0.05 else 3)[1] if seconds < 3 else seconds


def _least_time(set_up, is_good, limit):
    def attempt(steps):
        result, seconds = timed(call := set_up(steps), 1)
        seconds = min(seconds, timed(call)[1]) if seconds < 0.02 else seconds
        return bool(is_good(np.asarray(result, float))), seconds

    few, enough = 1, 2
    while not (found := attempt(enough))[0]:
        if found[1] > limit or enough > 10**6:
            return None
        few, enough = enough, int(enough * min(4, max(1.2 * limit / found[1], 1.5)))
    best = found[1]
    for _ in range(3):
        if (middle := int((few * enough) ** 0.5)) <= few or best > 4 * limit:
            break
        is_enough, seconds = attempt(middle)
        few, enough, best = (
            (few, middle, min(seconds, best)) if is_enough else (middle, enough, best)
        )
    return best


def fastest(rivals, is_good, seconds):
    best = PATIENCE * seconds, "none in time"
    for name, set_up in rivals:
        with suppress(ArithmeticError, ValueError):  # some refuse to go on after an underflow
            best = min(best, (_least_time(set_up, is_good, best[0]) or np.inf, name))
    return best


class Table:
    def __init__(self, *names, more=()):
        header(*names, "our seconds", "fastest peer", "gain", *more)
        self.gains = []

    def add(self, cells, seconds, peer, *more):
        self.gains.append(peer[0] / seconds)
        row(*cells, f"{seconds:.2g}", peer[1], f"{self.gains[-1]:.1f}", *more)

    def close(self):
        mean = statistics.geometric_mean(self.gains)
        print(f"\nGeometric mean {mean:.1f}, least {min(self.gains):.1f}")


def _near(truth, error=ERROR):
    return lambda found: np.abs(found.reshape(truth.shape) - truth).sum() <= error * truth.sum()


def _unequal(n, dims):
    rng = np.random.default_rng(SEED + n)
    cost = ot.dist(*clouds(n, dims, seed=SEED + n))
    a, b = rng.uniform(0.5, 1.5, (2, n)) / n
    return cost / cost.mean(), a, 1.5 * b


def _loosest(solve, is_good):
    """Our time at the loosest tolerance that reaches the error, in steps of three."""
    tol = next(tol for tol in ERROR * 3.0 ** np.arange(6, -4, -1) if is_good(solve(tol=tol)))
    return ours(partial(solve, tol=tol))[1]


def _relaxed_case(table, cells, problem, rivals, **options):
    is_good = _near(wm.solve(*problem, tol=1e-11, **options).plan)

    def our_time(dtype):
        given = [own.astype(dtype) for own in problem]
        return _loosest(lambda tol: wm.solve(*given, tol=tol, **options).plan, is_good)

    peer = fastest(rivals, is_good, seconds := our_time(np.float64))
    table.add(cells, our_time(np.float32) if "float32" in peer[1] else seconds, peer)


def unbalanced(data):
    """The plan, to an L1 distance of 1e-4 from the solution. reg is a share of the mean cost."""
    table = Table("points", "reg", "rho / reg")
    for n, dims, reg in (60, 2, 0.03), (400, 10, 0.05), (2000, 3, 0.01):
        problem = _unequal(n, dims)
        for ratio in 1, 10, 100, 1000:
            rivals = peers.unbalanced(*problem, reg, ratio * reg)
            _relaxed_case(table, (n, reg, ratio), problem, rivals, reg=reg, unbalanced=ratio * reg)
    for n, rho in (60, 0.1), (400, 1.0):
        problem = _unequal(n, 3)
        rivals = peers.exact_unbalanced(*problem, rho)
        _relaxed_case(table, (n, 0, f"rho {rho}"), problem, rivals, unbalanced=rho)
    table.close()


def partial_mass(data):
    """Likewise. The mass is a share of the lighter side's."""
    table = Table("points", "reg", "mass")
    for n, dims, reg in (60, 2, 0.03), (400, 10, 0.05), (1500, 3, 0.01):
        problem = cost, a, b = _unequal(n, dims)
        for share in 0.3, 0.9:
            mass = share * a.sum()
            rivals = peers.entropic_partial(*problem, reg, mass)
            _relaxed_case(table, (n, reg, share), problem, rivals, reg=reg, mass=mass)
            plan, seconds = ours(
                lambda problem=problem, mass=mass: wm.solve(*problem, mass=mass).plan
            )
            theirs, peer = timed(
                partial(ot.partial.partial_wasserstein, a, b, cost, mass, numItermax=10**9)
            )
            assert abs(np.vdot(plan - theirs, cost)) < 1e-10
            table.add((n, 0, share), seconds, (peer, "POT"))
    table.close()


def _divergences(H, reg, candidate):
    """Twice the objective of the debiased barycentre."""
    candidate = np.maximum(candidate.reshape(H.shape[1:]), 0) / candidate.sum()
    options = {"ndim": H.ndim - 1, "spacing": 1 / (H.shape[1] - 1), "reg": reg, "tol": 1e-6}
    between, own, theirs = (
        np.mean(wm.solve_grid(*pair, **options).objective)
        for pair in ((candidate, H), (candidate, candidate), (H, H))
    )
    return 2 * between - own - theirs


def histograms(data):
    """On a side of one. Plain barycentres to 1e-4 in L1, debiased to 1e-4 of the objective."""
    rng = np.random.default_rng(SEED)
    table = Table("input", "reg", "debiased")
    sets = {
        "3 x 100 bins": bumps(rng, 3, 100),
        "20 x 1,000 bins": bumps(rng, 20, 1000),
        "4 shapes": shapes(128),
        "2 photographs": np.array(photographs(128)),
    }
    for name, H in sets.items():
        for reg, is_debiased in (4e-3, False), (5e-4, False), (4e-3, True), (5e-4, True):
            options = {"shape": H.shape[1:], "spacing": 1 / (H.shape[1] - 1), "reg": reg}
            solve = partial(wm.barycenter, H, debiased=is_debiased, **options)
            if is_debiased:
                goal = (1 + ERROR) * _divergences(H, reg, solve(tol=3e-4))

                def is_good(own, H=H, reg=reg, goal=goal):
                    return (
                        np.isfinite(own).all()
                        and own.sum() > 0
                        and _divergences(H, reg, own) <= goal
                    )
            else:
                is_good = _near(solve(tol=1e-10))
            seconds = _loosest(solve, is_good)
            rivals = peers.barycenters(H, reg, is_debiased)
            table.add((name, reg, is_debiased), seconds, fastest(rivals, is_good, seconds))
    table.close()


def free_support(data):
    """Barycentres of clouds from one start. To within 0.1% of the objective at the end."""
    table = Table("clouds")
    for count, n, dims in (3, 100, 2), (5, 500, 10), (3, 2000, 3):
        rng = np.random.default_rng(SEED)
        given = [mixture(rng, n, dims) for _ in range(count)]
        even = [np.full(n, 1 / n)] * count
        solve_ours = partial(wm.barycenter_sample, given, init=given[0])

        def objective(points, given=given):
            return np.mean([wm.solve_sample(points, own).cost for own in given])

        solve = partial(ot.lp.free_support_barycenter, given, even, given[0])
        rivals = [("POT", lambda steps, solve=solve: partial(solve, numItermax=steps))]
        goal = 1.001 * objective(solve_ours(tol=1e-6))

        def is_good(points, goal=goal, objective=objective):
            return objective(points) <= goal

        peer = fastest(rivals, is_good, seconds := _loosest(solve_ours, is_good))
        table.add([f"{count} x {n:,} in {dims}-D"], seconds, peer)
    table.close()


def _with_gradient(distance, x, y, directions):
    x, y, directions = map(torch.from_numpy, (x, y, directions))
    return torch.autograd.grad(distance(x.requires_grad_(), y, projections=directions), x)[0]


def sliced(data):
    """The same directions for all: 128, or 16 on a million points, to spare the peers' memory."""
    table = Table("points", "kind")
    for n, dims, kind in (
        (1000, 3, "float64"), (1000, 100, "weighted"), (30_000, 10, "float32"),
        (30_000, 3, "weighted"), (10**6, 3, "float32"), (1000, 3, "gradient"),
        (30_000, 10, "gradient"),
    ):  # fmt: skip
        rng = np.random.default_rng(SEED)
        dtype = np.float64 if kind in ("float64", "weighted") else np.float32
        x, y = (own.astype(dtype) for own in clouds(n, dims, seed=SEED))
        directions = rng.normal(size=(128 if n < 10**6 else 16, dims))
        directions = (directions / np.linalg.norm(directions, axis=1)[:, None]).astype(dtype)
        a, b = rng.dirichlet(np.ones(n), 2) if kind == "weighted" else (None, None)
        if kind == "gradient":
            found, seconds = ours(partial(_with_gradient, wm.sliced_wasserstein, x, y, directions))
            rivals = [
                (
                    "POT torch",
                    partial(_with_gradient, ot.sliced_wasserstein_distance, x, y, directions.T),
                )
            ]
        else:
            found, seconds = ours(
                partial(wm.sliced_wasserstein, x, y, a, b, projections=directions)
            )
            rivals = peers.sliced(x, y, a, b, directions)
        times = []
        for name, call in rivals:
            theirs, peer = timed(call)
            assert (
                np.abs(np.asarray(theirs) - np.asarray(found)).sum()
                < 0.02 * np.abs(np.asarray(found)).sum()
            )
            times.append((peer, name))
        table.add((f"{n:,} in {dims}-D", kind), seconds, min(times))
    table.close()


def gromov(data):
    """Exact, each from its own start to its own end. Means of several draws."""
    table = Table("points", "kind", more=["our cost over its"])
    ratios = []
    for n, draws, kinds in (100, 10, GROMOV), (600, 2, GROMOV), (3000, 1, ["two draws", "fused"]):
        for kind in kinds:
            runs = []
            for seed in range(SEED, SEED + draws):
                problem = GROMOV[kind](np.random.default_rng(seed), n)
                found, seconds = ours(partial(wm.solve_gromov, *problem))
                theirs, peer = timed(
                    partial(ot.solve_gromov, *problem, symmetric=True), 3 if n < 200 else 1
                )
                runs.append((seconds, peer, found.cost / theirs.value))
            seconds, peer, ratio = map(statistics.geometric_mean, zip(*runs, strict=True))
            ratios.append(ratio)
            table.add((n, kind), seconds, (peer, "POT"), f"{ratio:.3f}")
    table.close()
    print(f"Our cost over its: {statistics.geometric_mean(ratios):.3f}")


def _judged(problem, reg, plan):
    """How far one more step would move a plan, and its objective above the least entropy's term."""
    first, second, *costs = problem
    alpha, linear = (0.5, costs[0] / 2) if costs else (1, 0)
    half = alpha * (
        first**2 @ plan.sum(1)[:, None] + second**2 @ plan.sum(0) - 2 * first @ plan @ second
    )
    moved = np.abs(wm.solve(2 * half + linear, reg=reg, tol=1e-8).plan - plan).sum()
    return moved, np.vdot(half + linear, plan) + reg * xlogy(plan, plan * plan.size).sum()


def entropic_gromov(data):
    """Until one more step would move the plan by 1e-4. reg is 0.2 of the deviations' product."""
    table = Table("points", "kind", more=["our objective over its"])
    for n, kinds in (100, GROMOV), (1000, ["2-D to 3-D, squared", "geodesics", "fused"]):
        for kind in kinds:
            problem = GROMOV[kind](np.random.default_rng(SEED), n)
            reg = float(0.2 * problem[0].std() * problem[1].std())
            found, seconds = ours(partial(wm.solve_gromov, *problem, reg=reg, tol=ERROR))
            moved, value = _judged(problem, reg, found.plan)
            assert moved <= ERROR
            values = []

            def is_good(plan, problem=problem, reg=reg, values=values):
                if not (
                    np.isfinite(plan).all() and (own := _judged(problem, reg, plan))[0] <= ERROR
                ):
                    return False
                values.append(own[1])
                return True

            peer = fastest(peers.entropic_gromov(problem, reg, ERROR), is_good, seconds)
            table.add((n, kind), seconds, peer, f"{value / min(values):.3f}" if values else "")
    table.close()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = [unbalanced, partial_mass, histograms, free_support, sliced, gromov, entropic_gromov]
    main(__doc__, parts, ["POT", "ott-jax", "geomloss"])
