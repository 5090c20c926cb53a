"""What the loop keeps in the device's memory between passes: vectors of both sides, and numbers."""

# Triton takes an annotation for a compile-time type, so its functions have few.
# mypy: allow-untyped-defs, allow-incomplete-defs

from types import ModuleType
from typing import Any, NamedTuple

import triton
import triton.language as tl

from wassermap.transport.entropic import step_rule
from wassermap.transport.problem.constraint import EMPTY_BIN


def _constants(count: int) -> list[Any]:
    return [tl.constexpr(value) for value in range(count)]


# A side's vectors, in the terms of `passes`. A pass goes from the columns' SHIFT to the rows', and
# has then FOUND the rows' mean costs and the columns' log-sums. It works on copies of those two,
# TRIAL further on. The rest are the columns' alone, for conjugate gradients.
WEIGHT, LOG_WEIGHT, BASE, SHIFT, FOUND, _, _, DIRECTION, ECHO, RESIDUAL, STEP = _constants(11)
TRIAL = tl.constexpr(2)
ROW_VECTORS = 7
COLUMN_VECTORS = 11

# An item's numbers, in float64: its task, and then its progress.
(
    MASS, IS_VALID, LAST_TOL, IS_CAREFUL, PATIENCE, BUDGET,
    PHASE, STAGE, REG, SPENT, ERROR, BEST, IDLE, IS_SLOW, DAMPING, CLIPPED_MASS,
    RIDGE, GOAL, ENERGY, CG_STEPS_LEFT, MOST_CG_STEPS,
) = _constants(21)  # fmt: skip
NUMBERS = tl.constexpr(21)

# The phases: what the present pass is for.
FIRST, SINKHORN, PRODUCT, NEWTON, DONE = _constants(5)

LOG_OF_ZERO = tl.constexpr(EMPTY_BIN)


class Work(NamedTuple):
    rows: Any  # of shape (items, ROW_VECTORS, n)
    columns: Any
    numbers: Any


class Side(NamedTuple):
    """One item's rows or columns."""

    vectors: Any
    size: Any


# The interpreter replaces Triton's own functions at each launch, so they are looked up only then.
@triton.jit
def _where(condition, chosen, other):
    return tl.where(condition, chosen, other)


@triton.jit
def _minimum(first, second):
    return tl.minimum(first, second)


@triton.jit
def _maximum(first, second):
    return tl.maximum(first, second)


rule = ModuleType("rule")  # Triton looks into modules only
vars(rule).update(
    vars(
        step_rule.rebound(
            tl.constexpr, triton.jit, tl=tl, where=_where, minimum=_minimum, maximum=_maximum
        )
    )
)
_ROW_VECTORS, _COLUMN_VECTORS = tl.constexpr(ROW_VECTORS), tl.constexpr(COLUMN_VECTORS)


@triton.jit
def of_item(work, t, n, m):
    """The rows, the columns and the numbers."""
    rows = Side(work.rows + t * _ROW_VECTORS * n, n)
    return rows, Side(work.columns + t * _COLUMN_VECTORS * m, m), work.numbers + t * NUMBERS


@triton.jit
def vector(side, name):
    return side.vectors + tl.full((), name, tl.int64) * side.size


@triton.jit
def get(side, name, at):
    return tl.load(vector(side, name) + at, at < side.size, 0)


@triton.jit
def put(side, name, at, values):
    tl.store(vector(side, name) + at, values, at < side.size)


@triton.jit
def drift(side, at):
    """How far the shifts have come from the weights' logarithms."""
    return get(side, SHIFT, at) - get(side, LOG_WEIGHT, at)


@triton.jit
def received_by(columns, at, copy):
    logarithm = get(columns, SHIFT + copy, at) + get(columns, FOUND + copy, at)
    return tl.where(at < columns.size, tl.exp(logarithm), 0)


@triton.jit
def inverse_reg(numbers, dtype: tl.constexpr):
    return (1 / tl.load(numbers + REG)).to(dtype)
