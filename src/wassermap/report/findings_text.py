"""The answer to a search as text: cells for the page, and lines for a terminal."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wassermap.display import aligned
from wassermap.library.lots import texts
from wassermap.library.search.findings import Finding, Search
from wassermap.library.summary import refit_advice
from wassermap.wording import count

_MOST_COLUMNS = 4
_MOST_LEFT_OUT = 10
PREDICTED = "* marks a value that was predicted from the spectrum, not measured."


@dataclass(frozen=True)
class Line:
    """A row of the table of hits: the target, a hit, or the blend."""

    mark: str
    name: str
    verdict: str
    distance: float | None
    measures: list[str]
    chemistry: list[tuple[str, str]]  # each value, and its difference from the target's
    descriptions: list[str]


class HitTable:
    """Puts a search into words, with as many digits as its numbers deserve."""

    def __init__(self, search: Search) -> None:
        self._search = search
        library = search.library
        self.properties = library.settings.properties
        self._measured = library.lots.chemistry(self.properties)
        spreads = library.placed.chemistry.std(axis=0).clip(1e-12)
        self._decimals = (1 - np.floor(np.log10(spreads))).clip(0).astype(int)
        self._scale = library.fit.scale
        self.measures = ["distance", "percentile"] + ["\u00d7\u00a0noise"] * bool(self._scale.noise)
        meta = library.lots.descriptions(self.properties)
        asked = " ".join(search.conditions)
        by_interest = sorted(meta, key=lambda n: (n != library.settings.label, n not in asked))
        self.columns = by_interest[:_MOST_COLUMNS]
        self._descriptions = {name: texts(meta[name]) for name in self.columns}

    def lines(self, target: int) -> list[Line]:
        finding = self._search.findings[target]
        targets = self._search.targets
        wanted = targets.placed.chemistry[target]
        own = targets.lots.spectra[target].meta
        chemistry = self._chemistry(wanted, np.isnan(targets.measured[target]), None)
        described = [texts(own[name])[0] or "" if name in own else "" for name in self.columns]
        blank = [""] * len(self.measures)
        lines = [Line("target", finding.target, "", None, blank, chemistry, described)]
        ids = self._search.library.lots.spectra.ids
        known = self._search.library.placed.chemistry
        hits = zip(finding.rows, finding.distances, finding.verdicts, strict=True)
        for rank, (row, distance, verdict) in enumerate(hits, 1):
            chemistry = self._chemistry(known[row], np.isnan(self._measured[row]), wanted)
            described = [self._descriptions[name][row] or "" for name in self.columns]
            measures = self._measures(distance)
            lines.append(
                Line(str(rank), ids[row], verdict, distance, measures, chemistry, described)
            )
        if (blend := finding.blend) and len(blend.rows) > 1:
            is_predicted = np.isnan(self._measured[blend.rows]).any(axis=0)
            chemistry = self._chemistry(blend.chemistry, is_predicted, wanted)
            measures = self._measures(blend.distance)
            blank = [""] * len(self.columns)
            name = "\n".join(blend.parts())
            lines.append(
                Line("blend", name, blend.verdict, blend.distance, measures, chemistry, blank)
            )
        return lines

    def _measures(self, distance: float) -> list[str]:
        percentile = self._scale.percentile(np.array(distance))
        share = f"{percentile:.1f}" if percentile >= 0.1 else "<0.1"
        cells = [f"{distance:#.3g}".rstrip("."), share]
        return [*cells, f"{distance / self._scale.noise:.1f}"] if self._scale.noise else cells

    def _chemistry(
        self, values: np.ndarray, is_predicted: np.ndarray, wanted: np.ndarray | None
    ) -> list[tuple[str, str]]:
        return [
            (
                f"{values[j]:.{decimals}f}" + "*" * int(is_predicted[j]),
                "" if wanted is None else f"{values[j] - wanted[j]:+z.{decimals}f}",
            )
            for j, decimals in enumerate(self._decimals)
        ]


def left_out_lines(finding: Finding) -> list[str]:
    shown = finding.left_out[:_MOST_LEFT_OUT].itertuples()
    lines = [f"{lot.id} (at {lot.distance:.3g}): {lot.reason}" for lot in shown]
    if (rest := len(finding.left_out) - len(lines)) > 0:
        lines.append(f"and {count(rest, 'more lot')}; --left-out FILE lists them all")
    return lines


def search_notes(search: Search) -> list[str]:
    """What a table of hits does not say: verdicts in words, blends, and lots left out."""
    notes = []
    for finding in search.findings:
        notes += [f"{finding.headline}. {finding.explanation}", *_remarks(finding)]
    return notes + _advice(search)


def search_text(search: Search) -> str:
    table = HitTable(search)
    text = []
    any_predicted = False
    names = ["", "lot", "verdict", *table.measures, *table.properties, *table.columns]
    for target, finding in enumerate(search.findings):
        lines = table.lines(target)
        any_predicted |= any("*" in value for line in lines for value, _ in line.chemistry)
        cells = [
            [line.mark, "" if line.mark == "blend" else line.name, line.verdict, *line.measures]
            + [f"{value} ({gap})" if gap else value for value, gap in line.chemistry]
            + line.descriptions
            for line in lines
        ]
        shown = aligned(pd.DataFrame(cells, columns=names))
        explanation = textwrap.fill(finding.explanation, 100)
        text += [finding.headline, explanation, "", shown, "", *_remarks(finding), ""]
    return "\n".join(text + [PREDICTED] * any_predicted + _advice(search)).replace("\n\n\n", "\n\n")


def _remarks(finding: Finding) -> list[str]:
    blend = [finding.blend.describe()] if finding.blend else []
    left_out = [f"  {line}" for line in left_out_lines(finding)]
    return blend + (["Nearer, but left out:", *left_out] if left_out else [])


def _advice(search: Search) -> list[str]:
    return [advice] if (advice := refit_advice(search.library)) else []
