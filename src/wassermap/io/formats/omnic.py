"""Thermo OMNIC .spa and .spg files, decoded by spectrochempy-omnic."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from wassermap.errors import InputError
from wassermap.io.formats.instrument import not_a_spectrum, scan_ids, scans
from wassermap.io.guard import damaged
from wassermap.io.options import ReadOptions
from wassermap.runtime.process import quiet_dependencies, shared
from wassermap.spectra.axis import check_size
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import quantity_in, unit_in

_DIRECTORY = 304
_ENTRY = struct.Struct("<BxII6x")
_AXIS_BLOCK = 2
_VALUES_BLOCK = 3
# The library reads a text after each axis block until it meets a zero byte, past the end of the
# file if need be. Padding gives it one.
_PADDING = bytes(512)


@shared
@contextmanager
def _without_chatter() -> Iterator[None]:
    logger = logging.getLogger("spectrochempy-omnic")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)


def read_omnic(path: Path, options: ReadOptions) -> list[Spectra]:
    from spectrochempy_omnic import OMNICReader

    data = path.read_bytes()
    _check_directory(data, path)
    with quiet_dependencies(), _without_chatter():
        file = OMNICReader(data + _PADDING, suffix=path.suffix)  # as bytes, so never as a URL
    if file.x_title == "data points":
        raise not_a_spectrum(path, "an interferogram")
    unit = unit_in(f"{file.x_title} {file.x_units}")
    is_unstated = file.title == "intensity"
    quantity = None if is_unstated else quantity_in(f"{file.units} {file.title}")
    titles = [title.partition("\n")[0] for title in file.y_labels[1]]
    ids = scan_ids(path, len(file.data))
    return [scans(file.data, file.x, ids, unit=unit, quantity=quantity, titles=titles)]


def _check_directory(data: bytes, path: Path) -> None:
    """The library trusts every size and offset, so hold them against the file first."""
    if not data.startswith(b"Spectral Data File"):
        raise InputError(f"{path} is not an OMNIC spectrum. Export it as text or JCAMP-DX.")
    (n_entries,) = struct.unpack_from("<H", data, 294)
    n_points = []
    n_values = []
    for position in count():
        kind, start, size = _ENTRY.unpack_from(data, _DIRECTORY + position * _ENTRY.size)
        if kind <= 1 and position >= n_entries:
            break
        if start + size > len(data):
            raise damaged(path, "a block lies past its end")
        if kind == _AXIS_BLOCK:
            n_points.append(struct.unpack_from("<I", data, start + 4)[0])
        elif kind == _VALUES_BLOCK:
            n_values.append(size // 4)
    check_size(len(n_points), max(n_points, default=0), str(path))
    if not n_points or n_points != n_values or 4 * sum(n_values) > len(data):
        raise damaged(path, "its values do not fit its axis")
