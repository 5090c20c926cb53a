"""What the readers of instrument files share."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.guard import stem_of
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import with_scale


def scan_ids(path: Path, n: int) -> list[str]:
    """The file's name for its only scan; "name #1", "name #2"... for several."""
    stem = stem_of(path)
    return [stem] if n == 1 else [f"{stem} #{k}" for k in range(1, n + 1)]


def padded_text(field: bytes) -> str:
    """The text of a field of fixed size, as Windows programs write it."""
    return field.partition(b"\0")[0].decode("cp1252", "replace").strip()


def scans(
    values: np.ndarray,
    axis: np.ndarray,
    ids: Sequence[str],
    *,
    unit: str | None,
    quantity: str | None,
    titles: Sequence[str],
) -> Spectra:
    """Spectra from a decoded block, less the points at either end that were blanked."""
    values = np.atleast_2d(values)
    measured = np.flatnonzero(~np.isnan(values).all(axis=0))
    if len(measured) == 0 or values.shape[1] != len(axis):
        raise InputError("the file is damaged: its values are missing or do not fit its axis.")
    kept = slice(measured[0], measured[-1] + 1)
    return Spectra(
        values[:, kept],
        axis[kept],
        unit=unit,
        quantity=with_scale(quantity, values[:, kept]),
        ids=ids,
        meta={"title": list(titles)} if any(titles) else None,
    )


def not_a_spectrum(path: Path, content: str) -> InputError:
    return InputError(f"{path} holds {content}, not an optical spectrum of a sample.")
