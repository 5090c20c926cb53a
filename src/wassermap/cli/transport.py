"""wassermap transport"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from wassermap.cli.shared import FLAG, PLOT_ENDINGS, check_paths, deliver, reads_tables, say
from wassermap.errors import InputError

Metric = StrEnum("Metric", ["sqeuclidean", "euclidean", "cityblock", "cosine"])


@reads_tables
def transport(
    first: Annotated[Path, Argument(metavar="A", help="A histogram, or a table of points.")],
    second: Annotated[Path, Argument(metavar="B", help="The one to move it onto.")],
    *,
    cost: Annotated[
        Path | None, Option(metavar="FILE", help="Costs, one row for each bin or point of A.")
    ] = None,
    metric: Annotated[
        Metric | None,
        Option(metavar="NAME", help="Else: sqeuclidean (default), euclidean, cityblock or cosine."),
    ] = None,
    reg: Annotated[
        float, Option(metavar="R", help="The entropic regulariser, in units of cost; 0 is exact.")
    ] = 0.0,
    weights: Annotated[
        str | None, Option(metavar="NAME", help="The column that weighs the points.")
    ] = None,
    points: Annotated[
        bool, Option("--points", metavar=FLAG, help="A lone row or column holds positions.")
    ] = False,
    normalize: Annotated[
        bool, Option("--normalize", metavar=FLAG, help="Bring both total weights to 1.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The plan, as csv, tsv or xlsx.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="The plan and its marginals, as png, pdf or svg.")
    ] = None,
    reading: dict[str, Any],
) -> None:
    """Find the cheapest way to move one distribution onto another.

    Example: wassermap transport before.csv after.csv --normalize --plot plan.png
    """
    import wassermap as wm
    from wassermap.io.transport import distributions as files
    from wassermap.io.write import TABLE_ENDINGS

    if cost and metric:
        raise InputError("Give --cost or --metric, not both.")
    for source in filter(None, (first, second, cost)):
        check_paths(source, {}, (output, TABLE_ENDINGS), (plot, PLOT_ENDINGS))
    sides = [
        files.read_distribution(path, weights=weights, points=points, **reading)
        for path in (first, second)
    ]
    say(*(f"{side.source}: {side.description}." for side in sides))
    a, b = files.matched(*sides, normalize=normalize)
    if output:
        files.check_plan_fits(a, b, reg)
    if cost:
        costs = files.read_costs(cost, (len(a.ids), len(b.ids)), **reading)
        result = wm.solve(costs, a.weights, b.weights, reg=reg)
    else:
        name = str(metric or Metric.sqeuclidean)
        say(f"The cost is the {name} distance.")
        result = wm.solve_sample(a.points, b.points, a.weights, b.weights, metric=name, reg=reg)

    echo(f"cost,objective,error\n{result.cost:.10g},{result.objective:.10g},{result.error:.2g}")
    if output:
        deliver(files.plan_table(result, a, b, reg), output)
    if plot:
        from wassermap.report.plan_plot import save_plan_plot

        save_plan_plot(plot, result, names=(first.name, second.name), ids=(a.ids, b.ids))
        say(f"Wrote {plot}")
