"""wassermap compare"""

import sys
from pathlib import Path
from typing import Any

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import option, output_file
from wassermap.cli.output import check_paths, deliver, say
from wassermap.evaluate.methods import DEFAULT_METHODS, METHODS


@flags.reads_features
def compare(
    file: Path = flags.SAMPLES,
    *,
    label: str | None = flags.LABEL,
    methods: str = option("NAMES", f"Any of {', '.join(METHODS)}.", ",".join(DEFAULT_METHODS)),
    metric: str = flags.METRIC,
    max_dims: int = option("N", "Classify in 1 to this many dimensions.", 7, min=1, max=16),
    output: Path | None = output_file("The figures, as csv, tsv or xlsx."),
    report: Path | None = option("FILE", "A page, as html."),
    features: list[str] | None = flags.FEATURES,
    standardize: bool = flags.STANDARDIZE,
    seed: int = flags.SEED,
    reading: dict[str, Any],
    recipe: flags.Preprocessing,
) -> None:
    """Map a file with several methods, and say which suits it.

    Example: wassermap compare spectra.csv --label origin --report compare.html
    """
    from wassermap.io.transport.bin_positions import read_ground

    check_paths(file, reading, output, page=report)
    choices: dict[str, Any] = {"label": label, "features": features or (), **reading}
    samples = wm.read_samples(file, recipe=recipe, standardize=standardize, **choices)
    say(*samples.summary())
    if samples.classes is None:
        say("There is no column of classes, so no classifier is tried. --label names one.")
    ground = read_ground(samples, None, None, None).keywords if metric == "wasserstein" else None
    result = wm.compare(
        samples.dense_values(),
        samples.classes,
        methods=methods,
        metric=flags.metric_named(metric),
        metric_params=ground,
        groups=samples.ids,
        dims=range(1, max_dims + 1),
        random_state=seed,
        verbose=sys.stderr.isatty(),
    )
    deliver(result.summary.round(4).reset_index(), output)
    say(*result.notes)
    if report is not None:
        column = samples.colour_column()
        color = None if column is None else samples.meta[column]
        wm.write_comparison_page(report, result, color, title=file.resolve().name)
        say(f"Wrote {report}. Open it in a web browser.")
