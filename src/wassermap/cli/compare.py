"""wassermap compare"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from wassermap.cli import shared
from wassermap.cli.shared import check_paths, deliver, reads_data, say
from wassermap.evaluate.methods import DEFAULT_METHODS, METHODS

if TYPE_CHECKING:
    from wassermap.spectra.preprocessing.recipe import Recipe


@reads_data
def compare(
    file: shared.SamplesFile,
    *,
    label: shared.Label = None,
    methods: Annotated[
        str, Option(metavar="NAMES", help=f"Any of {', '.join(METHODS)}.")
    ] = ",".join(DEFAULT_METHODS),
    max_dims: Annotated[
        int, Option(metavar="N", min=1, max=16, help="Classify in 1 to this many dimensions.")
    ] = 7,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The figures, as csv, tsv or xlsx."),
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="A page, as html.")] = None,
    features: shared.Features = None,
    standardize: shared.Standardize = False,
    seed: shared.Seed = 0,
    reading: dict[str, Any],
    recipe: "Recipe | None",
) -> None:
    """Map a file with several methods, and say which suits it.

    Example: wassermap compare spectra.csv --label origin --report compare.html
    """
    import wassermap as wm
    from wassermap.io.write import TABLE_ENDINGS

    check_paths(file, reading, (output, TABLE_ENDINGS), (report, (".html", ".htm")))
    choices: dict[str, Any] = {"label": label, "features": features or (), **reading}
    samples = wm.read_samples(file, recipe=recipe, standardize=standardize, **choices)
    say(*samples.summary())
    if samples.classes is None:
        say("There is no column of classes, so no classifier is tried. --label names one.")
    result = wm.compare(
        samples.dense_values(),
        samples.classes,
        methods=methods,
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
