"""One offline, printable page for the tasting panel. It needs no JavaScript."""

import datetime
from typing import Any

import numpy as np

from wassermap.errors import InputError
from wassermap.io.options import StrPath
from wassermap.library.lots import subsample
from wassermap.library.search.findings import CLOSE, OUTSIDE, Search
from wassermap.library.summary import summary
from wassermap.maps.wtsne import WtSNE
from wassermap.parameters import check_kind
from wassermap.report.colours import MISSING, Classes, colouring
from wassermap.report.findings_text import PREDICTED, HitTable, left_out_lines
from wassermap.report.panel_plots import TARGET, map_figure, spectra_figure
from wassermap.report.templates import write_page

MOST_TARGETS = 200
_MOST_MAPPED = 1500
_MOST_CLASSES = 12
# Darker than the classes' colours, and none of the first ones is like them.
_HIT_COLOURS = [
    "#c2185b",
    "#5b3a9b",
    "#00727a",
    "#8a5a00",
    "#1f4fa3",
    "#557a1f",
    "#b3401a",
    "#5b6574",
]


def write_panel_page(path: StrPath, search: Search, *, library_name: str = "") -> None:
    """Write the page of `wassermap substitute --report`, from the result of `Library.search`."""
    check_kind(search, Search, "Library.search")
    if len(search.findings) > MOST_TARGETS:
        raise InputError(
            f"A page shows at most {MOST_TARGETS} targets, not {len(search.findings):,}. "
            "Search for fewer at a time."
        )
    table = HitTable(search)
    figures = _Figures(search)
    sections = []
    for target, finding in enumerate(search.findings):
        lines = table.lines(target)
        colours = _HIT_COLOURS[: len(finding.rows)]
        sections.append(
            {
                "finding": finding,
                "is_close": finding.verdict == CLOSE,
                "lines": lines,
                "any_predicted": any("*" in value for line in lines for value, _ in line.chemistry),
                "longest": 1.05 * max(search.reach, *(line.distance or 1e-300 for line in lines)),
                "colours": {str(rank): colour for rank, colour in enumerate(colours, 1)},
                "blend": finding.blend and finding.blend.describe(),
                "left_out": left_out_lines(finding),
                **figures.of(target, colours),
            }
        )
    write_page(
        path,
        "panel.html",
        search=search,
        sections=sections,
        table=table,
        classes=figures.classes,
        backtest=search.library.fit.backtest,
        summary=summary(search.library),
        library_name=library_name,
        predicted=PREDICTED,
        target_colour=TARGET,
        today=datetime.date.today().isoformat(),
    )


class _Figures:
    """All targets share one Wt-SNE map of the library's space."""

    def __init__(self, search: Search) -> None:
        self._search = search
        library = search.library
        sample = subsample(len(library.lots), _MOST_MAPPED)
        hits = [finding.rows[: len(_HIT_COLOURS)] for finding in search.findings]
        self._rows = np.unique(np.concatenate([sample, *hits]))
        self._features = library.preprocessed(library.lots.spectra[self._rows])
        self._usual = np.quantile(self._features, [0.05, 0.95], axis=0)
        self._target_features = library.preprocessed(search.targets.lots.spectra)
        estimator = WtSNE().fit(library.placed.points[self._rows])
        self._positions = estimator.embedding_
        self._target_positions = estimator.transform(search.targets.placed.points)

        labels = library.lots.classes(library.settings.label)
        classes = None if labels is None else colouring(labels[self._rows])
        self.classes: dict[str, str] = {}
        self._fills = [MISSING] * len(self._rows)
        if isinstance(classes, Classes) and len(classes.names) <= _MOST_CLASSES:
            self.classes = dict(zip(classes.names, classes.colours, strict=True))
            self._fills = [classes.colours[code] for code in classes.codes]

    def of(self, target: int, colours: list[str]) -> dict[str, Any]:
        finding = self._search.findings[target]
        recipe = self._search.library.fit.recipe
        hits = np.searchsorted(self._rows, finding.rows[: len(colours)])
        # A map would put an outlier beside some lot, as if it belonged there.
        position = None if finding.verdict == OUTSIDE else self._target_positions[target]
        curves = self._target_features[target], self._features[hits], colours, self._usual
        points = self._positions, self._fills, position, self._positions[hits], colours
        return {
            "spectra": spectra_figure(recipe.output_axis_, recipe.output_unit_, *curves),
            "map": map_figure(*points),
            "is_mapped": position is not None,
        }
