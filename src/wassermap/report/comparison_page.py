"""One offline page that sets several methods side by side."""

import base64
import io

import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from wassermap.evaluate.comparison import Comparison
from wassermap.io.options import StrPath
from wassermap.parameters import check_kind
from wassermap.report.comparison_plots import accuracy_figure, maps_figure, quality_figure
from wassermap.report.plots import laid_out
from wassermap.report.templates import write_page

# Each column's heading, its format, and whether its greatest value is marked.
_COLUMNS = {
    "trustworthiness": ("Trustworthiness", ".3f", True),
    "continuity": ("Continuity", ".3f", True),
    "recall": ("Neighbours kept", ".1%", True),
    "distance_correlation": ("Distance correlation", ".2f", True),
    "tear": ("Widest tear", ".2f", False),
    "stray": ("Worst stray", ".1f", False),
    "accuracy": ("Accuracy", ".1%", True),
    "at_dims": ("At dimensions", ".0f", False),
    "seconds": ("Seconds", ".2f", False),
}


def write_comparison_page(
    path: StrPath, comparison: Comparison, color: ArrayLike | None = None, *, title: str = ""
) -> None:
    """Write the page of `wassermap compare --report`. `color` has a value for each sample."""
    check_kind(comparison, Comparison, "compare")
    summary = comparison.summary
    columns = {key: column for key, column in _COLUMNS.items() if key in summary}

    def cell(name: str, key: str) -> tuple[str, bool]:
        value = summary[key][name]
        _, form, is_ranked = columns[key]
        if pd.isna(value):
            return "", False
        return format(value, form), is_ranked and value == summary[key].max()

    write_page(
        path,
        "comparison.html",
        title=title,
        n_samples=len(next(iter(comparison.maps.values()))),
        n_held=comparison.n_classified,
        verdict=comparison.verdict,
        skipped=comparison.skipped,
        headings=[heading for heading, _, _ in columns.values()],
        rows={name: [cell(name, key) for key in columns] for name in summary.index},
        figures={
            "maps": _embedded(maps_figure(comparison, color)),
            "quality": _embedded(quality_figure(comparison)),
            "accuracy": comparison.n_classified and _embedded(accuracy_figure(comparison)),
        },
    )


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    laid_out(figure).savefig(image, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
