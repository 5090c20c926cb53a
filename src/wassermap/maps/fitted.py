"""What a fitted map keeps of its samples, and how new rows are held against them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.maps.checks import Matrix
from wassermap.maps.layout.placement import Landmarks
from wassermap.maps.metrics.by_name import Metric, fit_metric
from wassermap.maps.metrics.given_graph import GivenGraph
from wassermap.maps.metrics.points import Links, Points, Precomputed
from wassermap.maps.metrics.precomputed import GivenDistances, digest
from wassermap.maps.neighbours.cells import Cells
from wassermap.maps.neighbours.novelty import Isolation
from wassermap.runtime.threads import Workers

Given = GivenDistances | GivenGraph


@dataclass(eq=False)
class FittedRows:
    """
    Attributes
    ----------
    source : the rows; or, where new samples bring their own distances, the metric of those
    metric, metric_params, perplexity : as they were at the fit
    place : for each row, its number among the distinct ones, which the other arrays describe
    order, starts : the cells
    """

    source: Matrix | Given
    metric: Any
    metric_params: dict[str, Any] | None
    perplexity: float
    place: Ints
    order: Ints
    starts: Ints
    positions: Floats
    isolation: Isolation
    _search: tuple[Metric, Landmarks] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        """Kernels check no bounds, so what a file holds must fit together."""
        n = len(self.positions)
        n_rows = len(self.place) if isinstance(self.source, Given) else self.source.shape[0]
        if not (
            np.array_equal(np.sort(self.order), np.arange(n))
            and (self.starts[0], self.starts[-1], len(self.isolation.reach)) == (0, n, n)
            and (self.place.min(), self.place.max() + 1, len(self.place)) == (0, n, n_rows)
        ):
            raise ValueError("its parts do not fit together")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_search": None}  # it is large, and may hold a function's address

    @property
    def embedding(self) -> Floats:
        return self.positions[self.place].astype(np.float64)

    @property
    def settings(self) -> dict[str, Any]:
        """The estimator's parameters that must stay as they were."""
        return {
            "n_components": self.positions.shape[1],
            "metric": self.metric,
            "metric_params": self.metric_params,
        }

    def transform(self, matrix: Matrix, workers: Workers) -> Floats:
        queries, landmarks = self._queries(matrix, workers)
        y = landmarks.place(queries, workers)
        if isinstance(self.source, GivenDistances) and isinstance(queries, Precomputed):
            for i, row in enumerate(queries.values if self.source.tied else ()):
                if (place := self.source.tied.get(digest(row))) is not None:
                    y[i] = self.positions[place]
        return y.astype(np.float64)

    def novelty(self, matrix: Matrix, workers: Workers) -> Floats:
        queries, landmarks = self._queries(matrix, workers)
        return self.isolation.novelty(landmarks.neighbours(queries, workers))

    def _queries(self, matrix: Matrix, workers: Workers) -> tuple[Points | Links, Landmarks]:
        metric, landmarks = self._search = self._search or self._prepare_search(workers)
        queries = metric.points(matrix, workers)
        if isinstance(queries, Links) and not (counts := np.diff(queries.squared.indptr)).all():
            raise InputError(
                f"Row {np.argmin(counts)} of X (counting from 0) has no distance to any fitted "
                "sample, so nothing says where it belongs."
            )
        return queries, landmarks

    def _prepare_search(self, workers: Workers) -> tuple[Metric, Landmarks]:
        kept = np.unique(self.place, return_index=True)[1]
        metric: Metric
        if isinstance(self.source, Given):
            metric = self.source
            points = Precomputed(np.empty((0, 0), np.float32), kept)
        else:
            metric = fit_metric(self.metric, self.source, self.metric_params)
            points = metric.points(self.source, workers)
            points = points.take(kept) if len(kept) < len(self.place) else points
        cells = Cells(self.order, self.starts)
        return metric, Landmarks(points, cells, self.positions, self.perplexity)
