"""The loop of `sinkhorn_newton` turned inside out: `advance` takes one pass, and poses the next.

So the host can launch the same kernels again and again, with no look at their results. One program
steers an item, and goes through its vectors in blocks. A barrier stands wherever a thread could
read what another writes.
"""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl

from wassermap.transport.tensors.device.kernels import work as w
from wassermap.transport.tensors.device.kernels.work import drift, get, put, received_by, rule


@triton.jit
def advance(rows, columns, numbers, BLOCK: tl.constexpr):
    """Returns the next phase."""
    phase = tl.load(numbers + w.PHASE).to(tl.int32)
    spent = tl.load(numbers + w.SPENT) + 1
    if phase == w.PRODUCT:
        if not cg_step(columns, numbers, BLOCK):
            tl.store(numbers + w.CLIPPED_MASS, _try_step(columns, BLOCK))
            phase = tl.full((), w.NEWTON, tl.int32)
    else:
        phase = _after_scaling(rows, columns, numbers, phase, spent, BLOCK)
    tl.store(numbers + w.PHASE, phase)
    tl.store(numbers + w.SPENT, spent)
    tl.debug_barrier()
    return phase


@triton.jit
def _after_scaling(rows, columns, numbers, phase, spent, BLOCK: tl.constexpr):
    dtype: tl.constexpr = rows.vectors.dtype.element_ty
    stage = tl.load(numbers + w.STAGE).to(tl.int32)
    reg = tl.load(numbers + w.REG)
    left = tl.load(numbers + w.BUDGET) - spent
    is_careful = tl.load(numbers + w.IS_CAREFUL) > 0
    tol = rule.stage_tolerance(tl.load(numbers + w.LAST_TOL).to(dtype), stage, is_careful)
    patience = tl.load(numbers + w.PATIENCE)
    is_first = phase == w.FIRST
    before = tl.load(numbers + w.ERROR).to(dtype)
    best = tl.where(is_first, float("inf"), tl.load(numbers + w.BEST).to(dtype))
    idle = tl.load(numbers + w.IDLE)
    damping = tl.where(is_first, rule.FIRST_DAMPING, tl.load(numbers + w.DAMPING).to(dtype))
    clipped_mass = tl.load(numbers + w.CLIPPED_MASS).to(dtype)
    is_slow = tl.load(numbers + w.IS_SLOW) > 0

    error = _trial_error(columns, BLOCK)
    is_slow = (phase != w.FIRST) & (is_slow | (error > rule.FAST * before))
    is_kept = phase != w.NEWTON
    if phase == w.NEWTON:
        is_kept = rule.helps(error, before, _gain(rows, BLOCK) + _gain(columns, BLOCK))
        damping = rule.next_damping(damping, before, is_kept, clipped_mass)
    tl.debug_barrier()
    if is_kept:
        _keep_trial(rows, BLOCK)
        _keep_trial(columns, BLOCK)
        tl.debug_barrier()
    else:
        error = before

    if (phase == w.SINKHORN) & is_slow & (error > tol) & (left > 1):
        most = tl.minimum(tl.load(numbers + w.MOST_CG_STEPS), left - 1)
        ridge = rule.ridge(damping, error, tol)
        start_cg(columns, numbers, ridge, rule.cg_goal(error, tol), most, False, BLOCK)
        phase = tl.full((), w.PRODUCT, tl.int32)
    else:
        best, idle = rule.progress(error, best, idle)
        if (error > tol) & (left > 0) & (idle < patience):
            _sinkhorn_step(rows, columns, reg.to(dtype), BLOCK)
            phase = tl.full((), w.SINKHORN, tl.int32)
        elif stage > 0:
            _to_next_stage(rows, reg.to(dtype), BLOCK)
            _to_next_stage(columns, reg.to(dtype), BLOCK)
            # Once the budget is spent, one more pass measures the plan at the last regulariser.
            while (left <= 0) & (stage > 1):
                reg /= rule.STAGE_RATIO
                stage -= 1
            tl.store(numbers + w.REG, reg / rule.STAGE_RATIO)
            tl.store(numbers + w.STAGE, stage - 1)
            phase = tl.full((), w.FIRST, tl.int32)
        else:
            phase = tl.full((), w.DONE, tl.int32)
    tl.store(numbers + w.ERROR, error)
    tl.store(numbers + w.BEST, best)
    tl.store(numbers + w.IDLE, idle)
    tl.store(numbers + w.DAMPING, damping)
    tl.store(numbers + w.IS_SLOW, is_slow.to(tl.int32))
    return phase


@triton.jit
def _zeros(side, BLOCK: tl.constexpr):
    return tl.zeros((BLOCK,), side.vectors.dtype.element_ty)


@triton.jit
def _trial_error(columns, BLOCK: tl.constexpr):
    errors = _zeros(columns, BLOCK)
    for first in range(0, columns.size, BLOCK):
        j = first + tl.arange(0, BLOCK)
        errors += tl.abs(received_by(columns, j, w.TRIAL) - get(columns, w.WEIGHT, j))
    return tl.sum(errors)


@triton.jit
def _gain(side, BLOCK: tl.constexpr):
    """This side's share of what the trial adds to the dual."""
    gains = _zeros(side, BLOCK)
    for first in range(0, side.size, BLOCK):
        at = first + tl.arange(0, BLOCK)
        step = get(side, w.SHIFT + w.TRIAL, at) - get(side, w.SHIFT, at)
        gains += get(side, w.WEIGHT, at) * step
    return tl.sum(gains)


@triton.jit
def _keep_trial(side, BLOCK: tl.constexpr):
    for first in range(0, side.size, BLOCK):
        at = first + tl.arange(0, BLOCK)
        shift = get(side, w.SHIFT + w.TRIAL, at)
        found = get(side, w.FOUND + w.TRIAL, at)
        put(side, w.SHIFT, at, shift)
        put(side, w.FOUND, at, found)


@triton.jit
def _sinkhorn_step(rows, columns, reg, BLOCK: tl.constexpr):
    """Shifts that have drifted far move into the bases, but for what rounding leaves of them."""
    drifts = _zeros(rows, BLOCK)
    for first in range(0, tl.maximum(rows.size, columns.size), BLOCK):
        at = first + tl.arange(0, BLOCK)
        farther = tl.maximum(tl.abs(drift(rows, at)), tl.abs(get(columns, w.FOUND, at)))
        drifts = tl.maximum(drifts, farther)
    has_drifted = tl.max(drifts) > rule.REACH
    for first in range(0, columns.size, BLOCK):
        j = first + tl.arange(0, BLOCK)
        log_sum = get(columns, w.FOUND, j)
        shift = get(columns, w.LOG_WEIGHT, j) - log_sum
        if has_drifted:
            shift -= _raise_base(columns, j, -reg * log_sum) / reg
        put(columns, w.SHIFT + w.TRIAL, j, shift)
    if has_drifted:
        _to_next_stage(rows, reg, BLOCK)


@triton.jit
def _raise_base(side, at, amount):
    """Returns the rise, as it was rounded."""
    base = get(side, w.BASE, at)
    tl.debug_barrier()
    put(side, w.BASE, at, base + amount)
    return base + amount - base


@triton.jit
def _to_next_stage(side, reg, BLOCK: tl.constexpr):
    for first in range(0, side.size, BLOCK):
        at = first + tl.arange(0, BLOCK)
        _raise_base(side, at, reg * drift(side, at))
        put(side, w.SHIFT + w.TRIAL, at, get(side, w.LOG_WEIGHT, at))


@triton.jit
def _diagonal(columns, j, ridge):
    """That of the damped Hessian's first term, and the preconditioner."""
    b = get(columns, w.WEIGHT, j)
    received = received_by(columns, j, 0)
    added = rule.added_curvature(ridge, received, b)
    return received + added, rule.preconditioner(added, received, b)


@triton.jit
def start_cg(columns, numbers, ridge, goal, most, IS_GIVEN: tl.constexpr, BLOCK: tl.constexpr):
    """On Newton's system, or with the right side that `IS_GIVEN` as the residual."""
    energy = _zeros(columns, BLOCK)
    for first in range(0, columns.size, BLOCK):
        j = first + tl.arange(0, BLOCK)
        if IS_GIVEN:
            residual = get(columns, w.RESIDUAL, j)
        else:
            residual = get(columns, w.WEIGHT, j) - received_by(columns, j, 0)
            put(columns, w.RESIDUAL, j, residual)
        direction = residual * _diagonal(columns, j, ridge)[1]
        put(columns, w.DIRECTION, j, direction)
        put(columns, w.STEP, j, _zeros(columns, BLOCK))
        energy += residual * direction
    tl.store(numbers + w.ENERGY, tl.sum(energy))
    tl.store(numbers + w.RIDGE, ridge)
    tl.store(numbers + w.GOAL, goal)
    tl.store(numbers + w.CG_STEPS_LEFT, most)


@triton.jit
def cg_step(columns, numbers, BLOCK: tl.constexpr):
    """Returns whether another is needed."""
    dtype: tl.constexpr = columns.vectors.dtype.element_ty
    ridge = tl.load(numbers + w.RIDGE).to(dtype)
    goal = tl.load(numbers + w.GOAL).to(dtype)
    before = tl.load(numbers + w.ENERGY).to(dtype)
    left = tl.load(numbers + w.CG_STEPS_LEFT) - 1
    curvatures = _zeros(columns, BLOCK)
    for first in range(0, columns.size, BLOCK):
        j = first + tl.arange(0, BLOCK)
        direction = get(columns, w.DIRECTION, j)
        product = _diagonal(columns, j, ridge)[0] * direction - get(columns, w.ECHO, j)
        curvatures += direction * product
    curvature = tl.sum(curvatures)
    length = tl.where(curvature > 0, before / curvature, 0)

    energies = _zeros(columns, BLOCK)
    sizes = _zeros(columns, BLOCK)
    for first in range(0, columns.size, BLOCK):
        j = first + tl.arange(0, BLOCK)
        direction = get(columns, w.DIRECTION, j)
        diagonal, inverse = _diagonal(columns, j, ridge)
        product = diagonal * direction - get(columns, w.ECHO, j)
        residual = get(columns, w.RESIDUAL, j) - length * product
        step = get(columns, w.STEP, j) + length * direction
        tl.debug_barrier()
        put(columns, w.RESIDUAL, j, residual)
        put(columns, w.STEP, j, step)
        energies += residual * inverse * residual
        sizes += tl.abs(residual)
    energy = tl.sum(energies)
    goes_on = (curvature > 0) & (tl.sum(sizes) > goal) & (left > 0)
    tl.debug_barrier()

    if goes_on:
        for first in range(0, columns.size, BLOCK):
            j = first + tl.arange(0, BLOCK)
            direction = get(columns, w.RESIDUAL, j) * _diagonal(columns, j, ridge)[1]
            direction += energy / before * get(columns, w.DIRECTION, j)
            tl.debug_barrier()
            put(columns, w.DIRECTION, j, direction)
    tl.store(numbers + w.ENERGY, energy)
    tl.store(numbers + w.CG_STEPS_LEFT, left)
    return goes_on


@triton.jit
def _try_step(columns, BLOCK: tl.constexpr):
    """Set the trial's shifts. Returns the mass of the columns whose step was clipped."""
    masses = _zeros(columns, BLOCK)
    for first in range(0, columns.size, BLOCK):
        j = first + tl.arange(0, BLOCK)
        wanted = get(columns, w.STEP, j)
        step = rule.clipped(wanted)
        put(columns, w.SHIFT + w.TRIAL, j, get(columns, w.SHIFT, j) + step)
        masses += tl.where(step != wanted, received_by(columns, j, 0), 0)
    return tl.sum(masses)


@triton.jit
def pose_hessian(columns, numbers, reg, ridge, goal, most, BLOCK: tl.constexpr):
    dtype: tl.constexpr = columns.vectors.dtype.element_ty
    tl.store(numbers + w.REG, tl.full((), reg, tl.float64))
    tl.store(numbers + w.PHASE, w.PRODUCT)
    start_cg(columns, numbers, tl.full((), ridge, dtype), goal, most, True, BLOCK)
    tl.debug_barrier()
