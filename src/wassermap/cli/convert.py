"""wassermap convert"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from wassermap.cli.shared import PLOT_ENDINGS, check_paths, deliver, reads_data, say

if TYPE_CHECKING:
    from wassermap.spectra.preprocessing.recipe import Recipe


@reads_data
def convert(
    file: Annotated[Path, Argument(metavar="FILE", help="A file of spectra, or a folder of them.")],
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The spectra, as csv, tsv or xlsx."),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="The spectra before and after, as png, pdf or svg."),
    ] = None,
    reading: dict[str, Any],
    recipe: "Recipe | None",
) -> None:
    """Gather spectra into one table, with preprocessing and a plot if you wish.

    Example: wassermap convert scans/ --snv -o spectra.csv --plot before-after.png
    """
    from wassermap.io.read import read_spectra
    from wassermap.io.write import TABLE_ENDINGS, spectra_table

    check_paths(file, reading, (output, TABLE_ENDINGS), (plot, PLOT_ENDINGS))
    spectra = read_spectra(file, **reading)
    say(f"{spectra.describe()}.", *spectra.notes)
    processed = None
    if recipe is not None:
        processed = recipe.fit_transform(spectra)
        say(f"Recipe: {recipe.describe()}.")
    deliver(spectra_table(processed or spectra), output, plot)
    if plot is not None:
        from wassermap.report.plots import save_spectra_plot

        save_spectra_plot(plot, spectra, processed)
        say(f"Wrote {plot}")
