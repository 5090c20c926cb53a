"""A batch of transport problems: checked weights, and which input belongs to which item."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.runtime.threads import kernel

Shape = tuple[int, ...]

# Totals this close are equal in any precision: the weights may once have been float32.
EQUAL_MASSES = 5e-7
# By the size of the weights' floats: their rounding, and how far two totals may differ through it.
ROUNDING = {2: (4e-7, 4e-3), 4: (4e-7, 2e-5), 8: (4e-15, EQUAL_MASSES)}


# Never written. Making them anew would take a tenth of a tiny solve.
_ONLY_ITEM, _UNIT_MASS = np.zeros(1, np.int64), np.ones(1)


def has_tensor(*values: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    return torch is not None and any(isinstance(value, torch.Tensor) for value in values)


def real_array(value: Any, name: str) -> Floats:
    """`value` as an array of floats, which keep their size."""
    try:
        array = np.asarray(value)
        if array.dtype.kind == "f" and array.itemsize <= 8 and array.dtype.isnative:
            return array
        if array.dtype.kind != "c":
            return array.astype(np.float64)
    except (ValueError, TypeError):
        pass
    raise InputError(f"{name} must be a dense array of real numbers, with rows of equal length.")


def place(name: str, shape: Shape, flat: int) -> str:
    """An entry as the user would index it."""
    return f"{name}[{', '.join(map(str, np.unravel_index(flat, shape)))}]"


def without_repeats(array: Floats, item_axes: int) -> Floats:
    """The array with each batch axis that `np.broadcast_to` made cut to one item."""
    if array.ndim == item_axes or all(array.strides[:-item_axes]):
        return array
    return array[tuple(slice(None if step else 1) for step in array.strides[:-item_axes])]


def item_index(own: Shape, batch: Shape) -> Ints:
    """For each item of the batch, its flat position in an input whose batch shape is `own`."""
    if not batch:
        return _ONLY_ITEM
    index = np.arange(math.prod(own))
    return index if own == batch else np.broadcast_to(index.reshape(own), batch).flatten()


def batch_shape(**shapes: Shape) -> Shape:
    if not any(shapes.values()):
        return ()
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items() if shape)
        raise InputError(f"The batch dimensions do not broadcast: {listed}.") from None


@dataclass(slots=True)
class Marginals:
    """Item t moves `a[of_a[t]]` onto `b[of_b[t]]`. Both sum to one, and stand for `mass[t]`."""

    batch: Shape
    a: Floats
    b: Floats
    of_a: Ints
    of_b: Ints
    mass: Floats
    rounding: float  # the share of the mass that rounding may leave without a partner

    def __len__(self) -> int:
        return len(self.mass)

    def item(self, t: int) -> tuple[Floats, Floats]:
        return self.a[self.of_a[t]], self.b[self.of_b[t]]

    def where(self, t: int) -> str:
        """The words that name item t in a message."""
        if not self.batch:
            return ""
        index = tuple(map(int, np.unravel_index(t, self.batch)))
        return f" in batch item {index[0] if len(index) == 1 else index}"


def check_marginals(a: Any, b: Any, n: int, m: int, batches: dict[str, Shape]) -> Marginals:
    """The weights of n sources and m targets. `batches` are the other inputs' batch shapes."""
    if not (n and m):
        raise InputError(f"There must be a source and a target at least, not {n} and {m}.")
    (a_shares, a_mass, a_batch, a_size), (b_shares, b_mass, b_batch, b_size) = (
        _shares(a, "a", n, "source"),
        _shares(b, "b", m, "target"),
    )
    batch = batch_shape(**batches, a=a_batch, b=b_batch)
    of_a, of_b = item_index(a_batch, batch), item_index(b_batch, batch)
    rounding, allowed = ROUNDING[min(a_size, b_size)]
    mass = b_mass[of_b] if a is None else a_mass[of_a]
    marginals = Marginals(batch, a_shares, b_shares, of_a, of_b, mass, rounding)
    if a is None or b is None or _first_unequal(mass, b_mass[of_b], allowed) < 0:
        return marginals
    if _were_float32(a) or _were_float32(b):
        allowed = max(allowed, ROUNDING[4][1])
    if (t := _first_unequal(mass, b_mass[of_b], allowed)) >= 0:
        raise InputError(
            f"a and b must have equal masses, but{marginals.where(t)} a sums to {mass[t]:.12g} "
            f"and b to {b_mass[of_b[t]]:.12g}. Divide each by its sum."
        )
    return marginals


def _were_float32(weights: Any) -> bool:
    """Whether they have float32's digits and no more, unlike counts, halves and quarters."""
    weights = np.asarray(weights, np.float64)
    significands = np.frexp(weights[weights % 1 > 0])[0]
    return not (significands * 2**24 % 1).any() and (significands * 2**16 % 1).any()


def _shares(weights: Any, name: str, count: int, of_what: str) -> tuple[Floats, Floats, Shape, int]:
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
    if (flaw := _normalise(shares, mass)) >= 0:
        if not 0 <= (value := given.flat[flaw]) < np.inf:
            raise InputError(
                f"Weights must be finite and not negative, but {place(name, given.shape, flaw)} "
                f"is {value}."
            )
        row = place(name, given.shape[:-1], flaw // count) if given.ndim > 1 else name
        raise InputError(
            f"{row} sums to {mass[flaw // count]}: its mass must be positive and finite."
        )
    return shares, mass, given.shape[:-1], given.itemsize


@kernel
def _normalise(rows: Floats, mass: Floats) -> int:
    """Divide rows by their sums. Returns the flat position of the first flaw, or -1."""
    for r in range(len(rows)):
        mass[r] = 0
        for i in range(rows.shape[1]):
            if not 0 <= rows[r, i] < np.inf:
                return r * rows.shape[1] + i
        mass[r] = rows[r].sum()
        if not 0 < mass[r] < np.inf:
            return r * rows.shape[1]
        for i in range(rows.shape[1]):
            rows[r, i] /= mass[r]
    return -1


@kernel
def _first_unequal(first: Floats, second: Floats, allowed: float) -> int:
    for t in range(len(first)):
        if abs(first[t] - second[t]) > allowed * first[t]:
            return t
    return -1
