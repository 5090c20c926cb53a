"""Matplotlib figures of maps and spectra."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from wassermap.errors import InputError
from wassermap.io.options import StrPath
from wassermap.io.samples import Samples
from wassermap.io.storage.atomic import atomic_write
from wassermap.parameters import check_kind
from wassermap.report.colours import MAX_CLASSES, MISSING, PLAIN, Classes, colouring, marker_size
from wassermap.spectra.axis import segments
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import RAMAN_SHIFT

_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "SimHei",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
)
AXIS_TITLES = {
    "nm": "Wavelength (nm)",
    "um": "Wavelength (µm)",
    "cm-1": "Wavenumber (cm⁻¹)",
    RAMAN_SHIFT: "Raman shift (cm⁻¹)",
    None: "Axis",
}
_MAX_LINES = 300


def verbatim() -> dict[str, Any]:
    """Properties for a user's text: $ starts no formula, and Chinese finds a font."""
    installed = {font.name for font in fontManager.ttflist}
    fallbacks = [name for name in _CJK_FONTS if name in installed]
    families = [*mpl.rcParams["font.family"], *fallbacks]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _subplots(rows: int, size: tuple[float, float]) -> list[Axes]:
    import matplotlib.pyplot as plt

    return list(plt.subplots(rows, figsize=size, layout="constrained", squeeze=False)[1].flat)


def _coloured_by(color: ArrayLike | None, n: int) -> Classes | np.ndarray | None:
    if color is not None and np.shape(color) != (n,):
        raise InputError(f"color needs one value for each of the {n} samples.")
    return None if color is None else colouring(color)


def plot_map(
    embedding: ArrayLike,
    color: ArrayLike | None = None,
    *,
    dims: tuple[int, int] = (0, 1),
    title: str | None = None,
    legend_title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a map with the colours of the report page, and return its Axes.

    Parameters
    ----------
    embedding : (n, d) coordinates, or a fitted map
    color : a value for each sample. Classes get a legend and measurements a colour bar.
    dims : the two columns of `embedding` to draw
    legend_title : by default the name of `color`, if it is a pandas Series
    ax : where to draw; by default a new figure
    """
    points = np.asarray(getattr(embedding, "embedding_", embedding), dtype=float)
    is_line = points.shape[1:] == (1,)
    if points.ndim != 2 or not points.size or not (is_line or max(dims) < points.shape[1]):
        raise InputError(f"A map of shape {points.shape} has no dimensions {dims} to draw.")
    n = len(points)
    colours = _coloured_by(color, n)
    ax = ax or _subplots(1, (7, 5.6))[0]
    # In file order, the last class would hide the others.
    order = np.random.default_rng(0).permutation(n)
    x, y = (points[order, 0], order + 1) if is_line else points[order][:, list(dims)].T
    style: dict[str, Any] = {
        "s": (0.62 * marker_size(n)) ** 2,
        "linewidths": 0,
        "alpha": 0.85,
        "rasterized": n > 5000,
    }
    if isinstance(colours, np.ndarray):
        scale = mpl.colormaps["viridis"].with_extremes(bad=MISSING)
        drawn = ax.scatter(x, y, c=colours[order], cmap=scale, plotnonfinite=True, **style)
    else:
        fill = PLAIN if colours is None else _rgb(colours)[order]
        drawn = ax.scatter(x, y, color=fill, **style)
    _explain_colours(ax, colours, drawn, legend_title or getattr(color, "name", None))
    ax.set(xticks=[], yticks=[], xlabel=f"Map {dims[0] + 1}")
    ax.set_ylabel("Row of the table" if is_line else f"Map {dims[1] + 1}")
    if not is_line:
        ax.set_aspect("equal", adjustable="datalim")
    ax.spines[["top", "right"]].set_visible(False)
    if title:
        ax.set_title(title, **verbatim())
    return ax


def _rgb(classes: Classes) -> np.ndarray:
    return mpl.colors.to_rgba_array(classes.colours)[classes.codes, :3]


def _explain_colours(ax: Axes, colours: Classes | np.ndarray | None, drawn: Any, name: Any) -> None:
    name = "" if name is None else str(name)
    if isinstance(colours, np.ndarray):
        ax.figure.colorbar(drawn, ax=ax, shrink=0.7).set_label(name, **verbatim())
    elif colours is not None:
        dots = [Line2D([], [], marker="o", linestyle="", color=c) for c in colours.colours]
        legend = ax.legend(
            dots,
            ["class"] * len(dots),  # a name that starts with _ would be left out
            title=name,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            ncols=-(-len(dots) // 30),
            fontsize="medium" if len(dots) <= 20 else "xx-small",
            handletextpad=0.1,
        )
        for text, class_name in zip(legend.get_texts(), colours.names, strict=True):
            text.set(text=class_name, **verbatim())
        legend.get_title().set(**verbatim())


def plot_spectra(
    before: Spectra,
    after: Spectra | None = None,
    *,
    color: ArrayLike | None = None,
    axes: Sequence[Axes] | None = None,
) -> Figure:
    """Draw spectra, and below them the same spectra `after` preprocessing.

    `color` has a value for each spectrum. Of more than 300 spectra, 300 spread over the set are
    drawn. Returns the Figure.
    """
    panels = {"": before} if after is None else {"Before": before, "After": after}
    for spectra in panels.values():
        check_kind(spectra, Spectra, "read_spectra")
    if after is not None and len(after) != len(before):
        raise InputError(f"There are {len(before)} spectra before, but {len(after)} after.")
    colours = _coloured_by(color, len(before))
    axes = _subplots(len(panels), (8.5, 3.2 * len(panels))) if axes is None else axes
    rows = np.linspace(0, len(before) - 1, min(len(before), _MAX_LINES)).astype(int)
    shown = f" ({len(rows)} of {len(before):,} spectra)" if len(rows) < len(before) else ""
    for ax, (title, spectra) in zip(axes, panels.items(), strict=True):
        for part in segments(spectra.axis):
            curves = [np.column_stack([spectra.axis[part], spectra.values[r, part]]) for r in rows]
            lines = LineCollection(curves, linewidths=0.7, alpha=0.9 if len(rows) < 20 else 0.5)
            if isinstance(colours, np.ndarray):
                lines.set_array(colours[rows])
            else:
                lines.set_color(PLAIN if colours is None else _rgb(colours)[rows].tolist())
            ax.add_collection(lines)
        ax.autoscale()
        ax.margins(x=0.01)
        ax.xaxis.set_inverted(spectra.unit == "cm-1")  # as infrared spectra are printed
        ax.set_xlabel(AXIS_TITLES.get(spectra.unit, str(spectra.unit)), **verbatim())
        quantity = spectra.quantity or "signal"
        ax.set_ylabel(quantity[0].upper() + quantity[1:], wrap=True, **verbatim())
        ax.set_title((title + shown).strip(), loc="left")
        ax.spines[["top", "right"]].set_visible(False)
    _explain_colours(axes[0], colours, lines, getattr(color, "name", None))
    return cast(Figure, axes[0].figure)


def save_map_plot(path: StrPath, samples: Samples, embedding: ArrayLike) -> None:
    """Write the map as an image, coloured as the page is at first, without opening a window."""
    column = samples.colour_column()
    color = None if column is None else samples.meta[column]
    if color is not None and samples.classes is not None and color.nunique() <= MAX_CLASSES:
        color = color.astype("category")
    figure = Figure(figsize=(7, 5.6), layout="constrained")
    plot_map(embedding, color, ax=figure.subplots())
    save_figure(figure, path)


def save_spectra_plot(path: StrPath, before: Spectra, after: Spectra | None) -> None:
    rows = 1 if after is None else 2
    figure = Figure(figsize=(8.5, 3.2 * rows), layout="constrained")
    plot_spectra(before, after, axes=list(figure.subplots(rows, squeeze=False).flat))
    save_figure(figure, path)


def laid_out(figure: Figure) -> Figure:
    """Fix the layout now, which spares `savefig` a trial drawing."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    return figure


def save_figure(figure: Figure, path: StrPath) -> None:
    with atomic_write(path) as file:
        laid_out(figure).savefig(file, format=Path(path).suffix[1:].lower(), dpi=300)
