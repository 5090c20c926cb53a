"""Where the bins lie: at positions, or at given distances from each other."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.runtime.compiler import kernel
from wassermap.transport.arguments import Shape, check_entries, real_array

_ROUNDING = 1e-14  # of a cost
_MOST_BINS_FOR_TRIANGLES = 2048  # the check's time grows with their cube


@dataclass(frozen=True, eq=False)
class Bins:
    """Either `positions`, one row per bin, or `cost`. Moving a unit costs its distance to the p."""

    positions: Floats | None
    cost: Floats | None
    p: float

    def distances(self, rows: Ints, columns: Ints) -> Floats:
        if self.cost is not None:
            return self.cost[np.ix_(rows, columns)]
        assert self.positions is not None
        return cdist(self.positions[rows], self.positions[columns])

    @cached_property
    def extent(self) -> float:
        """About the greatest finite distance."""
        if self.cost is not None:
            return float(np.abs(self.cost[np.isfinite(self.cost)]).max(initial=0))
        assert self.positions is not None
        return float(np.ptp(self.positions, axis=0).max())

    @cached_property
    def is_symmetric(self) -> bool:
        if self.cost is None:
            return True
        is_square = self.cost.shape == self.cost.T.shape
        return is_square and bool(np.allclose(self.cost, self.cost.T, rtol=_ROUNDING, atol=0))

    @cached_property
    def staying_is_free(self) -> bool:
        """Whether each histogram is at distance zero from itself."""
        if self.cost is None:
            return True
        is_square = self.cost.shape == self.cost.T.shape
        return bool(is_square and self.cost.min() >= 0 and not self.cost.diagonal().any())

    @cached_property
    def detours_never_pay(self) -> bool:
        """Whether the costs obey the triangle inequality, as far as that is known."""
        if self.p != 1 or not self.staying_is_free:
            return False
        if self.cost is None:
            return True
        return len(self.cost) <= _MOST_BINS_FOR_TRIANGLES and not _has_shortcut(self.cost)


def check_bins(cost: Any, positions: Any, p: Any, shape: Shape, other: Shape) -> Bins:
    """The bins of histograms of these two shapes. By default they lie on a grid of step one."""
    if not (isinstance(p, float) and p == np.inf):
        p = as_number("p", p, 1)
    sizes = math.prod(shape), math.prod(other)
    if cost is not None:
        if positions is not None:
            raise InputError("Give cost or positions, not both.")
        return Bins(None, _checked_cost(cost, sizes, p), float(p))
    if sizes[0] != sizes[1] or (positions is None and shape != other):
        raise InputError(
            f"H and G must have the same bins, but their rows have the shapes {shape} and {other}. "
            "Bring them to one axis, or give a cost from each bin of H to each bin of G."
        )
    checked = (
        grid_positions(shape) if positions is None else _checked_positions(positions, sizes[0])
    )
    return Bins(checked, None, float(p))


def grid_positions(shape: Shape) -> Floats:
    """The pixels of an image of this shape, row by row."""
    return np.indices(shape, np.float64).reshape(len(shape), -1).T.copy()


def _checked_cost(given: Any, sizes: Shape, p: float) -> Floats:
    cost = np.array(real_array(given, "cost"), np.float64, order="C")
    if cost.shape != sizes:
        raise InputError(
            f"cost must have the shape {sizes}, one row and one column per bin, not {cost.shape}."
        )
    rule = "Costs must be numbers, or inf to forbid a move, and may be negative only with p=1."
    check_entries("cost", cost, cost > -np.inf if p == 1 else cost >= 0, rule)
    return cost


def _checked_positions(given: Any, size: int) -> Floats:
    positions = np.array(real_array(given, "positions"), np.float64, order="C")
    if positions.ndim not in (1, 2) or len(positions) != size or not positions.size:
        raise InputError(
            f"positions must have the shape ({size},) or ({size}, dimensions), one per bin, "
            f"not {positions.shape}."
        )
    check_entries("positions", positions, np.isfinite(positions), "Positions must be finite.")
    return positions.reshape(size, -1)


@kernel
def _has_shortcut(cost: Floats) -> bool:
    for first in range(0, len(cost), 16):  # rows that stay in the cache while the others pass
        for stop in range(len(cost)):
            for i in range(first, min(first + 16, len(cost))):
                to_stop = cost[i, stop]
                shortcuts = 0
                for j in range(len(cost)):
                    shortcuts += to_stop + cost[stop, j] < (1 - _ROUNDING) * cost[i, j]
                if shortcuts:
                    return True
    return False
