"""What the commands on a library share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wassermap.cli.shared import READING, SPECTRA, check_paths, deliver, with_options

if TYPE_CHECKING:
    import pandas as pd

# A library averages by itself, and so learns the noise between scans.
_SCANS = {name: option for name, option in SPECTRA.items() if name != "average"}

LibraryFile = Annotated[Path, typer.Argument(metavar="LIBRARY", help="The library's file.")]
Scans = Annotated[
    Path, typer.Argument(metavar="SPECTRA", help="A file of spectra, or a folder of scans.")
]
TableFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="The result, as csv, tsv or xlsx."),
]


def reads_scans(command: Callable[..., None]) -> Callable[..., None]:
    """`reads_data` without the options of preprocessing, which a library brings with it."""
    return with_options(command, {"Reading": READING, "Spectra": _SCANS})


def check_files(
    library: Path, scans: Path | None, reading: dict, *outputs: tuple[Path | None, tuple[str, ...]]
) -> None:
    if any(path for path, _ in outputs):
        check_paths(library, {}, *outputs)
        if scans is not None:
            check_paths(scans, reading, *outputs)


def show(table: "pd.DataFrame", path: Path | None, readable: Callable[[], str]) -> None:
    """People at a terminal get text to read. Files and pipes get the table."""
    if sys.stdout.isatty():
        typer.echo(readable())
    if path is not None or not sys.stdout.isatty():
        deliver(table, path)
