"""Other libraries' solvers. Each sets up, untimed, a call that returns plans."""

from functools import partial

import numpy as np
import ot
from scipy.optimize import linear_sum_assignment

MANY = 10**7


def pot(method, cost, a, b, reg, tol):
    """POT stops on the L2 error, and the L1 error is at most sqrt(m) times that."""
    stop = tol / np.sqrt(b.shape[-1])
    stop = stop**2 if method == "sinkhorn_epsilon_scaling" else stop  # it takes the square
    stop = tol / b.shape[-1] if method == "greenkhorn" else stop  # and this the largest entry
    options = {"method": method, "stopThr": stop, "numItermax": MANY, "warn": False}
    return _looped(lambda cost, a, b: ot.sinkhorn(a, b, cost, reg, **options), cost, a, b)


def pot_batch(method, cost, a, b, reg, tol):
    cost = np.broadcast_to(cost, (len(a), *cost.shape[-2:]))
    options = {"tol": tol / np.sqrt(b.shape[-1]), "max_iter": MANY, "method": method}
    return lambda: ot.solve_batch(cost, reg, a, b, **options).plan


def regot(method, cost, a, b, reg, tol):
    import regot

    solver = partial(getattr(regot, method), tol=tol / np.sqrt(2 * b.shape[-1]), max_iter=10**5)
    return _looped(lambda cost, a, b: solver(cost, a, b, reg).plan, np.asfortranarray(cost), a, b)


def ott(log_domain, cost, a, b, reg, tol):
    import jax
    from ott.geometry.geometry import Geometry
    from ott.solvers import linear

    def solve(cost, a, b):
        options = {"threshold": tol, "max_iterations": 10**5, "lse_mode": log_domain}
        return linear.solve(Geometry(cost, epsilon=reg), a, b, **options).matrix

    if a.ndim > 1:
        solve = jax.vmap(solve, (0 if cost.ndim > 2 else None, 0, 0))
    arrays = [jax.numpy.asarray(array) for array in (cost, a, b)]
    compiled = jax.jit(solve).lower(*arrays).compile()
    return lambda: compiled(*arrays).block_until_ready()


def pot_exact(cost, a, b, reg, tol):
    return _looped(lambda cost, a, b: ot.emd(a, b, cost, numItermax=2**31 - 1), cost, a, b)


def pot_exact_threads(cost, a, b, reg, tol):
    from joblib import Parallel, delayed

    costs = np.broadcast_to(cost, (len(a), *cost.shape[-2:]))

    def some(items):
        return [ot.emd(a[t], b[t], costs[t], numItermax=2**31 - 1) for t in items]

    chunks = np.array_split(np.arange(len(a)), 16)
    run = Parallel(-1, prefer="threads")
    return lambda: [plan for plans in run(delayed(some)(c) for c in chunks) for plan in plans]


def assignment(cost, a, b, reg, tol):
    def solve():
        plan = np.zeros_like(cost)
        plan[linear_sum_assignment(cost)] = a[0]
        return plan

    return solve


def _looped(solve, cost, a, b):
    if a.ndim == 1:
        return partial(solve, cost, a, b)
    costs = np.broadcast_to(cost, (len(a), *cost.shape[-2:]))
    return lambda: [solve(*item) for item in zip(costs, a, b, strict=True)]


def entropic(is_batch):
    """Name, precision and set-up of each peer. Likely winners come first, which saves time."""
    both = np.float32, np.float64
    peers = [("POT sinkhorn", dtype, partial(pot, "sinkhorn")) for dtype in both]
    peers += [("OTT-JAX kernel", np.float32, partial(ott, False))]
    if is_batch:
        peers += [("POT solve_batch", dtype, partial(pot_batch, "sinkhorn")) for dtype in both]
        peers += [("POT solve_batch, log", np.float32, partial(pot_batch, "log_sinkhorn"))]
    for method in "sinkhorn_stabilized", "sinkhorn_epsilon_scaling", "sinkhorn_log", "greenkhorn":
        peers += [(f"POT {method}", dtype, partial(pot, method)) for dtype in both]
    peers += [
        (f"RegOT {m}", np.float64, partial(regot, m)) for m in ("sinkhorn_splr", "sinkhorn_ssns")
    ]
    return [*peers, ("OTT-JAX log", np.float32, partial(ott, True))]


def exact(is_batch, is_uniform):
    peers = [("SciPy assignment", np.float64, assignment)] if is_uniform else []
    peers += [("POT emd on threads", np.float64, pot_exact_threads)] if is_batch else []
    return [*peers, ("POT emd", np.float64, pot_exact)]
