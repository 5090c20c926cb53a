"""wassermap library"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer, echo

from wassermap.cli.lots import LibraryFile, Scans, reads_scans
from wassermap.cli.shared import FLAG, reads_data, reads_sheet, say

if TYPE_CHECKING:
    from wassermap.library.library import Library
    from wassermap.spectra.preprocessing.recipe import Recipe

library = Typer(
    no_args_is_help=True,
    help="Build and keep up a library of lots.\n\nExample: wassermap library info lots.wml",
)

Refit = Annotated[bool, Option("--refit", metavar=FLAG, help="Repeat the backtest and the fit.")]
Clear = Annotated[
    list[str] | None,
    Option(metavar="NAMES", help="Columns in which a value that is not given is erased."),
]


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
    from wassermap.library.wml_file import check_destination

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
        drop=reading.get("drop", ()),
        drop_flagged=drop_flagged,
        verbose=sys.stderr.isatty(),
    )
    is_rebuilt = output.exists()
    changes = built.save(output, overwrite=overwrite)
    say(*built.spectra.notes)
    _describe(built)
    say(f"Wrote {output}")
    if is_rebuilt and changes.lines():
        say("Against the library that it replaces:", *changes.lines())
        say(f"To get that library back, run: wassermap library undo {output}")


@library.command(no_args_is_help=True)
@reads_scans
def add(
    file: LibraryFile,
    spectra: Scans,
    *,
    replace: Annotated[
        bool, Option("--replace", metavar=FLAG, help="Exchange lots that are there already.")
    ] = False,
    clear: Clear = None,
    refit: Refit = False,
    reading: dict[str, Any],
) -> None:
    """Add lots. They are placed in the fitted space, unless you ask for a refit.

    Example: wassermap library add lots.wml new-scans/ --meta new-lots.xlsx
    """
    import wassermap as wm

    drop_flagged = reading.pop("drop_flagged", False)
    with wm.Library.edit(file) as lots:
        scans = lots.read_scans(spectra, **reading)
        changes = lots.add(scans, replace=replace, clear=clear or (), drop_flagged=drop_flagged)
        say(*lots.spectra.notes)
        if refit:
            lots.refit(verbose=sys.stderr.isatty())
    say(*changes.lines() or ["The library has these scans and values already."])
    _report_change(lots, file, refit)


@library.command(no_args_is_help=True)
@reads_sheet
def update(
    file: LibraryFile,
    table: Annotated[
        Path, Argument(metavar="SHEET", help="A csv or xlsx file with a row for each lot.")
    ],
    *,
    clear: Clear = None,
    refit: Refit = False,
    reading: dict[str, Any],
) -> None:
    """Bring in a newer sheet of stock, chemistry or other columns. Empty cells change nothing.

    Example: wassermap library update lots.wml stock.xlsx
    """
    import wassermap as wm

    with wm.Library.edit(file) as lots:
        changes = lots.update(table, clear=clear or (), **reading)
        if refit:
            lots.refit(verbose=sys.stderr.isatty())
    if changes.cells.empty:
        say(f"{table} has no new value for any lot of the library.")
    say(*changes.lines())
    _report_change(lots, file, refit)


@library.command(no_args_is_help=True)
def undo(file: LibraryFile) -> None:
    """Take back the last change. A second undo takes back the first.

    Example: wassermap library undo lots.wml
    """
    import wassermap as wm

    changes = wm.Library.undo(file)
    say(f"{file} is back as it was before its last change.", *changes.lines())
    _report_change(wm.Library.load(file), file, False)
    say("To take back this undo, run it again.")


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
