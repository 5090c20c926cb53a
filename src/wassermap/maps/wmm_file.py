"""A saved map's file: the names in it, and what it may replace."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.io.guard import check_file, holds_anything, stored_kind
from wassermap.io.one_file import format_by_ending
from wassermap.io.samples import Preparation, Samples
from wassermap.io.storage.archive import Format
from wassermap.io.storage.atomic import atomic_write, check_writable, writing
from wassermap.io.storage.schema import Record
from wassermap.maps.fitted import FittedRows
from wassermap.maps.metrics.given_graph import GivenGraph
from wassermap.maps.metrics.precomputed import GivenDistances
from wassermap.maps.neighbours.novelty import Isolation

FUNCTION = "function "  # and its name, in place of a metric that is one


@dataclass(frozen=True)
class SavedMap:
    """`method` is the estimator's class, `columns` its `feature_names_in_`."""

    method: str
    parameters: dict[str, Any]
    columns: np.ndarray | None
    history: dict[str, Floats]
    fitted: FittedRows
    samples: Samples | None


# The stored names. A new field or meaning needs a migration, which raises the version.
FORMAT = Format(
    "map",
    records=[
        Record("Map", SavedMap, "method parameters columns history fitted samples"),
        Record(
            "Fitted",
            FittedRows,
            "source metric metric_params perplexity place order starts positions isolation",
        ),
        Record("Distances", GivenDistances, "scale tied"),
        Record("Graph", GivenGraph, "scale"),
        Record("Isolation", Isolation, "reach ascending"),
        Record(
            "Samples",
            Samples,
            "source values features ids id_name has_ids meta label axis unit quantity preparation",
        ),
        Record("Preparation", Preparation, "reading features recipe centre spread categories"),
    ],
    remedy="Restore it from a copy, or make the map again.",
)


def check_destination(path: Path) -> None:
    """Find out before a long fit that the map could not be saved."""
    if format_by_ending(path) or path.suffix.lower() == ".wml":
        raise InputError(f"{path}: a saved map has a format of its own. Name it {path.stem}.wmm.")
    with writing(path):
        is_taken = holds_anything(path)
    if is_taken and stored_kind(path) != FORMAT.name:
        raise InputError(
            f"{path} is not a saved map, and a map replaces only a map. "
            "Choose another name, or move that file away."
        )
    check_writable(path)


def write(path: Path, saved: SavedMap) -> None:
    check_destination(path)
    fitted, samples = saved.fitted, saved.samples
    if callable(fitted.metric):
        fitted = replace(fitted, metric=FUNCTION + getattr(fitted.metric, "__name__", "metric"))
    if samples is not None:  # the rows are stored once, and the folders above their file never
        samples = replace(samples, values=None, source=Path(samples.source).resolve().name)
    with atomic_write(path, like=path) as file:
        FORMAT.write(file, {"map": replace(saved, fitted=fitted, samples=samples)})


def read(path: Path) -> SavedMap:
    check_file(path, math.inf)  # whatever could be saved must open
    if (kind := stored_kind(path)) not in (None, FORMAT.name) or format_by_ending(path):
        raise InputError(
            f"{path} is {f'a {kind}' if kind else 'data'}, not a saved map. Name the map first; "
            "wassermap embed --save makes one."
        )
    return FORMAT.read(path)["map"]
