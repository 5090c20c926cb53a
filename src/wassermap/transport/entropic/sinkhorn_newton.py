"""The entropic solver's steps, for problems of every size.

With the rows always scaled to a, what is left is a concave function of the columns' potentials g,
whose gradient is b less what the columns receive. Sinkhorn's step climbs it while that is fast.
When it slows, Newton's takes over, by conjugate gradients: an iteration of either is one pass over
the kernel. The regulariser is lowered to its target in stages.

A `relaxation` moves a and b as the potentials change. Numba drops its branches where it is None.

These functions run compiled for small problems. For large ones they run as Python, and only
`rebuild` and `add_pass`, which spread their work over threads, differ.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats
from wassermap.progress import tell
from wassermap.runtime.compiler import compiled_form, kernel
from wassermap.runtime.lanes import LANES, exp, load, store
from wassermap.runtime.polling import poll
from wassermap.transport.entropic import step_rule as rule
from wassermap.transport.entropic.gibbs import copy_into, dense_pass, fill_dense
from wassermap.transport.entropic.relaxed_steps import Curvature
from wassermap.transport.problem.constraint import (
    Constraint,
    column_error,
    dual_gain,
    scale_columns,
)
from wassermap.transport.problem.start import Start

_ENTRIES_AT_ONCE = 2**26  # between looks for Ctrl-C
_WHOLE_REACH = 2.5  # times that of a truncated kernel
_PASS_OVERHEAD = 1000  # entries

# The rows of the work array.
_SCALING, _RECEIVED, _TRIAL, _STEP, _RESIDUAL, _DIRECTION, _SCALED, _PRODUCT, _ADDED = range(9)

# For steps that allocate nothing: counting references would take a fifth of a small solve.
_step = register_jitable(error_model="numpy", _nrt=False)


class SmallKernel(NamedTuple):
    costs: Floats
    gibbs: Floats
    scratch: Floats
    tops: Floats
    unpolled: Floats  # one number: the entries read since the last look for Ctrl-C


@register_jitable
def small_kernel(costs: Floats, buffer: Floats, tops: Floats, unpolled: Floats) -> SmallKernel:
    """`buffer` has two rows more than the costs, and whole lanes."""
    return SmallKernel(costs, buffer[: len(costs)], buffer[len(costs) :].ravel(), tops, unpolled)


def rebuild(gibbs: Any, g: Floats, b: Floats, reg: float, tol: float) -> None:
    """Compute the kernel at the potentials g. Entries that move less mass than `tol` may go."""
    gibbs.rebuild(g, b, reg, tol)


def add_pass(gibbs: Any, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
    """As `dense_pass`."""
    gibbs.add_pass(a, x, is_scaling, sums, out)


def reach_of(gibbs: Any) -> float:
    """How far the scalings may spread before a rebuild, in units of the regulariser."""
    return rule.REACH * (_WHOLE_REACH if getattr(gibbs, "is_whole", False) else 1)


@compiled_form(reach_of)
def _reach_compiled(gibbs: Any) -> float:
    return rule.REACH * _WHOLE_REACH


def _tell_error(reg: float, error: float, tol: float) -> None:
    share = math.log(max(error, tol) / 2) / math.log(min(tol, 1) / 2)
    tell(f"At reg {reg:.2g}, the error is {error:.0e}", share if share == share else 0)


@compiled_form(_tell_error)
def _stay_silent(reg: float, error: float, tol: float) -> None:
    pass


@compiled_form(rebuild, SmallKernel)
def _rebuild_small(gibbs: Any, g: Floats, b: Floats, reg: float, tol: float) -> None:
    fill_dense(gibbs.costs, g, reg, gibbs.gibbs, gibbs.tops)


@compiled_form(add_pass, SmallKernel)
def _add_small_pass(
    gibbs: Any, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats
) -> None:
    dense_pass(gibbs.gibbs, a, x, is_scaling, sums, gibbs.scratch, out)
    gibbs.unpolled[0] += gibbs.gibbs.size + _PASS_OVERHEAD
    if gibbs.unpolled[0] > _ENTRIES_AT_ONCE:
        gibbs.unpolled[0] = 0
        poll()


@register_jitable(error_model="numpy")
def anneal(
    gibbs: Any, constraint: Constraint, start: Start, reg: float, tol: float, careful: bool,
    budget: int, relaxation: Any,
) -> int:  # fmt: skip
    """Bring `start.g` to the solution, in place. Returns the number of passes.

    Columns with b = 0 stay out, at minus infinity. `careful` solves each stage fully and is slow
    to give up. That matters where a little mass must travel far: a loose stage overlooks it, and
    a later one moves it in tiny steps.
    """
    work = np.zeros((9, len(start.g)))
    sums = np.empty((2, len(start.f)))
    passes = 0
    previous = 0.0
    for stage in range(rule.count_stages(start.uncertainty, reg), -1, -1):
        stage_reg = reg * rule.STAGE_RATIO**stage
        if relaxation is not None:
            relaxation.enter(start.g, constraint.b, stage_reg)
        if relaxation is None:
            _retemper(start.g, constraint.b, stage_reg - previous)
        stage_tol = rule.stage_tolerance(tol, stage, careful)
        passes += _converge(
            gibbs, constraint, start.g, stage_reg, stage_tol, careful, budget - passes, work, sums,
            relaxation,
        )  # fmt: skip
        previous = stage_reg
    return passes


@_step
def _converge(
    gibbs: Any, constraint: Constraint, g: Floats, reg: float, tol: float, careful: bool,
    budget: int, work: Floats, sums: Floats, relaxation: Any,
) -> int:  # fmt: skip
    """Solve one stage, or give up when steps make no more progress."""
    if budget <= 0:
        return 0
    _absorb(g, work, 0.0)
    _build(gibbs, constraint, g, reg, tol, relaxation)
    best = error = _measure(gibbs, constraint, work, _SCALING, sums[0], relaxation)
    passes = 1
    idle = 0
    damping = rule.FIRST_DAMPING
    is_slow = False
    while error > tol and passes < budget and idle < rule.patience(careful):
        before = error
        if _scale(constraint, work, relaxation) > np.exp(reach_of(gibbs)):
            _absorb(g, work, reg)
            _build(gibbs, constraint, g, reg, tol, relaxation)
        error = _measure(gibbs, constraint, work, _SCALING, sums[0], relaxation)
        passes += 1
        is_slow = is_slow or error > rule.FAST * before
        if is_slow and error > tol and passes + 1 < budget:
            most = min(rule.most_cg_steps(len(g)), budget - passes - 1)
            ridge = rule.ridge(damping, error, tol)
            goal = rule.cg_goal(error, tol)
            curvature = _curvature(constraint, relaxation)
            passes += (
                _newton_direction(gibbs, constraint.b, curvature, work, sums[0], ridge, goal, most)
                + 1
            )
            error, damping = _newton_step(gibbs, constraint, work, sums, error, damping, relaxation)
        best, idle = rule.progress(error, best, idle)
        _tell_error(reg, error, tol)
    _absorb(g, work, reg)
    return passes


@register_jitable(error_model="numpy")
def solve_hessian(
    gibbs: Any, constraint: Constraint, curvature: Curvature, right: Floats, ridge: float,
    goal: float,
) -> Floats:  # fmt: skip
    """Newton's system at the kernel's own potentials, with another right side, to an L1 `goal`."""
    work = np.zeros((9, len(right)))
    sums = np.empty(len(constraint.a))
    _absorb(right, work, 0.0)
    _measure(gibbs, constraint, work, _SCALING, sums, None)
    copy_into(work[_RESIDUAL], right)
    most = rule.most_cg_steps(len(right))
    _newton_direction(gibbs, constraint.b, curvature, work, sums, ridge, goal, most)
    return work[_STEP]


@_step
def _build(
    gibbs: Any, constraint: Constraint, g: Floats, reg: float, tol: float, relaxation: Any
) -> None:
    rebuild(gibbs, g, constraint.b, reg, tol)
    if relaxation is not None:
        relaxation.rebase(g)


@_step
def _scale(constraint: Constraint, work: Floats, relaxation: Any) -> float:
    if relaxation is not None:
        return relaxation.scale_columns(work[_SCALING])
    return scale_columns(constraint, work[_RECEIVED], work[_SCALING])


@_step
def _curvature(constraint: Constraint, relaxation: Any) -> Curvature:
    if relaxation is not None:
        return relaxation.curvature(constraint.a)
    return Curvature(constraint.a, constraint.b[:0], constraint.b[:0])


@_step
def _measure(
    gibbs: Any, constraint: Constraint, work: Floats, row: int, sums: Floats, relaxation: Any
) -> float:
    """What the columns receive under the scaling `work[row]`, and its L1 error."""
    if relaxation is not None and not relaxation.has_fixed_rows():
        add_pass(gibbs, relaxation.zeros, work[row], True, sums, work[_PRODUCT])
        relaxation.fit_rows(gibbs.tops, sums, constraint.a)
    add_pass(gibbs, constraint.a, work[row], True, sums, work[_PRODUCT])
    _receive(work, row)
    return _column_error(constraint, work, row, relaxation)


@_step
def _column_error(constraint: Constraint, work: Floats, row: int, relaxation: Any) -> float:
    error = 0.0
    if relaxation is not None:
        error = relaxation.fit_columns(work[row], work[_RECEIVED], constraint.b)
    return error + column_error(constraint, work[_RECEIVED], work[_RESIDUAL])


@_step
def _newton_direction(
    gibbs: Any, b: Floats, curvature: Any, work: Floats, sums: Floats, ridge: float, goal: float,
    most: int,
) -> int:  # fmt: skip
    """Solve Newton's system for the step, roughly."""
    _precondition(b, curvature.added, work, ridge)
    curvature.project(work[_RESIDUAL], work[_TRIAL])
    energy = _start_cg(work)
    steps = 0
    while steps < most and energy > 0:
        add_pass(gibbs, curvature.firm, work[_SCALED], False, sums, work[_PRODUCT])
        _finish_product(work)
        curvature.project(work[_PRODUCT], work[_TRIAL])
        energy = _cg_step(work, energy, goal)
        steps += 1
    return steps


@_step
def _newton_step(
    gibbs: Any, constraint: Constraint, work: Floats, sums: Floats, error: float, damping: float,
    relaxation: Any,
) -> tuple[float, float]:  # fmt: skip
    """Take the step if it helps. Returns the error, and the next damping."""
    if relaxation is not None:
        relaxation.confine(work[_SCALING], work[_STEP])
    clipped_mass = _try_step(work)
    copy_into(work[_DIRECTION], work[_RECEIVED])
    trial_error = _measure(gibbs, constraint, work, _TRIAL, sums[1], relaxation)
    # Its logarithms are dear, so the gain is found only where it decides.
    gain = 0.0 if trial_error < error else _gain(gibbs, constraint, work, sums, relaxation)
    is_kept = rule.helps(trial_error, error, gain)
    if is_kept:
        copy_into(work[_SCALING], work[_TRIAL])
        copy_into(sums[0], sums[1])
    else:
        copy_into(work[_RECEIVED], work[_DIRECTION])
    if relaxation is not None and not is_kept:
        relaxation.fit_rows(gibbs.tops, sums[0], constraint.a)
        _column_error(constraint, work, _SCALING, relaxation)
    damping = rule.next_damping(damping, error, is_kept, clipped_mass)
    return trial_error if is_kept else error, damping


@_step
def _gain(gibbs: Any, constraint: Constraint, work: Floats, sums: Floats, relaxation: Any) -> float:
    if relaxation is not None:
        before = relaxation.dual(gibbs.tops, sums[0], work[_SCALING], constraint.a)
        return relaxation.dual(gibbs.tops, sums[1], work[_TRIAL], constraint.a) - before
    return dual_gain(constraint, work[_STEP], sums[0], sums[1])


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
def _receive(work: Floats, row: int) -> None:
    for j in range(work.shape[1]):
        work[_RECEIVED, j] = work[row, j] * work[_PRODUCT, j]
        work[_PRODUCT, j] = 0


@kernel
def _precondition(b: Floats, added: Floats, work: Floats, ridge: float) -> None:
    """For conjugate gradients, during which `_TRIAL` holds the preconditioner."""
    for j in range(len(b)):
        work[_ADDED, j] = rule.added_curvature(ridge, work[_RECEIVED, j], b[j])
        work[_ADDED, j] += added[j] if len(added) else 0
        work[_TRIAL, j] = rule.preconditioner(work[_ADDED, j], work[_RECEIVED, j], b[j])


@kernel
def _start_cg(work: Floats) -> float:
    energy = 0.0
    for j in range(work.shape[1]):
        work[_STEP, j] = 0
        work[_DIRECTION, j] = work[_RESIDUAL, j] * work[_TRIAL, j]
        work[_SCALED, j] = work[_DIRECTION, j] * work[_SCALING, j]
        energy += work[_RESIDUAL, j] * work[_DIRECTION, j]
    return energy


@kernel
def _finish_product(work: Floats) -> None:
    """From a pass's result to Newton's matrix times the direction."""
    for j in range(work.shape[1]):
        own = (work[_RECEIVED, j] + work[_ADDED, j]) * work[_DIRECTION, j]
        work[_PRODUCT, j] = own - work[_SCALING, j] * work[_PRODUCT, j]


@kernel
def _cg_step(work: Floats, energy: float, goal: float) -> float:
    """Returns the residual's new energy, or zero once its L1 norm is within `goal`."""
    scaling = work[_SCALING]
    inverse = work[_TRIAL]
    step = work[_STEP]
    residual = work[_RESIDUAL]
    direction = work[_DIRECTION]
    product = work[_PRODUCT]
    curvature = 0.0
    for j in range(len(step)):
        curvature += direction[j] * product[j]
    length = energy / curvature if curvature > 0 else 0.0
    new_energy = size = 0.0
    for j in range(len(step)):
        step[j] += length * direction[j]
        residual[j] -= length * product[j]
        new_energy = new_energy + residual[j] ** 2 * inverse[j]
        size = size + abs(residual[j])
    for j in range(len(step)):
        direction[j] = residual[j] * inverse[j] + new_energy / energy * direction[j]
        work[_SCALED, j] = direction[j] * scaling[j]
        product[j] = 0
    return new_energy if length and size > goal else 0.0


@kernel
def _try_step(work: Floats) -> float:
    """Set the trial scaling. Returns the mass of the columns whose step was clipped."""
    step = work[_STEP]
    clipped_mass = 0.0
    for j in range(len(step)):
        allowed = rule.clipped(step[j])
        clipped_mass += work[_RECEIVED, j] * (allowed != step[j])
        step[j] = allowed
    for j in range(0, len(step), LANES):
        store(work[_TRIAL], j, load(work[_SCALING], j) * exp(load(step, j)))
    return clipped_mass
