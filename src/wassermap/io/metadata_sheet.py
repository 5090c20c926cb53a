"""A sheet about the lots: their origin, chemistry, stock and dates."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from wassermap.errors import InputError
from wassermap.io.guard import reading
from wassermap.io.one_file import TABLE_FORMATS, format_of, read_table
from wassermap.io.options import ReadOptions, StrPath
from wassermap.io.tables.column_roles import kept_columns, numeric_columns
from wassermap.io.tables.sheet_ids import lot_column
from wassermap.io.tables.table import Table
from wassermap.runtime.deferred import pd


def read_sheet(
    file: StrPath, options: ReadOptions, lots: Collection[str] = (), decimal: str | None = None,
    id_option: str = "--id-column",
    codes: Collection[str] = (),
) -> tuple[pd.DataFrame, list[str]]:  # fmt: skip
    """The sheet by the IDs of the `lots`, and notes.

    `decimal` holds unless the sheet proves another. The columns in `codes` stay as typed.
    """
    path = Path(file).expanduser()
    if (kind := format_of(path)) not in TABLE_FORMATS:
        raise InputError(f"{path}: a sheet of metadata must be a text, Excel or Parquet file.")
    with reading(path, kind):
        settings = replace(options, header=options.header is not False)
        table = read_table(path, settings, lambda table: len(table.columns) > 1, _holds_no_spectra)
        table = replace(table, decimal=decimal) if decimal and not table.decimal else table
        if options.id_column is not None:
            column = table.column_named(options.id_column)
        else:
            column = lot_column(table, lots, id_option)
        options.dropped.check_spares(table.title(column), "the sheet's column of IDs")
        sheet = table.metadata([j for j in kept_columns(table, options) if j != column])
        for name in (name for name in sheet if name.casefold() in codes):
            sheet[name] = [cell or None for cell in table.text(table.column_named(name))]
        sheet.index = pd.Index(ids := table.text(column), name=table.title(column))
    notes = [f"{path.name}: {note}" for note in (*table.notes, f"Joined by '{sheet.index.name}'.")]
    return sheet if all(ids) else sheet[sheet.index != ""], notes


def _holds_no_spectra(table: Table) -> bool:
    return len(numeric_columns(table, table.columns)) < 50
