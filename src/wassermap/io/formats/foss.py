"""FOSS (ISI, WinISI) .nir and .cal files. A .cal file holds its samples' chemistry too."""

import struct
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.formats.instrument import padded_text, scan_ids
from wassermap.io.guard import damaged
from wassermap.io.options import ReadOptions
from wassermap.spectra.metadata import frame_of
from wassermap.spectra.spectra import Spectra

_SEGMENTS, _NAMES, _SAMPLES = 0xA0, 0x180, 0x380
_MOST_SEGMENTS, _MOST_CONSTITUENTS = 7, 32
_EQUALLY_SPACED = 1


def read_foss(path: Path, options: ReadOptions) -> list[Spectra]:
    data = path.read_bytes()
    kind, n_kept, n_deleted, n_points, n_constituents = struct.unpack_from("<5H", data)
    if kind not in (1, 2) or n_constituents > _MOST_CONSTITUENTS:
        raise InputError(f"{path} is not a FOSS file of spectra. Export it as text or JCAMP-DX.")
    record = np.dtype(
        [
            ("id", "S13"), ("sequence", "<u2"), ("is_deleted", "u1"), ("details", "V240"),
            ("values", "<f4", (-(-n_points // 32) * 32,)),
            ("constituents", "<f4", (_MOST_CONSTITUENTS,)),
        ]
    )  # fmt: skip
    # Programs differ on whether the count takes in the deleted samples.
    n_stored = min(n_kept + n_deleted, (len(data) - _SAMPLES) // record.itemsize)
    if not 0 < n_kept <= n_stored:
        raise damaged(path, f"it does not hold the {n_kept} spectra that it declares")
    samples = np.frombuffer(data, record, n_stored, _SAMPLES)
    samples = samples[samples["is_deleted"] == 0][:n_kept]
    if len(samples) < n_kept - n_deleted:
        raise damaged(path, f"it has {len(samples)} of its {n_kept} spectra")
    names = np.frombuffer(data, "S16", n_constituents, _NAMES)
    chemistry = (
        (padded_text(name) or f"constituent {k + 1}", _measured(samples["constituents"][:, k]))
        for k, name in enumerate(names)
    )
    ids = zip(map(padded_text, samples["id"]), scan_ids(path, len(samples)), strict=True)
    return [
        Spectra(
            samples["values"][:, :n_points],
            _axis(data, n_points, path),
            unit="nm",
            quantity="absorbance",  # the format stores log(1/R) or log(1/T)
            ids=[own or numbered for own, numbered in ids],
            meta=frame_of(chemistry) if n_constituents else None,
        )
    ]


def _measured(values: np.ndarray) -> np.ndarray:
    """Zero stands for no value. By way of text, 12.3 in float32 stays 12.3."""
    return np.where(values == 0, np.nan, values.astype(str).astype(float))


def _axis(data: bytes, n_points: int, path: Path) -> np.ndarray:
    n_segments, *sizes, spacing = struct.unpack_from("<22H", data, _SEGMENTS)
    starts, steps = np.frombuffer(data, "<f4", 14, _SEGMENTS + 44).astype(float).reshape(2, -1)
    if spacing != _EQUALLY_SPACED:
        raise InputError(f"{path} is from a filter instrument. Export it as text.")
    if not 0 < n_segments <= _MOST_SEGMENTS or sum(sizes[:n_segments]) != n_points:
        raise damaged(path, "its segments do not fit its points")
    return np.concatenate([starts[k] + steps[k] * np.arange(sizes[k]) for k in range(n_segments)])
