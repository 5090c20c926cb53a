"""Laying a sheet's cells over the stored ones. Both tables are indexed by the lots' IDs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.cells.column_types import is_numbering
from wassermap.io.cells.numbers import decimal_mark, is_code, is_missing, is_number, to_number
from wassermap.io.options import ReadOptions, StrPath, dropping
from wassermap.library.lots import plain, texts
from wassermap.spectra.headings import axis_point
from wassermap.spectra.metadata import keyed_rows, rows_of
from wassermap.spectra.replicates import fits_pattern, lot_ids
from wassermap.wording import as_text, listing, select_names

_FEWEST_POINTS = 20  # so many headings that are numbers are a spectrum, and not years


def given_sheet(
    sheet: pd.DataFrame | StrPath, stored: pd.DataFrame, options: dict[str, Any]
) -> pd.DataFrame:
    from wassermap.io.metadata_sheet import read_sheet

    if isinstance(sheet, str | PathLike):
        codes = [str(name).casefold() for name, cells in stored.items() if _is_numbering(cells)]
        with dropping(options.get("drop"), sheet) as drop:
            settings = replace(ReadOptions(**options), drop=drop)
            return read_sheet(sheet, settings, list(stored.index), codes=codes)[0]
    if not isinstance(sheet, pd.DataFrame):
        raise InputError(f"Give a DataFrame or the name of a file, not {type(sheet).__name__}.")
    ids, columns = keyed_rows(sheet, ReadOptions(**options).id_column)
    with dropping(options.get("drop"), "The DataFrame") as drop:
        return drop.removed_from(columns).set_axis(pd.Index(ids, name="id"))


def rows_for_lots(
    sheet: pd.DataFrame, ids: np.ndarray, pattern: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The rows that belong to these lots, and the sheet's other IDs."""
    points = [n for n in sheet if math.isfinite(axis_point(str(n), lambda t: to_number(t, None)))]
    if len(points) >= _FEWEST_POINTS:
        sheet = sheet.drop(columns=points)
    keys, columns = keyed_rows(sheet)
    if pattern and max(rows_of(ids, list(keys))) < 0 and fits_pattern(keys, pattern):
        keys, columns = keyed_rows(columns.set_axis(pd.Index(lot_ids(keys, pattern), name="id")))
    rows = np.array(rows_of(ids, list(keys)))
    if rows.max() < 0:
        raise InputError(
            f"No ID of the sheet ({listing(keys, 3) or 'it has none'}) is a lot of the library "
            f"({listing(ids, 3)}). If another column holds the IDs, name it with --id-column."
        )
    found = rows[rows >= 0]
    return columns.iloc[found].set_axis(ids[rows >= 0]), list(np.delete(keys, found))


def overlaid(stored: pd.DataFrame, given: pd.DataFrame, clear: Sequence[str]) -> pd.DataFrame:
    """`stored` with the cells that `given` fills, and with its new lots and columns.

    In the columns that `clear` names, the given lots lose the values that they are not given.
    """
    spelling = {name.casefold(): name for name in stored if name not in given}
    names = [spelling.get(str(name).strip().casefold(), name) for name in given.columns]
    given = plain(given.set_axis(names, axis=1))
    cleared = stored.columns[select_names(clear, list(stored.columns), "column", "The library")]
    ids = stored.index.append(given.index).unique()
    columns = dict(stored.astype(object).reindex(ids).items())
    for name in dict.fromkeys([*given.columns, *cleared]):
        before = stored.get(name, pd.Series(dtype=object))
        cells = _typed_like(given[name].dropna(), before) if name in given else before[:0]
        if name not in columns and cells.empty:
            continue
        column = before.astype(object).reindex(ids)
        if name in cleared:
            column[given.index.difference(cells.index)] = np.nan
        cells = cells[differ(column[cells.index], cells)]
        column[cells.index] = cells
        columns[name] = _numbers_if_all_are(column) if before.dtype == object else column
    return plain(pd.DataFrame(columns, index=ids))


def differ(before: pd.Series, after: pd.Series) -> np.ndarray:
    """Where two columns would read differently in a spreadsheet, whatever their types."""
    if before.equals(after):
        return np.zeros(len(before), bool)
    return texts(before) != texts(after)


def _typed_like(cells: pd.Series, stored: pd.Series) -> pd.Series:
    """A sheet's few cells do not show a column's type: one 'out' makes text of all its numbers."""
    known = stored.dropna()
    n_numbers = sum(map(_is_amount, texts(known))) if stored.dtype == object else len(known)
    if cells.dtype != object:
        # The sheet's reader, or Excel, may have made the number 7 of the stored text 007.
        same = pd.to_numeric(stored.reindex(cells.index), errors="coerce") == cells
        cells = cells.astype(object).mask(same, stored.astype(object))
    elif 2 * n_numbers >= len(known) > 0 and not _is_numbering(pd.concat([known, cells])):
        cells = cells[[not is_missing(cell) for cell in cells]]
        decimal = decimal_mark(cells)
        numbers = [to_number(cell, decimal) if _is_amount(cell) else math.nan for cell in cells]
        cells = cells.mask(np.isfinite(numbers), np.array(numbers))
    if stored.dtype.kind == "i":
        whole = [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells]
        return pd.Series(whole, cells.index, object)
    return cells


def _is_numbering(cells: pd.Series) -> bool:
    return cells.dtype.kind == "O" and is_numbering([*filter(None, texts(cells))], str(cells.name))


def _is_amount(cell: str) -> bool:
    return is_number(cell) and not is_code(cell)


def _numbers_if_all_are(column: pd.Series) -> pd.Series:
    """A column whose last word has gone holds numbers again, if they are spelled as it was."""
    numbers = pd.to_numeric(column, errors="coerce")
    filled = column.notna()
    is_lossless = all(
        math.isfinite(number) and as_text(number) == as_text(cell) and not is_code(as_text(cell))
        for number, cell in zip(numbers[filled].tolist(), column[filled], strict=True)
    )
    return numbers if is_lossless else column
