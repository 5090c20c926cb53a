"""Writing results: whole or not at all, never over an input, and with text kept as text."""

import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.numbers import is_number
from wassermap.io.options import StrPath
from wassermap.spectra.spectra import Spectra

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx")
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def _cannot_write(path: StrPath, error: OSError) -> InputError:
    reason = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
    return InputError(
        f"{path} cannot be written ({reason}). Choose another place, or close it if it is open."
    )


def _draft_name(target: Path, token: str) -> str:
    # A checksum, since the target's own name may be as long as a name can be.
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-{token}.part"


def _draft_beside(target: Path) -> Path:
    return target.with_name(_draft_name(target, secrets.token_hex(6)))


def remove_drafts(target: Path) -> None:
    """Delete what killed writers of `target` left. No other may be at work."""
    for draft in target.parent.glob(_draft_name(target, "*")):
        with suppress(OSError):  # it is another user's
            draft.unlink()


def check_ending(path: Path, endings: Sequence[str]) -> None:
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: the name must end in {', '.join(endings)}.")


def check_outputs(outputs: Iterable[Path], inputs: Sequence[Path]) -> None:
    """Find out before a long computation that its results could not be saved."""
    seen: set[Path] = set()
    for path in outputs:
        target = path.resolve()
        if target in seen:
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
        seen.add(target)
        try:
            if target.exists():
                if any(source.exists() and target.samefile(source) for source in inputs):
                    raise InputError(
                        f"{path} is an input, and is never overwritten. Choose another name."
                    )
                target.open("ab").close()
            draft = _draft_beside(target)
            draft.touch(exist_ok=False)
            draft.unlink()
        except OSError as error:
            raise _cannot_write(path, error) from None


@contextmanager
def atomic_write(path: StrPath, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete and, if `durable`, on disk."""
    target = Path(path).expanduser().resolve()
    draft = _draft_beside(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise _cannot_write(path, error) from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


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
    """Write CSV, TSV or xlsx, by the ending of `path`."""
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
    write_table(spectra_table(spectra), path)
