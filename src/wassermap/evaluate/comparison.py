"""Several ways to map the same data, judged side by side."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from wassermap.arrays import Floats, Ints
from wassermap.display import card
from wassermap.errors import InputError
from wassermap.evaluate.classifiers import CLASSIFIERS, fit_each, make_classifier
from wassermap.evaluate.cross_validation import grouped_folds, linked_groups
from wassermap.evaluate.methods import DEFAULT_METHODS, named_methods, with_dimensions
from wassermap.evaluate.verdict import verdict
from wassermap.maps.checks import checked_matrix, class_codes
from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.metrics.duplicates import first_equal
from wassermap.maps.metrics.points import Dense
from wassermap.maps.quality import map_quality
from wassermap.parameters import check_number
from wassermap.progress import progress_bar
from wassermap.spectra.axis import check_size

RAW = "Raw data"
MOST_CLASSIFIED = 1000
_FOLDS = 4
_KS = (5, 10, 20, 50, 100)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    maps : each method's 2-D map of all samples
    quality : DataFrame of method, k, trustworthiness, continuity, recall, distance_correlation,
        tear, stray
    accuracy : DataFrame of method, dims, classifier, fold, accuracy, n_held; empty without labels.
        The raw data has dims 0.
    seconds : the time of each method's 2-D map, without compiling
    skipped : why a method has no results
    """

    maps: dict[str, Floats]
    quality: pd.DataFrame
    accuracy: pd.DataFrame
    seconds: dict[str, float]
    skipped: dict[str, str]

    def __repr__(self) -> str:
        table = self.summary.to_string(float_format="{:.3f}".format, na_rep="", index_names=False)
        return "\n".join([table.replace("<NA>", "").rstrip(), *self.notes])

    def _repr_html_(self) -> str:
        return card("Methods compared", self.notes, self.summary.round(3))

    @property
    def mean_accuracy(self) -> pd.Series:
        """The share of held-out samples classified right, by method, dims and classifier."""
        weighted = self.accuracy.assign(right=self.accuracy["accuracy"] * self.accuracy["n_held"])
        sums = weighted.groupby(["method", "dims", "classifier"], sort=False).sum()
        return sums["right"] / sums["n_held"]

    @property
    def summary(self) -> pd.DataFrame:
        """One row per method: its figures at ten neighbours, and its best mean accuracy."""
        k = self.quality["k"][self.quality["k"] <= 10].max()
        table = self.quality[self.quality["k"] == k].drop(columns="k").set_index("method")
        table["seconds"] = pd.Series(self.seconds)
        if len(self.accuracy):
            by_dims = self.mean_accuracy.groupby(["method", "dims"], sort=False).mean()
            best = by_dims.groupby("method", sort=False).idxmax()
            table = table.reindex([*table.index, RAW])
            table["accuracy"] = best.map(by_dims)
            table["at_dims"] = best.map(lambda key: key[1] or np.nan).astype("Int64")
        return table

    @property
    def verdict(self) -> list[str]:
        """Which method suits the data, and why, in sentences."""
        return verdict(self.summary, RAW, self.n_classified)

    @property
    def notes(self) -> list[str]:
        """Why methods were skipped, and then the verdict."""
        return [*(f"{name}: {reason}" for name, reason in self.skipped.items()), *self.verdict]

    @property
    def n_classified(self) -> int:
        """The number of samples that the accuracy rests on."""
        held = self.accuracy[self.accuracy["method"] == RAW]["n_held"]
        return int(held.sum()) // len(CLASSIFIERS)


def compare(
    X: Any,
    labels: Any = None,
    *,
    methods: Sequence[Any] | Mapping[str, Any] = DEFAULT_METHODS,
    metric: Any = "euclidean",
    metric_params: dict[str, Any] | None = None,
    groups: Any = None,
    dims: int | Sequence[int] = range(1, 8),
    random_state: int = 0,
    verbose: bool = False,
) -> Comparison:
    """Map X with each method, score the maps, and with `labels` test how well they classify.

    `methods` are names such as "pca" or "wtsne", or scikit-learn transformers; a dict names them.
    All maps are scored under `metric`, and the methods given by name use it if they take one.
    Accuracy is from four folds, in each of `dims` dimensions, with the map fitted on the training
    part alone. Rows that share a value of `groups`, and equal rows, stay in one fold. Above 1,000
    labelled samples, it rests on about that many.
    """
    counts = np.ravel(dims).tolist()
    for count in counts:
        check_number("each of dims", count, 1, 16, whole=True)
    check_number("random_state", random_state, 0, 2**32 - 1, whole=True)
    rows = checked_matrix(X, "X")
    if metric == "precomputed":
        raise InputError("A comparison needs the rows themselves, and not their distances.")
    if sparse.issparse(rows):
        check_size(rows.shape[0], rows.shape[1], "A comparison needs X as dense rows")
        rows = rows.toarray()
    measure = {"metric": metric, "metric_params": metric_params}
    fit_metric(metric, rows, metric_params)  # or each method would be skipped for the same mistake
    if len(rows) < 8:
        raise InputError("A comparison needs at least 8 samples.")
    estimators = named_methods(methods, {"random_state": random_state, **measure})
    validation = None if labels is None else _CrossValidation.of(rows, labels, groups, random_state)
    maps = {}
    seconds = {}
    skipped = {}
    quality = []
    accuracy = validation.scores(RAW, None, 0) if validation else []
    with progress_bar(verbose) as report:
        for done, (name, estimator) in enumerate(estimators.items()):
            report(name, done / len(estimators))
            try:
                maps[name], seconds[name] = _timed_map(estimator, rows)
                if validation and hasattr(estimator, "transform"):
                    for count in sorted(set(counts)):
                        sized = with_dimensions(estimator, count)
                        if sized is not None and count <= validation.most_dims:
                            accuracy += validation.scores(name, sized, count)
            except ValueError as error:
                skipped[name] = str(error)
            if name in maps:
                quality += _quality(name, rows, maps[name], random_state=random_state, **measure)
    if not maps:
        raise InputError(" ".join(f"{name}: {reason}" for name, reason in skipped.items()))
    columns = ["method", "dims", "classifier", "fold", "accuracy", "n_held"]
    accuracies = pd.DataFrame(accuracy, columns=columns)
    return Comparison(maps, pd.DataFrame(quality), accuracies, seconds, skipped)


def _timed_map(estimator: Any, rows: Floats) -> tuple[Floats, float]:
    sized = with_dimensions(estimator, min(2, rows.shape[1]))
    flat = estimator if sized is None else sized
    if type(flat).__module__.startswith("wassermap"):  # a first call loads or compiles kernels
        clone(flat).fit(rows[:300])
    start = time.perf_counter()
    y = np.asarray(clone(flat).fit_transform(rows), float)
    return y[:, :2], time.perf_counter() - start


def _quality(name: str, rows: Floats, y: Floats, **options: Any) -> list[dict[str, Any]]:
    figures = (
        "k",
        "trustworthiness",
        "continuity",
        "recall",
        "distance_correlation",
        "tear",
        "stray",
    )
    ks = sorted({min(k, (len(rows) - 1) // 2) for k in _KS})
    scores = (map_quality(rows, y, k=k, **options) for k in ks)
    return [{"method": name} | {key: getattr(score, key) for key in figures} for score in scores]


@dataclass(frozen=True)
class _CrossValidation:
    """The labelled rows and their folds, the same for every method."""

    rows: Floats
    classes: Ints
    groups: Ints
    folds: list[tuple[Ints, Ints]]

    @classmethod
    def of(cls, rows: Floats, labels: Any, groups: Any, seed: int) -> _CrossValidation:
        classes = class_codes(labels, len(rows), "labels")
        if classes.max() < 1:
            raise InputError("The labels must name at least two classes.")
        given = np.arange(len(rows)) if groups is None else class_codes(groups, len(rows), "groups")
        joined = _joined_with_repeats(rows, given)
        shuffled = np.random.default_rng(seed).permutation(joined.max() + 1)[joined]
        labelled = np.flatnonzero(classes >= 0)
        kept = np.sort(labelled[np.argsort(shuffled[labelled], kind="stable")[:MOST_CLASSIFIED]])
        folds = grouped_folds(joined[kept], _FOLDS, classes=classes[kept], seed=seed)
        return cls(rows[kept], classes[kept], joined[kept], folds)

    @property
    def most_dims(self) -> int:
        return min(self.rows.shape[1], *(len(fitted) - 1 for fitted, _ in self.folds))

    def scores(self, name: str, estimator: Any, dims: int) -> list[tuple[Any, ...]]:
        mapped = []
        for fitted, held in self.folds:
            known = self.rows[fitted]
            unknown = self.rows[held]
            if estimator is not None:
                mapper = clone(estimator)
                known = mapper.fit_transform(known)
                unknown = mapper.transform(unknown)
            mapped.append((known, unknown))

        def score(task: tuple[int, str]) -> tuple[Any, ...]:
            fold, key = task
            fitted, held = self.folds[fold]
            known, unknown = mapped[fold]
            classifier = make_classifier(key).fit(known, self.classes[fitted], self.groups[fitted])
            right = np.mean(classifier.predict(unknown) == self.classes[held])
            return name, dims, CLASSIFIERS[key], fold, right, len(held)

        return fit_each(score, list(product(range(len(self.folds)), CLASSIFIERS)))


def _joined_with_repeats(rows: Floats, groups: Ints) -> Ints:
    """Groups, merged where they hold equal rows: a held-out copy would be classified for free."""
    n = len(rows)
    firsts = first_equal(Dense(rows))
    hubs = np.where(groups < 0, np.arange(n), n + groups)  # an extra row for each group
    return linked_groups(2 * n, np.tile(np.arange(n), 2), np.append(firsts, hubs))[:n]
