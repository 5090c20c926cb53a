"""The scikit-learn transformer that every map shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.maps.checks import check_columns, checked_matrix, seeded_generator
from wassermap.maps.graph.build import build_graph
from wassermap.maps.layout.coarse_to_fine import lay_out
from wassermap.maps.layout.optimiser import LossRecord
from wassermap.maps.layout.placement import Landmarks
from wassermap.maps.method import Method
from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.metrics.duplicates import first_equal
from wassermap.maps.neighbours.cells import one_cell_each
from wassermap.parameters import as_number, check_number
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
    metric: str = "euclidean"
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
        method = self._method()
        workers = Workers(self.n_jobs)
        rng = seeded_generator(self.random_state)
        matrix = checked_matrix(X, "X")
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
                positions = np.zeros((1, method.dims), np.float32)
            else:
                graph = build_graph(points, method, workers)
                cells = graph.cells
                unsorted = np.argsort(cells.order)

                def should_stop(record: LossRecord, y: Floats) -> bool:
                    records.append(record)
                    shown = self.callback
                    return bool(shown and shown(record.step, _for_user(y[unsorted[place]])))

                start = None if start is None else start[kept[cells.order]]
                positions = lay_out(graph, method, start, workers, rng, report, should_stop)
                positions = positions[unsorted]

        validate_data(self, X, skip_check_array=True)
        self._metric = metric
        self._landmarks = Landmarks(points, cells, positions, method.perplexity)
        self._n_features_out = method.dims
        self.embedding_ = _for_user(positions[place])
        self.n_iter_ = records[-1].step if records else 0
        self.history_ = {
            name: np.array([getattr(record, name) for record in records])
            for name in LossRecord._fields
        }
        return self

    def fit_transform(self, X: Any, y: object = None) -> Floats:
        """Map the rows of X, and return their positions."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Floats:
        """Place rows in the fitted map, each by itself. A fitted row lands on its own position.

        With `metric="precomputed"`, X holds the distances from the new samples to the fitted ones.
        """
        check_is_fitted(self, "embedding_")
        matrix = checked_matrix(X, "X")
        check_columns(self, X)
        workers = Workers(self.n_jobs)
        return _for_user(self._landmarks.place(self._metric.points(matrix, workers), workers))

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
            **self._options(),
        )

    def _start(self, n: int) -> Floats | None:
        if self.init is None:
            return None
        if np.shape(self.init) != (n, self.n_components):
            given = repr(self.init) if isinstance(self.init, str) else np.shape(self.init)
            raise InputError(
                f"init must be None or an array of shape {(n, self.n_components)}, "
                f"one position per sample, not {given}."
            )
        return np.asarray(checked_matrix(self.init, "init"), np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given_distances = self.metric == "precomputed"
        tags.input_tags.pairwise = given_distances
        tags.input_tags.positive_only = given_distances or self.metric == "wasserstein"
        tags.input_tags.sparse = not given_distances
        return tags


def _for_user(y: Floats) -> Floats:
    return y.astype(np.float64)
