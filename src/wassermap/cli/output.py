"""Where a command's results and notes go."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

    from wassermap.spectra.spectra import Spectra


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def check_paths(
    source: Path | None,
    reading: dict[str, Any],
    *tables: Path | None,
    page: Path | None = None,
    plot: Path | None = None,
    saved_map: Path | None = None,
    table_endings: Sequence[str] = (),
) -> None:
    """Refuse, before any work, outputs that have the wrong ending or cannot be written."""
    if source is None or not any([*tables, page, plot, saved_map]):
        return
    from wassermap.io.read import input_files
    from wassermap.io.storage.atomic import check_outputs
    from wassermap.io.write import TABLE_ENDINGS, check_ending

    outputs = [(table, table_endings or TABLE_ENDINGS) for table in tables]
    outputs += [(page, (".html", ".htm")), (plot, (".png", ".pdf", ".svg"))]
    given = [(path, endings) for path, endings in outputs if path is not None]
    paths = [path for path, _ in given] + ([saved_map] if saved_map else [])
    check_outputs(paths, input_files(source, reading.get("meta")), stored=saved_map)
    if saved_map is not None:
        from wassermap.maps.wmm_file import check_destination

        check_destination(saved_map)
    for path, endings in given:
        check_ending(path, endings)


def deliver(table: pd.DataFrame | Spectra, path: Path | None, *other_outputs: Path | None) -> None:
    """Write a table to its file, or else to standard output.

    A terminal is spared the table when the user asked for something else to look at.
    """
    from wassermap.io.write import table_text, write_any

    if path is not None:
        write_any(table, path)
        say(f"Wrote {path}")
    elif not (any(other_outputs) and sys.stdout.isatty()):
        typer.echo(table_text(table).encode(errors="replace"), nl=False)


def show_map(
    samples: Any, embedding: Any, plot: Path | None, page: Path | None, **page_options: Any
) -> None:
    if plot is not None:
        from wassermap.report.plots import save_map_plot

        save_map_plot(plot, samples, embedding)
        say(f"Wrote {plot}")
    if page is not None:
        from wassermap.report.map_page import write_map_page

        write_map_page(page, samples, embedding, **page_options)
        say(f"Wrote {page}. Open it in a web browser.")


def show(table: pd.DataFrame, path: Path | None, readable: Callable[[], str]) -> None:
    """People at a terminal get text to read. Files and pipes get the table."""
    if sys.stdout.isatty():
        typer.echo(readable())
    if path is not None or not sys.stdout.isatty():
        deliver(table, path)
