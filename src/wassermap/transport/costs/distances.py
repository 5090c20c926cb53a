"""Distances between two clouds of points, in float64, true to about ten digits however close."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wassermap.arrays import Floats, aligned_empty
from wassermap.errors import InputError
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, depth_of, full_like, load, maximum, store

METRICS = ("sqeuclidean", "euclidean", "cityblock", "cosine")
_PRODUCTS_FROM = 16  # coordinates; with fewer, plain differences are as fast as a matrix product
_DEPTH = depth_of(2)
_STRIP = 256
_AT_ONCE = len(_DEPTH) * LANES
_CANCELLED = 1e-5  # a squared distance this far below the squared lengths has lost digits


def check_metric(metric: str) -> None:
    if metric not in METRICS:
        raise InputError(f"metric must be one of {', '.join(METRICS)}, not {metric!r}.")


@dataclass(frozen=True)
class Cloud:
    """Points of shape (..., size, coordinates)."""

    points: Floats

    @property
    def size(self) -> int:
        return self.points.shape[-2]

    def take(self, rows: Any) -> Cloud:
        return Cloud(self.points[rows])

    @cached_property
    def stacked(self) -> Floats:
        return np.ascontiguousarray(self.points.reshape(-1, *self.points.shape[-2:]))

    @cached_property
    def by_axis(self) -> Floats:
        """Of shape (clouds, coordinates, points), padded to whole vectors."""
        count, size, dims = self.stacked.shape
        turned = aligned_empty((count, dims, -(-size // _AT_ONCE) * _AT_ONCE), np.float64)
        turned[..., :size] = self.stacked.transpose(0, 2, 1)
        turned[..., size:] = 0
        return turned

    @cached_property
    def squared_lengths(self) -> Floats:
        return np.einsum("tik,tik->ti", self.stacked, self.stacked)


def for_cosine(points: Floats) -> None:
    """Bring points to the length sqrt(1/2), at which their squared distance is 1 - cos."""
    _to_half_unit(points.reshape(-1, points.shape[-1]))


@kernel
def _to_half_unit(points: Floats) -> None:
    for point in points:
        peak = squared = 0.0
        for axis in range(len(point)):
            peak = max(peak, abs(point[axis]))
        for axis in range(len(point)):
            point[axis] /= peak  # first, so that no square overflows or vanishes
        for axis in range(len(point)):
            squared += point[axis] ** 2
        for axis in range(len(point)):
            point[axis] /= np.sqrt(2 * squared)


def centre(x: Floats, y: Floats) -> None:
    """Move pairs of clouds near the origin, where products lose few digits.

    The median of three points is not moved by an outlier.
    """
    first, second, third = (x[..., at, None, :] for at in (0, x.shape[-2] // 2, -1))
    middle = np.minimum(np.maximum(np.minimum(first, second), third), np.maximum(first, second))
    x -= middle
    y -= middle


def distances(x: Cloud, y: Cloud, metric: str, out: Floats | None = None) -> Floats:
    """The matrix of costs, or a stack of them."""
    out = np.empty((*x.points.shape[:-1], y.size)) if out is None else out
    stack = out.reshape(-1, x.size, y.size)
    if uses_products(x.points, metric):
        np.matmul(x.stacked, y.stacked.transpose(0, 2, 1), out=stack)
        _from_products(x.stacked, y.stacked, x.squared_lengths, y.squared_lengths, stack)
    else:
        _from_differences(x.stacked, y.by_axis, metric == "cityblock", stack)
    return np.sqrt(out, out=out) if metric == "euclidean" else out


def uses_products(points: Any, metric: str) -> bool:
    return points.shape[-1] >= _PRODUCTS_FROM and metric != "cityblock"


def pull_back(in_costs: Any, costs: Any, x: Any, y: Any, metric: str) -> tuple[Any, Any]:
    """The gradients in two clouds, from those in their distances. Takes arrays or tensors.

    Cosine distance is the squared distance of prepared points. Where a distance has a kink, its
    gradient is taken as zero.
    """
    if metric == "cityblock":
        in_x, in_y = x * 0, y * 0
        for axis in range(x.shape[-1]):
            own, other = x[..., axis, None], y[..., None, :, axis]
            signed = in_costs * (own > other) - in_costs * (own < other)
            in_x[..., axis], in_y[..., axis] = signed.sum(-1), -signed.sum(-2)
        return in_x, in_y
    factor = 2
    if metric == "euclidean":
        in_costs = in_costs * (costs > 0) / (costs + (costs == 0))
        factor = 1
    in_x = in_costs.sum(-1)[..., None] * x - in_costs @ y
    in_y = in_costs.sum(-2)[..., None] * y - in_costs.mT @ x
    return factor * in_x, factor * in_y


@kernel
def _from_differences(x: Floats, y_by_axis: Floats, absolute: bool, out: Floats) -> None:
    """A strip of y stays in the cache while the rows pass, and each sum in its register."""
    count, n, m = out.shape
    dims = x.shape[2]
    width = y_by_axis.shape[2]
    strip = np.empty(_STRIP)
    for t in range(count):
        for first in range(0, m, _STRIP):
            length = min(_STRIP, m - first)
            for i in range(n):
                for j in range(0, length, _AT_ONCE):
                    sums = full_like(strip, 0, _DEPTH)
                    for axis in range(dims):
                        at = (t * dims + axis) * width + first + j
                        gaps = load(y_by_axis, at, _DEPTH) - x[t, i, axis]
                        sums += maximum(gaps, 0 - gaps) if absolute else gaps * gaps
                    store(strip, j, sums)
                row = out[t, i, first : first + length]
                for j in range(length):
                    row[j] = strip[j]


@kernel
def _from_products(x: Floats, y: Floats, x_lengths: Floats, y_lengths: Floats, out: Floats) -> None:
    for t in range(len(x)):
        for i in range(x.shape[1]):
            row = out[t, i]
            others = y_lengths[t]
            suspects = 0
            for j in range(len(row)):
                row[j] = x_lengths[t, i] + others[j] - 2 * row[j]
                suspects += row[j] < _CANCELLED * others[j]
            for j in range(len(row) if suspects else 0):
                if row[j] < _CANCELLED * others[j]:
                    squared = 0.0
                    for axis in range(x.shape[2]):
                        squared += (x[t, i, axis] - y[t, j, axis]) ** 2
                    row[j] = squared
