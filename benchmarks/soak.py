"""Solve many random problems, and prove each answer from its plan and potentials alone.

Every tenth is also put to POT. A solve that takes over `PATIENCE` seconds counts as a hang.
"""

import argparse
import signal
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
import ot
import soak_gromov
from scipy import sparse
from scipy.special import logsumexp, xlogy
from soak_problems import draw
from soak_relaxed import prove_relaxed, relax

import wassermap as wm

PATIENCE = 60


# Under these, small problems take the paths of large ones.
LOWERED = {
    "costs.clouds.HELD_UP_TO": 0,
    "costs.clouds.TREES_FROM": 0,
    "exact.multiscale.COARSEST": 64,
    "exact.multiscale.LONGEST_COARSE": 16,
    "entropic.structured.cloud_levels.COARSEST": 256,
}


def _solve(problem, convert, **more):
    a, b = convert(problem.a), convert(problem.b)
    options = {"reg": problem.reg, "tol": problem.tol} | more
    if problem.grid:
        shape = [len(axis) for axis in problem.grid]
        return wm.solve_grid(a.reshape(shape), b.reshape(shape), spacing=problem.grid, **options)
    if problem.is_sparse:
        pairs = np.nonzero(np.isfinite(problem.cost))
        return wm.solve(
            sparse.coo_array((problem.cost[pairs], pairs), problem.cost.shape), a, b, **options
        )
    if problem.clouds:
        x, y, metric = problem.clouds
        return wm.solve_sample(convert(x), convert(y), a, b, metric=metric, **options)
    return wm.solve(convert(problem.cost), a, b, **options)


def solved(problem, convert=np.asarray, **options):
    """The plan, the cost, both potentials and the objective, in float64."""
    result = _solve(problem, convert, **options)
    assert result.converged
    plan = result.plan
    if not hasattr(plan, "tolist"):  # sparse, or an operator
        n, m = plan.shape
        side = plan if m <= n else plan.T
        plan = np.column_stack([side @ unit for unit in np.eye(min(n, m))])
        plan = plan if m <= n else plan.T
    return [
        np.array(own.tolist()) for own in (plan, result.cost, *result.potentials, result.objective)
    ]


def _earlier(problem, seed):
    """The result of a problem that is nearly the same, or has nothing to do with it."""
    rng = np.random.default_rng(seed)
    cost = np.nan_to_num(problem.cost.astype(float), posinf=0)
    spread = np.ptp(cost) or 1.0
    change = rng.choice([0, 0.01, 1, 1e9])
    cost += change * spread * rng.random(cost.shape)
    weights = (problem.a, problem.b) if rng.random() < 0.7 else ()
    return wm.solve(cost, *weights, reg=rng.choice([0, 0.01]) * max(change, 1) * spread)


def _at_unit_mass(problem):
    cost, a, b = (own.astype(float) for own in (problem.cost, problem.a, problem.b))
    return cost, a / a.sum(), b / b.sum(), a.sum()


def _tolerances(problem):
    """For the marginals, and for rounding in the results."""
    rounding = 2e-6 if problem.is_single else 1e-11
    tol = problem.tol or (1e-4 if problem.is_single else 1e-6)
    return tol * bool(problem.reg) + rounding, rounding


def prove(problem, plan, paid, f, g):
    """A plan with the right marginals is optimal if some dual value equals its objective."""
    cost, a, b, mass = _at_unit_mass(problem)
    tol, rounding = _tolerances(problem)
    plan = plan / mass
    is_allowed = np.isfinite(cost)
    assert np.isfinite(np.r_[plan.ravel(), f, g]).all(), "not finite"
    assert plan.min() >= 0, "negative mass"
    assert not plan[~is_allowed].any(), "a forbidden pair is used"
    error = np.abs(plan.sum(axis=1) - a).sum() + np.abs(plan.sum(axis=0) - b).sum()
    assert error <= tol, f"the marginals are off by {error:.2g}"

    size = plan[is_allowed] @ np.abs(cost[is_allowed]) + a @ np.abs(f) + b @ np.abs(g)
    size += problem.reg * np.log(2 * cost.size)  # that of the entropy's term
    primal = plan[is_allowed] @ cost[is_allowed]
    assert abs(paid / mass - primal) <= rounding * size, "the cost is not the plan's"
    # The rows' best reply to g makes the dual value a true lower bound, whatever g is.
    g = g - rounding / 10 * np.abs(g)
    slack = (cost - g)[np.ix_(a > 0, b > 0)]
    if problem.reg:
        reply = problem.reg * (np.log(a[a > 0]) - logsumexp(-slack / problem.reg, axis=1))
        primal += problem.reg * xlogy(plan, plan).sum()
    else:
        reply = slack.min(axis=1)
    reply = np.where(np.isfinite(reply), reply, 0)  # a row that only rounding gave a weight
    gap = primal - a[a > 0] @ reply - b @ g
    # Mass that the marginals' error misplaces is worth its potential.
    allowed = np.abs(plan.sum(axis=0) - b) @ np.abs(g) + np.abs(plan.sum(axis=1) - a)[
        a > 0
    ] @ np.abs(reply)
    allowed += error * problem.reg + rounding * size
    assert abs(gap) <= allowed, f"the duality gap is {gap:.2g}, above {allowed:.2g}"


def agrees_with_pot(problem, paid):
    """False if POT has no answer to compare: it takes no forbidden pair, and no very small reg."""
    cost, a, b, mass = _at_unit_mass(problem)
    cost, a, b = cost[np.ix_(a > 0, b > 0)], a[a > 0], b[b > 0]
    if not np.isfinite(cost).all() or cost.size > 50_000:
        return False
    tol, rounding = _tolerances(problem)
    spread = np.ptp(cost) or 1.0
    if 0 < 700 * problem.reg < spread:  # its kernel underflows
        return False
    scaled = np.ascontiguousarray((cost - cost.min()) / spread)
    with warnings.catch_warnings(action="ignore"):
        if problem.reg:
            plan = ot.sinkhorn(a, b, scaled, problem.reg / spread, numItermax=5000, stopThr=1e-11)
        else:
            plan = ot.emd(a, b, scaled, numItermax=10**7)
    if not np.abs(plan.sum(axis=1) - a).sum() + np.abs(plan.sum(axis=0) - b).sum() < 1e-9:
        return False
    theirs = np.sum(plan * cost)
    allowed = max(2 * tol, 1e-9) * spread + rounding * np.abs(cost).max()
    assert abs(paid / mass - theirs) <= allowed, f"POT pays {theirs}, and we {paid / mass}"
    return True


def check(seed, convert=np.asarray, is_structured=False, is_relaxed=False):
    """Raise unless the seed's problem is solved. Returns the seconds, and whether POT was asked.

    Every third starts from an earlier result. `convert` makes the solver's input.
    """
    problem = draw(seed, is_structured)
    init = None if seed % 3 else _earlier(problem, seed)
    option = relax(problem, seed) if is_relaxed else {}
    lowered = dict(LOWERED) if is_structured else {}
    if is_structured and seed % 2:
        lowered["entropic.structured.tree_kernel.STORED_PER_ROW"] = 0
        lowered["entropic.structured.solving.COMPILED_FROM"] = 0
    with ExitStack() as stack:
        for name, value in lowered.items():
            stack.enter_context(patch(f"wassermap.transport.{name}", value))
        start = time.perf_counter()
        answer = solved(problem, convert, init=init, **option)
        seconds = time.perf_counter() - start
    if option:
        prove_relaxed(problem, option, *_tolerances(problem), *answer)
        return seconds, False
    prove(problem, *answer[:4])
    return seconds, seed % 10 == 0 and agrees_with_pot(problem, answer[1])


def _hang(*_):
    raise TimeoutError("no answer in time")


def _on_a_device():
    """Send CPU tensors down the path for devices, which then may not hand back to the CPU."""
    import torch

    from wassermap.transport.tensors import on_device

    torch.set_num_threads(1)
    on_device.serves = lambda device: True
    on_device.on_cpu = None
    return torch.from_numpy


def _outcome(options, seed):
    convert = _on_a_device() if options.device else np.asarray
    signal.signal(signal.SIGALRM, _hang)
    signal.alarm(PATIENCE)
    try:
        if options.gromov:
            return seed, soak_gromov.check(seed), False, None
        return seed, *check(seed, convert, options.structured, options.relaxed), None
    except Exception as error:
        return seed, 0.0, False, f"{type(error).__name__}: {error}"
    finally:
        signal.alarm(0)


def _described(seed, given):
    if given.gromov:
        return f"seed {seed}"
    problem = draw(seed, given.structured)
    spread = np.ptp(problem.cost[np.isfinite(problem.cost)]) or 1
    shape = " x ".join(map(str, problem.cost.shape))
    options = f"reg {problem.reg / spread:.1g}, tol {problem.tol}"
    options += f", {relax(problem, seed)}" if given.relaxed else ""
    return f"seed {seed}: {shape} {problem.cost.dtype}, {problem.kind}, {options}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--device", action="store_true", help="use the plain solver for devices")
    parser.add_argument("--structured", action="store_true", help="trees, grids and sparse costs")
    parser.add_argument("--relaxed", action="store_true", help="unbalanced and partial")
    parser.add_argument("--gromov", action="store_true", help="Gromov problems instead")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    for seed in range(200):  # compiles, so that the times below are of solving alone
        if not options.device:
            _outcome(options, seed)
    counts, times = Counter(), {}
    with ProcessPoolExecutor() as pool:
        for seed, seconds, asked, fault in pool.map(
            partial(_outcome, options), seeds, chunksize=50
        ):
            times[seed] = seconds
            counts.update(faults=bool(fault), compared=asked)
            if fault:
                print(f"{_described(seed, options)}\n    {fault}", flush=True)
    print(f"{len(seeds):,} problems, {counts['faults']} faults, {counts['compared']:,} beside POT")
    print(f"{sum(times.values()):.0f} s of solving. The slowest:")
    for seed in sorted(times, key=times.get)[-5:]:
        print(f"{times[seed]:.2f} s, {_described(seed, options)}")
    sys.exit(bool(counts["faults"]))


if __name__ == "__main__":
    main()
