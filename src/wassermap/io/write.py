"""Writing tables and spectra, with text kept as text."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.options import StrPath
from wassermap.io.storage.atomic import atomic_write
from wassermap.io.tables.numbers import is_number
from wassermap.parameters import check_kind
from wassermap.spectra.spectra import Spectra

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


def table_text(table: pd.DataFrame, separator: str = ",") -> str:
    """The table as CSV."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow([_escape_formula(str(name)) for name in table.columns])
    is_double = (table.dtypes == np.float64).to_numpy()
    doubles = table.loc[:, is_double].to_numpy(float)
    others = {j: _cells(table.iloc[:, j]) for j in np.flatnonzero(~is_double)}
    step = max(1, _CELLS_AT_ONCE // max(table.shape[1], 1))
    for start in range(0, len(table), step):
        block = doubles[start : start + step]
        cells = np.empty((len(block), table.shape[1]), object)
        cells[:, is_double] = _digits(block.ravel()).reshape(block.shape)
        for position, column in others.items():
            cells[:, position] = column[start : start + step]
        writer.writerows(cells.tolist())
    return text.getvalue()


def _digits(values: np.ndarray) -> np.ndarray:
    """The shortest text that gives each float back. orjson finds it ten times as fast as `repr`."""
    listed = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    cells = np.array(listed[1:-1].decode().split(",")[: len(values)], object)
    cells[np.isnan(values)] = None
    cells[np.isinf(values)] = values[np.isinf(values)]
    return cells


def _cells(column: pd.Series) -> np.ndarray:
    if column.dtype == np.float32:
        return _digits(column.to_numpy())
    cells = column.astype(str if column.dtype.kind in "fmM" else object).to_numpy(object, copy=True)
    cells[column.isna().to_numpy()] = None
    return cells if column.dtype.kind in "biufmM" else np.frompyfunc(_escape_formula, 1, 1)(cells)


def write_table(table: pd.DataFrame, path: StrPath) -> None:
    """Write a DataFrame's columns, or an array, as CSV, TSV or xlsx, by the ending of `path`."""
    table = pd.DataFrame(table)
    check_ending(Path(path), TABLE_ENDINGS)
    check_table_fits(Path(path), *table.shape)
    ending = Path(path).suffix.lower()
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


def _write_workbook(table: pd.DataFrame, file: IO[bytes]) -> None:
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


def spectra_table(spectra: Spectra) -> pd.DataFrame:
    """Points are headed by plain numbers, so the heading of the IDs carries the units."""
    table = spectra.to_frame()
    stated = {"axis": spectra.unit, "values": spectra.quantity}
    units = "; ".join(f"{name}: {value}" for name, value in stated.items() if value)
    points = [np.format_float_positional(point, trim="-") for point in spectra.axis]
    table.columns = [f"id ({units})" if units else "id", *spectra.meta.columns, *points]
    return table


def write_spectra(spectra: Spectra, path: StrPath) -> None:
    """Write one spectrum a row as CSV, TSV or xlsx. `read_spectra` reads it back, units too."""
    check_kind(spectra, Spectra, "read_spectra")
    write_table(spectra_table(spectra), path)
