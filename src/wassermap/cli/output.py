"""Where a command's results and notes go."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    import pandas as pd


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def check_paths(
    source: Path | None,
    reading: dict[str, Any],
    *tables: Path | None,
    page: Path | None = None,
    plot: Path | None = None,
    table_endings: Sequence[str] = (),
) -> None:
    """Refuse, before any work, outputs that have the wrong ending or cannot be written."""
    if source is None or not any([*tables, page, plot]):
        return
    from wassermap.io.read import input_files
    from wassermap.io.storage.atomic import check_outputs
    from wassermap.io.write import TABLE_ENDINGS, check_ending

    outputs = [(table, table_endings or TABLE_ENDINGS) for table in tables]
    outputs += [(page, (".html", ".htm")), (plot, (".png", ".pdf", ".svg"))]
    given = [(path, endings) for path, endings in outputs if path is not None]
    check_outputs([path for path, _ in given], input_files(source, reading.get("meta")))
    for path, endings in given:
        check_ending(path, endings)


def deliver(table: "pd.DataFrame", path: Path | None, *other_outputs: Path | None) -> None:
    """Write a table to its file, or else to standard output.

    A terminal is spared the table when the user asked for something else to look at.
    """
    from wassermap.io.write import table_text, write_table

    if path is not None:
        write_table(table, path)
        say(f"Wrote {path}")
    elif not (any(other_outputs) and sys.stdout.isatty()):
        typer.echo(table_text(table).encode(errors="replace"), nl=False)


def show(table: "pd.DataFrame", path: Path | None, readable: Callable[[], str]) -> None:
    """People at a terminal get text to read. Files and pipes get the table."""
    if sys.stdout.isatty():
        typer.echo(readable())
    if path is not None or not sys.stdout.isatty():
        deliver(table, path)
