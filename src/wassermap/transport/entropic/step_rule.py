"""The entropic solver's step rule: every constant and every decision, once for all devices.

Numba compiles these formulas for numbers. `rebound` makes copies of them for PyTorch, where each
value is a batch, and for Triton. So they hold no branches, only `where`, `minimum` and `maximum`.
"""

# Triton takes an annotation for a compile-time type, so the formulas have none.
# mypy: allow-untyped-defs

from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

from numba.extending import register_jitable

# Costs this many regularisers above a row's least are taken to be unused. Annealing down from them
# would leave potentials too large for float64 to resolve the regulariser.
USED_COSTS = 1e8
STAGE_RATIO = 4.0
ONE_STAGE_UP_TO = 200.0  # the spread of the costs over the regulariser
STAGE_TOLERANCE = 0.02
AIM = 0.8  # of the tolerance, which leaves room for rounding and truncation
FAST = 0.5  # Sinkhorn's step is kept while it cuts the error to this share
REACH = 8.0  # how far scalings may spread, in units of the regulariser, before a rebuild
LONGEST_STEP = 4.0  # in those units
FIRST_DAMPING = 0.1
LEAST_DAMPING = 1e-6
CG_REDUCTION = 0.1
NEGLIGIBLE = 1e-30  # a column this light is left to Sinkhorn's step
THIN_TAIL = 0.1  # of the error: columns that receive no more may be clipped without consequence

minimum: Any = min
maximum: Any = max
_compiled = register_jitable(error_model="numpy", _nrt=False)
_FORMULAS: list[Any] = []


@_compiled
def where(condition, chosen, other):
    return chosen if condition else other


def _formula(function: Callable[..., Any]) -> Any:
    _FORMULAS.append(function)
    return _compiled(function)


def rebound(
    constant: Callable[[float], Any], wrap: Callable[[Any], Any], **names: Any
) -> SimpleNamespace:
    """The constants and the formulas, with other meanings for `where`, `minimum` and `maximum`."""
    names |= {name: constant(value) for name, value in globals().items() if type(value) is float}
    names["__name__"] = __name__
    formulas = {own.__name__: wrap(FunctionType(own.__code__, names)) for own in _FORMULAS}
    return SimpleNamespace(**names, **formulas)


@_compiled
def count_stages(spread: float, reg: float) -> int:
    """How many stages come before the last."""
    stages = 0
    while reg * STAGE_RATIO**stages * ONE_STAGE_UP_TO < spread:
        stages += 1
    return stages


@_compiled
def patience(careful: bool) -> int:
    """How many Newton steps without progress end a stage."""
    return 100 if careful else 12


@_compiled
def most_cg_steps(m: int) -> int:
    """Far more than the m that would do without rounding. A restart would lose the slow modes."""
    return 300 + 20 * m


@_formula
def stage_tolerance(tol, stages_left, careful):
    """Mass that a stage leaves unmoved has four times as far to go in the next.

    So with care, each stage is held to half the next one's tolerance, which may then ignore it.
    """
    early = where(careful, tol / (1 << minimum(stages_left, 5)), maximum(tol, STAGE_TOLERANCE))
    return where(stages_left > 0, early, tol)


@_formula
def progress(error, best, idle):
    """The best error so far, and the steps since."""
    is_better = error < 0.95 * best
    return where(is_better, error, best), where(is_better, 0, idle + 1)


@_formula
def cg_goal(error, tol):
    return maximum(CG_REDUCTION * error, tol / 2)


@_formula
def ridge(damping, error, tol):
    """It vanishes with the error, but stays above the rounding that the tolerance allows for."""
    return maximum(damping * error, where(tol < LEAST_DAMPING, tol, LEAST_DAMPING))


@_formula
def added_curvature(ridge, received, b):
    """What damping adds to the Hessian's diagonal, even where all that arrives has underflowed."""
    return ridge * maximum(received, b)


@_formula
def preconditioner(added, received, b):
    return where(b > NEGLIGIBLE, 1 / maximum(received + added, b / 2), 0)


@_formula
def clipped(step):
    """Each column is held back by itself. Scaling all alike would let a thin tail stop the rest."""
    return minimum(maximum(step, -LONGEST_STEP), LONGEST_STEP)


@_formula
def helps(trial_error, error, gain):
    """Whether a step is kept. While mass crosses a gap, only the dual's `gain` shows progress."""
    return (trial_error < error) | (gain > 0)


@_formula
def next_damping(damping, error, is_kept, clipped_mass):
    is_trusted = is_kept & (clipped_mass < THIN_TAIL * error)
    return maximum(where(is_trusted, damping / 4, minimum(damping * 4, 1 / error)), LEAST_DAMPING)
