"""wassermap embed"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from wassermap.cli import shared
from wassermap.cli.distances import Cost, Power, Shape
from wassermap.cli.shared import PLOT_ENDINGS, check_paths, deliver, reads_data, say
from wassermap.errors import InputError
from wassermap.evaluate.methods import METHODS, find_method

if TYPE_CHECKING:
    from wassermap.spectra.preprocessing.recipe import Recipe

Metric = StrEnum("Metric", ["euclidean", "cosine", "correlation", "wasserstein", "precomputed"])


@reads_data
def embed(
    file: shared.SamplesFile,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The coordinates, as csv, tsv or xlsx."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="An interactive page, as html.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="A figure, as png, pdf or svg.")
    ] = None,
    label: shared.Label = None,
    features: shared.Features = None,
    standardize: shared.Standardize = False,
    method: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")] = "wtsne",
    dims: Annotated[int, Option(metavar="N", help="The dimensions of the map.")] = 2,
    metric: Annotated[
        Metric, Option(metavar="NAME", help=f"One of {', '.join(Metric)}.")
    ] = Metric.euclidean,
    shape: Shape = None,
    cost: Cost = None,
    p: Power = None,
    perplexity: Annotated[
        float | None, Option(metavar="N", help="About how many neighbours each sample has.")
    ] = None,
    transport_weight: Annotated[
        float | None, Option(metavar="N", help="The weight on the global layout.")
    ] = None,
    kl_weight: Annotated[
        float | None, Option(metavar="N", help="The weight on local detail.")
    ] = None,
    seed: shared.Seed = 0,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Threads to use; by default every core.")
    ] = None,
    reading: dict[str, Any],
    recipe: "Recipe | None",
) -> None:
    """Map the samples of a file so that similar ones lie close together.

    Example: wassermap embed table.csv --label species -o map.csv --report map.html
    """
    import wassermap as wm
    from wassermap.io.transport.bin_positions import read_ground
    from wassermap.io.write import TABLE_ENDINGS, check_table_fits

    if metric != Metric.wasserstein and (shape, cost, p) != (None, None, None):
        raise InputError("--shape, --cost and --p need --metric wasserstein.")
    chosen = find_method(method)
    estimator = chosen.make(
        {
            "n_components": dims,
            "random_state": seed,
            "n_jobs": jobs,
            "verbose": sys.stderr.isatty(),
        },
        metric=None if metric == Metric.euclidean else metric.value,
        perplexity=perplexity,
        transport_weight=transport_weight,
        kl_weight=kl_weight,
    )
    pages = (report, (".html", ".htm"))
    outputs = (output, TABLE_ENDINGS), pages, (plot, PLOT_ENDINGS)
    check_paths(file, reading, *outputs)
    if cost is not None:
        check_paths(cost, {}, *outputs)
    samples = wm.read_samples(
        file,
        label=label,
        features=features or (),
        recipe=recipe,
        standardize=standardize,
        **reading,
    )
    if output is not None:
        check_table_fits(output, len(samples.ids))
    say(*samples.summary())
    measure: dict[str, Any] = {"metric": metric.value}
    if metric == Metric.wasserstein:
        measure["metric_params"], description = read_ground(samples, shape, cost, p)
        estimator.set_params(**measure)
        say(description)

    try:
        embedding = estimator.fit_transform(samples.values)
    except ValueError as error:
        raise InputError(f"{file} cannot be mapped: {error}") from None

    deliver(samples.map_table(embedding), output, report, plot)
    if plot is not None:
        from wassermap.report.plots import save_map_plot

        save_map_plot(plot, samples, embedding)
        say(f"Wrote {plot}")
    if report is not None:
        can_be_scored = len(embedding) >= 3
        scored = (samples.values, embedding, samples.classes)
        common: dict[str, Any] = measure | {"random_state": seed, "n_jobs": jobs}
        quality = wm.map_quality(*scored, **common) if can_be_scored else None
        tuning = (
            f"perplexity {estimator.perplexity:g}, " if hasattr(estimator, "perplexity") else ""
        )
        settings = f"{tuning}{metric} distance, seed {seed}"
        wm.write_map_page(
            report, samples, embedding, quality, method=f"{chosen.title} ({settings})"
        )
        say(f"Wrote {report}. Open it in a web browser.")
