"""Galactic (GRAMS) SPC files, decoded by spcfile."""

import struct
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.formats.instrument import not_a_spectrum, scan_ids, scans
from wassermap.io.guard import damaged
from wassermap.io.options import ReadOptions
from wassermap.spectra.axis import check_size
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import quantity_in, unit_in

_HEADER_BYTES = 512
_SUBHEADER_BYTES = 32
_SHORT_Y = 0x01
_OWN_AXES = 0x40


def read_spc(path: Path, options: ReadOptions) -> list[Spectra]:
    from spcfile import SPCFile

    _check_header(path)
    file = SPCFile(path)
    if file.y_unit == "Interferogram":
        raise not_a_spectrum(path, "an interferogram")
    is_unstated = file.x_unit in ("Arbitrary", "No Units")
    unit = None if is_unstated else unit_in(file.x_unit) or file.x_unit
    quantity = None if file.y_unit == "Arbitrary Intensity" else quantity_in(file.y_unit)
    ids = scan_ids(path, len(file))
    title = file.header["comment"]
    if file.has_shared_x:
        parts = [(np.array([scan.y for scan in file]), file[0].x, ids)]
    else:
        parts = [(scan.y, scan.x, [name]) for scan, name in zip(file, ids, strict=True)]
    return [
        scans(y, x, names, unit=unit, quantity=quantity, titles=[title] * len(names))
        for y, x, names in parts
    ]


def _check_header(path: Path) -> None:
    """spcfile allocates whatever the header declares, so hold that against the file's size."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if header[1:2] == b"\x4d":
        raise InputError(
            f"{path} is in the old SPC format (0x4D), which is not read. "
            "Save it again as a new-format SPC or as JCAMP-DX."
        )
    if header[1:2] not in (b"\x4b", b"\x4c"):
        raise InputError(f"{path} is not a Galactic SPC file. Export it as text or JCAMP-DX.")
    order = "<" if header[1] == 0x4B else ">"
    flags, n_points, n_scans = struct.unpack_from(order + "B3xI16xI", header)
    if flags & _OWN_AXES:  # the field then holds an offset
        n_points = 0
    check_size(n_scans, n_points, str(path))
    scan_bytes = _SUBHEADER_BYTES + n_points * (2 if flags & _SHORT_Y else 4)
    if not n_scans or _HEADER_BYTES + n_scans * scan_bytes > path.stat().st_size:
        raise damaged(path, f"it does not hold the {n_scans} x {n_points} values that it declares")
