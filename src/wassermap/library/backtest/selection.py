"""Choosing a space by how well its first hits match held-out lots, and saying how well that is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wassermap.display import card
from wassermap.library.backtest.fold import AVERAGE, RANDOM, Losses
from wassermap.library.models.spaces import SPACES, Choice

HIDDEN_ALLOWANCE = 1.1  # times Euclidean distance's error on a hidden property
_RESAMPLES = 1000
_BASELINES = {AVERAGE: "The most ordinary lot", RANDOM: "A random lot"}


@dataclass(frozen=True, repr=False)
class Backtest:
    """How the first hit did on lots that were held out and treated as new scans.

    Attributes
    ----------
    basis : "chemistry", "label", or None if the library has neither to test on
    table : for each space and baseline, the `error`, its 95% interval `low` to `high`, the
        `hidden` error on properties that the space was not shown, and whether it was `chosen`
    error, low, high : of the way the space was chosen, on folds that did not choose it. For
        chemistry it is the root mean square difference over the property's standard deviation,
        averaged over the properties; for a label, the share of first hits in another class
    property_errors : that root mean square difference, in each property's own unit
    has_skill : whether the hits beat what can be had without looking at the spectrum
    notes : all this in sentences
    """

    basis: str | None
    table: pd.DataFrame
    error: float | None
    low: float | None
    high: float | None
    property_errors: dict[str, float]
    has_skill: bool | None
    notes: list[str]

    @classmethod
    def untested(cls) -> Backtest:
        note = "The ranking is untested: the library has no chemistry and no label to test it on."
        table = pd.DataFrame(columns=["space", "error", "low", "high", "hidden", "chosen"])
        return cls(None, table, None, None, None, {}, None, [note])

    def __repr__(self) -> str:
        table = self._marked().to_string(index=False, float_format="{:.2f}".format, na_rep="")
        return "\n".join([table, *self.notes] if self.basis else self.notes)

    def _repr_html_(self) -> str:
        return card("Backtest", self.notes, self._marked().round(2))

    def _marked(self) -> pd.DataFrame:
        marks = np.where(self.table["chosen"], "yes", "")
        return self.table.dropna(axis=1, how="all").assign(chosen=marks)


class SpaceSelector:
    """Reads the losses of all folds. `sds` has the properties' standard deviations by name; it is
    empty if the losses are of a `label`."""

    def __init__(
        self, folds: list[tuple[Losses, Losses]], sds: dict[str, float], label: str | None
    ) -> None:
        self._losses, self._hidden = (
            {choice: np.vstack([fold[choice] for fold in part]) for choice in part[0]}
            for part in zip(*folds, strict=True)
        )
        self._fold = np.repeat(np.arange(len(folds)), [len(fold[0][RANDOM]) for fold in folds])
        self._sds = sds
        self._label = label
        n = len(self._fold)
        self._resamples = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), _RESAMPLES)
        self._everyone = np.ones(n)

    def decide(self, space: str, fallback: Choice) -> tuple[Choice, Backtest]:
        """The choice within `space`, or within all for "auto", and the report on it."""
        everything = list(self._hidden)
        options = [choice for choice in everything if space in ("auto", choice.space)]
        if space == "auto" and not self._has_skill(options):
            # Chemistry that cannot be predicted would rank the most ordinary lots first.
            options = [choice for choice in options if choice.space != "chemistry"]
            options = options if self._has_skill(options) else [fallback]
        chosen = self._best(options, self._everyone)
        losses = self._nested_losses(options, self._losses)
        rows = []
        for name in SPACES:
            if own := [choice for choice in everything if choice.space == name]:
                best = chosen if chosen.space == name else self._best(own, self._everyone)
                hidden = self._error(self._nested_losses(own, self._hidden))
                summary = self._summary(self._nested_losses(own, self._losses))
                shown = hidden if len(self._sds) > 1 else np.nan
                rows.append((best.describe(), *summary, shown, best == chosen))
        for baseline, name in _BASELINES.items():
            rows.append((name, *self._summary(self._losses[baseline]), np.nan, False))
        table = pd.DataFrame(rows, columns=Backtest.untested().table.columns)
        each = np.sqrt(np.ma.masked_invalid(losses).mean(axis=0).filled(np.nan))
        errors = {name: float(sd * each[j]) for j, (name, sd) in enumerate(self._sds.items())}
        error, low, high = self._summary(losses)
        has_skill = self._has_skill(options)
        notes = self._notes(error, low, high, errors, has_skill)
        basis = "chemistry" if self._sds else "label"
        return chosen, Backtest(basis, table, error, low, high, errors, has_skill, notes)

    def _error(self, losses: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The error when each lot counts `weights` times; one for each row of weights."""
        weights = self._everyone if weights is None else weights
        counts = weights @ np.isfinite(losses).astype(float)
        means = weights @ np.nan_to_num(losses) / np.maximum(counts, 1)
        errors = np.sqrt(means) if self._sds else means
        return errors.sum(axis=-1) / np.maximum((counts > 0).sum(axis=-1), 1)

    def _summary(self, losses: np.ndarray) -> tuple[float, float, float]:
        low, high = np.quantile(self._error(losses, self._resamples), [0.025, 0.975])
        return float(self._error(losses)), float(low), float(high)

    def _best(self, options: list[Choice], weights: np.ndarray) -> Choice:
        """The least error among the options that do not give up what was not measured."""
        if len(self._sds) > 1:
            hidden = {choice: self._error(self._hidden[choice], weights) for choice in options}
            limit = HIDDEN_ALLOWANCE * self._error(self._hidden[Choice("euclidean")], weights)
            limit = max(limit, min(hidden.values()))
            options = [choice for choice in options if hidden[choice] <= limit]
        return min(options, key=lambda choice: float(self._error(self._losses[choice], weights)))

    def _nested_losses(self, options: list[Choice], source: Losses) -> np.ndarray:
        """Each fold's losses under the option that the other folds choose."""
        folds = [self._fold == fold for fold in np.unique(self._fold)]
        return np.vstack([source[self._best(options, 1.0 * ~own)][own] for own in folds])

    def _has_skill(self, options: list[Choice]) -> bool:
        # Ranking by chemistry beats a random lot even when it learns nothing, by offering
        # ordinary lots. So it has to beat the most ordinary one.
        by_chemistry = any(choice.space == "chemistry" for choice in options)
        baseline = self._error(self._losses[AVERAGE if by_chemistry else RANDOM], self._resamples)
        errors = self._error(self._nested_losses(options, self._losses), self._resamples)
        return bool(np.mean(errors < 0.95 * baseline) >= 0.99)

    def _notes(
        self, error: float, low: float, high: float, errors: dict[str, float], has_skill: bool
    ) -> list[str]:
        random = float(self._error(self._losses[RANDOM]))
        n_tested = np.isfinite(self._losses[RANDOM]).any(axis=1).sum()
        notes = [f"{n_tested:,} lots were held out in turn and treated as new scans."]
        if self._sds:
            typical = ", ".join(f"{value:.2g} in {name}" for name, value in errors.items())
            notes[0] += " Their own chemistry was hidden from the search."
            notes += [
                f"The first hit was off by {error:.2f} standard deviations ({low:.2f} to "
                f"{high:.2f}); a random lot is off by {random:.2f}.",
                f"Expect the first hit to differ from a new scan's lot by about {typical}.",
            ]
        else:
            notes.append(
                f"The first hit had another {self._label} for {error:.0%} of them ({low:.0%} to "
                f"{high:.0%}); a random lot has for {random:.0%}."
            )
        if len(self._sds) == 1:
            notes.append(f"The ranking was checked on {next(iter(self._sds))} alone.")
        if not has_skill:
            notes.append(
                "No skill: the hits were not clearly better than lots picked without a spectrum. "
                "Check that the sheet's rows belong to these scans, or add more lots."
            )
        return notes
