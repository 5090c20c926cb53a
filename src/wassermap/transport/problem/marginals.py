"""The weights of a batch: checked, brought to unit mass, and matched to their items."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.runtime.compiler import kernel
from wassermap.transport.arguments import Shape, batch_shape, item_index, real_array
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.weights import (
    ROUNDING,
    are_equal_masses,
    is_mass,
    is_weight,
    refuse_weights,
    were_float32,
)

_UNIT_MASS = np.ones(1)  # never written


class Marginals(NamedTuple):
    """Item t moves `a[of_a[t]]` onto `b[of_b[t]]`. Both sum to one, and stand for `mass[t]`."""

    a: Floats
    b: Floats
    of_a: Ints
    of_b: Ints
    mass: Floats
    rounding: float  # the share of the mass that rounding may leave without a partner


@register_jitable
def constraint_of(marginals: Marginals, t: int) -> Constraint:
    return Constraint(marginals.a[marginals.of_a[t]], marginals.b[marginals.of_b[t]])


def in_item(batch: Shape, t: int) -> str:
    """The words that name item t in a message."""
    index = tuple(map(int, np.unravel_index(t, batch)))
    return f" in batch item {index[0] if len(index) == 1 else index}" if batch else ""


def check_marginals(
    a: Any, b: Any, n: int, m: int, batches: dict[str, Shape], hint: str = ""
) -> tuple[Marginals, Shape]:
    """The weights of n sources and m targets, and the batch's shape, given the other inputs'.

    `hint` ends the refusal of unequal masses.
    """
    if not (n and m):
        raise InputError(f"There must be a source and a target at least, not {n} and {m}.")
    a_shares, a_mass, a_batch, a_size = shares_of(a, "a", n, "source")
    b_shares, b_mass, b_batch, b_size = shares_of(b, "b", m, "target")
    batch = batch_shape(**batches, a=a_batch, b=b_batch)
    of_a, of_b = item_index(a_batch, batch), item_index(b_batch, batch)
    rounding, allowed = ROUNDING[min(a_size, b_size)]
    mass = b_mass[of_b] if a is None else a_mass[of_a]
    if a is not None and b is not None and _first_unequal(mass, b_mass[of_b], allowed) >= 0:
        if were_float32(a) or were_float32(b):
            allowed = max(allowed, ROUNDING[4][1])
        if (t := _first_unequal(mass, b_mass[of_b], allowed)) >= 0:
            raise InputError(
                f"a and b must have equal masses, but{in_item(batch, t)} a sums to {mass[t]:.12g} "
                f"and b to {b_mass[of_b[t]]:.12g}. Divide each by its sum.{hint}"
            )
    return Marginals(a_shares, b_shares, of_a, of_b, mass, rounding), batch


def shares_of(
    weights: Any, name: str, count: int, of_what: str
) -> tuple[Floats, Floats, Shape, int]:
    """Rows of sum one, their former sums, their batch shape and the size of their floats."""
    if weights is None:
        uniform = np.empty((1, count))
        uniform.fill(1 / count)
        return uniform, _UNIT_MASS, (), 8
    given = real_array(weights, name)
    if given.shape[-1:] != (count,):
        raise InputError(
            f"{name} must end in {count} weights, one per {of_what}, but has shape {given.shape}."
        )
    shares = np.array(given, np.float64, order="C").reshape(-1, count)
    mass = np.empty(len(shares))
    if not _normalise(shares, mass):
        refuse_weights(name, given, mass)
    return shares, mass, given.shape[:-1], given.itemsize


@kernel
def _normalise(rows: Floats, mass: Floats) -> bool:
    """Divide rows by their sums, up to the first that is not valid. Returns whether all are."""
    for r in range(len(rows)):
        mass[r] = rows[r].sum()
        is_valid = is_mass(mass[r])
        for i in range(rows.shape[1]):
            is_valid &= is_weight(rows[r, i])
            rows[r, i] /= mass[r]
        if not is_valid:
            return False
    return True


@kernel
def _first_unequal(first: Floats, second: Floats, allowed: float) -> int:
    for t in range(len(first)):
        if not are_equal_masses(first[t], second[t], allowed):
            return t
    return -1
