"""`solve` and `solve_sample`."""

import warnings
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints, read_only
from wassermap.errors import ConvergenceError, ConvergenceWarning, InputError
from wassermap.parameters import check_number
from wassermap.threads import Workers, kernel
from wassermap.transport import entropic, exact
from wassermap.transport.batch import FLAWED, FORBIDDEN, INFEASIBLE, STOPPED, Answers, Batch
from wassermap.transport.costs import Costs, MatrixCosts, PointCosts
from wassermap.transport.plans import EntropicPlans, ExactPlans, WrittenPlans
from wassermap.transport.problem import check_marginals
from wassermap.transport.result import Plans, Transport

_UNLIMITED = 2**62


def solve(
    M: Any,
    a: Any = None,
    b: Any = None,
    *,
    reg: float = 0.0,
    tol: float | None = None,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> Transport:
    """Move the weights a onto the weights b at the least cost.

    Minimises `<P, M> + reg * sum(P log P)` over plans `P >= 0` whose rows sum to a and whose
    columns sum to b.

    Parameters
    ----------
    M : array of shape (..., n, m)
        The cost of moving a unit from each source to each target; `inf` forbids the pair. Results
        are float32 if M is, and else float64.
    a, b : arrays of shape (..., n) and (..., m), optional
        Weights of equal sum; by default uniform. Leading dimensions are a batch, and broadcast
        with M's.
    reg : float
        The entropic regulariser, in the units of M. Zero gives the exact plan.
    tol : float, optional
        With `reg > 0`, the greatest L1 error of the marginals, over the total mass: by default
        1e-6, or 1e-4 in float32. An exact plan is right to rounding.
    max_iter : int, optional
        Stop after this many passes or pivots, with a `ConvergenceWarning` if that is too early.
        Without it, the solver reaches `tol` or raises `ConvergenceError`.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.
    """
    return solve_costs(MatrixCosts(M), a, b, reg, tol, max_iter, n_jobs)


def solve_sample(
    x: Any,
    y: Any,
    a: Any = None,
    b: Any = None,
    *,
    metric: str = "sqeuclidean",
    reg: float = 0.0,
    tol: float | None = None,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> Transport:
    """`solve` between two clouds of points, with their distances as the costs.

    x has the shape (..., n, d) and y (..., m, d); a 1-D array is points on a line. `metric` is
    "sqeuclidean", "euclidean", "cityblock" or "cosine". Above 2^25 pairs, about 5,800 x 5,800, the
    matrix is never held: costs are recomputed as needed, and `plan` is sparse or an operator.
    """
    return solve_costs(PointCosts(x, y, metric), a, b, reg, tol, max_iter, n_jobs)


def solve_costs(
    costs: Costs, a: Any, b: Any, reg: float, tol: float | None, max_iter: int | None,
    n_jobs: int | None,
) -> Transport:  # fmt: skip
    check_number("reg", reg, 0)
    tol = (1e-6 if costs.dtype == np.float64 else 1e-4) if tol is None else tol
    check_number("tol", tol, 1e-14 if costs.dtype == np.float64 else 1e-6)
    budget = _UNLIMITED if max_iter is None else max_iter
    check_number("max_iter", budget, 1, whole=True)
    reg, tol, budget, workers = (
        float(reg),
        float(tol),
        int(min(budget, _UNLIMITED)),
        Workers(n_jobs),
    )

    marginals = check_marginals(a, b, *costs.shape, costs.input_batches)
    costs.arrange(marginals.batch)
    batch, items = Batch(costs, marginals), np.arange(len(marginals))
    plans: Plans
    with costs.reproducible():
        if reg:
            answers, plans = _solve_entropic(batch, items, reg, tol, budget, workers)
            converged = answers.error <= tol
        else:
            answers, flows = _solve_exact(batch, items, budget, workers)
            converged = answers.status != STOPPED
            plans = ExactPlans(
                flows, marginals.mass, marginals.batch, costs.shape, costs.dtype, costs.is_held
            )
    if not converged.all():
        _report_failure(batch, answers, converged, tol, budget)
    _scale_to_mass(
        answers, marginals.a, marginals.b, marginals.of_a, marginals.of_b, marginals.mass, reg
    )

    def shaped(values: Any, dtype: Any = costs.dtype) -> Any:
        if not marginals.batch and values.ndim == 1:
            return dtype(values[0])
        return read_only(
            values.astype(dtype, copy=False).reshape(marginals.batch + values.shape[1:])
        )

    return Transport(
        cost=shaped(answers.cost),
        objective=shaped(answers.objective),
        potentials=(shaped(answers.f), shaped(answers.g)),
        converged=shaped(converged, bool),
        error=shaped(answers.error),
        n_iter=shaped(answers.n_iter, int),
        _plans=plans,
    )


def _solve_exact(
    batch: Batch, items: Ints, budget: int, workers: Workers
) -> tuple[Answers, exact.Flows]:
    sizes = len(batch.marginals), *batch.costs.shape
    answers, flows = Answers.blank(*sizes), exact.Flows.blank(*sizes)
    exact.solve_items(batch, items, budget, answers, flows, workers)
    _raise_for_status(batch, answers)
    return answers, flows


def _solve_entropic(
    batch: Batch, items: Ints, reg: float, tol: float, budget: int, workers: Workers
) -> tuple[Answers, Plans]:
    costs, is_lazy = batch.costs, batch.costs.detach()
    answers = Answers.blank(len(items), *costs.shape)
    written = np.empty((0 if is_lazy else len(items), *costs.shape), costs.dtype)

    def attempt(chosen: Ints, careful: bool, is_feasible: bool) -> None:
        settings = entropic.Settings(reg, tol, budget, careful, is_feasible)
        entropic.solve_items(batch, chosen, settings, answers, written, workers)

    attempt(items, careful=False, is_feasible=False)
    if answers.status.any():
        _raise_for_status(batch, answers)
        # Only the exact solver can tell an infeasible problem from a slow one.
        restricted = items[answers.status == FORBIDDEN]
        _solve_exact(batch, restricted, _UNLIMITED, workers)
        attempt(restricted, careful=False, is_feasible=True)
    if not (reached := answers.error <= tol).all():
        attempt(items[~reached & (answers.n_iter < budget)], careful=True, is_feasible=True)
    if is_lazy:
        return answers, EntropicPlans(batch, answers.g, reg, workers)
    return answers, WrittenPlans(written.reshape(batch.marginals.batch + costs.shape))


def _raise_for_status(batch: Batch, answers: Answers) -> None:
    if not answers.status.any():
        return
    if FLAWED in answers.status:
        raise batch.costs.flaw()
    if INFEASIBLE in answers.status:
        t = int(np.argmax(answers.status == INFEASIBLE))
        raise InputError(
            f"No plan exists{batch.marginals.where(t)}: the pairs that inf forbids in M keep "
            f"{answers.error[t] / 2:.3g} of the mass of a from reaching b."
        )


def _report_failure(
    batch: Batch, answers: Answers, converged: Any, tol: float, budget: int
) -> None:
    def state(t: Any) -> str:
        return f"{batch.marginals.where(t)} with a marginal error of {answers.error[t]:.2g}"

    if budget == _UNLIMITED:
        raise ConvergenceError(
            f"The solver stalled{state(np.argmin(converged))}, above tol={tol:g}. Float64 cannot "
            "resolve so small a reg beside these costs: raise reg or tol, or use reg=0."
        )
    message = f"Under max_iter={budget}, the solver stopped{state(np.argmin(converged))}."
    warnings.warn(message, ConvergenceWarning, stacklevel=4)


@kernel
def _scale_to_mass(
    answers: Answers, a: Floats, b: Floats, of_a: Ints, of_b: Ints, masses: Floats, reg: float
) -> None:
    """Go from unit mass to the user's, and balance the potentials: <a, f> = <b, g>."""
    for t, mass in enumerate(masses):
        f, g, lift, gap = answers.f[t], answers.g[t], reg * np.log(mass), 0.0
        answers.cost[t] *= mass
        answers.objective[t] = mass * (answers.objective[t] + lift)
        for i in range(len(f)):
            gap += a[of_a[t], i] * f[i]
        for j in range(len(g)):
            gap -= b[of_b[t], j] * g[j]
        for i in range(len(f)):
            f[i] += (lift - gap) / 2
        for j in range(len(g)):
            g[j] += (lift + gap) / 2
