"""The network simplex, from a start to the optimum.

Undelivered mass pays a penalty, which starts small and is raised until all is delivered. A cost
far above what the solution needs therefore never enters, and cannot spoil the potentials'
precision. The solve ends on a scan of all costs that finds no arc to bring in: its certificate.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats
from wassermap.runtime.compiler import compiled_form, kernel
from wassermap.runtime.lanes import padded
from wassermap.transport.costs.cost_range import CostRange, range_of_rows
from wassermap.transport.exact.arc_lists import Candidates
from wassermap.transport.exact.basis import (
    Basis,
    new_basis,
    set_artificial_basis,
    undelivered,
    update_potentials,
)
from wassermap.transport.exact.flows import Optimum
from wassermap.transport.exact.pricing import pivot_on_matrix
from wassermap.transport.exact.warm_starts import Followed, follow, small_start, usual_range
from wassermap.transport.problem.batch import INFEASIBLE, INVALID, STOPPED
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import Rules
from wassermap.transport.problem.start import Earlier, Start
from wassermap.transport.problem.weights import EQUAL_MASSES

_PENALTY_GROWTH = 8


class Task(NamedTuple):
    rounding: float  # as in `Marginals`
    budget: int
    earlier: Earlier | None
    rules: Rules | None = None
    likely: Constraint | None = None  # under rules, the marginals of a rough plan

    @property
    def exact_earlier(self) -> Earlier | None:
        """An earlier plan to take over, which needs marginals that are known."""
        has_plan = self.earlier and len(self.earlier.sources) and not self.rules
        return self.earlier if has_plan else None

    @property
    def is_partial(self) -> bool:
        return any(rule.capacity > 1 for rule in self.rules or ())

    @property
    def is_unbalanced(self) -> bool:
        return any(rule.rho < np.inf for rule in self.rules or ())

    def transposed(self) -> Task:
        earlier, rules = self.earlier and self.earlier.transposed(), self.rules and self.rules[::-1]
        return self._replace(earlier=earlier, rules=rules)


def _improve(arcs: Any, basis: Basis, penalty: float, most: int) -> int:
    """Make some pivots, and return how many. None means that no arc lowers the cost."""
    return arcs.improve(basis, penalty, most)


@compiled_form(_improve)
def _improve_small(arcs: Any, basis: Basis, penalty: float, most: int) -> int:
    return pivot_on_matrix(arcs, basis, penalty, most)


@register_jitable
def optimise(
    arcs: Any, basis: Basis, penalty: float, spread: float, rounding: float, budget: int
) -> tuple[int, int]:
    """Pivot to the optimum, from this first penalty. Returns the status and the number of pivots.

    Once all but `rounding` is delivered, a penalty of zero closes the root.
    """
    rounding += 1e-16 * basis.root  # each pivot through a busy bin rounds its flow once more
    # No path through the bins can cost more than this, even with its rounding.
    decisive = min(4 * basis.root * (spread + update_potentials(basis, penalty)[0]), 1e304)
    pivots = 0
    while True:
        # One pivot past the budget is tried, as a solve that ends right on it is finished.
        made = _improve(arcs, basis, penalty, max(budget - pivots, 1))
        pivots += made
        if made == 0 and not penalty:
            return 0, pivots
        if pivots > budget:
            update_potentials(basis, penalty)
            return STOPPED, pivots
        if not penalty or undelivered(basis) <= rounding:
            penalty = 0.0
        elif penalty <= decisive:
            penalty *= _PENALTY_GROWTH
        elif made == 0:
            if undelivered(basis) > EQUAL_MASSES:
                return INFEASIBLE, pivots
            penalty = 0.0


@kernel
def solve_matrix(
    costs: Floats, constraint: Constraint, basis: Basis, rounding: float, budget: int
) -> tuple[int, int]:
    """Leave a small problem's optimal plan in `basis`. Returns the status and the pivots."""
    n, m = costs.shape
    f, g = np.empty(n), np.full(padded(m), np.inf)
    found = CostRange(*range_of_rows(costs, np.inf, f, g))
    if found.invalid:
        return INVALID, 0
    start = small_start(costs, constraint, found, f, g)
    set_artificial_basis(basis, constraint.a, constraint.b, start.f, start.g)
    return optimise(costs, basis, start.uncertainty, found.spread, rounding, budget)


@kernel
def resume_matrix(
    costs: Floats, constraint: Constraint, basis: Basis, rounding: float, budget: int,
    earlier: Earlier,
) -> tuple[int, int]:  # fmt: skip
    """`solve_matrix` from the arcs of an earlier plan. Potentials alone would not spare a pivot."""
    if not len(earlier.sources):
        return solve_matrix(costs, constraint, basis, rounding, budget)
    n, m = costs.shape
    f, g = np.empty(n), np.full(padded(m), np.inf)
    found = CostRange(*range_of_rows(costs, np.inf, f, g))
    if found.invalid:
        return INVALID, 0
    set_artificial_basis(basis, constraint.a, constraint.b, f, g)
    paid = np.empty(len(earlier.sources))
    for at in range(len(paid)):
        paid[at] = costs[earlier.sources[at], earlier.targets[at]]
    penalty = usual_range(found, costs.size)
    follow(basis, Followed(earlier.sources, earlier.targets, paid, penalty))
    return optimise(costs, basis, penalty, found.spread, rounding, budget)


def solve_large(
    arcs: Candidates, constraint: Constraint, start: Start, spread: float, task: Task,
    followed: Followed | None = None,
) -> Optimum:  # fmt: skip
    basis = new_basis(len(constraint.a), len(constraint.b))
    set_artificial_basis(basis, constraint.a, constraint.b, start.f, start.g)
    if followed is not None:
        follow(basis, followed)
    return Optimum.of(
        basis, *optimise(arcs, basis, start.uncertainty, spread, task.rounding, task.budget)
    )
