"""The answer to a search, as tables and in sentences."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wassermap.display import card
from wassermap.library.contents import Contents
from wassermap.library.search.targets import Targets
from wassermap.spectra.metadata import frame_of
from wassermap.wording import count, listing

CLOSE = "close"
TOO_FAR = "too far"
OUTSIDE = "outside the library"
NONE_LEFT = "no lot qualifies"
Columns = list[tuple[str, Any]]


class NoSubstituteWarning(UserWarning):
    """A target is outside the library, or no lot is close enough to it."""


@dataclass(frozen=True)
class Blend:
    """Lots, by their `rows` in the library, and what their mixture is expected to be."""

    rows: np.ndarray
    ids: np.ndarray
    shares: np.ndarray
    distance: float
    chemistry: np.ndarray
    verdict: str

    def parts(self) -> list[str]:
        parts = zip(whole_percents(self.shares), self.ids, strict=True)
        return [f"{percent}% {name}" for percent, name in parts]

    def describe(self) -> str:
        if len(self.rows) == 1:
            return f"No blend is clearly better than {self.ids[0]} alone."
        verdict = "close" if self.verdict == CLOSE else "still too far"
        return f"Best blend: {' + '.join(self.parts())} ({verdict}, at {self.distance:.3g})."


def whole_percents(shares: np.ndarray) -> np.ndarray:
    """Rounded so that they add up to 100."""
    return np.diff(np.round(100 * np.cumsum(shares)), prepend=0).astype(int)


@dataclass(frozen=True)
class Finding:
    """The answer for one target.

    Attributes
    ----------
    verdict : "close", "too far", "outside the library" or "no lot qualifies"
    headline, explanation : the verdict in words
    rows, distances, verdicts : of the hits, nearest first
    left_out : the `id`, `distance` and `reason` of each lot that is nearer than the last hit
    """

    target: str
    verdict: str
    headline: str
    explanation: str
    rows: np.ndarray
    distances: np.ndarray
    verdicts: list[str]
    left_out: pd.DataFrame
    blend: Blend | None


@dataclass(frozen=True, repr=False)
class Search:
    """A `Finding` for each target. `reach` is the greatest distance that counts as close."""

    library: Contents
    targets: Targets
    findings: list[Finding]
    reach: float
    conditions: list[str]

    def __repr__(self) -> str:
        return f"<Search: {listing((finding.headline for finding in self.findings), 3)}>"

    def _repr_html_(self) -> str:
        lines = [
            f"{found.headline}. {found.explanation} {found.blend.describe() if found.blend else ''}"
            for found in self.findings
        ]
        return card(f"Substitutes for {count(len(self.findings), 'lot')}", lines, self.hits())

    def hits(self) -> pd.DataFrame:
        """A row for each hit. A target for which no lot qualifies has one row, without an ID."""
        scale = self.library.fit.scale
        lots = self.library.lots
        owner = np.repeat(range(len(self.findings)), [len(f.rows) or 1 for f in self.findings])
        rows = np.concatenate([f.rows if len(f.rows) else [-1] for f in self.findings])
        distance = np.concatenate([f.distances if len(f.rows) else [np.nan] for f in self.findings])
        ranks = [k + 1 for f in self.findings for k in range(len(f.rows) or 1)]
        columns: Columns = [
            ("target", self.targets.lots.spectra.ids[owner]),
            ("rank", pd.array(ranks, "Int64")),
            ("id", lots.spectra.ids[rows]),
            ("distance", distance),
            ("verdict", [v for f in self.findings for v in f.verdicts or [f.verdict]]),
            ("percentile", scale.percentile(distance)),
            ("noise multiple", distance / (scale.noise or np.nan)),
            *self._chemistry(self.library.placed.chemistry[rows], owner),
        ]
        if properties := self.library.settings.properties:
            columns += [
                ("predicted", self._predicted(lots.chemistry(properties)[rows])),
                ("target predicted", self._predicted(self.targets.measured[owner])),
            ]
        described = lots.descriptions(properties).iloc[rows].reset_index(drop=True)
        table = frame_of([*columns, *described.items()])
        if (rows < 0).any():
            about_a_lot = table.columns.drop(["target", "verdict"])
            table[about_a_lot] = table[about_a_lot][rows >= 0].reindex(table.index)
        return table

    def blends(self) -> pd.DataFrame:
        """A row for each part of a blend; distance and chemistry are those of the whole blend.

        A target without a blend has one row, with its verdict.
        """
        rows = []
        owner = []
        chemistry = []
        unknown = np.full(len(self.library.settings.properties), np.nan)
        for number, finding in enumerate(self.findings):
            blend = finding.blend
            if blend is None:
                parts = [(finding.target, None, np.nan, np.nan, finding.verdict)]
            else:
                shares = zip(blend.ids, blend.shares, strict=True)
                parts = [(finding.target, *part, blend.distance, blend.verdict) for part in shares]
            rows += parts
            owner += [number] * len(parts)
            chemistry += [unknown if blend is None else blend.chemistry] * len(parts)
        names = ["target", "id", "share", "distance", "verdict"]
        columns = zip(names, zip(*rows, strict=True), strict=True)
        return frame_of([*columns, *self._chemistry(np.array(chemistry), np.array(owner))])

    def left_out(self) -> pd.DataFrame:
        """The lots that were nearer than a target's last hit, and why they are not offered."""
        tables = [finding.left_out.assign(target=finding.target) for finding in self.findings]
        return pd.concat(tables, ignore_index=True)[["target", "id", "distance", "reason"]]

    def _chemistry(self, values: np.ndarray, owner: np.ndarray) -> Columns:
        differences = values - self.targets.placed.chemistry[owner]
        names = [n + end for n in self.library.settings.properties for end in ("", " difference")]
        in_pairs = np.stack([values, differences], axis=2).reshape(len(values), -1)
        return list(zip(names, in_pairs.T, strict=True))

    def _predicted(self, measured: np.ndarray) -> list[str]:
        names = np.array(self.library.settings.properties)
        return [", ".join(names[np.isnan(row)]) for row in measured]
