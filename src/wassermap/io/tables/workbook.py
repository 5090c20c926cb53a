"""Excel workbooks, as one grid for each visible sheet."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from wassermap.io.guard import MAX_UNPACKED_BYTES, check_unpacked
from wassermap.io.tables.grid import UNCOMPUTED, Grid
from wassermap.io.tables.xlsx_markup import Markup, Package, pads_with_zeros
from wassermap.wording import find_name

type _Sheet = tuple[str, str, list[list[Any]], Markup]  # its name, its source, and its rows


def read_sheets(path: Path, wanted: str | None) -> dict[str, Grid]:
    with path.open("rb") as file:
        read = _xlsx_sheets if file.read(2) == b"PK" else _xls_sheets
    grids = {}
    for name, source, rows, markup in read(path, wanted):
        _apply(markup, rows)
        grids[name] = Grid(source, "\t", has_uncomputed=bool(markup.uncomputed))
        grids[name].extend_by_values(rows, 1)
    return grids


def _chosen(path: Path, wanted: str | None, shown: dict[str, bool]) -> dict[str, str]:
    """The sheets to read, and how messages name each."""
    names = [name for name, is_shown in shown.items() if is_shown]
    if wanted is not None:
        names = [list(shown)[find_name(wanted, list(shown), "sheet", str(path))]]
    return {name: f"{path}, sheet '{name}'" if len(shown) > 1 else str(path) for name in names}


def _xlsx_sheets(path: Path, wanted: str | None) -> Iterator[_Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        check_unpacked(archive, path, MAX_UNPACKED_BYTES)
        package = Package(archive)
        book = CalamineWorkbook.from_filelike(file)
        sheets = (own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet)
        shown = {own.name: own.visible == SheetVisibleEnum.Visible for own in sheets}
        for name, source in _chosen(path, wanted, shown).items():
            markup = package.markup(name, source)
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            yield name, source, sheet.to_python(skip_empty_area=False), markup


def _xls_sheets(path: Path, wanted: str | None) -> Iterator[_Sheet]:
    import xlrd

    options = {"formatting_info": True, "logfile": io.StringIO()}
    book = xlrd.open_workbook(file_contents=path.read_bytes(), **options)
    formats = [book.format_map[style.format_key].format_str for style in book.xf_list]

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        if cell.ctype == xlrd.XL_CELL_NUMBER and pads_with_zeros(formats[cell.xf_index]):
            return _padded(cell.value, len(formats[cell.xf_index]))
        return "" if cell.ctype == xlrd.XL_CELL_ERROR else cell.value

    shown = {sheet.name: not sheet.visibility for sheet in book.sheets()}
    for name, source in _chosen(path, wanted, shown).items():
        sheet = book.sheet_by_name(name)
        merged = [((top, left), below - 1) for top, below, left, _ in sheet.merged_cells]
        yield name, source, [list(map(value, row)) for row in sheet], Markup(merged, {}, [])


def _padded(value: Any, digits: int) -> Any:
    """An ID that Excel shows as 007."""
    is_whole = type(value) in (int, float) and value % 1 == 0
    return str(int(value)).zfill(digits) if is_whole else value


def _apply(markup: Markup, rows: Sequence[list[Any]]) -> None:
    def exists(row: int, column: int) -> bool:
        return row < len(rows) and column < len(rows[row])

    for (row, column), digits in markup.padded.items():
        if exists(row, column):
            rows[row][column] = _padded(rows[row][column], digits)
    for row, column in markup.uncomputed:
        if exists(row, column):
            rows[row][column] = UNCOMPUTED
    # Only downwards: a title that is merged across the table must not look like its header.
    for (row, column), last in markup.merged:
        for below in rows[row + 1 : last + 1] if exists(row, column) else ():
            below[column] = rows[row][column]
