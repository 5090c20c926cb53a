"""Clouds of few dimensions in the order of their trees, and their coarser forms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import LANES
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.point_tree import PointTree, tree_order
from wassermap.transport.costs.tree_walks import (
    CITYBLOCK,
    EUCLIDEAN,
    Targets,
    least_reduced,
    with_potentials,
)


@dataclass(frozen=True)
class SortedCloud:
    points: Floats
    weights: Floats
    order: Any  # where each point stands in the cloud that was given: numbers, or a whole slice

    @classmethod
    def of(cls, points: Floats, weights: Floats) -> SortedCloud:
        order = tree_order(points)
        return cls(points[order], weights[order], order)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def tree(self) -> PointTree:
        return PointTree.of(self.points)

    @cached_property
    def middle(self) -> Floats:
        return np.median(self.points[:: len(self) // 64 + 1], axis=0)

    def merged(self, count: int) -> SortedCloud:
        """Each `count` neighbours as one point, at their centre of mass."""
        starts = np.arange(0, len(self), count)
        masses = np.add.reduceat(self.weights, starts)
        pulls = np.maximum(self.weights, 1e-150)
        shares = pulls / np.add.reduceat(pulls, starts).repeat(count)[: len(self)]
        return SortedCloud(
            np.add.reduceat(self.points * shares[:, None], starts), masses, slice(None)
        )

    def as_given(self) -> SortedCloud:
        """As if it had been given in this order."""
        return replace(self, order=slice(None))

    def spacing(self, quantile: float) -> float:
        """Of the distances between neighbours."""
        widths = 2 * self.tree.halves[:, : -(-len(self) // LANES)]
        return float(np.quantile(widths.mean(axis=0), quantile)) / min(len(self), LANES) ** (
            1 / len(widths)
        )

    def in_given_order(self, values: Floats) -> Floats:
        given = np.empty(len(self))
        given[self.order] = values[: len(self)]
        return given


class Level(NamedTuple):
    x: SortedCloud
    y: SortedCloud
    metric: int
    workers: Workers

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    def transposed(self) -> Level:
        return self._replace(x=self.y, y=self.x)

    def coarser(self, count: int) -> tuple[Level, int, int]:
        """Also how many points of each side became one. A far smaller side waits for the other."""
        n, m = self.shape
        of_x, of_y = count if 2 * n > m else 1, count if 2 * m > n else 1
        return self._replace(x=self.x.merged(of_x), y=self.y.merged(of_y)), of_x, of_y

    def targets(self, g: Floats) -> Targets:
        return with_potentials(self.y.tree, self.metric, g, self.x.middle)

    def least_reduced(
        self, g: Floats, count: int = 1, points: Floats | None = None, slack: float = 0.0
    ) -> tuple[Ints, Floats]:
        """As `tree_walks.least_reduced`, for the points of x or some others."""
        points = self.x.points if points is None else points
        return least_reduced(self.targets(g), points, min(count, len(self.y)), self.workers, slack)

    def c_transform(self, g: Floats, points: Floats | None = None) -> Floats:
        return self.least_reduced(g, 1, points)[1][:, 0].copy()

    def costs(self, rows: Ints, columns: Ints) -> Floats:
        return pair_costs(self.x.points, self.y.points, self.metric, rows, columns)

    def spread(self) -> float:
        """No cost is greater."""
        both = np.vstack([self.x.points, self.y.points]).T.copy()
        corners = np.array([both.min(axis=1), both.max(axis=1)])
        return float(pair_costs(corners, corners, self.metric, np.array([0]), np.array([1]))[0])


def pair_costs(x: Floats, y: Floats, metric: int, rows: Ints, columns: Ints) -> Floats:
    costs = np.empty(len(rows))
    _pair_costs(
        x, y, metric, rows.astype(np.int64, copy=False), columns.astype(np.int64, copy=False), costs
    )
    return costs


@inlined
def pair_cost(x: Floats, y: Floats, metric: int, i: int, j: int) -> float:
    cost = 0.0
    for axis in range(x.shape[1]):
        gap = y[j, axis] - x[i, axis]
        cost += abs(gap) if metric == CITYBLOCK else gap * gap
    return np.sqrt(cost) if metric == EUCLIDEAN else cost


@kernel
def _pair_costs(x: Floats, y: Floats, metric: int, rows: Ints, columns: Ints, out: Floats) -> None:
    for at in range(len(out)):
        out[at] = pair_cost(x, y, metric, rows[at], columns[at])
