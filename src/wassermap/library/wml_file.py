"""A library's file: the names in it, and what it may replace."""

import math
import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from wassermap.errors import InputError
from wassermap.io.guard import check_file, holds_anything, stored_kind
from wassermap.io.storage import versions
from wassermap.io.storage.archive import Format
from wassermap.io.storage.atomic import check_writable, writing
from wassermap.io.storage.schema import Arrays, Record
from wassermap.io.write import TABLE_ENDINGS
from wassermap.library.backtest.selection import Backtest
from wassermap.library.contents import Contents, Fit, Placed, Settings
from wassermap.library.lots import Lots
from wassermap.library.models.chemistry import ChemistryModel
from wassermap.library.models.limits import DistanceScale, OutlierLimits, PCAModel
from wassermap.library.models.projection import Projection
from wassermap.library.models.spaces import ChemistrySpace, MapSpace


def _from_version_1(document: dict[str, Any], arrays: Arrays) -> None:
    contents = document["contents"]["Contents"]
    contents["revised"] = []
    contents["settings"]["Settings"]["dropped"] = []


# The stored names. A new field or meaning needs a migration, which raises the version.
FORMAT = Format(
    "library",
    records=[
        Record(
            "Contents",
            Contents,
            "settings lots fit placed n_changed strangers=added_outliers revised",
        ),
        Record("Settings", Settings, "properties label space covariance replicates dropped"),
        Record(
            "Lots", Lots, "spectra n_scans prints=hashes print_lots=hash_lots repeats repeat_lots"
        ),
        Record(
            "Fit",
            Fit,
            "recipe space_name description space model limits yardstick=scale backtest n_lots "
            "oddities=outliers",
        ),
        Record("Placed", Placed, "points chemistry"),
        Record("Backtest", Backtest, "basis table error low high property_errors has_skill notes"),
        Record("Limits", OutlierLimits, "outline=pca of_means of_scans usual_scans"),
        Record("Outline", PCAModel, "centre axes spread=sd"),
        Record("Yardstick", DistanceScale, "quantiles reach=max_distance noise"),
        Record("Projection", Projection, "centre basis shape_only"),
        Record("ChemistrySpace", ChemistrySpace, "model columns spectrum weight"),
        Record("MapSpace", MapSpace, "spectrum landmarks positions whitening"),
        Record("ChemistryModel", ChemistryModel, "views anchors=training_scores weights mean sd"),
    ],
    remedy="If it was one, restore it from a copy, or bring back the version before its last "
    "change with: wassermap library undo",
    migrations=[_from_version_1],
)


def check_source(path: Path) -> None:
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, not a library. Make a library of its scans with: "
            "wassermap library build"
        )
    check_file(path, math.inf)  # whatever could be saved must open
    if path.suffix.lower() in TABLE_ENDINGS and not stored_kind(path):
        raise InputError(
            f"{path} is a table, and is not a wassermap library. Name the library first."
        )


def check_destination(path: Path, overwrite: bool) -> None:
    """Find out before a long build that the library could not be saved."""
    if path.suffix.lower() in TABLE_ENDINGS:
        raise InputError(f"{path}: a library is not a table. Name it {path.stem}.wml.")
    with writing(path):
        _check_is_no_other_file(path)
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} exists. Choose another name, or replace it with --overwrite (in Python, "
                "overwrite=True). To bring in a newer sheet, use: wassermap library update"
            )
        versions.check_changeable(path, FORMAT.name)
    check_writable(path)


def _check_is_no_other_file(path: Path) -> None:
    if holds_anything(path) and os.access(path, os.R_OK) and stored_kind(path) != FORMAT.name:
        raise InputError(
            f"{path} is not a library, and a library replaces only a library. "
            "Choose another name, or move that file away."
        )


def locked(path: Path) -> AbstractContextManager[None]:
    return versions.locked(path, FORMAT.name)


def write(path: Path, contents: Contents) -> None:
    """Hold the lock."""
    with versions.new_version(path) as file:
        FORMAT.write(file, {"contents": contents})


def read(path: Path) -> Contents:
    check_source(path)
    return FORMAT.read(path)["contents"]


def save(path: Path, contents: Contents, overwrite: bool) -> Contents | None:
    """Write a library, and return the one that it replaced.

    A damaged or newer one is refused: nobody could say which lots it held, and it would oust the
    good version that is kept beside it.
    """
    check_destination(path, overwrite)  # before a lock file is left beside it
    with locked(path):
        check_destination(path, overwrite)
        replaced = read(path) if holds_anything(path) else None
        write(path, contents)
    return replaced


def undo(path: Path) -> tuple[Contents | None, Contents]:
    """The version that was taken back, if it was there and whole, and the one that is back."""
    kept = versions.previous_version(path)
    if not kept.exists():
        check_source(path)
    _check_is_no_other_file(path)
    with locked(path):
        if not kept.exists():
            raise InputError(f"There is nothing to undo: no earlier version lies beside {path}.")
        restored = read(kept)
        undone = None
        with suppress(InputError):
            undone = read(path)
        versions.swap_versions(path)
    return undone, restored
