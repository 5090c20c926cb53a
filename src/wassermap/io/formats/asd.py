"""ASD FieldSpec and LabSpec files, of versions 1 to 8."""

import re
import struct
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.formats.instrument import scans
from wassermap.io.guard import damaged
from wassermap.io.options import ReadOptions
from wassermap.spectra.spectra import Spectra

_HEADER_BYTES = 484
_NUMBER_TYPES = ("<f4", "<i4", "<f8")
_RATIOS = {1: "reflectance", 6: "transmittance", 8: "absorbance"}


def read_asd(path: Path, options: ReadOptions) -> list[Spectra]:
    data = path.read_bytes()
    if not re.match(rb"ASD|as[d2-8]", data):
        raise InputError(f"{path} is not an ASD spectrum. Export it as text.")
    kind, first, step, number_type, n_points = struct.unpack_from("<B4xffB4xH", data, 186)
    if number_type >= len(_NUMBER_TYPES) or not step > 0:
        raise damaged(path, "its header is wrong")
    dtype = np.dtype(_NUMBER_TYPES[number_type])
    values = np.frombuffer(data, dtype, n_points, _HEADER_BYTES).astype(float)
    quantity = _RATIOS.get(kind, "intensity")
    notes = []
    if kind in _RATIOS and not data.startswith(b"ASD"):  # version 1 stores the ratio itself
        position = _HEADER_BYTES + n_points * dtype.itemsize
        (description_bytes,) = struct.unpack_from("<18xH", data, position)
        reference = np.frombuffer(data, dtype, n_points, position + 20 + description_bytes)
        values = np.where(reference == 0, np.nan, values / reference)
        values = -np.log10(values) if quantity == "absorbance" else values
        notes.append(f"Took the {quantity} from the target and its white reference.")
    elif kind not in (0, *_RATIOS):
        notes.append("Took the detector's counts, without the radiometric calibration.")
    axis = first + step * np.arange(n_points)
    spectra = scans(values, axis, [path.stem], unit="nm", quantity=quantity, titles=[])
    # A ratio is never in percent, however large its noise is.
    return [spectra.replace(quantity=quantity, notes=notes)]
