"""The rules for valid weights, as formulas that take numbers, arrays or tensors."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.transport.arguments import as_numpy, check_entries, place

# Totals this close are equal in any precision: the weights may once have been float32.
EQUAL_MASSES = 5e-7


# By the size of the weights' floats: their rounding, and how far two totals may differ through it.
ROUNDING = {2: (4e-7, 4e-3), 4: (4e-7, 2e-5), 8: (4e-15, EQUAL_MASSES)}


@register_jitable
def is_weight(value: Any) -> Any:
    return (value >= 0) & (value < math.inf)


@register_jitable
def is_mass(total: Any) -> Any:
    return (total > 0) & (total < math.inf)


@register_jitable
def are_equal_masses(first: Any, second: Any, allowed: float) -> Any:
    return abs(first - second) <= allowed * first


def refuse_weights(name: str, weights: Floats, masses: Floats, hint: str = "") -> None:
    """Name what is wrong with histograms along the last axis. `hint` is for a negative weight."""
    hint *= bool((weights < 0).any())
    check_entries(
        name, weights, is_weight(weights), f"Weights must be finite and not negative.{hint}"
    )
    row = int(np.argmin(is_mass(masses)))
    where = place(name, weights.shape[:-1], row).removesuffix("[]")
    raise InputError(f"{where} sums to {masses.flat[row]}: its mass must be positive and finite.")


def grid_weights(grid: Any, name: str, ndim: int) -> Any:
    """The last `ndim` axes as one. A bad bin is named by its place in the grid."""
    if not is_weight(grid).all():
        values = as_numpy(grid)
        check_entries(name, values, is_weight(values), "Masses must be finite and not negative.")
    return grid.reshape(*grid.shape[: grid.ndim - ndim], math.prod(grid.shape[grid.ndim - ndim :]))


def were_float32(weights: Any) -> bool:
    """Whether they have float32's digits and no more, unlike counts, halves and quarters."""
    weights = np.asarray(weights, np.float64)
    significands = np.frexp(weights[weights % 1 > 0])[0]
    return not (significands * 2**24 % 1).any() and (significands * 2**16 % 1).any()
