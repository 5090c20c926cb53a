"""Writing tables and spectra, with text kept as text."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson

from wassermap.errors import InputError
from wassermap.io.cells.numbers import is_number, shortest_digits
from wassermap.io.options import StrPath
from wassermap.io.storage.atomic import atomic_write
from wassermap.parameters import check_kind
from wassermap.runtime.deferred import pd
from wassermap.spectra.spectra import Spectra, meta_columns

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx")
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384
_CELLS_AT_ONCE = 200_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def check_ending(path: Path, endings: Sequence[str]) -> None:
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: the name must end in {', '.join(endings)}.")


def _escape_formula(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that prevents it."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and len(cell) > 1 and not is_number(cell) else cell


def table_text(table: pd.DataFrame | Spectra, separator: str = ",") -> str:
    """The table as CSV."""
    if isinstance(table, Spectra):
        names, doubles = _spectra_header(table), table.values
        columns = [list(table.ids), *(cells for _, cells in meta_columns(table))]
    else:
        others = np.flatnonzero(table.dtypes != np.float64)
        n_first = others[-1] + 1 if len(others) else 0
        names, doubles = list(table.columns), table.iloc[:, n_first:].to_numpy(float)
        columns = [table.iloc[:, j] for j in range(n_first)]
    lines = _Lines()
    writer = csv.writer(lines, delimiter=separator, lineterminator="\n")
    writer.writerow([_escape_formula(str(name)) for name in names])
    step = max(1, _CELLS_AT_ONCE // max(len(names), 1))
    for start in range(0, len(doubles), step):
        rows = slice(start, start + step)
        cells = [
            _cells(column[rows] if isinstance(column, list) else column.iloc[rows])
            for column in columns
        ]
        block = np.ascontiguousarray(doubles[rows])
        if not (block.size and np.isfinite(block).all()):
            writer.writerows(zip(*cells, *map(_digits, block.T), strict=True))
            continue
        # The numbers at the end of a row need no quotes, and so no object each.
        numbers = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].decode()
        ends = numbers.replace(",", separator).split(f"]{separator}[")
        writer.writerows(zip(*cells, ["0"] * len(ends), strict=True))
        lines[-len(ends) :] = [
            f"{line[:-2]}{end}\n" for line, end in zip(lines[-len(ends) :], ends, strict=True)
        ]
    return "".join(lines)


class _Lines(list[str]):
    write = list.append


def _digits(values: np.ndarray) -> np.ndarray:
    cells = np.array(shortest_digits(values), object)
    cells[np.isnan(values)] = None
    cells[np.isinf(values)] = values[np.isinf(values)]
    return cells


def _cells(column: pd.Series | list[str]) -> Iterable[Any]:
    if isinstance(column, list):
        return map(_escape_formula, column)
    if column.dtype in (np.float32, np.float64):
        return _digits(column.to_numpy())
    cells = column.astype(str if column.dtype.kind in "fmM" else object).to_numpy(object, copy=True)
    cells[column.isna().to_numpy()] = None
    return cells if column.dtype.kind in "biufmM" else map(_escape_formula, cells)


def write_table(table: pd.DataFrame, path: StrPath) -> None:
    """Write a DataFrame's columns, or an array, as CSV, TSV or xlsx, by the ending of `path`."""
    write_any(pd.DataFrame(table), Path(path))


def write_any(table: pd.DataFrame | Spectra, path: Path) -> None:
    check_ending(path, TABLE_ENDINGS)
    ending = path.suffix.lower()
    if ending == ".xlsx" and isinstance(table, Spectra):
        table = table.to_frame().set_axis(_spectra_header(table), axis=1)
    check_table_fits(path, *table.shape)
    with atomic_write(path) as file:
        if ending == ".xlsx":
            _write_workbook(table, file)
        else:
            text = table_text(table, "," if ending == ".csv" else "\t")
            # Excel needs the byte-order mark to show anything but ASCII properly.
            file.write(text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace"))


def check_table_fits(path: Path, n_rows: int, n_columns: int = 1) -> None:
    if path.suffix.lower() == ".xlsx" and (n_rows >= _EXCEL_ROWS or n_columns > _EXCEL_COLUMNS):
        raise InputError(f"{path}: the table is larger than an Excel sheet. Write a CSV file.")


def _write_workbook(table: Any, file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, _CONTROL_CHARACTERS.sub("", value))
        text.data_type = "s"  # or openpyxl would take "=1+1" for a formula
        return text

    sheet.append([cell(name) for name in table.columns])
    for row in table.itertuples(index=False, name=None):
        sheet.append([cell(value) for value in row])
    book.save(file)


def _spectra_header(spectra: Spectra) -> list[str]:
    """Points are headed by plain numbers, so the heading of the IDs carries the units."""
    stated = {"axis": spectra.unit, "values": spectra.quantity}
    units = "; ".join(f"{name}: {value}" for name, value in stated.items() if value)
    points = [np.format_float_positional(point, trim="-") for point in spectra.axis]
    return [f"id ({units})" if units else "id", *(n for n, _ in meta_columns(spectra)), *points]


def write_spectra(spectra: Spectra, path: StrPath) -> None:
    """Write one spectrum a row as CSV, TSV or xlsx. `read_spectra` reads it back, units too."""
    check_kind(spectra, Spectra, "read_spectra")
    write_any(spectra, Path(path))
