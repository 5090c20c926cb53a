"""wassermap transport"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Any

from typer import echo

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import argument, option, output_file, switch
from wassermap.cli.output import check_paths, deliver, say
from wassermap.errors import InputError

Metric = StrEnum("Metric", ["sqeuclidean", "euclidean", "cityblock", "cosine"])


@flags.reads_tables
def transport(
    first: Path = argument("A", "A histogram, a table of points, or an image."),
    second: Path = argument("B", "The one to move it onto."),
    *,
    cost: Path | None = option("FILE", "Costs, one row for each bin or point of A."),
    metric: Metric | None = option(
        "NAME", "Else: sqeuclidean (default), euclidean, cityblock or cosine."
    ),
    reg: float = option("R", "The entropic regulariser, in units of cost; 0 is exact.", 0.0),
    unbalanced: str | None = option(
        "RHO", "Let mass appear and vanish at this price, in units of cost. Or RHO_A,RHO_B."
    ),
    mass: float | None = option("M", "Move only this much, and leave the rest where it is."),
    weights: str | None = option("NAME", "The column that weighs the points."),
    points: bool = switch("--points", "A lone row or column holds positions."),
    invert: bool = switch("--invert", "In images, dark is mass instead of bright."),
    normalize: bool = switch("--normalize", "Bring both total weights to 1."),
    output: Path | None = output_file("The plan, as csv, tsv or xlsx."),
    plot: Path | None = option("FILE", "The plan and its marginals, as png, pdf or svg."),
    reading: dict[str, Any],
) -> None:
    """Find the cheapest way to move one distribution onto another.

    Example: wassermap transport before.csv after.csv --normalize --plot plan.png
    """
    from wassermap.io.transport import distributions as files
    from wassermap.io.transport.cost_file import read_costs

    if cost and metric:
        raise InputError("Give --cost or --metric, not both.")
    if unbalanced and mass is not None:
        raise InputError("Give --unbalanced or --mass, not both.")
    rhos = _prices(unbalanced) if unbalanced else None
    for source in first, second, cost:
        check_paths(source, {}, output, plot=plot)
    sides = [
        files.read_distribution(path, weights=weights, points=points, invert=invert, **reading)
        for path in (first, second)
    ]
    say(*(f"{side.source}: {side.description}." for side in sides))
    a, b = files.matched(
        *sides, normalize=normalize, may_differ=bool(unbalanced) or mass is not None
    )
    if output:
        files.check_plan_fits(a, b, reg)
    if invert and not (a.grid or b.grid):
        raise InputError("--invert is for images.")
    options: dict[str, Any] = {"reg": reg, "verbose": sys.stderr.isatty()}
    options |= {"unbalanced": rhos, "mass": mass}
    if cost:
        costs = read_costs(cost, (len(a.ids), len(b.ids)), (a.names, b.names), **reading)
        result = wm.solve(costs, a.weights, b.weights, **options)
    else:
        a, b = files.aligned(a, b)
        name = str(metric or Metric.sqeuclidean)
        say(f"The cost is the {name} distance.")
        if a.grid and a.grid == b.grid and name == Metric.sqeuclidean:
            result = wm.solve_grid(a.weights.reshape(a.grid), b.weights.reshape(b.grid), **options)
        else:
            result = wm.solve_sample(
                a.points, b.points, a.weights, b.weights, metric=name, **options
            )

    if rhos or mass is not None:
        moved = result.apply([1.0] * len(b.ids)).sum()
        say(f"The plan moves {moved:.6g}, of {a.weights.sum():.6g} and {b.weights.sum():.6g}.")
    echo(f"cost,objective,error\n{result.cost:.10g},{result.objective:.10g},{result.error:.2g}")
    if output:
        deliver(files.plan_table(result, a, b, reg), output)
    if plot:
        from wassermap.report.plan_plot import save_plan_plot

        save_plan_plot(plot, result, names=(first.name, second.name), ids=(a.ids, b.ids))
        say(f"Wrote {plot}")


def _prices(text: str) -> tuple[float, float]:
    try:
        first, second = map(float, text.split(",") if "," in text else [text] * 2)
    except ValueError:
        first = second = 0
    if not (first > 0 and second > 0):
        raise InputError(
            f"--unbalanced takes a positive number, or two as in 0.5,inf, not '{text}'."
        )
    return first, second
