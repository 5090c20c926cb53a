"""wassermap embed"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Any

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import option, output_file
from wassermap.cli.output import check_paths, deliver, say
from wassermap.errors import InputError
from wassermap.evaluate.methods import METHODS, find_method

Metric = StrEnum("Metric", ["euclidean", "cosine", "correlation", "wasserstein", "precomputed"])


@flags.reads_data
def embed(
    file: Path = flags.SAMPLES,
    *,
    output: Path | None = output_file("The coordinates, as csv, tsv or xlsx."),
    report: Path | None = option("FILE", "An interactive page, as html."),
    plot: Path | None = option("FILE", "A figure, as png, pdf or svg."),
    label: str | None = flags.LABEL,
    features: list[str] | None = flags.FEATURES,
    standardize: bool = flags.STANDARDIZE,
    method: str = option("NAME", f"One of {', '.join(METHODS)}.", "wtsne"),
    dims: int = option("N", "The dimensions of the map.", 2),
    metric: Metric = option("NAME", f"One of {', '.join(Metric)}.", Metric.euclidean),
    shape: str | None = flags.SHAPE,
    cost: Path | None = flags.COST,
    p: float | None = flags.POWER,
    perplexity: float | None = option("N", "About how many neighbours each sample has."),
    transport_weight: float | None = option("N", "The weight on the global layout."),
    kl_weight: float | None = option("N", "The weight on local detail."),
    seed: int = flags.SEED,
    jobs: int | None = flags.JOBS,
    reading: dict[str, Any],
    recipe: flags.Preprocessing,
) -> None:
    """Map the samples of a file so that similar ones lie close together.

    Example: wassermap embed table.csv --label species -o map.csv --report map.html
    """
    from wassermap.io.transport.bin_positions import read_ground
    from wassermap.io.write import check_table_fits

    if metric != Metric.wasserstein and (shape, cost, p) != (None, None, None):
        raise InputError("--shape, --cost and --p need --metric wasserstein.")
    chosen = find_method(method)
    common: dict[str, Any] = {"random_state": seed, "n_jobs": jobs}
    estimator = chosen.make(
        {"n_components": dims, "verbose": sys.stderr.isatty(), **common},
        metric=None if metric == Metric.euclidean else metric.value,
        perplexity=perplexity,
        transport_weight=transport_weight,
        kl_weight=kl_weight,
    )
    check_paths(file, reading, output, page=report, plot=plot)
    check_paths(cost, {}, output, page=report, plot=plot)
    choices: dict[str, Any] = {"label": label, "features": features or (), **reading}
    samples = wm.read_samples(file, recipe=recipe, standardize=standardize, **choices)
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
        quality = wm.map_quality(*scored, **measure | common) if can_be_scored else None
        settings = f"{metric} distance, seed {seed}"
        if hasattr(estimator, "perplexity"):
            settings = f"perplexity {estimator.perplexity:g}, {settings}"
        title = f"{chosen.title} ({settings})"
        wm.write_map_page(report, samples, embedding, quality, method=title)
        say(f"Wrote {report}. Open it in a web browser.")
