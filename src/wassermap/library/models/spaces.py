"""The spaces in which lots are ranked. In each, the distance is Euclidean between placed lots."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wassermap.library.lots import subsample
from wassermap.library.models.chemistry import ChemistryModel
from wassermap.library.models.projection import (
    MOST_FITTED,
    Projection,
    principal_components,
    shapes,
    whitening,
)
from wassermap.runtime.threads import Workers

SPACES = {
    "chemistry": "Predicted chemistry + spectrum",
    "pls": "PLS scores",
    "pca": "PCA-Mahalanobis",
    "wtsne": "Wt-SNE (6-D), Mahalanobis",
    "correlation": "Correlation",
    "euclidean": "Euclidean",
}
NEED_CHEMISTRY = ("chemistry", "pls")
WHOLE_SPECTRA = ("correlation", "euclidean")
_COUNTS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20)
_WEIGHTS = (0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3)
_UNTESTED_COUNT = 5
_MAP_DIMS = 6
_PERPLEXITY = 20.0


class Choice(NamedTuple):
    """A space, and its number of components or its weight on the spectrum."""

    space: str
    setting: float = 0

    def describe(self) -> str:
        if self.space == "chemistry":
            return f"Predicted chemistry + {self.setting:g} \u00d7 spectrum"
        return SPACES[self.space] + (f", {self.setting:g} components" if self.setting else "")


def choices(n_lots: int, has_chemistry: bool) -> list[Choice]:
    """All that a backtest tries. Mahalanobis distance needs several lots to a component."""
    counts = [count for count in _COUNTS if count <= max(n_lots // 4, 2)]
    settings = {"chemistry": _WEIGHTS, "pls": [1, *counts], "pca": counts}
    spaces = [space for space in SPACES if has_chemistry or space not in NEED_CHEMISTRY]
    # The simplest come first, and so win ties.
    return [Choice(space, s) for space in spaces[::-1] for s in settings.get(space, [0])]


def untested_choice(space: str, n_lots: int) -> Choice:
    """What to use where no backtest can tell."""
    if space == "auto":
        return Choice("correlation")
    if space == "pca":
        return Choice("pca", min(_UNTESTED_COUNT, max(n_lots // 4, 2)))
    return Choice(space)


@dataclass(frozen=True)
class ChemistrySpace:
    """Some properties, in standard deviations, beside `weight` times the spectrum."""

    model: ChemistryModel
    columns: np.ndarray
    spectrum: Projection
    weight: float

    def transform(self, features: np.ndarray, chemistry: np.ndarray | None = None) -> np.ndarray:
        scaled = (self.model.complete(features, chemistry) - self.model.mean) / self.model.sd
        shown = scaled[:, self.columns] / np.sqrt(len(self.columns))
        return np.hstack([shown, self.weight * self.spectrum.transform(features)])


@dataclass(frozen=True)
class MapSpace:
    """The paper's space: a 6-D Wt-SNE map, with Mahalanobis distance."""

    spectrum: Projection
    landmarks: np.ndarray
    positions: np.ndarray
    whitening: np.ndarray

    def transform(self, features: np.ndarray, chemistry: np.ndarray | None = None) -> np.ndarray:
        from wassermap.maps.layout.placement import Landmarks
        from wassermap.maps.metrics.by_name import fit_metric
        from wassermap.maps.neighbours.cells import one_cell_each

        metric = fit_metric("euclidean", self.landmarks)
        workers = Workers(None)
        points = metric.points(self.landmarks, workers)
        cells = one_cell_each(len(self.landmarks))
        positions = np.ascontiguousarray(self.positions, np.float32)
        fitted = Landmarks(points, cells, positions, _PERPLEXITY)
        queries = metric.points(self.spectrum.transform(features), workers)
        return fitted.place(queries, workers) @ self.whitening


Space = Projection | ChemistrySpace | MapSpace


class SpaceFitter:
    """Fits any space to one set of lots. What spaces have in common is computed once.

    `pooled` holds the lots' classes if Mahalanobis distances use the covariance within them.
    """

    def __init__(
        self, features: np.ndarray, chemistry: np.ndarray, pooled: np.ndarray | None = None
    ) -> None:
        self.features = features
        self.chemistry = chemistry
        self._rows = subsample(len(features), MOST_FITTED)
        self.sample = features[self._rows]
        self._pooled = None if pooled is None else pooled[self._rows]
        self.components = principal_components(self.sample)
        self.scores = self.components.transform(self.sample)
        self._rotations: dict[tuple[int, ...], np.ndarray] = {}

    @cached_property
    def model(self) -> ChemistryModel:
        return ChemistryModel.fit(self.features, self.chemistry)

    @cached_property
    def completed(self) -> np.ndarray:
        return self.model.complete(self.features, self.chemistry)

    def fit(
        self, choice: Choice, hidden: tuple[int, ...] = (), *, of_scores: bool = False
    ) -> Space:
        """The space, fitted without the `hidden` properties.

        With `of_scores` it places rows that are scores on `components` already, and whose
        chemistry is complete. The spaces of `WHOLE_SPECTRA` cannot do that.
        """
        components = Projection(np.zeros(self.scores.shape[1])) if of_scores else self.components
        columns = np.delete(np.arange(self.chemistry.shape[1]), list(hidden))
        count = int(choice.setting)
        match choice.space:
            case "chemistry":
                return ChemistrySpace(self.model, columns, components, choice.setting)
            case "pls":
                rotation = self._pls_rotation(tuple(columns))[:, :count]
                return components.then(rotation @ whitening(self.scores @ rotation))
            case "pca":
                leading = np.eye(self.scores.shape[1])[:, :count]
                matrix = whitening(self.scores @ leading, self._pooled)
                return components.then(leading @ matrix)
            case "wtsne":
                return self._map(components)
            case "correlation":
                return Projection(shapes(self.sample).mean(axis=0), shape_only=True)
            case _:
                return replace(self.components, basis=None)

    def _pls_rotation(self, columns: tuple[int, ...]) -> np.ndarray:
        from wassermap.evaluate.classifiers import fit_pls

        if columns not in self._rotations:
            scaled = (self.completed[self._rows] - self.model.mean) / self.model.sd
            pls = fit_pls(self.scores, scaled[:, columns], max(_COUNTS))
            self._rotations[columns] = pls.x_rotations_
        return self._rotations[columns]

    def _map(self, components: Projection) -> MapSpace:
        from wassermap.maps.wtsne import WtSNE

        positions = WtSNE(_MAP_DIMS, perplexity=_PERPLEXITY).fit_transform(self.scores)
        matrix = whitening(positions, self._pooled)
        return MapSpace(components, self.scores, positions, matrix)
