"""One file in, spectra or samples out: the choice of reader by the file's ending."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.formats.asd import read_asd
from wassermap.io.formats.foss import read_foss
from wassermap.io.formats.instrument import scan_ids
from wassermap.io.formats.jcamp import read_jcamp
from wassermap.io.formats.numpy_matlab import array_samples, read_matlab, read_numpy
from wassermap.io.formats.omnic import read_omnic
from wassermap.io.formats.opus import is_opus, read_opus
from wassermap.io.formats.perkin_elmer import read_perkin_elmer
from wassermap.io.formats.spc import read_spc
from wassermap.io.guard import check_file, reading, stem_of
from wassermap.io.options import ReadOptions
from wassermap.io.samples import Samples
from wassermap.io.tables.column_roles import kept_columns, numeric_columns, row_samples
from wassermap.io.tables.delimited import is_text, read_text_grid
from wassermap.io.tables.grid import UNCOMPUTED
from wassermap.io.tables.orientation import column_spectra, find_layout, names_axis_down
from wassermap.io.tables.parquet import read_parquet_grid
from wassermap.io.tables.table import Table
from wassermap.io.tables.trimming import find_table
from wassermap.io.tables.workbook import read_sheets
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import with_scale
from wassermap.wording import listing

# Each instrument's format, with its endings and its reader.
INSTRUMENTS = {
    "JCAMP-DX": (r"j?dx|jcm|jcamp", read_jcamp),
    "SPC": (r"spc", read_spc),
    "OMNIC": (r"sp[ag]", read_omnic),
    "OPUS": (r"\d+", read_opus),
    "FOSS": (r"nir|cal", read_foss),
    "ASD": (r"asd", read_asd),
    "PerkinElmer": (r"sp", read_perkin_elmer),
}
_TEXT, _WORKBOOK, _PARQUET = "a table", "an Excel workbook", "Parquet"
TABLE_FORMATS = {
    _TEXT: r"(csv|tsv|tab|txt|dat|dpt|asc|prn|xy)(\.gz)?",
    _WORKBOOK: r"xls[xm]?",
    _PARQUET: r"parquet",
}
_ARRAY_READERS = {"NumPy arrays": read_numpy, "a MATLAB file": read_matlab}
_ENDINGS = TABLE_FORMATS | {"NumPy arrays": r"np[yz]", "a MATLAB file": r"mat", "AnnData": r"h5ad"}
_ENDINGS |= {name: endings for name, (endings, _) in INSTRUMENTS.items()}
_ALSO_OF_TEXT = (_WORKBOOK, "OPUS", "FOSS", "ASD", "PerkinElmer")  # exports borrow these endings


def format_by_ending(path: object) -> str | None:
    name = str(path).lower()
    return (
        _format_ending_in(name[len(name.removesuffix(".gz").rpartition(".")[0]) + 1 :])
        if "." in name
        else None
    )


@lru_cache(maxsize=256)
def _format_ending_in(ending: str) -> str | None:
    return next((name for name, known in _ENDINGS.items() if re.fullmatch(known, ending)), None)


def format_of(path: Path) -> str:
    check_file(path)
    name = format_by_ending(path)
    with reading(path, "data"):
        if name in (None, *_ALSO_OF_TEXT) and is_text(path):
            return _TEXT
        if name or is_opus(path):
            return name or "OPUS"
    raise InputError(
        f"{path} is not text, and files that end in {path.suffix or 'nothing'} are not read. Save "
        f"it as CSV or xlsx. Parquet, npy, npz, mat, h5ad, {', '.join(INSTRUMENTS)} files work too."
    )


def read_table(path: Path, options: ReadOptions, *tests: Callable[[Table], object]) -> Table:
    """The table of a file. The `tests` tell a workbook's sheets apart."""
    if (kind := format_of(path)) == _TEXT:
        return find_table(read_text_grid(path, options), options)
    if kind == _PARQUET:
        return find_table(read_parquet_grid(path), replace(options, header=True))
    grids = {name: grid for name, grid in read_sheets(path, options.sheet).items() if len(grid)}
    if not grids:
        raise InputError(f"{path}: the table is empty.")
    tables = {}
    errors = []
    for name, grid in grids.items():
        try:
            tables[name] = find_table(grid, options)
        except InputError as error:
            if len(grid) > 3:  # more than a sheet of remarks
                raise InputError(f"{error} To read another sheet, give --sheet.") from None
            errors.append(error)
    if not tables:
        raise errors[0]
    for test in tests if len(tables) > 1 else ():
        tables = {name: table for name, table in tables.items() if test(table)} or tables
    if len(tables) > 1:
        option = "--sheet (or --meta-sheet for metadata)"
        raise InputError(f"{path} has several tables: {listing(tables)}. Choose one with {option}.")
    ((name, table),) = tables.items()
    if others := [other for other in grids if other != name]:
        table.notes.append(f"Read the sheet '{name}', and not {listing(others)}.")
    if table.body.has_uncomputed:
        _refuse_uncomputed(table, options)
    return table


def _refuse_uncomputed(table: Table, options: ReadOptions) -> None:
    for column in kept_columns(table, options):
        cells = [table.names[column], *table.text(column)]
        if UNCOMPUTED in cells:
            row = [table.header_number, *table.body.row_numbers][cells.index(UNCOMPUTED)]
            raise InputError(
                f"{table.source}, row {row}, column {column + 1}: its formula has no stored value. "
                "Open the workbook in Excel or LibreOffice and save it, or --drop the column."
            )


def _has_numbers(table: Table) -> bool:
    return bool(numeric_columns(table, table.columns))


def _has_axis(table: Table) -> bool:
    try:
        return bool(names_axis_down(table, ReadOptions()) or table.axis_run(table.columns))
    except InputError:  # a broken axis, which is reported once the sheet is chosen
        return True


def read_file_spectra(path: Path, options: ReadOptions) -> list[Spectra]:
    """The spectra of one file, in as many parts as it has axes."""
    kind = format_of(path)
    if kind == "AnnData":
        raise InputError(
            f"{path}: AnnData is not read as spectra. Map it without the options for spectra, "
            "or save adata.to_df() as CSV."
        )
    with reading(path, kind):
        if kind in INSTRUMENTS:
            _, read = INSTRUMENTS[kind]
            with np.errstate(all="ignore"):  # Spectra refuses what is not finite
                return [with_stated(part, options) for part in read(path, options)]
        if kind in TABLE_FORMATS:
            return [table_spectra(spectra_table_of(path, options), path, options)]
        samples = array_samples(*_ARRAY_READERS[kind](path), str(path), options)
        fix = "Add an array named 'axis' that holds the wavelengths or wavenumbers."
        return [_as_spectra(samples, path, fix)]


def spectra_table_of(path: Path, options: ReadOptions) -> Table:
    return read_table(path, options, _has_numbers, _has_axis)


def table_spectra(table: Table, path: Path, options: ReadOptions) -> Spectra:
    layout = find_layout(table, options)
    if layout == "columns":
        return column_spectra(table, options, stem_of(path))
    fix = (
        "Wavelengths or wavenumbers must head the columns or run down the first one "
        f"(--layout columns). The columns are: {listing(table.titles, 5)}."
    )
    if layout is None:
        raise InputError(f"{table.source}: no axis was found. {fix}")
    samples = row_samples(table, options)
    notes = ("The spectra lie in rows.", *samples.notes)
    return _as_spectra(replace(samples, notes=notes), path, fix)


def _as_spectra(samples: Samples, path: Path, fix: str) -> Spectra:
    if samples.axis is None:
        raise InputError(f"{samples.source}: no axis was found. {fix}")
    spectra = samples.to_spectra()
    return spectra if samples.has_ids else spectra.replace(ids=scan_ids(path, len(spectra)))


def with_stated(spectra: Spectra, options: ReadOptions) -> Spectra:
    """What the user states fills in what a file left out, and never overrules it."""
    if (spectra.unit or not options.unit) and (spectra.quantity or not options.quantity):
        return spectra
    quantity = spectra.quantity or with_scale(options.quantity, spectra.values)
    return spectra.replace(unit=spectra.unit or options.unit, quantity=quantity)


def read_file_samples(
    path: Path, options: ReadOptions, label: str | None, features: Sequence[str]
) -> Samples:
    """The samples of a table or of a file of arrays."""
    kind = format_of(path)
    with reading(path, kind):
        if kind == "AnnData":
            from wassermap.io.formats.h5ad import read_h5ad  # which loads SciPy

            return read_h5ad(path, options, features)
        if kind in _ARRAY_READERS:
            if features:
                raise InputError("--features needs a table with named columns.")
            return array_samples(*_ARRAY_READERS[kind](path), str(path), options)
        table = spectra_table_of(path, options)
        by_itself = options.layout is None and not features and names_axis_down(table, options)
        if options.layout == "columns" or by_itself:
            return Samples.from_spectra(column_spectra(table, options, stem_of(path)), table.source)
        return row_samples(table, options, label=label, features=features)
