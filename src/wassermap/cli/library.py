"""wassermap library"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer, echo

from wassermap.cli.lots import LibraryFile, Scans, reads_scans
from wassermap.cli.shared import FLAG, reads_data, say

if TYPE_CHECKING:
    from wassermap.library.library import Library
    from wassermap.spectra.recipe import Recipe

library = Typer(
    no_args_is_help=True,
    help="Build and keep up a library of lots.\n\nExample: wassermap library info lots.wml",
)

Refit = Annotated[bool, Option("--refit", metavar=FLAG, help="Repeat the backtest and the fit.")]


@library.command(no_args_is_help=True)
@reads_data
def build(
    spectra: Scans,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="LIBRARY", help="The new file, such as lots.wml.")
    ],
    properties: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns that are chemistry.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="The column of classes, such as the origin.")
    ] = None,
    space: Annotated[
        str,
        Option(metavar="NAME", help="auto, chemistry, pls, pca, wtsne, correlation or euclidean."),
    ] = "auto",
    covariance: Annotated[
        str, Option(metavar="NAME", help="total, or pooled within the classes (pca and wtsne).")
    ] = "total",
    overwrite: Annotated[
        bool, Option("--overwrite", metavar=FLAG, help="Replace an existing library.")
    ] = False,
    reading: dict[str, Any],
    recipe: "Recipe | None",
) -> None:
    """Make a library from scans, and test on its own lots how best to search it.

    Example: wassermap library build scans/ --meta lots.xlsx --properties sugar -o lots.wml
    """
    import wassermap as wm
    from wassermap.io.atomic import check_outputs
    from wassermap.io.read import input_files
    from wassermap.library.storage import check_destination

    check_outputs([output], input_files(spectra, **reading))
    check_destination(output, overwrite)
    reading.pop("average", None)
    drop_flagged = reading.pop("drop_flagged", False)
    built = wm.Library.build(
        wm.read_spectra(spectra, **reading),
        properties=properties,
        label=label,
        recipe=recipe,
        space=space,
        covariance=covariance,
        replicates=reading.get("replicates"),
        drop_flagged=drop_flagged,
        verbose=sys.stderr.isatty(),
    )
    built.save(output, overwrite=overwrite)
    say(*built.spectra.notes)
    _describe(built)
    say(f"Wrote {output}")


@library.command(no_args_is_help=True)
@reads_scans
def add(
    file: LibraryFile,
    spectra: Scans,
    *,
    replace: Annotated[
        bool, Option("--replace", metavar=FLAG, help="Exchange lots that are there already.")
    ] = False,
    refit: Refit = False,
    reading: dict[str, Any],
) -> None:
    """Add lots. They are placed in the fitted space, unless you ask for a refit.

    Example: wassermap library add lots.wml new-scans/ --meta new-lots.xlsx
    """
    import wassermap as wm

    drop_flagged = reading.pop("drop_flagged", False)
    with wm.Library.edit(file) as lots:
        lots.add(lots.read_scans(spectra, **reading), replace=replace, drop_flagged=drop_flagged)
        say(*lots.spectra.notes)
        if refit:
            lots.refit(verbose=sys.stderr.isatty())
    _report_change(lots, file, refit)


@library.command(no_args_is_help=True)
def remove(
    file: LibraryFile,
    ids: Annotated[list[str], Argument(metavar="ID...", help="The lots to remove.")],
    refit: Refit = False,
) -> None:
    """Remove lots.

    Example: wassermap library remove lots.wml L012 L013
    """
    import wassermap as wm

    with wm.Library.edit(file) as lots:
        lots.remove(ids)
        if refit:
            lots.refit(verbose=sys.stderr.isatty())
    _report_change(lots, file, refit)


@library.command(no_args_is_help=True)
def refit(file: LibraryFile) -> None:
    """Repeat the backtest and the fit on the present lots.

    Example: wassermap library refit lots.wml
    """
    import wassermap as wm

    with wm.Library.edit(file) as lots:
        lots.refit(verbose=sys.stderr.isatty())
    _report_change(lots, file, True)


@library.command(no_args_is_help=True)
def info(file: LibraryFile) -> None:
    """Show what a library holds, and its backtest.

    Example: wassermap library info lots.wml
    """
    import wassermap as wm

    _describe(wm.Library.load(file))


def _describe(lots: "Library") -> None:
    echo("\n".join([*lots.summary(), "", str(lots.backtest)]))


def _report_change(lots: "Library", file: Path, was_refitted: bool) -> None:
    if was_refitted:
        _describe(lots)
    say(f"{file} now holds {len(lots):,} lots.")
    if lots.refit_advice:
        say(lots.refit_advice, f"To refit, run: wassermap library refit {file}")
