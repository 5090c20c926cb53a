"""The entropic solver's steps, for problems of every size.

With the rows always scaled to a, what is left is a concave function of the columns' potentials g,
whose slope is b less what the columns receive. Sinkhorn's step climbs it while that is fast. When
it slows, Newton's takes over, by conjugate gradients: an iteration of either is one pass over the
kernel. The regulariser is lowered to its target in stages.

These functions run compiled for small problems. For large ones they run as Python, and only
`rebuild` and `add_pass`, which spread their work over threads, differ.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from wassermap.arrays import Floats
from wassermap.lanes import LANES, exp, load, store
from wassermap.threads import HELPER_OPTIONS, kernel
from wassermap.transport.gibbs import dense_pass, fill_dense

# Costs this many regularisers above a row's least are taken to be unused. Annealing down from them
# would leave potentials too large for float64 to resolve the regulariser.
USED_COSTS = 1e8
FIRST_STAGE = 100  # the spread of the costs over the first regulariser
STAGE_RATIO = 4.0
STAGE_TOLERANCE = 0.02
FAST = 0.5  # Sinkhorn's step is kept while it cuts the error to this share
CG_REDUCTION = 0.1
LONGEST_STEP = 4.0  # in units of the regulariser
REACH = 8.0  # how far scalings may spread, in those units, before the kernel is rebuilt
FIRST_DAMPING = 0.1  # times the error

# The rows of the work array.
_SCALING, _RECEIVED, _TRIAL, _STEP, _RESIDUAL, _DIRECTION, _SCALED, _PRODUCT = range(8)

# For steps that allocate nothing: counting references would take a fifth of a small solve.
_step = register_jitable(error_model="numpy", _nrt=False)


class SmallKernel(NamedTuple):
    costs: Floats
    gibbs: Floats
    scratch: Floats


def rebuild(gibbs: Any, g: Floats, b: Floats, reg: float, tol: float) -> None:
    """Compute the kernel at the potentials g. Entries that move less mass than `tol` may go."""
    gibbs.rebuild(g, b, reg, tol)


def add_pass(gibbs: Any, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
    """As `dense_pass`."""
    gibbs.add_pass(a, x, is_scaling, sums, out)


@overload(rebuild, jit_options=HELPER_OPTIONS, strict=False)
def _rebuild_small(*_: Any) -> Any:
    return lambda gibbs, g, b, reg, tol: fill_dense(gibbs.costs, g, reg, gibbs.gibbs)


@overload(add_pass, jit_options=HELPER_OPTIONS, strict=False)
def _add_small_pass(*_: Any) -> Any:
    return lambda gibbs, a, x, is_scaling, sums, out: dense_pass(
        gibbs.gibbs, a, x, is_scaling, sums, gibbs.scratch, out
    )


@register_jitable(error_model="numpy")
def anneal(
    gibbs: Any, a: Floats, b: Floats, g: Floats, spread: float, reg: float, tol: float,
    careful: bool, budget: int,
) -> int:  # fmt: skip
    """Bring g to the solution, from the columns' least costs. Returns the number of passes.

    Columns with b = 0 stay out, at minus infinity. `careful` solves each stage fully and is slow
    to give up. That matters where a little mass must travel far: a loose stage overlooks it, and
    a later one moves it in tiny steps.
    """
    work, sums = np.zeros((8, len(b))), np.empty((2, len(a)))
    passes, previous = 0, 0.0
    for stage in range(count_stages(spread, reg), -1, -1):
        stage_reg = reg * STAGE_RATIO**stage
        _retemper(g, b, stage_reg - previous)
        stage_tol = tol if careful or stage == 0 else max(tol, STAGE_TOLERANCE)
        passes += _converge(
            gibbs, a, b, g, stage_reg, stage_tol, patience(careful), budget - passes, work, sums
        )
        previous = stage_reg
    return passes


@register_jitable
def count_stages(spread: float, reg: float) -> int:
    """How many stages come before the last."""
    stages = 0
    while reg * STAGE_RATIO ** (stages + 0.5) * FIRST_STAGE < spread:
        stages += 1
    return stages


@register_jitable
def patience(careful: bool) -> int:
    """How many Newton steps without progress end a stage."""
    return 100 if careful else 12


@register_jitable
def most_cg_steps(m: int) -> int:
    """Far more than the m that would do without rounding. A restart would lose the slow modes."""
    return 300 + 20 * m


@_step
def _converge(
    gibbs: Any, a: Floats, b: Floats, g: Floats, reg: float, tol: float, most_idle: int,
    budget: int, work: Floats, sums: Floats,
) -> int:  # fmt: skip
    """Solve one stage, or stop after `most_idle` steps without progress."""
    if budget <= 0:
        return 0
    rebuild(gibbs, g, b, reg, tol)
    _absorb(g, work, 0.0)
    error, passes = _measure(gibbs, a, b, work, _SCALING, sums[0]), 1
    best, idle, damping, is_slow = error, 0, FIRST_DAMPING, False
    while error > tol and passes < budget and idle < most_idle:
        before = error
        if _sinkhorn_step(b, work) > np.exp(REACH):
            _absorb(g, work, reg)
            rebuild(gibbs, g, b, reg, tol)
        error, passes = _measure(gibbs, a, b, work, _SCALING, sums[0]), passes + 1
        is_slow = is_slow or error > FAST * before
        if is_slow and error > tol and passes + 1 < budget:
            goal = max(CG_REDUCTION * error, tol / 2)
            most = min(most_cg_steps(len(b)), budget - passes - 1)
            passes += _newton_direction(gibbs, a, b, work, sums[0], damping * error, goal, most)
            error, length, trials = _line_search(gibbs, a, b, work, sums, error, budget - passes)
            passes += trials
            damping = max(damping / 4, 1e-6) if length == 1 else min(damping * 4, 1 / error)
        best, idle = (error, 0) if error < 0.95 * best else (best, idle + 1)
    _absorb(g, work, reg)
    return passes


@register_jitable(error_model="numpy")
def solve_hessian(
    gibbs: Any, a: Floats, b: Floats, right: Floats, damping: float, goal: float
) -> Floats:
    """Newton's system at the kernel's own potentials, with another right side, to an L1 `goal`."""
    work, sums = np.zeros((8, len(b))), np.empty(len(a))
    _absorb(right, work, 0.0)
    _measure(gibbs, a, b, work, _SCALING, sums)
    _set_residual(work, right)
    _newton_direction(gibbs, a, b, work, sums, damping, goal, most_cg_steps(len(b)))
    return work[_STEP]


@_step
def _measure(gibbs: Any, a: Floats, b: Floats, work: Floats, row: int, sums: Floats) -> float:
    """What the columns receive under the scaling `work[row]`, and its L1 error."""
    add_pass(gibbs, a, work[row], True, sums, work[_PRODUCT])
    return _receive(b, work, row)


@_step
def _newton_direction(
    gibbs: Any, a: Floats, b: Floats, work: Floats, sums: Floats, damping: float, goal: float,
    most: int,
) -> int:  # fmt: skip
    """Solve ((1 + damping) diag(received) - P^T diag(1 / a) P) step = residual, roughly."""
    energy, steps = _start_cg(b, work), 0
    while steps < most and energy > 0:
        add_pass(gibbs, a, work[_SCALED], False, sums, work[_PRODUCT])
        energy, steps = _cg_step(work, damping, energy, goal), steps + 1
    return steps


@_step
def _line_search(
    gibbs: Any, a: Floats, b: Floats, work: Floats, sums: Floats, error: float, most: int
) -> tuple[float, float, int]:
    """Take as much of the step as helps. Returns the error, the share taken, and the passes."""
    length, trials = _first_length(work), 0
    while trials < most:
        trials += 1
        length = length if trials < 4 else 0.0
        linear_gain = _try_step(b, work, length)
        trial_error = _measure(gibbs, a, b, work, _TRIAL, sums[1])
        if not length or trial_error < error or linear_gain > _log_growth(a, sums):
            _accept(work, sums)
            return trial_error, length, trials
        length /= 4
    return error, 0.0, trials


@kernel
def _retemper(g: Floats, b: Floats, change: float) -> None:
    """g holds reg * log(b), which follows the regulariser; the rest carries over."""
    for j in range(len(g)):
        g[j] = g[j] + change * np.log(b[j]) if b[j] > 0 and g[j] < np.inf else -np.inf


@kernel
def _absorb(g: Floats, work: Floats, reg: float) -> None:
    for j in range(len(g)):
        if reg:
            g[j] += reg * np.log(work[_SCALING, j])
        work[_SCALING, j] = 1


@kernel
def _receive(b: Floats, work: Floats, row: int) -> float:
    error = 0.0
    for j in range(len(b)):
        work[_RECEIVED, j], work[_PRODUCT, j] = work[row, j] * work[_PRODUCT, j], 0
        work[_RESIDUAL, j] = b[j] - work[_RECEIVED, j]
        error += abs(work[_RESIDUAL, j])
    return error


@kernel
def _set_residual(work: Floats, residual: Floats) -> None:
    for j in range(len(residual)):
        work[_RESIDUAL, j] = residual[j]


@kernel
def _sinkhorn_step(b: Floats, work: Floats) -> float:
    """Scale each column to its weight. Returns the greatest scaling over the least."""
    low = high = 1.0
    for j in range(len(b)):
        if b[j] > 0:
            work[_SCALING, j] *= b[j] / max(work[_RECEIVED, j], 1e-20 * b[j])
            low, high = min(low, work[_SCALING, j]), max(high, work[_SCALING, j])
    return high / low


@kernel
def _start_cg(b: Floats, work: Floats) -> float:
    """Conjugate gradients preconditioned by diag(received), which `_TRIAL` holds the inverse of."""
    energy = 0.0
    for j in range(len(b)):
        residual, inverse = work[_RESIDUAL, j], 1 / max(work[_RECEIVED, j], b[j] / 2, 1e-100)
        work[_STEP, j], work[_TRIAL, j] = 0, inverse
        work[_DIRECTION, j] = residual * inverse
        work[_SCALED, j] = residual * inverse * work[_SCALING, j]
        energy += residual * residual * inverse
    return energy


@kernel
def _cg_step(work: Floats, damping: float, energy: float, goal: float) -> float:
    """Returns the residual's new energy, or zero once its L1 norm is within `goal`."""
    scaling, received, inverse, step = work[_SCALING], work[_RECEIVED], work[_TRIAL], work[_STEP]
    residual, direction, product = work[_RESIDUAL], work[_DIRECTION], work[_PRODUCT]
    curvature = 0.0
    for j in range(len(step)):
        product[j] = (1 + damping) * received[j] * direction[j] - scaling[j] * product[j]
        curvature += direction[j] * product[j]
    length = energy / curvature if curvature > 0 else 0.0
    new_energy = size = 0.0
    for j in range(len(step)):
        step[j] += length * direction[j]
        residual[j] -= length * product[j]
        new_energy, size = new_energy + residual[j] ** 2 * inverse[j], size + abs(residual[j])
    for j in range(len(step)):
        direction[j] = residual[j] * inverse[j] + new_energy / energy * direction[j]
        work[_SCALED, j], product[j] = direction[j] * scaling[j], 0
    return new_energy if length and size > goal else 0.0


@kernel
def _first_length(work: Floats) -> float:
    longest = LONGEST_STEP
    for j in range(work.shape[1]):
        longest = max(longest, abs(work[_STEP, j]))
    return LONGEST_STEP / longest


@kernel
def _try_step(b: Floats, work: Floats, length: float) -> float:
    """Set the trial scaling. The function rises by the result, less `_log_growth`."""
    for j in range(0, len(b), LANES):
        store(work[_TRIAL], j, load(work[_SCALING], j) * exp(length * load(work[_STEP], j)))
    gain = 0.0
    for j in range(len(b)):
        gain += b[j] * work[_STEP, j]
    return length * gain


@kernel
def _log_growth(a: Floats, sums: Floats) -> float:
    growth = 0.0
    for i in range(len(a)):
        if sums[0, i] > 0:
            growth += a[i] * np.log(sums[1, i] / sums[0, i])
    return growth


@kernel
def _accept(work: Floats, sums: Floats) -> None:
    for j in range(work.shape[1]):
        work[_SCALING, j] = work[_TRIAL, j]
    for i in range(sums.shape[1]):
        sums[0, i] = sums[1, i]
