"""Writing tables and spectra, with text kept as text."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.atomic import atomic_write
from wassermap.io.numbers import is_number
from wassermap.io.options import StrPath
from wassermap.parameters import check_kind
from wassermap.spectra.spectra import Spectra

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx")
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def check_ending(path: Path, endings: Sequence[str]) -> None:
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: the name must end in {', '.join(endings)}.")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that prevents it."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and len(cell) > 1 and not is_number(cell) else cell


def table_text(table: pd.DataFrame, separator: str = ",") -> str:
    """The table as CSV."""
    table = table.copy()
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].map(_inert))
    header = [_inert(str(name)) for name in table.columns]
    return table.to_csv(sep=separator, index=False, header=header, lineterminator="\n")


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
