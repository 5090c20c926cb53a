"""What column names mean: which are points of an axis, and which names an ID."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wassermap.errors import InputError
from wassermap.spectra.units import unit_in

MIN_POINTS = 3
_ID_WORDS = (
    r"ids?|samples?|specimen|lot|batch|name|file|scan|spectrum|index|row|no|nr|num|number|probe"
    r"|muestra|échantillon|样品|样本|樣品|编号|序号|名称|批号"
)
_ID_NAME = re.compile(rf"(?:(?:{_ID_WORDS}|#)[\W_]*+)+(?:code)?|unnamed: 0", re.IGNORECASE)
_ID_PART = re.compile(r"(?i:(?:^|[\W_])(?:uu)?id(?:$|[\W_]))|[a-z]I[Dd]$|编号")
_LOT_PART = re.compile(r"sample|specimen|lot|batch|probe|muestra|échantillon|[样樣批]", re.I)
_AXIS_WORDS = r"wave ?(length|number)|wellen(länge|zahl)|longueur d.onde|lambda|λ|raman|波长|波数"
_AXIS_NAME = re.compile(rf"{_AXIS_WORDS}|^(w[ln]|wave)$", re.IGNORECASE)
# R writes 950 as X950; other programs write nm_950 or 950 nm.
_DECORATED = re.compile(
    r"(?P<prefix>x|nm|w[ln]?|wavelength|wavenumber|spc|nir|abs)?[._ ]?(?P<number>\d[\d.,]*)"
    r"[_ ]?[(\[]?(?P<unit>nm|[uµμ]m|cm\^?-1|cm⁻¹|1/cm)?[)\]]?",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def names_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name) or _ID_PART.search(name))


def names_lot(name: str) -> bool:
    """Unlike "ID" or "No.", such a name never stands above mere row numbers."""
    return bool(_LOT_PART.search(name)) and names_id(name)


@lru_cache(maxsize=1024)
def names_axis(name: str) -> bool:
    """Whether a heading such as "Wavelength" or "cm-1" stands above an axis."""
    bare_unit = re.sub(r"^x\b|[()\[\]]", "", name, flags=re.I).strip()
    is_unit = len(bare_unit) <= len("cm^-1") and unit_in(bare_unit) is not None
    return is_unit or _AXIS_NAME.search(name) is not None


def is_monotonic(points: np.ndarray) -> bool:
    steps = np.diff(points)
    return len(points) >= MIN_POINTS and bool((steps > 0).all() or (steps < 0).all())


def is_counting(points: np.ndarray) -> bool:
    """Whether the points just count 0, 1, 2... or 1, 2, 3..."""
    return len(points) > 1 and points[0] in (0, 1) and bool((np.diff(points) == 1).all())


@dataclass(frozen=True)
class AxisRun:
    """Neighbouring columns whose names are numbers."""

    columns: range
    points: np.ndarray
    unit: str | None


def float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def axis_point(name: str, to_number: Callable[[str], float]) -> float:
    """The point that a heading stands for, or NaN."""
    point = to_number(name)
    if math.isnan(point) and (match := _DECORATED.fullmatch(name)):
        point = to_number(match["number"])
        if not match["unit"] and not point >= 100:  # x1, x2, x3 are ordinary names
            return np.nan
    return point


def find_axis(
    names: Sequence[str], to_number: Callable[[str], float], source: str
) -> AxisRun | None:
    """The run of numeric headings. One that is broken or repeats a point is an error."""
    points = np.array([axis_point(name, to_number) for name in names])
    edges = np.flatnonzero(np.diff(np.isfinite(points), prepend=False, append=False))
    runs = [range(start, stop) for start, stop in edges.reshape(-1, 2)]
    run = max(runs, key=len, default=range(0))
    if len(run) < MIN_POINTS:
        return None
    inside = points[run.start : run.stop]
    step = np.median(np.abs(np.diff(inside)))
    for other in runs:
        continues = np.abs(inside[[0, -1], None] - points[other]).min() <= 4 * step
        if other != run and (continues or len(other) >= MIN_POINTS):
            breaker = names[run.stop if other.start > run.start else run.start - 1]
            raise InputError(
                f"{source}: the column '{breaker}' interrupts the columns that are named by "
                "numbers. Correct its name, move it, or leave it out with --drop."
            )
    _check_repeats(names[run.start : run.stop], inside, step, source)
    _check_ends(names[run.start : run.stop], inside, source)
    return AxisRun(run, inside, unit_in(names[run.start]))


def _check_repeats(names: Sequence[str], points: np.ndarray, step: float, source: str) -> None:
    distinct, counts = np.unique(points, return_counts=True)
    repeated = [f"{point:g}" for point in distinct[counts > 1]]
    if step >= 1:  # pandas renames a second 4000 to 4000.1
        known = set(names)
        repeated += [name for name in names if f"{name}.1" in known]
    if repeated:
        raise InputError(
            f"{source}: the heading {repeated[0]} is repeated. Delete or correct one of the two."
        )


def _check_ends(names: Sequence[str], points: np.ndarray, source: str) -> None:
    """A column "2019" just before "950, 952..." must not become a point of the spectrum."""
    for end, rest in ((0, points[1:]), (-1, points[:-1])):
        if is_monotonic(rest) and abs(points[end] - rest[end]) > 20 * np.abs(np.diff(rest)).max():
            raise InputError(
                f"{source}: the column '{names[end]}' stands next to {rest[end]:g} but is far "
                "from it on the axis. Give it a name that is not a number, or leave it out "
                "with --drop."
            )
