"""A library's file: the names in it, and what it may replace."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from wassermap.errors import InputError
from wassermap.io.archive import Format
from wassermap.io.atomic import atomic_write, remove_drafts
from wassermap.io.guard import check_file
from wassermap.io.schema import Record
from wassermap.io.write import TABLE_ENDINGS
from wassermap.library.backtest import Backtest
from wassermap.library.chemistry import ChemistryModel
from wassermap.library.fitting import Fit, Placed, Settings
from wassermap.library.limits import Limits, Outline, Yardstick
from wassermap.library.lots import Lots
from wassermap.library.projection import Projection
from wassermap.library.spaces import ChemistrySpace, MapSpace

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


# The stored names. A new field or meaning needs a migration, which raises the version.
FORMAT = Format(
    "library",
    records=[
        Record("Contents", Contents, "settings lots fit placed n_changed strangers"),
        Record("Settings", Settings, "properties label space covariance replicates"),
        Record("Lots", Lots, "spectra n_scans prints print_lots repeats repeat_lots"),
        Record(
            "Fit",
            Fit,
            "recipe space_name description space model limits yardstick backtest n_lots oddities",
        ),
        Record("Placed", Placed, "points chemistry"),
        Record("Backtest", Backtest, "basis table error low high property_errors has_skill notes"),
        Record("Limits", Limits, "outline of_means of_scans usual_scans"),
        Record("Outline", Outline, "centre axes spread"),
        Record("Yardstick", Yardstick, "quantiles reach noise"),
        Record("Projection", Projection, "centre basis shape_only"),
        Record("ChemistrySpace", ChemistrySpace, "model columns spectrum weight"),
        Record("MapSpace", MapSpace, "spectrum landmarks positions whitening"),
        Record("ChemistryModel", ChemistryModel, "views anchors weights mean sd"),
    ],
    remedy="Restore it from a copy, or make it with: wassermap library build",
)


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
    with atomic_write(path) as file:
        FORMAT.write(file, {"contents": contents})


def read(path: Path) -> Contents:
    check_source(path)
    return FORMAT.read(path)["contents"]
