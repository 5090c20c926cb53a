"""`solve_gromov`, for arrays and for tensors."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, dense, read_only
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.progress import showing_progress
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import (
    Shape,
    as_numpy,
    check_entries,
    has_tensor,
    is_tracked,
    item_index,
    real_array,
)
from wassermap.transport.dispatch import report_unconverged
from wassermap.transport.gromov.distortion import Distortion, Space
from wassermap.transport.gromov.exact_descent import descend_exactly
from wassermap.transport.gromov.first_costs import first_costs
from wassermap.transport.gromov.local_optimum import LocalOptimum
from wassermap.transport.gromov.smooth_descent import descend_smoothly
from wassermap.transport.problem.batch import per_item
from wassermap.transport.problem.constraint import Constraint, centre_potentials
from wassermap.transport.problem.marginals import check_marginals, constraint_of, in_item
from wassermap.transport.problem.solver_options import TOL_FOR_DIFFERENCES, Options, checked_options
from wassermap.transport.result import Origin, Plans, Transport

MOST_BINS = 20_000


def solve_gromov(
    Ca: Any,
    Cb: Any,
    M: Any = None,
    a: Any = None,
    b: Any = None,
    *,
    alpha: float = 0.5,
    reg: float | None = 0.0,
    tol: float | None = None,
    max_iter: float | None = None,
    init: Any = None,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> Transport:
    """Match two sets that share no space, by the distances within each.

    The result's `cost` is `sum((Ca_ik - Cb_jl)^2 P_ij P_kl)`. With M it is `alpha` times that,
    plus `(1 - alpha) * <P, M>`. The problem is not convex, so **the answer is a local optimum**.
    With tensors, `cost`, `objective` and an entropic `plan` are differentiable in all five arrays.

    Parameters
    ----------
    Ca, Cb : arrays of shapes (..., n, n) and (..., m, m)
        Distances, similarities or a graph's adjacency, in like units. They need not be symmetric.
    M : array of shape (..., n, m), optional
        Costs between the two sets, for the fused problem.
    alpha : float
        From 0 to 1. It counts only with M.
    tol : float, optional
        The greatest `error`: 1e-6, or 1e-4 in float32. With `reg > 0` that is the L1 error of the
        marginals, plus how far one more step could move the plan. With `reg = 0` it is the share
        of `cost` that one more step would gain, at its first slope.
    max_iter : int, optional
        The most linear problems to solve, after the start.
    init : Transport or array of shape (..., n, m), optional
        A plan to start from, in place of the solver's own guesses. It may change the answer.
    a, b, reg, verbose, n_jobs
        As in `solve`.
    """
    given = Ca, Cb, M, a, b
    first, second = (_matrices(own, name) for own, name in ((Ca, "Ca"), (Cb, "Cb")))
    shape = n, m = first.shape[-1], second.shape[-1]
    inputs = {"Ca": first, "Cb": second}
    if M is not None:
        inputs["M"] = _matrices(M, "M", shape)
    is_double = max(own.itemsize for own in inputs.values()) == 8
    if init is not None:
        inputs["init"] = _matrices(getattr(init, "plan", init), "init", shape)
    alpha = as_number("alpha", alpha, 0, 1) if M is not None else 1.0
    batches = {name: own.shape[:-2] for name, own in inputs.items()}
    marginals, batch = check_marginals(as_numpy(a), as_numpy(b), n, m, batches)
    tol = TOL_FOR_DIFFERENCES if tol is None and is_double and is_tracked(*given) else tol
    options = checked_options(reg, tol, max_iter, n_jobs, is_double)
    indices = {name: item_index(own, batch) for name, own in batches.items()}

    def item(t: int) -> tuple[LocalOptimum, list[Floats]]:
        own = {
            name: np.ascontiguousarray(
                stack[np.unravel_index(indices[name][t], batches[name])], float
            )
            for name, stack in inputs.items()
        }
        return _solve(own, constraint_of(marginals, t), marginals.mass[t], alpha, options)

    with showing_progress() if verbose else nullcontext(), single_blas_thread():
        items = [item(t) for t in range(len(marginals.mass))]
    for t, (found, _) in enumerate(items):
        if not found.error <= options.tol:
            state = f"{in_item(batch, t)} with an error of {found.error:.2g}"
            report_unconverged(
                options.budget,
                options.tol,
                state,
                "Raise tol or reg, or give max_iter to take it as it is.",
            )
            break
    dtype = np.float64 if is_double else np.float32

    def shaped(values: list[Any], *own: int, dtype: Any = dtype) -> Any:
        return read_only(np.array(values, dtype).reshape(batch + own))[()]

    optima = [found for found, _ in items]
    result = Transport(
        cost=shaped([own.cost for own in optima]),
        objective=shaped([own.objective for own in optima]),
        potentials=(
            shaped([own[1][0] for own in items], n),
            shaped([own[1][1] for own in items], m),
        ),
        converged=shaped([own.error <= options.tol for own in optima], dtype=bool),
        error=shaped([own.error for own in optima]),
        n_iter=shaped([own.steps for own in optima], dtype=int),
        _plans=_FoundPlans(
            [own.plan.astype(dtype, copy=False) for own in optima], batch, shape, dtype
        ),
        _origin=Origin(options.reg, marginals),
    )
    if not has_tensor(*given):
        return result
    from wassermap.transport.gromov.gromov_autograd import tracked

    return tracked(
        result, optima, dict(zip(("Ca", "Cb", "M", "a", "b"), given, strict=True)), alpha, options
    )


def _matrices(given: Any, name: str, shape: Shape | None = None) -> Floats:
    if max(getattr(given, "shape", (0,))[-2:], default=0) > MOST_BINS:
        raise InputError(f"{name} is past the limit of {MOST_BINS:,} a side. Use a subset.")
    matrices = real_array(as_numpy(dense(given)), name)
    if matrices.ndim < 2 or matrices.shape[-2:] != (shape or matrices.shape[-1:] * 2):
        wanted = f"(..., {shape[0]}, {shape[1]})" if shape else "(..., n, n)"
        hint = " The weights come after M: solve_gromov(Ca, Cb, None, a, b)." * (
            name == "M" and matrices.ndim == 1
        )
        raise InputError(f"{name} must have the shape {wanted}, not {matrices.shape}.{hint}")
    if matrices.size and not -1e75 < float(matrices.min()) <= float(matrices.max()) < 1e75:
        rule = "Entries must be numbers below 1e75. Give nodes without a path a finite distance."
        check_entries(name, matrices, np.abs(matrices) < np.float64(1e75), rule)
    return matrices


def _solve(
    inputs: dict[str, Floats], constraint: Constraint, mass: float, alpha: float, options: Options
) -> tuple[LocalOptimum, list[Floats]]:
    """One item at the user's mass, and its potentials."""
    workers = Workers(options.n_jobs)
    a, b = constraint
    costs = (1 - alpha) * inputs["M"] if "M" in inputs else None
    objective = Distortion(
        Space(inputs["Ca"], a, workers), Space(inputs["Cb"], b, workers), costs, alpha * mass
    )
    starts = first_costs(objective)
    first = None
    if "init" in inputs:
        plan = inputs["init"]
        if plan.min() < 0 or not plan.any():
            raise InputError("init must be a plan: not negative, and not all zero.")
        plan = plan / plan.sum()
        starts = iter([objective.linear + objective.pull(plan)])
        if (
            np.abs(plan.sum(1) - a).sum() + np.abs(plan.sum(0) - b).sum() < 1e-12
            and not options.reg
        ):
            first = sparse.coo_array(plan)
    if options.reg:
        found = descend_smoothly(objective, starts, options)
    else:
        found = descend_exactly(objective, starts, options, first)
    f, g = (
        own + more
        for own, more in zip(found.linear.potentials, objective.omitted(found.plan), strict=True)
    )
    lift = options.reg * np.log(mass)
    centre_potentials(constraint, f, g, lift)
    cost = found.cost if costs is not None else max(found.cost, 0)
    value = mass * (found.objective + cost - found.cost + lift)
    return found._replace(plan=mass * found.plan, cost=mass * cost, objective=value), [f, g]


@dataclass(frozen=True)
class _FoundPlans(Plans):
    plans: list[Any]
    batch: Shape
    shape: Shape
    dtype: Any

    def plan(self) -> Any:
        whole = np.array([dense(own) for own in self.plans], self.dtype)
        return read_only(whole.reshape(self.batch + self.shape))

    def sparse_plan(self) -> Any:
        if not all(map(sparse.issparse, self.plans)):
            return super().sparse_plan()
        return per_item(self.batch, self.plans.__getitem__)
