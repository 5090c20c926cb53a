"""wassermap library"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typer import Typer, echo

import wassermap as wm
from wassermap.cli import flags
from wassermap.cli.flags import argument, option, output_file, switch
from wassermap.cli.output import say

library = Typer(
    no_args_is_help=True,
    help="Build and keep up a library of lots.\n\nExample: wassermap library info lots.wml",
)

_REFIT = switch("--refit", "Repeat the backtest and the fit.")
_CLEAR = option("NAMES", "Columns in which a value that is not given is erased.")


@library.command(no_args_is_help=True)
@flags.reads_data
def build(
    spectra: Path = flags.SCANS,
    *,
    output: Path = output_file("The new file, such as lots.wml.", ..., "LIBRARY"),
    properties: list[str] | None = option("A,B", "The columns that are chemistry."),
    label: str | None = option("NAME", "The column of classes, such as the origin."),
    space: str = option(
        "NAME", "auto, chemistry, pls, pca, wtsne, correlation or euclidean.", "auto"
    ),
    covariance: str = option(
        "NAME", "total, or pooled within the classes (pca and wtsne).", "total"
    ),
    overwrite: bool = switch("--overwrite", "Replace an existing library."),
    reading: dict[str, Any],
    recipe: flags.Preprocessing,
) -> None:
    """Make a library from scans, and test on its own lots how best to search it.

    Example: wassermap library build scans/ --meta lots.xlsx --properties sugar -o lots.wml
    """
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
@flags.reads_scans
def add(
    file: Path = flags.LIBRARY,
    spectra: Path = flags.SCANS,
    *,
    replace: bool = switch("--replace", "Exchange lots that are there already."),
    clear: list[str] | None = _CLEAR,
    refit: bool = _REFIT,
    reading: dict[str, Any],
) -> None:
    """Add lots. They are placed in the fitted space, unless you ask for a refit.

    Example: wassermap library add lots.wml new-scans/ --meta new-lots.xlsx
    """
    drop_flagged = reading.pop("drop_flagged", False)
    with _editing(file, refit) as lots:
        scans = lots.read_scans(spectra, **reading)
        changes = lots.add(scans, replace=replace, clear=clear or (), drop_flagged=drop_flagged)
        say(*lots.spectra.notes)
    say(*changes.lines() or ["The library has these scans and values already."])
    _report_change(lots, file, refit)


@library.command(no_args_is_help=True)
@flags.reads_sheet
def update(
    file: Path = flags.LIBRARY,
    table: Path = argument("SHEET", "A csv or xlsx file with a row for each lot."),
    *,
    clear: list[str] | None = _CLEAR,
    refit: bool = _REFIT,
    reading: dict[str, Any],
) -> None:
    """Bring in a newer sheet of stock, chemistry or other columns. Empty cells change nothing.

    Example: wassermap library update lots.wml stock.xlsx
    """
    with _editing(file, refit) as lots:
        changes = lots.update(table, clear=clear or (), **reading)
    if changes.cells.empty:
        say(f"{table} has no new value for any lot of the library.")
    say(*changes.lines())
    _report_change(lots, file, refit)


@library.command(no_args_is_help=True)
def undo(file: Path = flags.LIBRARY) -> None:
    """Take back the last change. A second undo takes back the first.

    Example: wassermap library undo lots.wml
    """
    changes = wm.Library.undo(file)
    say(f"{file} is back as it was before its last change.", *changes.lines())
    _report_change(wm.Library.load(file), file, False)
    say("To take back this undo, run it again.")


@library.command(no_args_is_help=True)
def remove(
    file: Path = flags.LIBRARY,
    ids: list[str] = argument("ID...", "The lots to remove."),
    refit: bool = _REFIT,
) -> None:
    """Remove lots.

    Example: wassermap library remove lots.wml L012 L013
    """
    with _editing(file, refit) as lots:
        lots.remove(ids)
    _report_change(lots, file, refit)


@library.command(no_args_is_help=True)
def refit(file: Path = flags.LIBRARY) -> None:
    """Repeat the backtest and the fit on the present lots.

    Example: wassermap library refit lots.wml
    """
    with wm.Library.edit(file) as lots:
        lots.refit(verbose=sys.stderr.isatty())
    _report_change(lots, file, True)


@library.command(no_args_is_help=True)
def info(file: Path = flags.LIBRARY) -> None:
    """Show what a library holds, and its backtest.

    Example: wassermap library info lots.wml
    """
    _describe(wm.Library.load(file))


@contextmanager
def _editing(file: Path, refit: bool) -> Iterator[wm.Library]:
    with wm.Library.edit(file) as lots:
        yield lots
        if refit:
            lots.refit(verbose=sys.stderr.isatty())


def _describe(lots: wm.Library) -> None:
    echo("\n".join([*lots.summary(), "", str(lots.backtest)]))


def _report_change(lots: wm.Library, file: Path, was_refitted: bool) -> None:
    if was_refitted:
        _describe(lots)
    say(f"{file} now holds {len(lots):,} lots.")
    if lots.refit_advice:
        say(lots.refit_advice, f"To refit, run: wassermap library refit {file}")
