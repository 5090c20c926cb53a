"""How a column colours a map. The page and the Matplotlib figure share this."""

import colorsys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wassermap.spectra.labels import respellings
from wassermap.wording import as_text, natural_order

PLAIN, MISSING = "#3b6fb6", "#b9bec7"
MAX_CLASSES = 120
_MAX_NUMBERED_CLASSES = 20
# The first six are Okabe and Ito's colours, which most colour-blind readers can tell apart.
_PALETTE = [
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#d9c500",
    "#5b3a9b",
    "#7a4a21",
    "#30343b",
    "#8fbf3c",
    "#a3123a",
]


@dataclass(frozen=True)
class Classes:
    """`codes` holds each sample's position in `names` and `colours`."""

    codes: np.ndarray
    names: list[str]
    colours: list[str]


def class_colour(position: int) -> str:
    if position < len(_PALETTE):
        return _PALETTE[position]
    hue = position * 0.618034 % 1  # steps of the golden ratio keep neighbours apart
    channels = colorsys.hls_to_rgb(hue, (0.38, 0.52, 0.66)[position % 3], 0.65)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def _class_order(value: object) -> list:
    return ["", value] if isinstance(value, int | float) else natural_order(str(value))


def colouring(column: ArrayLike, *, is_label: bool = False) -> Classes | np.ndarray:
    """Classes for text and for a few whole numbers; otherwise numbers, for a colour scale."""
    series = pd.Series(column).infer_objects().reset_index(drop=True)
    if series.dtype.kind == "O" and (usual := respellings(series.tolist())):
        series = series.map(lambda cell: usual.get(cell, cell))
    if series.dtype.kind in "iuf":
        numbers = series.to_numpy(dtype=float, na_value=np.nan)
        known = numbers[np.isfinite(numbers)]
        most = MAX_CLASSES if is_label else _MAX_NUMBERED_CLASSES
        if (known % 1).any() or len(np.unique(known)) > most:
            return np.where(np.isfinite(numbers), numbers, np.nan)
    counts = series.value_counts()
    values = sorted(counts[counts > 0].index[:MAX_CLASSES].tolist(), key=_class_order)
    codes = pd.Index(values).get_indexer(series)
    names = list(map(as_text, values))
    colours = list(map(class_colour, range(len(values))))
    if (codes < 0).any():
        codes[codes < 0] = len(values)
        names.append("(other or missing)" if len(counts) > MAX_CLASSES else "(missing)")
        colours.append(MISSING)
    return Classes(codes, names, colours)


def marker_size(n_samples: int) -> float:
    """The diameter of a point in pixels: smaller as the map fills."""
    return float(np.clip(32 / n_samples**0.225, 2.4, 11))
