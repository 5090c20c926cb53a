"""The bins that histograms share with their barycentre, and the costs between them."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import Shape, check_entries, real_array
from wassermap.transport.costs.clouds import PointCosts
from wassermap.transport.costs.dense import MatrixCosts
from wassermap.transport.costs.grids import GridCosts, grid_axes
from wassermap.transport.costs.protocols import Costs
from wassermap.transport.costs.row_blocks import CostRows

_DEFAULT_WIDTH = 2
_NEAREST = 1000  # bins
_FINEST = 1e-6  # the default reg over the costs' spread, at least


class Support:
    def __init__(
        self, n: int, cost: Any, positions: Any, shape: Shape | None, spacing: Any, workers: Workers
    ) -> None:
        self.costs: Costs
        self.workers = workers
        self.matrix = None
        if cost is not None:
            self.matrix = real_array(cost, "cost").astype(np.float64)
            if self.matrix.shape != (n, n):
                raise InputError(
                    f"cost must have the shape ({n}, {n}), with a row and a column for each bin of "
                    f"H, not {self.matrix.shape}."
                )
            check_entries("cost", self.matrix, np.isfinite(self.matrix), "Costs must be finite.")
            self.costs = MatrixCosts(self.matrix)
        elif positions is not None:
            points = real_array(positions, "positions").astype(np.float64)
            if points.ndim not in (1, 2) or len(points) != n or not points.size:
                raise InputError(
                    f"positions must have the shape ({n},) or ({n}, d), with a row for each bin of "
                    f"H, not {points.shape}."
                )
            check_entries("positions", points, np.abs(points) < 1e100, "They must be finite.")
            self.costs = PointCosts(points, points, "sqeuclidean")
        else:
            if math.prod(shape or (n,)) != n:
                raise InputError(f"H has {n} bins, which do not fill a grid of shape {shape}.")
            self.costs = GridCosts(grid_axes(shape or (n,), spacing), np.float64)
        self.costs.arrange(())

    @cached_property
    def whole(self) -> Floats:
        return self.rows.rows(slice(None))

    @cached_property
    def rows(self) -> CostRows:
        return self.costs.rows(0, self.workers, self.costs.is_structured(is_exact=False))

    @property
    def line(self) -> Floats | None:
        """The bins' positions, if they lie along one axis."""
        points = self.costs.targets
        if points is None or np.count_nonzero(spans := np.ptp(points, axis=0)) > 1:
            return None
        return points[:, spans.argmax()]

    @cached_property
    def spread(self) -> float:
        if self.matrix is not None:
            return float(np.ptp(self.matrix))
        assert self.costs.targets is not None
        return float(np.square(np.ptp(self.costs.targets, axis=0)).sum())

    @cached_property
    def _excess(self) -> Floats:
        """For a few bins, what it costs more to leave than to stay."""
        rows = self.rows.probe()
        excess = rows - rows.min(axis=1, keepdims=True)
        nearest = min(_NEAREST, excess.shape[1] - 1)
        return np.partition(np.where(excess > 0, excess, np.inf), nearest)[:, : nearest + 1]

    def blur_width(self, reg: float) -> float:
        """Over about how many bins the mass of one is spread, if they are few."""
        spilt = np.sort(np.exp(np.maximum(self._excess / -reg, -50)).sum(axis=1))
        return 1 + float(spilt[len(spilt) // 2])

    def default_reg(self) -> float:
        """As sharp as the bins resolve. Removing a wider blur would magnify every error."""

        def surplus(log_share: float) -> float:
            return self.blur_width(self.spread * np.exp(log_share)) - _DEFAULT_WIDTH

        low = np.log(_FINEST)
        if not self.spread or surplus(low) >= 0:
            return _FINEST * self.spread or 1.0
        return self.spread * float(np.exp(brentq(surplus, low, 0) if surplus(0) > 0 else 0))

    def check_symmetric(self) -> None:
        if (
            self.matrix is not None
            and np.abs(self.matrix - self.matrix.T).max() > 1e-5 * self.spread
        ):
            raise InputError(
                "A debiased barycentre needs a symmetric cost. Give debiased=False, or reg=0."
            )
        if (
            self.matrix is not None
            and (self.matrix.diagonal() > self.matrix.min(axis=1) + 1e-5 * self.spread).any()
        ):
            raise InputError(
                "For a debiased barycentre, staying in a bin must cost the least. Give "
                "debiased=False, or reg=0."
            )
