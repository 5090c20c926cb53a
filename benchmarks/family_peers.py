"""Peers for the wider family. Each takes a number of steps, and sets up a call, untimed."""

from functools import partial

import geomloss.ot
import jax
import numpy as np
import ot
import torch
from ott.geometry.geometry import Geometry
from ott.geometry.grid import Grid
from ott.problems.linear.barycenter_problem import FixedBarycenterProblem
from ott.problems.quadratic.quadratic_problem import QuadraticProblem
from ott.solvers import linear
from ott.solvers.linear.discrete_barycenter import FixedBarycenter
from ott.solvers.linear.sinkhorn import Sinkhorn
from ott.solvers.quadratic.gromov_wasserstein import GromovWasserstein
from ott.tools.sliced import sliced_wasserstein

jax.config.update("jax_enable_x64", True)
BOTH = np.float32, np.float64


def _compiled(function, *arrays):
    arrays = [jax.numpy.asarray(own) for own in arrays]
    compiled = jax.jit(function).lower(*arrays).compile()
    return lambda: np.asarray(compiled(*arrays))


def _fixed(steps):
    return {"min_iterations": steps, "max_iterations": steps, "inner_iterations": 1}


def unbalanced(cost, a, b, reg, rho):
    """All take KL(P, a b) as the regulariser, which under these weights gives our plan."""
    given = cost, a ** (rho / (rho + reg)), b ** (rho / (rho + reg))

    def pot(method, dtype, steps):
        cost, a, b = (own.astype(dtype) for own in given)
        options = {"method": method, "numItermax": steps, "stopThr": 0}
        return partial(ot.sinkhorn_unbalanced, a, b, cost, reg, rho, **options)

    def ott(is_log, dtype, steps):
        def solve(cost, a, b):
            taus = {"tau_a": rho / (rho + reg), "tau_b": rho / (rho + reg)}
            options = {"lse_mode": is_log, "recenter_potentials": is_log, **_fixed(steps), **taus}
            return linear.solve(Geometry(cost, epsilon=reg), a, b, **options).matrix

        return _compiled(solve, *(own.astype(dtype) for own in given))

    def by_geomloss(steps):
        cost, a, b = (torch.from_numpy(own).float() for own in given)
        options = {"reg": reg, "a": a, "b": b, "unbalanced": rho, "max_iter": steps}
        return lambda: geomloss.ot.solve(cost, **options).plan.numpy()

    for dtype in BOTH:
        yield f"POT {dtype.__name__}", partial(pot, "sinkhorn", dtype)
        yield (
            f"POT invariant {dtype.__name__}",
            partial(pot, "sinkhorn_translation_invariant", dtype),
        )
    yield "OTT-JAX", partial(ott, False, np.float64)
    yield "OTT-JAX log float32", partial(ott, True, np.float32)
    yield "GeomLoss float32", by_geomloss


def exact_unbalanced(cost, a, b, rho):
    options = {"stopThr": 0}
    solve = partial(ot.unbalanced.mm_unbalanced, a, b, cost, rho, **options)
    yield "POT", lambda steps: partial(solve, numItermax=steps)
    solve_by_lbfgs = partial(ot.unbalanced.lbfgsb_unbalanced, a, b, cost, 0, rho, **options)
    yield "POT L-BFGS", lambda steps: partial(solve_by_lbfgs, numItermax=steps)


def entropic_partial(cost, a, b, reg, mass):
    solve = partial(ot.partial.entropic_partial_wasserstein, a, b, cost, reg, mass)
    yield "POT", lambda steps: partial(solve, numItermax=steps)
    yield "POT log", lambda steps: partial(solve, method="sinkhorn_log", numItermax=steps)


def barycenters(H, reg, is_debiased):
    """H is histograms on a line, or images, of side one."""
    axes = [np.linspace(0, 1, size) for size in H.shape[1:]]
    cost = np.square(axes[0][:, None] - axes[0])
    name = (
        "convolutional_barycenter2d" if H.ndim == 3 else "barycenter"
    ) + "_debiased" * is_debiased

    def pot(method, steps):
        given = (H, reg) if H.ndim == 3 else (H.T, cost, reg)
        return partial(
            getattr(ot.bregman, name), *given, method=method, numItermax=steps, stopThr=0
        )

    def ott(is_log, steps):
        space = Grid(x=axes, epsilon=reg) if len(axes) > 1 else Geometry(cost, epsilon=reg)
        solver = FixedBarycenter(lse_mode=is_log, debiased=is_debiased, **_fixed(steps))
        problem = FixedBarycenterProblem(space, jax.numpy.asarray(H.reshape(len(H), -1)))
        solver(problem).histogram.block_until_ready()  # it compiles itself
        return lambda: np.asarray(solver(problem).histogram)

    yield "POT", partial(pot, "sinkhorn")
    yield "OTT-JAX", partial(ott, False)
    yield "OTT-JAX log", partial(ott, True)
    yield "POT log", partial(pot, "sinkhorn_log")


def sliced(x, y, a, b, directions):
    """Calls, as there are no steps. Few directions at a time keep them within memory."""
    parts = np.array_split(directions, 2 ** max(len(x).bit_length() - 16, 0))

    def pot(convert):
        given = [None if own is None else convert(own) for own in (x, y, a, b)]
        each = (ot.sliced_wasserstein_distance(*given, projections=convert(own.T)) for own in parts)
        return np.sqrt(np.mean([float(own) ** 2 for own in each]))

    def by_ott(own, *given):
        return sliced_wasserstein(*given, proj_fn=lambda points, **_: points @ own.T)[0]

    yield "POT", partial(pot, np.asarray)
    yield "POT torch", partial(pot, torch.from_numpy)
    held = [None if own is None else jax.numpy.asarray(own) for own in (x, y, a, b)]
    compiled = jax.jit(by_ott).lower(parts[0], *held).compile()
    yield "OTT-JAX", lambda: np.sqrt(np.mean([float(compiled(own, *held)) for own in parts]))


def entropic_gromov(problem, reg, tol):
    """With warm starts, and inner solves no finer than the error needs."""

    def pot(dtype, steps):
        first, second, *costs = (own.astype(dtype) for own in problem)
        solve = (
            ot.gromov.entropic_fused_gromov_wasserstein
            if costs
            else ot.gromov.entropic_gromov_wasserstein
        )
        inner = {"warmstart": True, "stopThr": tol / 4 / len(first) ** 0.5, "symmetric": True}
        return partial(solve, *costs, first, second, epsilon=reg, max_iter=steps, tol=0, **inner)

    def ott(steps):
        def solve(*matrices):
            # It linearises by half the gradient, and has no alpha.
            epsilon, penalty = (reg, 0.5) if len(matrices) > 2 else (reg / 2, 1)
            inner = Sinkhorn(threshold=tol / 4, lse_mode=False)
            counts = {"min_iterations": steps, "max_iterations": steps}
            solver = GromovWasserstein(inner, epsilon=epsilon, warm_start=True, **counts)
            return solver(QuadraticProblem(*map(Geometry, matrices), fused_penalty=penalty)).matrix

        return _compiled(solve, *problem)

    for dtype in BOTH:
        yield "POT", partial(pot, dtype)
    yield "OTT-JAX", ott
