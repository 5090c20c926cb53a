"""`init=`: an earlier result as the start of a solve."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.transport.arguments import as_numpy
from wassermap.transport.problem.constraint import EMPTY_BIN
from wassermap.transport.problem.marginals import Marginals
from wassermap.transport.result import Transport


def starts_from(init: Any, shape: tuple[int, int]) -> Floats:
    """Of shape (..., layers, n + m), as `earlier_of` reads them."""
    if not isinstance(init, Transport):
        raise InputError(f"init must be the result of an earlier solve, not {type(init).__name__}.")
    sides = [_as_array(side) for side in init.potentials]
    if (own := tuple(side.shape[-1] for side in sides)) != shape:
        raise InputError(
            "init is from a problem of {:,} x {:,}, but this one is {:,} x {:,}.".format(
                *own, *shape
            )
        )
    reg, weights, _ = init._origin
    if isinstance(weights, Marginals):
        weights = weights.a[weights.of_a], weights.b[weights.of_b]
        weights = [own.reshape(side.shape) for own, side in zip(weights, sides, strict=True)]
    for side, given in zip(sides, weights, strict=True):
        if reg and given is not None:
            with np.errstate(divide="ignore"):
                side -= reg * np.maximum(np.log(_as_array(given)), EMPTY_BIN)
    potentials = np.clip(np.nan_to_num(np.concatenate(sides, axis=-1)), -1e300, 1e300)
    arcs = (_as_array(own).reshape(potentials.shape) for own in init._plans.arcs() or ())
    return np.stack([potentials, *arcs], axis=-2)


def _as_array(values: Any) -> Floats:
    return np.array(as_numpy(values), float)
