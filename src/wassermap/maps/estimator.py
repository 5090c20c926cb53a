"""The scikit-learn transformer that every map shares."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from wassermap.arrays import Floats, stacked
from wassermap.errors import InputError
from wassermap.maps.checks import Matrix, check_columns, checked_matrix, seeded_generator, unfolded
from wassermap.maps.fitted import FittedRows, Given
from wassermap.maps.graph.build import build_graph
from wassermap.maps.layout.coarse_to_fine import lay_out
from wassermap.maps.layout.optimiser import LossRecord
from wassermap.maps.method import Method
from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.metrics.duplicates import first_equal
from wassermap.maps.metrics.precomputed import GivenDistances
from wassermap.maps.neighbours.cells import one_cell_each
from wassermap.maps.neighbours.linked import renumbered
from wassermap.maps.neighbours.novelty import Isolation
from wassermap.parameters import as_number, check_kind, check_number
from wassermap.progress import progress_bar
from wassermap.runtime.threads import Workers

MOST_COMPONENTS = 16
Callback = Callable[[int, Floats], object]


# A dataclass writes the constructor that scikit-learn asks for, so no method repeats these.
@dataclass(kw_only=True, repr=False, eq=False)
class NeighbourMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Fitting and placing. A method adds its own parameters, and turns them into `_options`."""

    n_components: int = field(default=2, kw_only=False)
    perplexity: float = 20
    early_exaggeration: float = 12.0
    exaggeration: float | None = None
    max_iter: int | None = None
    ties: bool = True
    metric: Any = "euclidean"
    metric_params: dict[str, Any] | None = None
    init: Any = None
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    def _options(self) -> dict[str, Any]:
        """The fields of `Method` in which this one differs from t-SNE."""
        return {}

    def fit(self, X: Any, y: object = None) -> Self:
        """Map the rows of X, an array, a sparse matrix or a DataFrame. `y` is ignored."""
        X = unfolded(X, self.metric)
        self._fit(self._method(), checked_matrix(X, "X"))
        validate_data(self, X, skip_check_array=True)
        return self

    def fit_transform(self, X: Any, y: object = None) -> Floats:
        """Map the rows of X, and return their positions."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Floats:
        """Place rows in the fitted map, each by itself. A fitted row lands on its own position.

        With `metric="precomputed"`, X holds the distances from the new samples to the fitted ones.
        """
        matrix = self._new_rows(X)
        return self._fitted.transform(matrix, Workers(self.n_jobs))

    def novelty(self, X: Any) -> Floats:
        """For each row, the share of the fitted samples that are less isolated: 1 is unlike all.

        Of new samples that are like the fitted ones, about 1% pass 0.99. X is as for `transform`.
        """
        matrix = self._new_rows(X)
        return self._fitted.novelty(matrix, Workers(self.n_jobs))

    def extend(self, X: Any) -> Self:
        """A new fitted model of the old rows and then those of X, in which the old stay nearly put.

        With `metric="precomputed"`, X is the table or the graph of all samples, the old ones first.
        """
        check_is_fitted(self, "embedding_")
        old = self._fitted
        if isinstance(old.source, Given):
            matrix = checked_matrix(unfolded(X, old.metric), "X")
            if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] <= len(old.place):
                raise InputError(
                    f"With metric='precomputed', extend takes the square table or graph of all "
                    f"samples, the {len(old.place):,} old ones first, not shape {matrix.shape}."
                )
        else:
            matrix = stacked(old.source, self._new_rows(X))
        former = np.full((matrix.shape[0], old.positions.shape[1]), np.nan)
        former[: len(old.place)] = old.embedding
        extended = copy(self).set_params(**old.settings, init=None)
        extended._fit(extended._method(), matrix, former)
        if isinstance(old.source, Given):
            validate_data(extended, matrix, skip_check_array=True)
        return extended

    def save(self, path: Any, samples: Any = None) -> None:
        """Write the fitted map to a file, such as "cells.wmm", that `load_map` opens.

        The file holds the fitted rows. With the `samples` that `read_samples` gave, it also holds
        their IDs and metadata, and how they were read and prepared.
        """
        from wassermap.io.samples import Samples  # the readers are slow to import
        from wassermap.maps import wmm_file

        check_is_fitted(self, "embedding_")
        if samples is not None:
            check_kind(samples, Samples, "read_samples")
            if samples.values.shape != (fitted := (len(self.embedding_), self.n_features_in_)):
                raise InputError(f"The map was fitted on shape {fitted}, not on {samples!r}.")
        # A start, a generator and a callback have done their work, and threads are the machine's.
        own = self.get_params().items()
        plain = {name: value for name, value in own if isinstance(value, str | Real | np.bool_)}
        plain = {name: plain[name] for name in sorted(plain.keys() - {"n_jobs", "verbose"})}
        method = next(kind for kind in type(self).mro() if kind.__module__.startswith("wassermap"))
        columns = getattr(self, "feature_names_in_", None)
        parts = columns, self.history_, self._fitted, samples or self.samples_
        wmm_file.write(Path(path).expanduser(), wmm_file.SavedMap(method.__name__, plain, *parts))

    def _new_rows(self, X: Any) -> Matrix:
        check_is_fitted(self, "embedding_")
        matrix = checked_matrix(X, "X")
        check_columns(self, X)
        return matrix

    def _fit(self, method: Method, matrix: Matrix, former: Floats | None = None) -> None:
        workers = Workers(self.n_jobs)
        rng = seeded_generator(self.random_state)
        start = self._start(matrix.shape[0])
        metric = fit_metric(self.metric, matrix, self.metric_params)
        records: list[LossRecord] = []

        with progress_bar(bool(self.verbose)) as report:
            report("Finding neighbours", 0)
            points = metric.points(matrix, workers)
            # Equal rows are mapped once: many copies would fill each other's neighbour lists.
            kept, place = np.unique(first_equal(points), return_inverse=True)
            points = points.take(kept) if len(kept) < len(place) else points
            if len(kept) == 1:
                cells = one_cell_each(1)
                nearest = None
                positions = np.zeros((1, method.dims), np.float32)
            else:
                graph = build_graph(points, method, workers)
                cells = graph.cells
                unsorted = np.argsort(cells.order)
                nearest = renumbered(graph.nearest, unsorted, workers)

                def should_stop(record: LossRecord, y: Floats) -> bool:
                    records.append(record)
                    shown = self.callback
                    return bool(shown and shown(record.step, y[unsorted[place]].astype(float)))

                start, former = (y if y is None else y[kept[cells.order]] for y in (start, former))
                y = lay_out(graph, method, start, workers, rng, report, should_stop, former)
                positions = y[unsorted]

        if isinstance(metric, GivenDistances):
            metric.note_ties(points)
        del points  # before the rows are copied
        source = metric if isinstance(metric, Given) else matrix.copy()
        measure = self.metric, deepcopy(self.metric_params), method.perplexity
        fitted = FittedRows(source, *measure, place, *cells, positions, Isolation.of(nearest))
        names = LossRecord._fields
        self._adopt(fitted, {name: np.array([getattr(r, name) for r in records]) for name in names})

    def _adopt(self, fitted: FittedRows, history: dict[str, Floats]) -> None:
        self._fitted = fitted
        self._n_features_out = fitted.positions.shape[1]
        self.embedding_ = fitted.embedding
        source = fitted.source
        self.n_features_in_ = len(fitted.place) if isinstance(source, Given) else source.shape[1]
        self.history_ = history
        self.n_iter_ = int(max(history["step"], default=0))
        self.samples_: Any = None

    def _method(self) -> Method:
        check_number("n_components", self.n_components, 1, MOST_COMPONENTS, whole=True)
        check_number("perplexity", self.perplexity, 0.5)
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be a function or None, not {self.callback!r}.")
        if self.ties not in (True, False):
            raise InputError(f"ties must be True or False, not {self.ties!r}.")
        late, steps = self.exaggeration, self.max_iter
        return Method(
            int(self.n_components),
            float(self.perplexity),
            has_ties=bool(self.ties),
            early_exaggeration=as_number("early_exaggeration", self.early_exaggeration, 1, 1000),
            exaggeration=1.0 if late is None else as_number("exaggeration", late, 0.1, 1000),
            max_iter=None if steps is None else as_number("max_iter", steps, 1, 10**6, whole=True),
            init=self._named_start(),
            **self._options(),
        )

    def _named_start(self) -> str | None:
        return self.init if isinstance(self.init, str) and self.init in ("pca", "random") else None

    def _start(self, n: int) -> Floats | None:
        if self.init is None or self._named_start():
            return None
        if np.shape(self.init) != (n, self.n_components):
            given = repr(self.init) if isinstance(self.init, str) else np.shape(self.init)
            raise InputError(
                f"init must be None, 'pca', 'random' or an array of shape "
                f"{(n, self.n_components)}, one position per sample, not {given}."
            )
        return np.asarray(checked_matrix(self.init, "init"), np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given_distances = self.metric == "precomputed"
        tags.input_tags.pairwise = given_distances
        tags.input_tags.positive_only = self.metric in ("precomputed", "wasserstein", "hellinger")
        tags.input_tags.sparse = True
        return tags
