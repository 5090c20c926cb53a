"""Excel workbooks, as one grid for each visible sheet."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from wassermap.io.guard import check_unpacked
from wassermap.io.tables.grid import Grid
from wassermap.io.tables.numbers import is_ambiguous
from wassermap.runtime.process import quiet_dependencies
from wassermap.spectra.axis import check_size
from wassermap.wording import as_text, find_name

_MAX_UNPACKED_BYTES = 2 * 2**30


def read_sheets(path: Path, wanted: str | None) -> dict[str, Grid]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_unpacked(archive, path, _MAX_UNPACKED_BYTES)
    with quiet_dependencies(), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            if wanted is not None:
                titles = [sheet.title for sheet in book.worksheets]
                sheets = [book.worksheets[find_name(wanted, titles, "sheet", str(path))]]
            place = ", sheet '{}'" if len(book.worksheets) > 1 else ""
            return {own.title: _grid(own, f"{path}{place.format(own.title)}") for own in sheets}


def _grid(sheet: Any, source: str) -> Grid:
    grid = Grid(source, "\t")
    sheet.reset_dimensions()  # many programs write the size of a sheet wrongly
    widest = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        widest = max(widest, len(row))
        check_size(len(grid), widest, source)
        grid.extend([grid.join(_texts(row))], [number])
    return grid


def _texts(row: Any) -> Iterator[str]:
    for cell in row:
        value = cell.value
        if value is None:
            yield ""
        elif isinstance(value, float):
            text = repr(value).removesuffix(".0")
            yield text + "0" if is_ambiguous(text) else text  # a stored 1.234 is never 1234
        elif type(value) is int and set(cell.number_format) == {"0"}:
            yield str(value).zfill(len(cell.number_format))  # an ID that Excel shows as 007
        else:
            yield as_text(value)
