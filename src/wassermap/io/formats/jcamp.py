"""JCAMP-DX files: one spectrum, or linked blocks of them."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.formats.instrument import not_a_spectrum, scan_ids, scans
from wassermap.io.formats.jcamp_compression import Line, decode_pairs, decode_series
from wassermap.io.guard import check_bytes, damaged
from wassermap.io.options import ReadOptions
from wassermap.io.tables.delimited import read_lines
from wassermap.spectra.axis import check_size
from wassermap.spectra.headings import float_or_nan
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import RAMAN_SHIFT, quantity_of_heading, unit_in

# A few bytes of DUP can stand for millions of points, so the total has its own limit.
MAX_TOTAL_POINTS = 50_000_000
_MAX_BYTES = 2**30
_DATA_LABELS = ("XYDATA", "XYPOINTS")
_SIDE_SIGNAL = re.compile(r"(?:^|: *)(?:dark|reference|raw)(?: spectrum)?$", re.IGNORECASE)
_NOT_OPTICAL = {
    "NMR": "NMR data",
    "MASS": "a mass spectrum",
    "INTERFEROGRAM": "an interferogram",
    "CHROMATOGRA": "a chromatogram",
    "EPR|EMR|ESR": "EPR data",
}


@dataclass
class _Block:
    labels: dict[str, str] = field(default_factory=dict)
    data: list[Line] = field(default_factory=list)
    children: int = 0

    @property
    def form(self) -> str:
        return "".join("".join(self.labels.get(name, "") for name in _DATA_LABELS).upper().split())

    @property
    def refusal(self) -> str | None:
        """What the block holds, if that is not an optical spectrum."""
        kind = self.labels.get("DATATYPE", "")
        found = (name for word, name in _NOT_OPTICAL.items() if re.search(word, kind, re.I))
        return next(found, None)

    def number(self, label: str, default: float | None = None) -> float:
        text = self.labels.get(label)
        value = default if text is None else float_or_nan(text.replace(",", "."))
        if value is None or not math.isfinite(value):
            raise InputError(f"{label} is missing or is not a number")
        return value


def read_jcamp(path: Path, options: ReadOptions) -> list[Spectra]:
    check_bytes(path.stat().st_size, path, _MAX_BYTES)
    blocks = _blocks(path, options.encoding)
    spectra = [block for block in blocks if block.form and not block.refusal]
    if not spectra:
        if refusal := next((block.refusal for block in blocks if block.refusal), None):
            raise not_a_spectrum(path, refusal)
        raise InputError(
            f"{path} has no XYDATA or XYPOINTS. Peak tables and NTUPLES are not read: "
            "export the full spectrum as XYDATA."
        )
    notes = []
    sides = [block for block in spectra if _SIDE_SIGNAL.search(block.labels["TITLE"])]
    if len(sides) == len(spectra) - 1 > 0 and any(
        "dark" in b.labels["TITLE"].lower() for b in sides
    ):
        spectra = [block for block in spectra if block not in sides]
        notes = [f"Took the block '{spectra[0].labels['TITLE']}', not its dark and reference."]
    try:
        sizes = [block.number("NPOINTS") for block in spectra]
    except InputError as error:
        raise damaged(path, str(error)) from None
    check_size(1, max(sizes), str(path))
    if sum(map(abs, sizes)) > MAX_TOTAL_POINTS:
        raise InputError(f"{path} declares points above the limit of {MAX_TOTAL_POINTS:,}.")
    ids = scan_ids(path, len(spectra))
    named = zip(spectra, ids, strict=True)
    return [_spectrum(block, name, path).with_notes(*notes) for block, name in named]


def _blocks(path: Path, encoding: str | None) -> list[_Block]:
    """Every block of the file. A block runs from ##TITLE to ##END and may hold others."""
    blocks: list[_Block] = []
    unclosed: list[_Block] = []
    label = ""
    for number, line in enumerate(read_lines(path, encoding)[0], 1):
        text = line.partition("$$")[0].strip().strip("\x00\x1a")
        if not text.startswith("##"):
            if text and label in _DATA_LABELS:
                unclosed[-1].data.append((number, text))
            continue
        name, _, value = text[2:].partition("=")
        if not name:  # ##= is a comment
            continue
        label = re.sub(r"[\s/_-]", "", name).upper()
        if label == "TITLE":
            if unclosed:
                unclosed[-1].children += 1
            unclosed.append(_Block())
            blocks.append(unclosed[-1])
        if not unclosed:
            raise damaged(path, f"line {number} lies outside ##TITLE= and ##END=")
        unclosed[-1].labels[label] = value.strip()
        if label == "END":
            unclosed.pop()
    if not blocks:
        raise InputError(f"{path} is not a JCAMP-DX file: it has no ##TITLE=.")
    if unclosed:
        raise damaged(path, "##END= is missing")
    for block in blocks:
        declared = block.labels.get("BLOCKS", "")
        # Programs disagree on whether the linking block counts itself.
        if declared.isdecimal() and int(declared) > block.children + 1:
            raise damaged(path, f"it has {block.children} of {declared} blocks")
        if "NPOINTS" in block.labels and not block.form and _should_hold_data(block):
            raise damaged(path, "a block has lost its ##XYDATA=")
    return blocks


def _should_hold_data(block: _Block) -> bool:
    tables = {"PEAKTABLE", "PEAKASSIGNMENTS", "NTUPLES", "RADATA"}
    return not block.refusal and not tables & block.labels.keys()


def _spectrum(block: _Block, name: str, path: Path) -> Spectra:
    try:
        axis, values = _points(block)
    except InputError as error:
        raise damaged(path, str(error)) from None
    x_units, y_units = (block.labels.get(f"{axis}UNITS", "") for axis in "XY")
    unit = unit_in(x_units) or x_units.lower() or None
    if unit == "cm-1" and "RAMAN" in block.labels.get("DATATYPE", "").upper():
        unit = RAMAN_SHIFT
    quantity = quantity_of_heading(y_units)
    titles = [block.labels["TITLE"]]
    spectrum = scans(values, axis, [name], unit=unit, quantity=quantity, titles=titles)
    return spectrum.with_notes(*_first_y_notes(block, values, name))


def _points(block: _Block) -> tuple[np.ndarray, np.ndarray]:
    n_points = int(block.number("NPOINTS"))
    x_factor = block.number("XFACTOR", 1.0)
    is_series = block.form == "(X++(Y..Y))"
    lines = block.data
    if "," in block.labels.get("FIRSTX", "") + block.labels.get("FIRSTY", "") and not any(
        "." in text for _, text in lines
    ):  # written with decimal commas, and a space after each comma that separates
        lines = [(number, re.sub(r",(?=\d)", ".", text)) for number, text in lines]
    if is_series:
        values, starts = decode_series(lines, n_points)
    elif block.form in ("(XY..XY)", "(XY)"):
        axis, values = decode_pairs(lines)
    else:
        raise InputError(f"the data form {block.form} is unknown")
    if len(values) != n_points or n_points < 2:
        raise InputError(f"it has {len(values):,} points where NPOINTS says {n_points:,}")
    with np.errstate(over="ignore", invalid="ignore"):  # Spectra refuses what is not finite
        if is_series:
            axis = np.linspace(block.number("FIRSTX"), block.number("LASTX"), n_points)
            _check_x(starts, axis, x_factor)
        else:
            axis = axis * x_factor
        return axis, values * block.number("YFACTOR", 1.0)


def _check_x(starts: np.ndarray, axis: np.ndarray, x_factor: float) -> None:
    """Each line starts with its own X, rounded. Some writers give that of the next point."""
    line, x, point = starts.T
    tolerance = 1.5 * abs(axis[1] - axis[0]) + abs(x_factor)
    fails = ~(np.abs(x * x_factor - axis[point.astype(int)]) <= tolerance)
    if fails.any():
        raise InputError(f"the X check fails in line {line[fails][0]:.0f}")


def _first_y_notes(block: _Block, values: np.ndarray, name: str) -> list[str]:
    """Published files get FIRSTY wrong while their data are right, so this is no error."""
    try:
        declared = block.number("FIRSTY")
        resolution = block.number("YFACTOR", 0.0)
    except InputError:
        return []
    decimals = len(block.labels["FIRSTY"].replace(",", ".").partition(".")[2])
    tolerance = min(abs(resolution), 0.1) + 10.0**-decimals + 1e-4 * abs(declared)
    if not abs(values[0] - declared) > tolerance:
        return []
    return [f"'{name}' starts at {values[0]:g}, though its header's FIRSTY says {declared:g}."]
