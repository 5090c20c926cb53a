"""One fold of the backtest: hold lots out, find each one's first hit, and score it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wassermap.library.models.projection import squared_distances
from wassermap.library.models.spaces import NEED_CHEMISTRY, WHOLE_SPECTRA, Choice, SpaceFitter

RANDOM = Choice("random")
AVERAGE = Choice("average")
_MOST_HIDDEN_SETS = 5

Losses = dict[Choice, np.ndarray]  # for each held-out lot and property; NaN where not measured


@dataclass(frozen=True)
class Fold:
    """`known` holds the properties, or the class codes, of the fitted lots, and `truth` those of
    the held-out ones. The spaces see the held-out `queries` as new scans, without chemistry."""

    fitter: SpaceFitter
    queries: np.ndarray
    known: np.ndarray
    truth: np.ndarray

    @property
    def has_chemistry(self) -> bool:
        return self.fitter.chemistry.shape[1] > 0

    def run(self, choices: list[Choice]) -> tuple[Losses, Losses]:
        """The losses of each choice, and its losses on properties that it was not shown."""
        n_properties = self.fitter.chemistry.shape[1]
        n_sets = min(n_properties, _MOST_HIDDEN_SETS) if n_properties > 1 else 0
        hidden_sets = [tuple(range(first, n_properties, n_sets)) for first in range(n_sets)]
        predicted = self.fitter.model.complete(self.queries) if n_properties else None
        losses = self._baselines()
        hidden_losses = {}
        for choice in choices:
            losses[choice] = self._losses(self._distances(choice, (), predicted))
            hidden_losses[choice] = losses[choice].copy()
            for hidden in hidden_sets if choice.space in NEED_CHEMISTRY else ():
                blind = self._losses(self._distances(choice, hidden, predicted))
                hidden_losses[choice][:, hidden] = blind[:, hidden]
        return losses, hidden_losses

    def _distances(
        self, choice: Choice, hidden: tuple[int, ...], predicted: np.ndarray | None
    ) -> np.ndarray:
        of_scores = choice.space not in WHOLE_SPECTRA
        space = self.fitter.fit(choice, hidden, of_scores=of_scores)
        lots, queries = self._scores if of_scores else (self.fitter.features, self.queries)
        chemistry = self.fitter.completed if self.has_chemistry else None
        return squared_distances(
            space.transform(queries, predicted), space.transform(lots, chemistry)
        )

    @cached_property
    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        transform = self.fitter.components.transform
        return transform(self.fitter.features), transform(self.queries)

    def _losses(self, distances: np.ndarray) -> np.ndarray:
        """Each property is scored on the nearest lot for which it was measured."""
        nearest = distances.argmin(axis=1)
        found = np.full(self.truth.shape, np.nan)
        for j, column in enumerate(self.known.T):
            found[:, j] = column[nearest]
            lacking = np.isnan(found[:, j])
            measured = np.isfinite(column)
            if lacking.any() and measured.any():
                found[lacking, j] = column[measured][distances[lacking][:, measured].argmin(axis=1)]
        squared = (found - self.truth) ** 2
        return squared if self.has_chemistry else np.sign(squared)

    def _baselines(self) -> Losses:
        """What is reached without a spectrum: by any lot, and by the most ordinary one."""
        known = np.ma.masked_invalid(self.known)
        if self.has_chemistry:
            mean = known.mean(axis=0).filled(np.nan)
            variance = known.var(axis=0).filled(np.nan)
            random = (self.truth - mean) ** 2 + variance
            unusualness = ((known - mean) ** 2).filled(0).sum(axis=1)
        else:
            shares = (self.truth == self.known.T).sum(axis=1) / max(known.count(), 1)
            random = np.where(np.isnan(self.truth), np.nan, 1 - shares[:, None])
            _, code, sizes = np.unique(self.known[:, 0], return_inverse=True, return_counts=True)
            unusualness = -sizes[code]
        same_for_all = np.broadcast_to(unusualness, (len(self.truth), len(unusualness)))
        return {RANDOM: random, AVERAGE: self._losses(same_for_all)}
