"""The figures of the panel's page, as SVG. Users' names are left to the page's own legends."""

import io
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from wassermap.report.plots import AXIS_TITLES, laid_out
from wassermap.runtime.process import shared
from wassermap.spectra.axis import segments

TARGET = "#111111"
_STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, in fonts that it has
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a93a1",
    "text.parse_math": False,
}
_WHITE_RIM: Any = {"edgecolors": "white", "linewidths": 0.6}
_styled = shared(lambda: mpl.rc_context(_STYLE))


def _svg(figure: Figure) -> str:
    file = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    laid_out(figure).savefig(file, format="svg", metadata=no_metadata)
    return file.getvalue()[file.getvalue().index("<svg") :]


@_styled()
def spectra_figure(
    axis: np.ndarray,
    unit: str | None,
    target: np.ndarray,
    hits: np.ndarray,
    colours: list[str],
    usual: np.ndarray,
) -> str:
    """The spectra overlaid, and below them their differences from the target.

    `usual` has two rows, between which most of the library lies.
    """
    # Measuring the labels would take longer than drawing them, and `scilimits` bounds their width.
    figure = Figure(figsize=(5.4, 3.7))
    margins = {"left": 0.15, "right": 0.975, "bottom": 0.115, "top": 0.955, "hspace": 0.16}
    overlay, gaps = figure.subplots(2, sharex=True, height_ratios=(3, 2), gridspec_kw=margins)
    for part in segments(axis):
        for ax, zero in (overlay, 0), (gaps, target[part]):
            ax.fill_between(axis[part], *(usual[:, part] - zero), color="#e3e7ee", linewidth=0)
            for values, colour in reversed(list(zip(hits, colours, strict=True))):
                ax.plot(axis[part], values[part] - zero, color=colour, linewidth=0.8)
            ax.plot(axis[part], target[part] - zero, color=TARGET, linewidth=0.9)
    for ax, title in (overlay, "Preprocessed"), (gaps, "Minus the target"):
        ax.set_ylabel(title)
        ax.yaxis.set_label_coords(-0.14, 0.5)
        ax.margins(x=0.01)
        ax.ticklabel_format(axis="y", scilimits=(-3, 4))
    gaps.xaxis.set_inverted(unit == "cm-1")
    gaps.set_xlabel(AXIS_TITLES.get(unit, "Axis"))
    return _svg(figure)


@_styled()
def map_figure(
    lots: np.ndarray,
    fills: list[str],
    target: np.ndarray | None,
    hits: np.ndarray,
    colours: list[str],
) -> str:
    """All lots as dots, the target as a star, and each hit as a ring with its rank."""
    figure = Figure(figsize=(3.9, 3.7), layout="constrained")
    ax = figure.subplots()
    size = np.clip(4000 / len(lots), 4, 24)
    shades = np.array(fills)
    for fill in dict.fromkeys(fills):  # dots of one colour share their style in the SVG
        x, y = lots[shades == fill, :2].T
        ax.scatter(x, y, color=fill, s=size, alpha=0.45, linewidths=0)
    if len(hits):
        # Hits crowd round the target, so their numbers stand on a circle, each on its own side.
        centre = hits.mean(axis=0) if target is None else target
        bearings = np.arctan2(*(hits - centre).T[::-1])
        places = bearings.min() + 2 * np.pi * bearings.argsort().argsort() / len(hits)
        radius = max(30, 3 * len(hits))
        for rank, (point, angle, colour) in enumerate(zip(hits, places, colours, strict=True), 1):
            ax.annotate(
                str(rank),
                point,
                (radius * np.cos(angle), radius * np.sin(angle)),
                textcoords="offset points",
                ha="center",
                va="center",
                color="white",
                weight="bold",
                bbox={"boxstyle": "circle,pad=0.25", "facecolor": colour, "linewidth": 0},
                arrowprops={"arrowstyle": "-", "color": colour, "shrinkA": 0, "shrinkB": 0},
            )
        ax.scatter(hits[:, 0], hits[:, 1], c=colours, s=26, zorder=4, **_WHITE_RIM)
    if target is not None:
        ax.scatter(target[0], target[1], marker="*", s=150, color=TARGET, zorder=5, **_WHITE_RIM)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    return _svg(figure)
