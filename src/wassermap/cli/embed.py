"""wassermap embed"""

import sys
from pathlib import Path
from typing import Any

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import option, output_file
from wassermap.cli.output import check_paths, deliver, say, show_map
from wassermap.errors import InputError
from wassermap.evaluate.methods import METHODS, find_method


@flags.reads_features
def embed(
    file: Path = flags.SAMPLES,
    *,
    output: Path | None = output_file("The coordinates, as csv, tsv or xlsx."),
    report: Path | None = flags.PAGE,
    plot: Path | None = flags.PLOT,
    save: Path | None = option("FILE", "The fitted map, as wmm, for wassermap place."),
    hide_features: bool = flags.HIDE_FEATURES,
    label: str | None = flags.LABEL,
    features: list[str] | None = flags.FEATURES,
    standardize: bool = flags.STANDARDIZE,
    method: str = option("NAME", f"One of {', '.join(METHODS)}.", "wtsne"),
    dims: int = option("N", "The dimensions of the map.", 2),
    metric: str = flags.METRIC,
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
    from wassermap.maps.metrics.by_name import check_metric

    if metric != "wasserstein" and (shape, cost, p) != (None, None, None):
        raise InputError("--shape, --cost and --p need --metric wasserstein.")
    chosen = find_method(method)
    measure: dict[str, Any] = {"metric": flags.metric_named(metric)}
    check_metric(measure["metric"])
    common: dict[str, Any] = {"random_state": seed, "n_jobs": jobs}
    estimator = chosen.make(
        {"n_components": dims, "verbose": sys.stderr.isatty(), **common},
        metric=None if metric == "euclidean" else measure["metric"],
        perplexity=perplexity,
        transport_weight=transport_weight,
        kl_weight=kl_weight,
    )
    if save is not None and not hasattr(estimator, "save"):
        raise InputError(f"A map by {chosen.title} cannot be saved. Use wtsne, wmap or tsne.")
    check_paths(file, reading, output, page=report, plot=plot, saved_map=save)
    check_paths(cost, {}, output, page=report, plot=plot, saved_map=save)
    choices: dict[str, Any] = {"label": label, "features": features or (), **reading}
    samples = wm.read_samples(file, recipe=recipe, standardize=standardize, **choices)
    if output is not None:
        check_table_fits(output, len(samples.ids))
    say(*samples.summary())
    if metric == "wasserstein":
        measure["metric_params"], description = read_ground(samples, shape, cost, p)
        estimator.set_params(**measure)
        say(description)

    try:
        embedding = estimator.fit_transform(samples.values)
    except ValueError as error:
        raise InputError(f"{file} cannot be mapped: {error}") from None

    deliver(samples.map_table(embedding), output, report, plot, save)
    if save is not None:
        estimator.save(save, samples)
        say(f"Wrote {save}. It holds the samples' features and metadata.")
    quality = None
    if report is not None and len(embedding) >= 3:
        quality = wm.map_quality(samples.values, embedding, samples.classes, **measure | common)
    settings = f"{metric.rpartition(':')[2]} distance, seed {seed}"
    if hasattr(estimator, "perplexity"):
        settings = f"perplexity {estimator.perplexity:g}, {settings}"
    page = {"quality": quality, "method": f"{chosen.title} ({settings})"}
    has_features = not hide_features and metric != "precomputed"
    show_map(samples, embedding, plot, report, **page, features=has_features)
