"""The input of `wassermap transport`: two histograms or two tables of points, and perhaps costs."""

import re
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.cells.numbers import is_missing
from wassermap.io.guard import reading
from wassermap.io.one_file import TABLE_FORMATS, format_of, read_table
from wassermap.io.options import ReadOptions, dropping
from wassermap.io.read import read_samples
from wassermap.io.samples import Samples
from wassermap.io.tables.column_roles import free_columns, numeric_columns, row_samples
from wassermap.io.tables.orientation import names_axis_down
from wassermap.io.tables.table import Table
from wassermap.io.transport import images
from wassermap.io.transport.cost_file import INFINITY
from wassermap.spectra.headings import names_id
from wassermap.spectra.labels import label_key
from wassermap.transport.problem.weights import is_mass, is_weight
from wassermap.transport.result import Transport
from wassermap.wording import count, find_name, listing

_WEIGHT_NAMES = ("weight", "weights", "mass", "count", "counts")
_LIKE_VALUE = re.compile(r"\d[.,]\d")
_MOST_ROWS = 10**7


@dataclass(frozen=True, eq=False)
class Distribution:
    """Weights at points. The bins of a plain histogram lie at 0, 1, 2..."""

    source: str
    points: np.ndarray
    weights: np.ndarray
    ids: np.ndarray
    coordinates: tuple[str, ...]
    description: str
    grid: tuple[int, ...] = ()  # the shape of an image
    names: tuple[str, ...] = ()  # the IDs, if the file gave them


def read_distribution(
    path: Path,
    *,
    weights: str | None = None,
    points: bool = False,
    invert: bool = False,
    **options: Any,
) -> Distribution:
    """One row or one column of numbers is a histogram, unless `points`; other tables are points."""
    if path.suffix.lower() in images.SUFFIXES:
        if weights or points:
            raise InputError(
                f"{path} is an image, with weights of its own. Leave out --weights and --points."
            )
        return _pixels(path, invert)
    with dropping(options.get("drop"), path) as drop:
        drop.check_spares(weights, "the column of weights")
        samples = _read_numbers(path, options | {"drop": drop})
    names = list(samples.features)
    values = samples.dense_values().astype(float)
    if weights is None and not points:
        columns = [*names, *samples.meta.columns]
        weights = next((name for name in columns if name.casefold() in _WEIGHT_NAMES), None)
    if weights is not None:
        column = find_name(weights, names, "column of numbers", samples.source)
        masses = values[:, column]
        name = names.pop(column)
        if not names:
            return _histogram(samples, masses)
        values = np.delete(values, column, axis=1)
        weighted = f"weighted by '{name}'"
    elif 1 in values.shape and not points:
        return _histogram(samples, values.ravel())
    else:
        masses = np.full(len(values), 1 / len(values))
        weighted = "of equal weight"
    description = f"{count(len(values), 'point')} {weighted}, at {listing(names)}"
    ids = tuple(samples.ids) if samples.has_ids else ()
    return Distribution(
        samples.source, values, masses, samples.ids, tuple(names), description, (), ids
    )


def _pixels(path: Path, invert: bool) -> Distribution:
    """Two pictures hardly ever have one total, so each gets the mass one."""
    masses = images.read_image(path, invert=invert)
    places = np.indices(masses.shape).reshape(masses.ndim, -1)
    ids = reduce(
        np.char.add,
        (
            np.char.add(letter, own.astype("U8"))
            for letter, own in zip("prc"[-masses.ndim :], places, strict=True)
        ),
    )
    size = " x ".join(map(str, masses.shape))
    description = (
        f"{size} pixels, weighted by their {'darkness' if invert else 'brightness'} to a total of 1"
    )
    weights = masses.ravel() / masses.sum()
    return Distribution(
        str(path), places.T.astype(float), weights, ids, (), description, masses.shape
    )


def _read_numbers(path: Path, options: dict[str, Any]) -> Samples:
    """As for a map, but a column that counts 0, 1, 2... stays: it may be positions or weights."""
    kind = format_of(path)
    settings = ReadOptions(**options)
    if kind not in TABLE_FORMATS or settings.layout == "columns":
        return read_samples(path, **options)
    with reading(path, kind):
        table = read_table(path, settings)
        if table.axis_run(table.columns) or names_axis_down(table, settings):
            return read_samples(path, **options)
        numeric = numeric_columns(table, free_columns(table, settings))
        names = [table.names[column] for column in numeric]
        is_data = [(bool(name) or not table.has_header) and not names_id(name) for name in names]
        chosen = [table.title(column) for column in compress(numeric, is_data)]
        if len(table.columns) == 1:
            _check_no_bin_is_lost(table)
        return row_samples(table, settings, features=chosen)


def _check_no_bin_is_lost(table: Table) -> None:
    """In a lone column, an empty cell looks like an empty line, a bad first one like a header."""
    rows = list(table.body.row_numbers)
    name = table.names[table.columns[0]]
    if table.has_header and not table.preamble:
        rows.insert(0, 1)
    gaps = np.diff(rows)
    if len(gaps) and gaps.max() > gaps.min():
        raise InputError(
            f"{table.source}, row {rows[np.argmax(gaps) + 1] - 1} holds no number. "
            "If it is an empty bin, write 0 there; else delete the row."
        )
    looks_like_value = is_missing(name) or INFINITY.fullmatch(name) or _LIKE_VALUE.search(name)
    if table.has_header and looks_like_value:
        raise InputError(
            f"{table.source}: is '{name}' the column's name or its first value? Write a number "
            "there, or a plain name."
        )


def _histogram(samples: Samples, masses: np.ndarray) -> Distribution:
    in_a_row = len(samples.ids) < len(masses)
    axis = samples.axis if in_a_row and samples.axis is not None else np.arange(len(masses))
    names = tuple(samples.ids) if samples.has_ids and not in_a_row else ()
    if in_a_row and samples.axis is None and not _is_unnamed(samples.features[0]):
        names = samples.features
    ids = np.array(names, object) if names else np.char.mod("%.12g", axis)
    description = f"a histogram of {count(len(masses), 'bin')} at {axis[0]:g} to {axis[-1]:g}"
    points = axis[:, None].astype(float)
    return Distribution(samples.source, points, masses, ids, (), description, (), names)


def _is_unnamed(feature: str) -> bool:
    return re.fullmatch(r"column \d+|.*\[\d+\]", feature) is not None


def _places(names: tuple[str, ...], among: tuple[str, ...]) -> list[int | None]:
    keys = str if len(set(map(label_key, among))) < len(among) else label_key
    position = {keys(name): k for k, name in enumerate(among)}
    is_usable = len(position) == len(among) and not any(map(_is_unnamed, names[:1]))
    return [position.get(keys(name)) if is_usable else None for name in names]


def aligned(a: Distribution, b: Distribution) -> tuple[Distribution, Distribution]:
    """The two in one space: coordinates, and the bins of histograms, are matched by name."""
    are_histograms = not (a.coordinates or b.coordinates)
    first, second = (side.names if are_histograms else side.coordinates for side in (a, b))
    places, back = _places(second, first), _places(first, second)
    if all(place in (k, None) for k, place in enumerate(places)):
        return a, b
    if are_histograms and None not in places:
        return a, replace(b, points=a.points[np.array(places)])
    if are_histograms and None not in back:
        return replace(a, points=b.points[np.array(back)]), b
    if None not in places + back:
        return a, replace(b, points=b.points[:, np.array(back)])
    kind = "bins" if are_histograms else "columns"
    raise InputError(
        f"The {kind} of {a.source} ({listing(first)}) and of {b.source} ({listing(second)}) share "
        "some names, in other places. Give both the same names."
    )


def matched(
    a: Distribution, b: Distribution, *, normalize: bool, may_differ: bool
) -> tuple[Distribution, Distribution]:
    """The two with their masses checked or brought to one."""
    for side in a, b:
        if not (is_weight(side.weights.min()) and is_mass(side.weights.sum())):
            row = int(np.argmin(side.weights))
            raise InputError(
                f"{side.source}: weights must be positive or zero, and not all zero, but "
                f"'{side.ids[row]}' has {side.weights[row]:g}. "
                "If these are positions, give --points."
            )
    masses = a.weights.sum(), b.weights.sum()
    if normalize:
        return replace(a, weights=a.weights / masses[0]), replace(b, weights=b.weights / masses[1])
    if may_differ:
        return a, b
    if abs(masses[0] - masses[1]) > 1e-5 * masses[0]:  # files hold about six digits
        raise InputError(
            f"The weights of {a.source} sum to {masses[0]:.8g} and those of {b.source} to "
            f"{masses[1]:.8g}. Give --normalize to bring both to 1, --unbalanced or --mass to "
            "keep the difference, or --points if a column holds positions."
        )
    return a, replace(b, weights=b.weights * (masses[0] / masses[1]))


def check_plan_fits(a: Distribution, b: Distribution, reg: float) -> None:
    if reg and len(a.ids) * len(b.ids) > _MOST_ROWS:
        raise InputError(
            f"An entropic plan has a row for every pair, and more than {_MOST_ROWS:,} are not "
            "written. Leave out -o, or --reg: an exact plan has about one row per point."
        )


def plan_table(result: Transport, a: Distribution, b: Distribution, reg: float) -> pd.DataFrame:
    """One row for each pair that carries mass, without the traces that rounding leaves."""
    plan = result.plan if reg else result.sparse_plan
    sources, targets = plan.nonzero()
    masses = plan[sources, targets]
    if not reg:
        is_real = masses > 1e-12 * np.minimum(a.weights[sources], b.weights[targets])
        sources = sources[is_real]
        targets = targets[is_real]
        masses = masses[is_real]
    masses = np.array([float(f"{mass:.12g}") for mass in masses.tolist()])
    return pd.DataFrame({"source": a.ids[sources], "target": b.ids[targets], "mass": masses})
