"""Checks of parameters."""

import math
from numbers import Integral, Real
from typing import Any

from wassermap.errors import InputError


def check_number(
    name: str, value: object, low: float, high: float = math.inf, *, whole: bool = False
) -> None:
    """Refuse a parameter that is not a finite number from `low` to `high`."""
    number: Any = value
    is_number = isinstance(
        value, (int, Integral) if whole else (int, float, Real)
    ) and not isinstance(value, bool)
    if not (is_number and low <= number <= high and math.isfinite(number)):
        kind = "a whole number" if whole else "a number"
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be {kind} {bounds}, not {value!r}.")


def as_number(
    name: str, value: Any, low: float, high: float = math.inf, *, whole: bool = False
) -> Any:
    """`check_number` for a value that may be a 0-d array or tensor, or a count written as 1e7."""
    if type(value) is float and low <= value < high and not whole:
        return value  # the other checks would show in a tiny solve
    if getattr(value, "requires_grad", False):
        raise InputError(f"There is no gradient in {name}. Pass {name}.detach().")
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if whole and isinstance(value, float) and value.is_integer():
        value = int(value)
    check_number(name, value, low, high, whole=whole)
    return int(value) if whole else float(value)


def check_kind(value: object, kind: type, maker: str) -> None:
    """Refuse anything but the `kind` of object that the call `maker` returns."""
    if not isinstance(value, kind):
        raise InputError(
            f"Give the {kind.__name__} that {maker} returns, not {type(value).__name__}."
        )
