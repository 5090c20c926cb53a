"""From costs and weights to checked answers: the choice of solver, retries and failures."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.errors import ConvergenceError, ConvergenceWarning, InputError
from wassermap.parameters import as_number
from wassermap.runtime.threads import Workers, kernel
from wassermap.transport.costs.clouds import Costs
from wassermap.transport.entropic import attempt as entropic
from wassermap.transport.entropic.plans import EntropicPlans, ExactPlans, WrittenPlans
from wassermap.transport.entropic.step_rule import AIM
from wassermap.transport.exact import network_simplex as exact
from wassermap.transport.problem.batch import FLAWED, FORBIDDEN, INFEASIBLE, STOPPED, Answers, Batch
from wassermap.transport.result import Plans

UNLIMITED = 2**62


class Options(NamedTuple):
    reg: float
    tol: float
    budget: int
    n_jobs: int | None


def checked_reg(reg: Any) -> float:
    return 0.0 if reg is None else as_number("reg", reg, 0)


def checked_options(
    reg: Any, tol: Any, max_iter: Any, n_jobs: int | None, is_double: bool
) -> Options:
    if tol is None:
        tol = 1e-6 if is_double else 1e-4
    else:
        tol = as_number("tol", tol, 1e-14 if is_double else 1e-6)
    budget = UNLIMITED
    if max_iter is not None and not (isinstance(max_iter, float) and max_iter == np.inf):
        budget = min(as_number("max_iter", max_iter, 1, whole=True), UNLIMITED)
    return Options(checked_reg(reg), tol, budget, n_jobs)


class Solution(NamedTuple):
    batch: Batch
    answers: Answers  # for the user's mass
    converged: Any
    plans: Plans


def find_solution(
    costs: Costs, a: Any, b: Any, options: Options, keeps_plans: bool = True
) -> Solution:
    """Solve every item. Unless it `keeps_plans`, those last only while the costs do not change."""
    batch, workers = Batch.of(costs, a, b), Workers(options.n_jobs)
    w, items = batch.marginals, np.arange(len(batch.marginals))
    plans: Plans
    with costs.reproducible():
        if options.reg:
            answers, plans = _solve_entropic(batch, items, options, keeps_plans, workers)
            converged = answers.error <= options.tol
        else:
            answers, flows = _solve_exact(batch, items, options.budget, workers)
            converged = answers.status != STOPPED
            plans = ExactPlans(flows, w.mass, w.batch, costs.shape, costs.dtype, costs.is_held)
    if not converged.all():
        _report_failure(batch, answers, converged, options.tol, options.budget)
    _scale_to_mass(answers, w.a, w.b, w.of_a, w.of_b, w.mass, options.reg)
    return Solution(batch, answers, converged, plans)


def _solve_exact(
    batch: Batch, items: Ints, budget: int, workers: Workers
) -> tuple[Answers, exact.Flows]:
    sizes = len(batch.marginals), *batch.costs.shape
    answers, flows = Answers.blank(*sizes), exact.Flows.blank(*sizes)
    exact.solve_items(batch, items, budget, answers, flows, workers)
    _raise_for_status(batch, answers)
    return answers, flows


def _solve_entropic(
    batch: Batch, items: Ints, options: Options, keeps_plans: bool, workers: Workers
) -> tuple[Answers, Plans]:
    costs, (reg, tol, budget, _) = batch.costs, options
    is_lazy = not keeps_plans or costs.detach()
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
        routed = _solve_exact(batch, restricted, UNLIMITED, workers)[0]
        routed.status[routed.error > AIM * tol + 2 * batch.rounding] = INFEASIBLE
        _raise_for_status(batch, routed)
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

    if budget == UNLIMITED:
        raise ConvergenceError(
            f"The solver stalled{state(np.argmin(converged))}, above tol={tol:g}. Float64 cannot "
            "resolve so small a reg beside these costs: raise reg or tol, or use reg=0."
        )
    warn_of_stop(budget, state(np.argmin(converged)))


def warn_of_stop(budget: int, state: str) -> None:
    message = f"Under max_iter={budget}, the solver stopped{state}."
    warnings.warn(message, ConvergenceWarning, stacklevel=6)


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
