"""The SPC format of Spectra Calc and Lab Calc (0x4D), which has no floats and no own axis."""

import struct
from pathlib import Path

import numpy as np

from wassermap.io.formats.instrument import padded_text
from wassermap.io.guard import damaged

_HEADER_BYTES = 224
_SHORT_Y, _MULTIPLE = 0x01, 0x04


def decode_old_spc(path: Path) -> tuple[np.ndarray, np.ndarray, int, int, str]:
    """The values, the axis, the codes of their units as in the new format, and the title."""
    data = path.read_bytes()
    flags, exponent, size, first, last, x_code, y_code = struct.unpack_from("<Bxh3f2B", data)
    n_words = 1 if flags & _SHORT_Y else 2
    stored = len(data) - _HEADER_BYTES
    if not 0 < size < stored or size % 1:
        raise damaged(path, f"it does not hold the {size:g} points that it declares")
    words = ("words", "<i2", (int(size), n_words))
    record = np.dtype([("flags", "u1"), ("exponent", "i1"), ("rest", "V30"), words])
    n_scans, surplus = divmod(stored, record.itemsize)
    if not n_scans or (flags & _MULTIPLE and surplus):
        raise damaged(path, "its last spectrum is not whole")
    found = np.frombuffer(data, record, n_scans if flags & _MULTIPLE else 1, _HEADER_BYTES)
    fractions = found["words"][..., 0] / 2**16  # the more significant word comes first
    if n_words == 2:
        fractions += found["words"][..., 1].astype(np.uint16) / 2**32
    exponents = found["exponent"][:, None] if flags & _MULTIPLE else exponent
    axis = np.linspace(first, last, int(size))
    return np.ldexp(fractions, exponents), axis, x_code, y_code, padded_text(data[64:194])
