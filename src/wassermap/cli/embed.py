"""wassermap embed"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from wassermap.cli.shared import FLAG, PLOT_ENDINGS, check_paths, deliver, reads_data, say
from wassermap.errors import InputError

if TYPE_CHECKING:
    from wassermap.spectra.recipe import Recipe

Method = StrEnum("Method", ["wtsne", "tsne"])
Metric = StrEnum("Metric", ["euclidean", "cosine", "correlation", "precomputed"])
# The estimator's public name, and the name that people read.
_METHODS = {"wtsne": ("WtSNE", "Wt-SNE"), "tsne": ("TSNE", "t-SNE")}


@reads_data
def embed(
    file: Annotated[
        Path,
        Argument(metavar="FILE", help="A table, an array file, a spectrum or a folder of them."),
    ],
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
    label: Annotated[str | None, Option(metavar="NAME", help="The column of classes.")] = None,
    features: Annotated[
        list[str] | None, Option(metavar="NAMES", help="The columns to map; * matches anything.")
    ] = None,
    standardize: Annotated[
        bool, Option("--standardize", metavar=FLAG, help="Give all features the same spread.")
    ] = False,
    method: Annotated[Method, Option(metavar="NAME", help="wtsne or tsne.")] = Method.wtsne,
    dims: Annotated[int, Option(metavar="N", help="The dimensions of the map.")] = 2,
    metric: Annotated[
        Metric, Option(metavar="NAME", help="euclidean, cosine, correlation or precomputed.")
    ] = Metric.euclidean,
    perplexity: Annotated[
        float | None, Option(metavar="N", help="About how many neighbours each sample has.")
    ] = None,
    transport_weight: Annotated[
        float | None, Option(metavar="N", help="Wt-SNE's weight on the global layout.")
    ] = None,
    kl_weight: Annotated[
        float | None, Option(metavar="N", help="Wt-SNE's weight on local detail.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same map.")] = 0,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Threads to use; by default every core.")
    ] = None,
    reading: dict[str, Any],
    recipe: "Recipe | None",
) -> None:
    """Map the samples of a file so that similar ones lie close together."""
    import wassermap as wm
    from wassermap.io.write import TABLE_ENDINGS, check_table_fits

    if method != Method.wtsne and (transport_weight, kl_weight) != (None, None):
        raise InputError("--transport-weight and --kl-weight belong to --method wtsne.")
    pages = (report, (".html", ".htm"))
    check_paths(file, reading, (output, TABLE_ENDINGS), pages, (plot, PLOT_ENDINGS))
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

    estimator_name, method_name = _METHODS[method]
    tuning = {
        "perplexity": perplexity,
        "transport_weight": transport_weight,
        "kl_weight": kl_weight,
    }
    common: dict[str, Any] = {"metric": metric.value, "random_state": seed, "n_jobs": jobs}
    estimator = getattr(wm, estimator_name)(
        dims,
        verbose=sys.stderr.isatty(),
        **common,
        **{name: value for name, value in tuning.items() if value is not None},
    )
    try:
        embedding = estimator.fit_transform(samples.values)
    except InputError as error:
        raise InputError(f"{file} cannot be mapped: {error}") from None

    deliver(samples.map_table(embedding), output, report, plot)
    if plot is not None:
        from wassermap.report.plots import save_map_plot

        save_map_plot(plot, samples, embedding)
        say(f"Wrote {plot}")
    if report is not None:
        can_be_scored = len(embedding) >= 3
        scored = (samples.values, embedding, samples.classes)
        quality = wm.map_quality(*scored, **common) if can_be_scored else None
        settings = f"perplexity {estimator.perplexity:g}, {metric} distance, seed {seed}"
        wm.write_map_page(report, samples, embedding, quality, method=f"{method_name} ({settings})")
        say(f"Wrote {report}. Open it in a web browser.")
