"""To a local optimum at reg > 0: a plan that solves the entropic problem of its own gradient."""

from collections.abc import Iterable

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.compiler import kernel
from wassermap.transport.entropic.step_rule import progress
from wassermap.transport.front_doors import solve
from wassermap.transport.gromov.distortion import Distortion
from wassermap.transport.gromov.local_optimum import MOST_STEPS, LocalOptimum, tell_error
from wassermap.transport.momentum import Momentum
from wassermap.transport.problem.solver_options import Options
from wassermap.transport.result import Transport

_FIRST_TOL = 0.01
_ROUNDING = 1e-7  # of a product in float32
_PATIENCE = 300  # steps without progress, after which they get shorter for good
_GROWTH = 1.1  # of the steps' length


def descend_smoothly(
    objective: Distortion, starts: Iterable[Floats], options: Options
) -> LocalOptimum:
    a, b = (own.weights for own in objective.spaces)
    reg, tol, budget, n_jobs = options
    # A plan's error may grow that many times in the next one, and so may float64's rounding.
    gain = max(objective.size / reg, 1)
    finest = max(tol / gain / 100, 1e-15 * gain, 1e-13)

    def solved(costs: Floats, earlier: Transport | None, moved: float) -> Transport:
        inner = min(max(moved / 20, finest), _FIRST_TOL)
        return solve(costs, a, b, reg=reg, tol=inner, init=earlier, n_jobs=n_jobs)

    def judged(linear: Transport, gradient: Floats, error: float, steps: int) -> LocalOptimum:
        paid = np.vdot(objective.linear, linear.plan) + np.vdot(gradient, linear.plan)
        cost = objective.constant + paid / 2
        value = cost + linear.objective - linear.cost
        return LocalOptimum(linear.plan, cost, value, linear, error, steps)

    def begun(costs: Floats) -> tuple[LocalOptimum, Floats]:
        linear = solved(costs, None, 1.0)
        gradient = objective.pull(linear.plan, is_rough=True) + objective.linear
        return judged(linear, gradient, 1.0, 0), gradient

    (plan, _, _, linear, error, steps), gradient = min(
        map(begun, starts), key=lambda own: own[0].objective
    )
    costs, momentum = gradient, Momentum()
    length = longest = moved = 1.0
    best, idle = np.inf, 0
    blur = rounding = _ROUNDING * gain
    while True:
        linear = solved(costs, linear, min(moved, error))
        change = linear.plan - plan
        # The gradient is linear in the plan, so float32 serves for its change until that shows.
        if 10 * blur > max(error, tol):
            reached, blur = objective.pull(linear.plan), 0.0
            reached += objective.linear
        else:
            reached = objective.pull(change, is_rough=True)
            reached += gradient
        moved, drift, stiffness, is_uphill = _compare(
            linear.plan, change, costs, gradient, reached, reg
        )
        blur += rounding * moved
        error = drift / reg + linear.error
        steps += 1
        tell_error(error, tol)
        if error <= tol or steps >= min(budget, MOST_STEPS):
            return judged(linear, reached, error, steps)
        plan, gradient = linear.plan, reached
        # Where the objective is not concave, whole steps would swing back and forth for ever.
        best, idle = progress(error, best, idle)
        if idle > _PATIENCE:
            best, idle, longest = error, 0, length / 2
        length = min(_GROWTH * length, longest, 1 / (1 + 1.5 * max(stiffness, 0)))
        if is_uphill:
            momentum.restart()
        costs = momentum.ahead(gradient if length == 1 else costs + length * (gradient - costs))


@kernel
def _compare(
    plan: Floats, change: Floats, costs: Floats, before: Floats, after: Floats, reg: float
) -> tuple[float, float, float, bool]:
    """`plan` solves `costs`, and `change` took the gradient from `before` to `after`.

    Returns the change's size. Then the plan's mean gap between its gradient and its costs, which
    over reg bounds how far a whole step would move it. Then the objective's curvature along the
    change, over the entropy's, and whether the change went too far.
    """
    moved = drift = slope = curvature = entropy = 0.0
    for i in range(plan.shape[0]):
        for j in range(plan.shape[1]):
            moved += abs(change[i, j])
            drift += plan[i, j] * abs(after[i, j] - costs[i, j])
            slope += change[i, j] * (after[i, j] - costs[i, j])
            curvature += change[i, j] * (after[i, j] - before[i, j])
            entropy += change[i, j] ** 2 / max(plan[i, j] - change[i, j] / 2, 1e-300)
    return moved, drift, curvature / (reg * entropy + 1e-300), slope > 0
