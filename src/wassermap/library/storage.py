"""A library's file: a zip archive of one JSON document and plain .npy arrays.

The document mirrors the dataclasses below, so their names and fields are the format. A change to
one needs a higher VERSION, and a step in `read` that brings older documents up to date.
"""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.atomic import atomic_write, remove_drafts
from wassermap.io.guard import MAX_FILE_BYTES, check_file, check_unpacked
from wassermap.io.write import TABLE_ENDINGS
from wassermap.library.backtest import Backtest
from wassermap.library.chemistry import ChemistryModel
from wassermap.library.fitting import Fit, Placed, Settings
from wassermap.library.limits import Limits, Outline, Yardstick
from wassermap.library.lots import Lots
from wassermap.library.projection import Projection
from wassermap.library.spaces import ChemistrySpace, MapSpace
from wassermap.spectra.recipe import Recipe
from wassermap.spectra.spectra import Spectra

FORMAT, VERSION = "wassermap library", 1
_DOCUMENT = "library.json"
_PATIENCE = 600  # seconds to wait for another writer, which may be refitting


@dataclass(frozen=True)
class Contents:
    """Since the fit, `n_changed` lots have come or gone, and `strangers` came from outside it."""

    settings: Settings
    lots: Lots
    fit: Fit
    placed: Placed
    n_changed: int
    strangers: list[str]


_RECORDS = {
    record.__name__: record
    for record in (
        *(Contents, Settings, Lots, Fit, Placed, Backtest, Limits, Outline, Yardstick),
        *(Projection, ChemistrySpace, MapSpace, ChemistryModel),
    )
}
_SPECTRA_FIELDS = ("values", "axis", "unit", "quantity", "ids", "meta")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers out. Readers need no lock, since a file is replaced whole."""
    from filelock import FileLock, Timeout

    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist.")
    lock = FileLock(target.parent / f".{target.name}.lock", timeout=_PATIENCE)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{path} is being changed by someone else. Try again later.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}).") from None
    try:
        remove_drafts(target)
        yield
    finally:
        lock.release()


def check_source(path: Path) -> None:
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, not a library. Make a library of its scans with: "
            "wassermap library build"
        )
    check_file(path, math.inf)  # whatever could be saved must open


def check_destination(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() in TABLE_ENDINGS:
        raise InputError(f"{path}: a library is not a table. Name it {path.stem}.wml.")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} exists. Choose another name, or replace it with --overwrite "
            "(in Python, overwrite=True)."
        )


def write(path: Path, contents: Contents) -> None:
    arrays: dict[int, np.ndarray] = {}
    document = {"format": FORMAT, "version": VERSION, "contents": _packed(contents, arrays)}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_DOCUMENT, json.dumps(document), zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays.values()):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: Path) -> Contents:
    check_source(path)
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(archive, path, path.stat().st_size + MAX_FILE_BYTES)
            document = json.loads(archive.read(_DOCUMENT))
            if document["version"] > VERSION:
                raise InputError(
                    f"{path} was written by a newer wassermap (format {document['version']}; this "
                    f"one reads up to {VERSION}). Install a newer version."
                )
            members = [name for name in archive.namelist() if name != _DOCUMENT]
            arrays = {name: _read_array(archive, name) for name in members}
        return _unpacked(document["contents"], arrays)
    except PermissionError:
        raise InputError(f"{path}: no permission to read it.") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged archive fails in many ways
        raise InputError(
            f"{path} is damaged, or is not a wassermap library ({error}). "
            "Restore it from a copy, or make it with: wassermap library build"
        ) from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # the checksum is compared at the member's end
    return array


def _packed(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    """JSON data, in which each object names its kind. Numeric arrays move into `arrays`."""

    def named(kind: str, entries: dict[str, Any]) -> dict[str, Any]:
        return {kind: {name: _packed(entry, arrays) for name, entry in entries.items()}}

    match value:
        case np.ndarray() if value.dtype == object:
            return {"texts": [None if pd.isna(text) else text for text in value]}
        case np.ndarray():
            arrays[id(value)] = value
            return {"array": f"{list(arrays).index(id(value))}.npy"}
        case Recipe():
            return {"recipe": value.to_dict()}
        case Spectra():
            return named("spectra", {name: getattr(value, name) for name in _SPECTRA_FIELDS})
        case pd.DataFrame():
            return named("table", {name: column.to_numpy() for name, column in value.items()})
        case dict():
            return named("mapping", value)
        case list():
            return [_packed(entry, arrays) for entry in value]
        case None | str() | int() | float():
            return value
    entries = {field.name: getattr(value, field.name) for field in fields(value)}
    return named(type(value).__name__, entries)


def _unpacked(data: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(data, list):
        return [_unpacked(entry, arrays) for entry in data]
    if not isinstance(data, dict):
        return data
    ((kind, body),) = data.items()
    match kind:
        case "texts":
            return np.array(body, dtype=object)
        case "array":
            return arrays[body]
        case "recipe":
            return Recipe.from_dict(body)
    entries = {name: _unpacked(entry, arrays) for name, entry in body.items()}
    match kind:
        case "mapping":
            return entries
        case "table":
            return pd.DataFrame({name: pd.Series(v, dtype=v.dtype) for name, v in entries.items()})
        case "spectra":
            meta = entries.pop("meta")
            return Spectra(**entries, meta=None if meta.empty else meta)
    return _RECORDS[kind](**entries)
