"""Users' arrays: their conversion, their batch axes, and messages that name a bad entry."""

import math
import sys
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError

Shape = tuple[int, ...]

_ONLY_ITEM = np.zeros(1, np.int64)  # never written; making it anew would slow a tiny solve


def has_tensor(*values: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    return torch is not None and any(isinstance(value, torch.Tensor) for value in values)


def is_tracked(*values: Any) -> bool:
    """Whether autograd is recording any of them."""
    needs = any(getattr(value, "requires_grad", False) for value in values)
    return needs and sys.modules["torch"].is_grad_enabled()


def as_numpy(value: Any) -> Any:
    """A tensor's values as an array, and anything else as it is."""
    if not has_tensor(value):
        return value
    is_half = value.is_floating_point() and value.itemsize < 4
    return (value.float() if is_half else value).numpy(force=True)


def real_array(value: Any, name: str) -> Floats:
    """`value` as an array of floats, which keep their size."""
    try:
        array = np.asarray(value)
        if array.dtype.kind == "f" and array.itemsize <= 8 and array.dtype.isnative:
            return array
        if array.dtype.kind != "c":
            return array.astype(np.float64)
    except ValueError, TypeError:
        pass
    raise InputError(f"{name} must be a dense array of real numbers, with rows of equal length.")


def place(name: str, shape: Shape, flat: int) -> str:
    """An entry as the user would index it."""
    return f"{name}[{', '.join(map(str, np.unravel_index(flat, shape)))}]"


def check_entries(name: str, values: Floats, is_valid: Any, rule: str) -> None:
    """Refuse the first entry that breaks the rule."""
    if np.count_nonzero(is_valid) < values.size:
        flat = int(np.argmin(is_valid))
        raise InputError(f"{place(name, values.shape, flat)} is {values.flat[flat]}. {rule}")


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
