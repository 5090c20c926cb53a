"""A Matplotlib figure of a transport plan between its two marginals."""

from typing import Any

import numpy as np
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from wassermap.arrays import dense
from wassermap.errors import InputError
from wassermap.io.options import StrPath
from wassermap.report.plots import save_figure, verbatim

_MOST_CELLS = 400
_MOST_NAMED = 25
_SIZE = (6.4, 5.6)


def plot_plan(
    plan: Any,
    *,
    names: tuple[str, str] = ("a", "b"),
    ids: tuple[Any, Any] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw a plan, with the weights that it sends at its left and those that it delivers above.

    `plan` is the result of a solve, or a plan in any of its forms. A side of more than 400 bins
    is summed over 400 runs of them. `names` are those of the two sides, and `ids` holds a name
    for each bin of each side. Returns the Figure.
    """
    plan = getattr(plan, "plan", plan)
    if hasattr(plan, "detach"):  # a PyTorch tensor
        plan = plan.detach().cpu().double().numpy()
    plan = plan if hasattr(plan, "shape") else np.asarray(plan, float)
    if len(plan.shape) != 2 or plan.dtype == object:
        raise InputError("plot_plan draws one plan. From a batch, take one: result.plan[0].")
    if ids is not None and tuple(map(len, ids)) != plan.shape:
        raise InputError(f"ids must name each row and each column of the plan, {plan.shape}.")
    (rows, row_edges), (columns, column_edges) = (_runs(size) for size in plan.shape)
    is_array = isinstance(plan, np.ndarray) or sparse.issparse(plan)
    cells = rows @ (plan @ (columns.T if is_array else columns.T.toarray()))
    cells = dense(cells)

    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=_SIZE, layout="constrained")
    grid = figure.add_gridspec(2, 2, width_ratios=(1, 4), height_ratios=(1, 4))
    main = figure.add_subplot(grid[1, 1])
    left = figure.add_subplot(grid[1, 0], sharey=main)
    top = figure.add_subplot(grid[0, 1], sharex=main)
    mesh = main.pcolormesh(column_edges, row_edges, cells, cmap="Purples", vmin=0, rasterized=True)
    figure.colorbar(mesh, ax=main, label="Mass moved")
    left.stairs(cells.sum(axis=1), row_edges, orientation="horizontal", fill=True, color="#0072b2")
    top.stairs(cells.sum(axis=0), column_edges, fill=True, color="#d55e00")
    left.set_ylabel(f"Source: {names[0]}", **verbatim())
    top.set_title(f"Target: {names[1]}", fontsize="medium", **verbatim())
    left.invert_xaxis()
    main.set(xlim=column_edges[[0, -1]], ylim=row_edges[[-1, 0]])
    main.tick_params(labelleft=False)
    top.tick_params(labelbottom=False)
    for axis in main.xaxis, main.yaxis:
        axis.set_major_locator(MaxNLocator(6, integer=True))
    if ids is not None:
        _name_bins(left.yaxis, ids[0])
        _name_bins(main.xaxis, ids[1])
    for ax in left, top:
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def _name_bins(axis: XAxis | YAxis, ids: Any) -> None:
    names = [str(name) for name in ids]
    step = 1 if len(names) <= _MOST_NAMED else 10 ** int(np.log10(len(names) / 2.5))
    shown = [name if len(name) <= 24 else f"{name[:23]}…" for name in names[::step]]
    stands_up = isinstance(axis, XAxis) and len(shown) * (1 + max(map(len, shown))) > 45
    style = {"rotation": 90 * stands_up, "fontsize": "small", **verbatim()}
    axis.set_ticks(range(0, len(names), step), shown, **style)


def _runs(size: int) -> tuple[sparse.csr_array, np.ndarray]:
    """The matrix that sums runs of bins, and the runs' edges.

    Runs are equally long, and share a bin that straddles them; whole bins would leave stripes.
    """
    edges = np.linspace(0, size, min(size, _MOST_CELLS) + 1)
    cuts = np.union1d(edges, np.arange(size + 1))
    middles = (cuts[1:] + cuts[:-1]) / 2
    places = np.searchsorted(edges, middles) - 1, middles.astype(int).clip(max=size - 1)
    return sparse.csr_array((np.diff(cuts), places), (len(edges) - 1, size)), edges - 0.5


def save_plan_plot(path: StrPath, plan: Any, **options: Any) -> None:
    """Write the figure as an image, without opening a window."""
    save_figure(plot_plan(plan, figure=Figure(_SIZE, layout="constrained"), **options), path)
