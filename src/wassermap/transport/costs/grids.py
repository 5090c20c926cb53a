"""Costs that are the squared distances between the bins of one grid."""

import math
from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.transport.arguments import Shape, real_array
from wassermap.transport.costs import clouds
from wassermap.transport.costs.protocols import PointPair

SEPARABLE_FROM = 100  # bins


class GridCosts(clouds.PointCosts):
    def __init__(self, axes: tuple[Floats, ...], dtype: Any) -> None:
        self._axes = tuple(own for own in axes if len(own) > 1)
        varying = grid_points(self._axes or axes[:1])
        super().__init__(varying, varying, "sqeuclidean")
        self.dtype = dtype
        self.targets = grid_points(axes).astype(dtype)
        self.input_batches = {}

    def is_structured(self, is_exact: bool) -> bool:
        if is_exact:  # that path leaves out the empty bins
            return super().is_structured(True) or math.prod(self.shape) > clouds.TREES_FROM // 8
        return super().is_structured(False) or (
            len(self._axes) > 1 and self.shape[0] >= SEPARABLE_FROM
        )

    def structure(self, t: int) -> PointPair:
        return super().structure(t)._replace(axes=self._axes)


def grid_points(axes: tuple[Floats, ...]) -> Floats:
    """The bins' positions, with the last axis running fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def axes_of(points: Floats) -> tuple[Floats, ...] | None:
    """The axes of which these are the `grid_points`, if there are any."""
    axes = tuple(own[np.sort(np.unique(own, return_index=True)[1])] for own in points.T)
    is_ordered = all(abs(np.sign(np.diff(own)).sum()) == len(own) - 1 for own in axes)
    is_full = math.prod(map(len, axes)) == len(points)
    return axes if is_ordered and is_full and np.array_equal(grid_points(axes), points) else None


def grid_name(axes: tuple[Floats, ...]) -> str:
    """What stands for the metric, where only the `grid_points` and a name can be passed on."""
    return " ".join(["grid", *(str(len(own)) for own in axes)])


def named_grid(name: str, points: Floats) -> GridCosts:
    shape = [int(size) for size in name.split()[1:]]
    steps = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    axes = (
        points[::step, axis][: shape[axis]].astype(np.float64) for axis, step in enumerate(steps)
    )
    return GridCosts(tuple(axes), points.dtype.type)


def grid_shape(first: Any, second: Any, ndim: Any) -> Shape:
    shapes = f"their shapes are {tuple(first.shape)} and {tuple(second.shape)}"
    fewer = min(first.ndim, second.ndim)
    ndim = fewer if ndim is None else as_number("ndim", ndim, 1, whole=True)
    if not 0 < ndim <= fewer:
        raise InputError(f"A and B must have {max(ndim, 1)} or more axes, but {shapes}.")
    shape = tuple(first.shape[-ndim:])
    if shape != tuple(second.shape[-ndim:]) or 0 in shape:
        raise InputError(
            f"A and B must end in one grid of {ndim} axes, but {shapes}. For a batch give ndim, "
            "and for different grids use solve_sample."
        )
    return shape


def grid_axes(shape: Shape, spacing: Any) -> tuple[Floats, ...]:
    """`spacing` is one step, or for each axis a step or its bins' positions."""
    is_one = not hasattr(spacing, "__len__") or getattr(spacing, "ndim", 1) == 0
    if not is_one and len(spacing) != len(shape):
        raise InputError(
            f"spacing must be a number, or have an entry for each of the grid's {len(shape)} axes, "
            f"not {len(spacing)}."
        )
    if math.prod(shape) > clouds.MOST_POINTS:
        raise InputError(
            f"A grid of shape {shape} is past the limit of {clouds.MOST_POINTS:,} bins."
        )
    axes = []
    for axis, size in enumerate(shape):
        given = real_array(spacing if is_one else spacing[axis], "spacing").astype(np.float64)
        if given.shape not in ((), (size,)):
            raise InputError(
                f"Axis {axis} has {size} bins, but spacing gives it the shape {given.shape}."
            )
        steps = np.diff(given) if given.ndim else given
        if not (np.abs(given) < 1e100).all() or not (
            (steps > 0).all() or (given.ndim and (steps < 0).all())
        ):
            raise InputError(
                f"Axis {axis} needs a positive number as its spacing, or positions in strict order."
            )
        axes.append(given if given.ndim else given * np.arange(size))
    return tuple(axes)
