"""The unit of an axis and the quantity that a spectrum measures."""

import re
import unicodedata
from functools import lru_cache

import numpy as np

from wassermap.errors import InputError

RAMAN_SHIFT = "Raman cm-1"
_UNIT_PATTERNS = {
    RAMAN_SHIFT: r"raman|拉曼",
    "cm-1": r"cm\W{0,3}1|1 ?/ ?cm|wave ?numbers?|wellenzahl|波数",
    "nm": r"nm|nanomet(?:er|re)s?|纳米",
    "um": r"[uμ]m|micromet(?:er|re)s?|microns?",
}
_QUANTITY_PATTERNS = {
    "kubelka-munk": r"kubelka.munk",
    "absorbance": r"absorbance|abs|log ?\(?1/[rt]\)?|吸光度"
    r"|absorban(?:z|cia|za)|extinktion",
    "percent transmittance": r"% ?t|t ?\(?%\)?|(?:%|percent) ?trans\w+|transmi\w+\W*%\)?",
    "percent reflectance": r"% ?r|r ?\(?%\)?|(?:%|percent) ?refl\w+|reflect\w+\W*%\)?",
    "transmittance": r"transmit+an(?:ce|z|cia)|transmission|透过率|透射率",
    "reflectance": r"r[eé]flectanc(?:e|ia)|refle[ck]tanz|reflexion|反射率",
    "intensity": r"intensity|counts|single beam",
}
_PATTERNS = {"unit": _UNIT_PATTERNS, "quantity": _QUANTITY_PATTERNS}
_LETTERS = {"A": "absorbance", "AU": "absorbance", "R": "reflectance", "T": "transmittance"}
_NANOMETRES = {"nm": 1.0, "um": 1e3}
# The value that each quantity has where nothing is absorbed.
FULL_SCALE = {
    "transmittance": 1.0,
    "reflectance": 1.0,
    "percent transmittance": 100.0,
    "percent reflectance": 100.0,
}


@lru_cache(maxsize=1024)
def _named_in(text: str, kind: str) -> str | None:
    text = unicodedata.normalize("NFKC", text).casefold()
    for name, pattern in _PATTERNS[kind].items():
        if re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", text):
            return name
    return None


def unit_in(text: str) -> str | None:
    """The axis unit that a heading such as "Wavelength (nm)" names."""
    return _named_in(text, "unit")


def quantity_in(text: str) -> str | None:
    """The quantity that a heading such as "%T" names."""
    return _named_in(text, "quantity")


def quantity_of_heading(text: str) -> str | None:
    """Above the values of a single scan, a lone A, R or T is a quantity too."""
    return _LETTERS.get(text.strip("()[] ")) or quantity_in(text)


def usual_quantity(text: str) -> str:
    """The usual name of a quantity. "SNV of absorbance" and the like stay as they are."""
    return text if " of " in text else quantity_in(text) or text


def _stated(text: str | None, kind: str) -> str | None:
    if text is None:
        return None
    if name := _named_in(text, kind):
        return name
    raise InputError(f"'{text}' is not a known {kind}. Use one of: {', '.join(_PATTERNS[kind])}.")


def stated_unit(text: str | None) -> str | None:
    return _stated(text, "unit")


def stated_quantity(text: str | None) -> str | None:
    return _stated(text, "quantity")


def settled_quantity(own: str | None, stated: str | None) -> str | None:
    """The user may name a quantity that a file leaves out, or add that it is in percent."""
    return stated if own is None or stated == f"percent {own}" else own


def span(axis: np.ndarray, unit: str | None) -> str:
    return f"{axis.min():g} to {axis.max():g} {unit or ''}".rstrip()


def convert_axis(axis: np.ndarray, source: str | None, target: str | None) -> np.ndarray:
    """The same points in another unit. Between wavelength and wavenumber the order reverses."""
    if source == target:
        return axis
    if source is None:
        raise InputError(
            f"The axis ({span(axis, None)}) has no unit, so it cannot be converted to {target}. "
            "State it with --unit nm or --unit cm-1."
        )
    if not {source, target} <= {*_NANOMETRES, "cm-1"} or axis.min() <= 0:
        raise InputError(f"{span(axis, source)} cannot be converted to {target}.")
    nanometres = 1e7 / axis if source == "cm-1" else axis * _NANOMETRES[source]
    return 1e7 / nanometres if target == "cm-1" else nanometres / _NANOMETRES[str(target)]


def _levels(values: np.ndarray) -> np.ndarray:
    """The height of each spectrum, untouched by spikes."""
    return np.percentile(values[:, :: max(1, values.shape[1] // 32)], 90, axis=1)


def with_scale(quantity: str | None, values: np.ndarray) -> str | None:
    """Files say "transmittance" for fractions and percentages alike; the values tell which."""
    if quantity in ("transmittance", "reflectance") and _levels(values).max() > 2:
        return f"percent {quantity}"
    return quantity


def check_one_scale(values: np.ndarray, ids: np.ndarray) -> None:
    """Refuse spectra that fall into two camps: some like percentages, the rest far lower."""
    levels = _levels(values)
    low = (levels > 0) & (levels < 4)
    percent = (levels > 10) & (levels < 130)
    if not (low.any() and percent.any() and (low | percent).all()):
        return
    if levels[percent].min() > 8 * levels[low].max():
        raise InputError(
            f"'{ids[percent][0]}' looks like a percentage (near {levels[percent][0]:.3g}), but "
            f"'{ids[low][0]}' like absorbance or a fraction (near {levels[low][0]:.3g}). Export "
            "all spectra as one quantity. If they are raw signals, say --quantity intensity."
        )
