"""Matplotlib figures of a comparison of methods."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from wassermap.evaluate.comparison import Comparison
from wassermap.report.colours import class_colour
from wassermap.report.plots import plot_map, verbatim


def maps_figure(comparison: Comparison, color: ArrayLike | None = None) -> Figure:
    """The maps side by side, with one key to their colours."""
    count = len(comparison.maps)
    columns = count if count <= 3 else 3 if count in (5, 6, 9) else 4
    rows = -(-count // columns)
    figure = Figure(figsize=(3.6 * columns + 1.2, 3.5 * rows), layout="constrained")
    for at, (name, y) in enumerate(comparison.maps.items()):
        ax = figure.add_subplot(rows, columns, at + 1)
        plot_map(y, color, title=name, ax=ax).set(xlabel="", ylabel="")
        points: Any = ax.collections[0]
        points.set_sizes(points.get_sizes() / 2)
        if at != columns - 1:
            for key in ax.get_legend(), points.colorbar:
                if key:
                    key.remove()
    return figure


def quality_figure(comparison: Comparison) -> Figure:
    """Trustworthiness and continuity against the number of neighbours."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    ks = sorted(set(comparison.quality["k"]))
    for ax, score in zip(figure.subplots(1, 2), ("trustworthiness", "continuity"), strict=True):
        for name, rows in comparison.quality.groupby("method", sort=False):
            ax.plot(rows["k"], rows[score], **_style(comparison, str(name)))
        ax.set(xscale="log", xlabel="Neighbours, k", title=score.capitalize())
        ax.set_xticks(ks, map(str, ks))
        ax.set_xticks([], minor=True)
        _tidy(ax)
    _legend(figure, ax, list(comparison.maps))
    return figure


def accuracy_figure(comparison: Comparison) -> Figure:
    """Each classifier's held-out accuracy against the map's dimensions."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    table = comparison.mean_accuracy.rename("accuracy").reset_index()
    panels = table.groupby("classifier", sort=False)
    axes = figure.subplots(1, len(panels), sharey=True)
    for ax, (classifier, own) in zip(axes, panels, strict=True):
        for name, rows in own.groupby("method", sort=False):
            if name in comparison.maps:
                ax.plot(rows["dims"], rows["accuracy"], **_style(comparison, str(name)))
            else:
                ax.axhline(rows["accuracy"].item(), color="#1d2430", linestyle="--", linewidth=1)
        ax.set(xlabel="Dimensions", title=classifier, xticks=sorted(set(own["dims"]) - {0}))
        _tidy(ax)
    figure.axes[0].set_ylabel("Held-out accuracy")
    _legend(figure, ax, list(table["method"].unique()))
    return figure


def _style(comparison: Comparison, name: str) -> dict[str, Any]:
    position = list(comparison.maps).index(name)
    return {"color": class_colour(position), "marker": "osD^v<>"[position % 7], "markersize": 4}


def _tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="#e6eaf0")


def _legend(figure: Figure, ax: Axes, names: list[str]) -> None:
    labels = ["method"] * len(names)  # a name that starts with _ would be left out
    legend = figure.legend(list(ax.lines), labels, loc="outside right upper", frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **verbatim())
