"""PerkinElmer .sp files: nested blocks, each with a number and a size."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.formats.instrument import not_a_spectrum, padded_text, scans
from wassermap.io.guard import damaged
from wassermap.io.options import ReadOptions
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import quantity_of_heading, unit_in

_HEADER_BYTES = 44
_BLOCK = struct.Struct("<hI")
_DATA_SET = 120
_RANGE, _N_POINTS, _X_LABEL, _Y_LABEL, _VALUES = -29838, -29835, -29833, -29832, -29828


def read_perkin_elmer(path: Path, options: ReadOptions) -> list[Spectra]:
    data = path.read_bytes()
    if not data.startswith(b"PEPE"):
        raise InputError(f"{path} is not a PerkinElmer spectrum. Export it as text or JCAMP-DX.")
    data_set = next((own for k, own in _blocks(data[_HEADER_BYTES:], path) if k == _DATA_SET), b"")
    members = {number: own[2:] for number, own in _blocks(data_set, path)}  # past the type's tag
    if not {_RANGE, _N_POINTS, _VALUES} <= members.keys():
        raise damaged(path, "it holds no spectrum")
    (n_points,) = struct.unpack_from("<I", members[_N_POINTS])
    (n_bytes,) = struct.unpack_from("<I", members[_VALUES])
    if n_bytes != 8 * n_points:
        raise damaged(path, "its values do not fit its axis")
    values = np.frombuffer(members[_VALUES], "<f8", n_points, 4)
    first, last = struct.unpack_from("<2d", members[_RANGE])
    x_label, y_label = (padded_text(members.get(k, b"")[2:]) for k in (_X_LABEL, _Y_LABEL))
    if "interferogram" in y_label.lower():
        raise not_a_spectrum(path, "an interferogram")
    axis, unit = np.linspace(first, last, n_points), unit_in(x_label) or x_label or None
    quantity = quantity_of_heading(y_label)
    return [scans(values, axis, [path.stem], unit=unit, quantity=quantity, titles=[])]


def _blocks(data: bytes, path: Path) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position + _BLOCK.size <= len(data):
        number, size = _BLOCK.unpack_from(data, position)
        position += _BLOCK.size + size
        if position > len(data):
            raise damaged(path, "a block lies past its end")
        yield number, data[position - size : position]
