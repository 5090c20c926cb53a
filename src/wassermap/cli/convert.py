"""wassermap convert"""

from pathlib import Path
from typing import Any

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import argument, option, output_file
from wassermap.cli.output import check_paths, deliver, say


@flags.reads_data
def convert(
    file: Path = argument("FILE", "A file of spectra, or a folder of them."),
    *,
    output: Path | None = output_file("The spectra, as csv, tsv or xlsx."),
    plot: Path | None = option("FILE", "The spectra before and after, as png, pdf or svg."),
    reading: dict[str, Any],
    recipe: flags.Preprocessing,
) -> None:
    """Gather spectra into one table, with preprocessing and a plot if you wish.

    Example: wassermap convert scans/ --snv -o spectra.csv --plot before-after.png
    """
    check_paths(file, reading, output, plot=plot)
    spectra = wm.read_spectra(file, **reading)
    say(f"{spectra.describe()}.", *spectra.notes)
    processed = None
    if recipe is not None:
        processed = recipe.fit_transform(spectra)
        say(f"Recipe: {recipe.describe()}.")
    deliver(processed or spectra, output, plot)
    if plot is not None:
        from wassermap.report.plots import save_spectra_plot

        save_spectra_plot(plot, spectra, processed)
        say(f"Wrote {plot}")
