"""Which class a new scan belongs to, or that it belongs to none."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

from wassermap.display import aligned, card
from wassermap.errors import InputError
from wassermap.evaluate.classifiers import CLASSIFIERS, fit_each, make_classifier
from wassermap.evaluate.cross_validation import grouped_folds
from wassermap.library.contents import Contents
from wassermap.library.lots import Lots, subsample
from wassermap.library.models.limits import upper_limit
from wassermap.library.models.projection import principal_components, squared_distances
from wassermap.spectra.preprocessing.recipe import Recipe
from wassermap.spectra.spectra import Spectra

NONE_OF_THESE = "none of these"
_MOST_LOTS, _LEAST_KEPT = 2000, 50  # lots to learn from, in all and for each class


class _Model:
    """A recipe, principal components and a classifier, all fitted to the same lots."""

    def __init__(
        self, recipe: Recipe, method: str, lots: Spectra, classes: np.ndarray, groups: np.ndarray
    ) -> None:
        self._recipe = clone(recipe)
        features = self._recipe.fit_transform(lots).values
        self._components = principal_components(features)
        self._scores = self._components.transform(features)
        self._classes = classes
        self._classifier = make_classifier(method).fit(self._scores, classes, groups)

    def transform(self, spectra: Spectra) -> np.ndarray:
        return self._components.transform(self._recipe.transform(spectra).values)

    def predict(self, spectra: Spectra) -> tuple[np.ndarray, np.ndarray]:
        """Each spectrum's class, and its distance from the nearest lot of that class."""
        scores = self.transform(spectra)
        classes = self._classifier.predict(scores)
        squared = squared_distances(scores, self._scores)
        squared[classes[:, None] != self._classes] = np.inf
        return classes, np.sqrt(squared.min(axis=1))


@dataclass(frozen=True, repr=False)
class LotClassifier:
    """A classifier of a library's label, with its record on held-out lots.

    Attributes
    ----------
    accuracy : the share of held-out lots that were given their own class
    confusion : the number of lots by true class (rows) and class given (columns)
    """

    method: str
    accuracy: float
    confusion: pd.DataFrame
    _library: Contents
    _model: _Model
    _max_distance: float

    @classmethod
    def fit(cls, library: Contents, method: str) -> LotClassifier:
        make_classifier(method)
        all_classes = library.lots.classes(library.settings.label)
        if all_classes is None:
            raise InputError("The library has no classes. Build it with --label COLUMN.")
        rows = _rows_to_learn(all_classes, str(library.settings.label))
        lots = library.lots.spectra[rows]
        classes = all_classes[rows]
        groups = library.lots.groups()[rows]

        def model_of(own: np.ndarray | slice) -> _Model:
            return _Model(library.fit.recipe, method, lots[own], classes[own], groups[own])

        folds = grouped_folds(groups, classes=classes)
        model, *models = fit_each(model_of, [slice(None), *(fitted for fitted, _ in folds)])
        given = classes.copy()
        distances = np.empty(len(rows))
        for blind, (_, held) in zip(models, folds, strict=True):
            given[held], distances[held] = blind.predict(lots[held])
        names = sorted(set(classes))
        counts = pd.crosstab(classes, given, rownames=["true"], colnames=["given"])
        confusion = counts.reindex(index=names, columns=names, fill_value=0)
        max_distance = float(np.sqrt(upper_limit(distances**2) + _scan_noise(library, model) ** 2))
        return cls(
            method, float(np.mean(given == classes)), confusion, library, model, max_distance
        )

    def predict(self, spectra: Spectra) -> pd.DataFrame:
        """A row for each lot: `id`, `class`, the `nearest class`, and the `reason` for a no."""
        lots = Lots.of(spectra)
        features = self._library.preprocessed(lots.spectra)
        limit_ratios = self._library.fit.limits.limit_ratios(features, lots.n_scans)
        nearest, distances = self._model.predict(lots.spectra)
        reasons = np.select(
            [limit_ratios.max(axis=1) > 1, distances > self._max_distance],
            ["outside the library", "far from every lot of the nearest class"],
            "",
        )
        given = np.where(reasons == "", nearest, NONE_OF_THESE)
        columns = {"class": given, "nearest class": nearest, "reason": reasons}
        return pd.DataFrame({"id": lots.spectra.ids, **columns})

    def __repr__(self) -> str:
        return f"{self._record()}\n{aligned(self.confusion, index=True)}"

    def _repr_html_(self) -> str:
        lines = ["Rows are the true classes, and columns the classes given.", self._record()]
        return card("Classifier", lines, self.confusion)

    def _record(self) -> str:
        sizes = self.confusion.sum(axis=1)
        return (
            f"{CLASSIFIERS[self.method]} gave {self.accuracy:.1%} of {sizes.sum():,} held-out "
            f"lots their own {self._library.settings.label}; always naming the largest class "
            f"would give {sizes.max() / sizes.sum():.1%}."
        )


def _scan_noise(library: Contents, model: _Model) -> float:
    """How far a single scan lies from its lot's mean, which a new scan adds to its distance."""
    repeats = library.lots.repeated_scans()
    if repeats is None:
        return 0.0
    means = library.lots.spectra[library.lots.repeat_lots]
    return float(
        np.median(np.linalg.norm(model.transform(repeats) - model.transform(means), axis=1))
    )


def _rows_to_learn(classes: np.ndarray, label: str) -> np.ndarray:
    members = list(pd.Series(classes).groupby(classes).indices.values())
    if sum(len(rows) > 2 for rows in members) < 2:
        raise InputError(f"Classifying needs two kinds of {label} with three lots or more each.")
    share = _MOST_LOTS / sum(map(len, members))
    kept = [own[subsample(len(own), max(int(share * len(own)), _LEAST_KEPT))] for own in members]
    return np.sort(np.concatenate(kept))
