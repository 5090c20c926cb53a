"""From costs and weights to checked solutions: the choice of solver, retries and failures."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.errors import ConvergenceError, ConvergenceWarning, InputError
from wassermap.runtime.compiler import kernel
from wassermap.transport.costs.protocols import Costs
from wassermap.transport.entropic.attempt import Attempt
from wassermap.transport.entropic.entropic_batch import solve_entropic
from wassermap.transport.entropic.plans import EntropicPlans, WrittenPlans
from wassermap.transport.entropic.shared_cost import LEAST_ITEMS, solve_shared
from wassermap.transport.entropic.step_rule import AIM
from wassermap.transport.entropic.structured.lazy_plans import StructuredPlans
from wassermap.transport.exact.exact_batch import solve_exact
from wassermap.transport.exact.flows import ExactPlans, Flows
from wassermap.transport.exact.given_arcs import unserved
from wassermap.transport.problem.batch import (
    FORBIDDEN,
    INFEASIBLE,
    INVALID,
    STOPPED,
    Batch,
    Solutions,
)
from wassermap.transport.problem.constraint import centre_potentials
from wassermap.transport.problem.marginals import Marginals, constraint_of, in_item
from wassermap.transport.problem.solver_options import UNLIMITED, Options
from wassermap.transport.result import Plans
from wassermap.wording import listing

_TOO_FINE = (
    "Float64 cannot resolve so small a reg beside these costs: raise reg or tol, or use reg=0."
)


class SolvedBatch(NamedTuple):
    batch: Batch
    solutions: Solutions  # for the user's mass
    converged: Any
    plans: Plans
    unit_potentials: tuple[Floats, Floats] | None  # of a relaxed batch, for unit mass


def solve_batch(
    costs: Costs, a: Any, b: Any, options: Options, starts: Any = None, keeps_plans: bool = True,
    terms: Floats | None = None,
) -> SolvedBatch:  # fmt: skip
    """Solve every item. Unless it `keeps_plans`, those last only while the costs do not change."""
    batch = Batch(costs, a, b, options.n_jobs, starts, terms)
    plans: Plans
    with costs.reproducible():
        if options.reg:
            solutions, plans = _in_attempts(batch, options, keeps_plans)
            converged = solutions.error <= options.tol
        else:
            _strand(batch, batch.items)
            solutions, flows = solve_exact(batch, batch.items, options.budget)
            _raise_for_status(batch, solutions, flows)
            converged = solutions.status != STOPPED
            mass = batch.marginals.mass
            plans = ExactPlans(flows, mass, batch.shape, costs.shape, costs.dtype, costs.is_held)
    if np.count_nonzero(converged) < len(converged):
        t = int(np.argmin(converged))
        state = f"{in_item(batch.shape, t)} with a marginal error of {solutions.error[t]:.2g}"
        advice = _TOO_FINE if options.reg else "rho is too small beside these costs."
        report_unconverged(options.budget, options.tol, state, advice)
    if not batch.relaxed:
        _scale_to_mass(solutions, batch.marginals, options.reg)
        return SolvedBatch(batch, solutions, converged, plans, None)
    unit_potentials = solutions.f.copy(), solutions.g.copy()
    batch.relaxed.scale_to_mass(solutions, options.reg)
    if isinstance(plans, WrittenPlans) and not batch.relaxed.is_partial:
        plans.rescale(batch.marginals.mass, batch.workers)
    return SolvedBatch(batch, solutions, converged, plans, unit_potentials)


def _strand(batch: Batch, items: Ints) -> None:
    if batch.relaxed and batch.relaxed.is_unbalanced:
        for t in filter(batch.costs.forbids, items):
            batch.relaxed.strand(t, batch.costs.allowed(t))


def _in_attempts(batch: Batch, options: Options, keeps_plans: bool) -> tuple[Solutions, Plans]:
    reg, tol, budget, _ = options
    costs = batch.costs
    items = batch.items
    is_lazy = not keeps_plans or costs.detach()
    solutions = Solutions.blank(len(items), *costs.shape)
    written = np.empty((0 if is_lazy else len(items), *costs.shape), costs.dtype)

    def attempt(chosen: Ints, careful: bool, is_feasible: bool) -> None:
        settings = Attempt(reg, tol, budget, careful, is_feasible)
        solve_entropic(batch, chosen, settings, solutions, written)

    def unfinished() -> Ints:
        return items[~(solutions.error <= tol) & (solutions.n_iter < budget)]

    left: Ints = items
    if len(items) >= LEAST_ITEMS:
        left = solve_shared(batch, Attempt(reg, tol, budget, False, False), solutions)
    attempt(left, careful=False, is_feasible=False)
    if np.count_nonzero(solutions.status):
        _raise_for_status(batch, solutions)
        restricted = items[solutions.status == FORBIDDEN]
        _check_feasible(batch, restricted, tol)
        attempt(restricted, careful=False, is_feasible=True)
    if not (solutions.error <= tol).all():
        if costs.is_structured(is_exact=False) and not costs.is_sparse:
            # At a small reg, or among far outliers, this is the better start.
            exact = solve_exact(batch, unfinished(), UNLIMITED)[0]
            batch.starts = np.hstack([exact.f, exact.g])[:, None]
            attempt(unfinished(), careful=False, is_feasible=True)
        attempt(unfinished(), careful=True, is_feasible=True)
    if costs.is_structured(is_exact=False):  # with the g that was measured, before it is centred
        return solutions, StructuredPlans(batch, solutions.g.copy(), reg, tol)
    if is_lazy:
        return solutions, EntropicPlans(
            batch, solutions.g.copy() if batch.relaxed else solutions.g, reg
        )
    return solutions, WrittenPlans(written.reshape(batch.shape + costs.shape))


def _check_feasible(batch: Batch, items: Ints, tol: float) -> None:
    """Only the exact solver can tell an infeasible problem from a slow one."""
    if batch.relaxed and batch.relaxed.is_unbalanced:
        _strand(batch, items)
        return
    routed, flows = solve_exact(batch, items, UNLIMITED)
    rounding = batch.marginals.rounding + 1e-16 * sum(batch.costs.shape)
    routed.status[routed.error > AIM * tol + 2 * rounding] = INFEASIBLE
    _raise_for_status(batch, routed, flows)


def _raise_for_status(batch: Batch, solutions: Solutions, flows: Flows | None = None) -> None:
    if not np.count_nonzero(solutions.status):
        return
    if INVALID in solutions.status:
        batch.costs.refuse()
    if flows and INFEASIBLE in solutions.status:
        t = int(np.argmax(solutions.status == INFEASIBLE))
        mass = batch.marginals.mass[t]
        if batch.relaxed:
            raise InputError(
                f"No plan exists{in_item(batch.shape, t)}: the pairs that M allows can carry only "
                f"{flows.amounts[t].sum():.3g} of the mass that must move."
            )
        a, b = constraint_of(batch.marginals, t)
        rows, columns = unserved(batch.costs.allowed(t), flows.part(t), a)
        partners = "no column"
        if len(columns):
            partners = (
                f"only {_named('column', columns)}, where b takes {mass * b[columns].sum():.6g}"
            )
        raise InputError(
            f"No plan exists{in_item(batch.shape, t)}: the pairs that M forbids keep "
            f"{solutions.error[t] / 2:.3g} of the mass of a from reaching b. From "
            f"{_named('row', rows)}, a sends {mass * a[rows].sum():.6g} and may reach {partners}."
        )


def _named(noun: str, indices: Ints) -> str:
    return f"{noun}{'s' * (len(indices) > 1)} {listing(indices)}"


def report_unconverged(budget: int, tol: float, state: str, advice: str = _TOO_FINE) -> None:
    if budget == UNLIMITED:
        raise ConvergenceError(f"The solver stalled{state}, above tol={tol:g}. {advice}")
    message = f"Under max_iter={budget}, the solver stopped{state}."
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


@kernel
def _scale_to_mass(solutions: Solutions, marginals: Marginals, reg: float) -> None:
    """Go from unit mass to the user's."""
    for t, mass in enumerate(marginals.mass):
        lift = reg * np.log(mass)
        solutions.cost[t] *= mass
        solutions.objective[t] = mass * (solutions.objective[t] + lift)
        centre_potentials(constraint_of(marginals, t), solutions.f[t], solutions.g[t], lift)
