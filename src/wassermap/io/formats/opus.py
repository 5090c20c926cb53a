"""Bruker OPUS files, decoded by brukeropus."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from wassermap.errors import InputError
from wassermap.io.formats.instrument import not_a_spectrum, scan_ids, scans
from wassermap.io.guard import damaged
from wassermap.io.options import ReadOptions
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import RAMAN_SHIFT
from wassermap.wording import find_name

_MAGIC = b"\n\n\xfe\xfe"
# The library's key, the name for --block, and the quantity; in order of preference.
_BLOCKS = [
    ("a", "absorbance", "absorbance"),
    ("logr", "log-reflectance", "absorbance"),
    ("atr", "atr", "absorbance"),
    ("r", "reflectance", "reflectance"),
    ("t", "transmittance", "transmittance"),
    ("km", "kubelka-munk", "kubelka-munk"),
    ("ra", "raman", "intensity"),
    ("e", "emission", "intensity"),
    ("sm", "single-beam", "intensity"),
]
_UNITS = {"WN": "cm-1", "MI": "um", "NM": "nm"}


def is_opus(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read_opus(path: Path, options: ReadOptions) -> list[Spectra]:
    from brukeropus import OPUSFile

    if not is_opus(path):
        raise InputError(f"{path} has the ending of an OPUS file but is not one.")
    _check_directory(path.read_bytes(), path)
    with np.errstate(all="ignore"):  # Spectra refuses what is not finite
        file = OPUSFile(str(path))
    if file.unmatched_data_blocks and not options.block:
        _check_result_is_whole(file, path)
    present = [block for block in _BLOCKS if block[0] in file.all_data_keys]
    if not present:
        raise not_a_spectrum(path, "only a background or an interferogram")
    names = [name for _, name, _ in present]
    key, name, quantity = present[find_name(options.block or names[0], names, "block", str(path))]
    block = getattr(file, key)  # of several blocks of one kind, the last one saved
    unit = RAMAN_SHIFT if key == "ra" else _UNITS.get(getattr(block, "dxu", ""))
    ids = scan_ids(path, len(block.y) if block.y.ndim == 2 else 1)
    titles = [str(file.snm or "")] * len(ids)
    spectra = scans(block.y, block.x, ids, unit=unit, quantity=quantity, titles=titles)
    return [spectra.with_notes(f"Read the {name} block of OPUS.")]


def _check_result_is_whole(file: Any, path: Path) -> None:
    """Without this, a broken absorbance block would give way to the raw signal unnoticed."""
    keys = {key for key, _, _ in _BLOCKS} - set(file.all_data_keys)
    if any(block.get_data_key() in keys for block in file.unmatched_data_blocks):
        raise damaged(path, "a spectrum does not match its description")


def _check_directory(data: bytes, path: Path) -> None:
    """The library passes over blocks that are cut off, so look for them first."""
    start, _, n_blocks = struct.unpack_from("<3I", data, 12)
    directory = data[start : start + 12 * n_blocks]
    blocks = [(at, 4 * words) for _, words, at in struct.iter_unpack("<3I", directory)]
    if len(blocks) != n_blocks or any(at + size > len(data) for at, size in blocks):
        raise damaged(path, "a block lies past its end")
    if sum(size for _, size in blocks) > 2 * len(data):
        raise damaged(path, "its blocks overlap")
