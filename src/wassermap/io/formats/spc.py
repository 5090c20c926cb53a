"""Galactic (GRAMS) SPC files, decoded by spcfile."""

import struct
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.formats.instrument import not_a_spectrum, scan_ids, scans
from wassermap.io.formats.old_spc import decode_old_spc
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
    from spcfile import spcfile

    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    if header[1:2] == b"\x4d":
        values, axis, x_code, y_code, title = decode_old_spc(path)
        x_unit = spcfile.X_UNIT_LABELS.get(x_code, "Arbitrary")
        y_unit = spcfile.Y_UNIT_LABELS.get(y_code, "")
        parts = [(values, axis, scan_ids(path, len(values)))]
    else:
        _check_header(header, path)
        file = spcfile.SPCFile(path)
        x_unit, y_unit, title = file.x_unit, file.y_unit, file.header["comment"]
        ids = scan_ids(path, len(file))
        if file.has_shared_x:
            parts = [(np.array([scan.y for scan in file]), file[0].x, ids)]
        else:
            parts = [(scan.y, scan.x, [name]) for scan, name in zip(file, ids, strict=True)]
    if y_unit == "Interferogram":
        raise not_a_spectrum(path, "an interferogram")
    unit = None if x_unit in ("Arbitrary", "No Units") else unit_in(x_unit) or x_unit
    quantity = None if y_unit == "Arbitrary Intensity" else quantity_in(y_unit)
    return [
        scans(y, x, names, unit=unit, quantity=quantity, titles=[title] * len(names))
        for y, x, names in parts
    ]


def _check_header(header: bytes, path: Path) -> None:
    """spcfile allocates whatever the header declares, so hold that against the file's size."""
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
