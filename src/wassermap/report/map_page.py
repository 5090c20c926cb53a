"""One offline page with an interactive map and its quality figures."""

from __future__ import annotations  # or inspect.signature fails on what only mypy imports

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wassermap.errors import InputError
from wassermap.io.options import StrPath
from wassermap.io.samples import Samples
from wassermap.report.colours import MISSING, PLAIN, Classes, colouring, marker_size
from wassermap.report.page_features import page_features
from wassermap.report.templates import write_page
from wassermap.spectra.metadata import text_ids, unused_name
from wassermap.wording import as_text

if TYPE_CHECKING:
    from wassermap.maps.quality import MapQuality


class _Score(NamedTuple):
    name: str
    value: float
    meaning: str


def write_map_page(
    path: StrPath,
    samples: Samples | pd.DataFrame | ArrayLike | None,
    embedding: ArrayLike,
    quality: MapQuality | None = None,
    *,
    method: str = "",
    features: bool = True,
    marked: ArrayLike | None = None,
) -> None:
    """Write the page of `wassermap embed --report`. `method` says how the map was made.

    `samples` is the result of `read_samples`, a label for each sample, a DataFrame of the columns
    to show with the IDs as its index, or None. The page holds the features of the first kind, to
    say what sets a selection apart, unless `features` is false. It rings the samples where `marked`
    is true as unlike the fitted ones, as in `marked=model.novelty(X) > 0.99`.
    """
    points = np.atleast_1d(np.asarray(embedding, dtype=float))
    if not isinstance(samples, Samples):
        samples = _described(samples, len(points), Path(path).stem)
    if points.ndim != 2 or len(points) != len(samples.ids):
        raise InputError(f"A map of shape {points.shape} does not fit {len(samples.ids)} samples.")
    if not points.size or not np.isfinite(points).all():
        raise InputError("A map must have samples, and finite coordinates.")
    if marked is not None and np.shape(marked) != (len(points),):
        raise InputError(f"marked needs one value for each of the {len(points)} samples.")
    data = _page_data(samples, points, quality)
    data["features"] = page_features(samples, points) if features else None
    data["marked"] = [] if marked is None else np.flatnonzero(marked).tolist()
    # Pages get passed around, so they name the file but not the folders above it.
    title = Path(samples.source).name or Path(samples.source).resolve().name
    write_page(
        path,
        "map.html",
        title=title,
        method=method,
        shape=points.shape,
        summary=samples.summary() if samples.features else [],
        quality=quality,
        scores=_scores(quality, samples.label) if quality else [],
        data=data,
        features=data["features"],
    )


def _described(columns: Any, n: int, source: str) -> Samples:
    """Samples without features, from what a user knows about them."""
    if not isinstance(columns, pd.DataFrame | None):
        if np.ndim(columns) != 1:
            raise InputError(
                "Give a label for each sample, or a DataFrame of the columns to show, "
                f"not data of shape {np.shape(columns)}."
            )
        labels = pd.Series(columns)
        columns = labels.to_frame("label" if labels.name is None else labels.name)
    meta = pd.DataFrame(index=range(n)) if columns is None else columns.rename(columns=str)
    return Samples(
        source=source,
        values=np.empty((len(meta), 0)),
        features=(),
        ids=text_ids(meta.index),
        meta=meta.reset_index(drop=True),
        label=meta.columns[0] if meta.shape[1] == 1 else None,
    )


def _scores(quality: MapQuality, label: str | None) -> list[_Score]:
    scores = [
        _Score(
            "Trustworthiness",
            quality.trustworthiness,
            "Samples that are neighbours on the map are also close in the data. "
            "A random map scores about 0.5.",
        ),
        _Score(
            "Continuity",
            quality.continuity,
            "Samples that are neighbours in the data stay close on the map. "
            "A random map scores about 0.5.",
        ),
        _Score(
            "Neighbour recall",
            quality.recall,
            f"The share of a sample's {quality.k} nearest neighbours that are also its nearest "
            "on the map. This strict test falls as the data grow.",
        ),
        _Score(
            "Distance correlation",
            quality.distance_correlation,
            "How well long distances on the map follow those in the data. "
            "A random map scores about 0.",
        ),
    ]
    if quality.accuracy is not None:
        meaning = f"How often a sample's neighbours on the map vote for its own {label}."
        scores.append(_Score("Vote accuracy", quality.accuracy, meaning))
    return [score for score in scores if np.isfinite(score.value)]


def _page_data(samples: Samples, points: np.ndarray, quality: MapQuality | None) -> dict[str, Any]:
    columns = [
        _column(str(name), values, is_label=name == samples.label)
        for name, values in samples.meta.items()
    ]
    shown = samples.colour_column()
    first = -1 if shown is None else list(samples.meta.columns).index(shown)
    if quality is not None:
        trust = {"values": _numbers(quality.sample_trustworthiness.astype(float).round(3))}
        columns.append({"name": "trustworthiness", "isTrust": True, **trust})
    # Five digits of the map's width are finer than a screen at any useful zoom.
    scaled = (points - points.mean(axis=0)) * 1e5 / (np.ptp(points, axis=0).max() or 1)
    return {
        "ids": list(samples.ids),
        "idName": unused_name(samples.id_name, samples.meta.columns),
        "stacks": _equal_rows(points),
        "coordinates": scaled.round().astype(int).T.tolist(),
        "columns": columns,
        "firstColumn": first,
        "markerSize": marker_size(len(points)),
        "plain": PLAIN,
        "missing": MISSING,
    }


def _equal_rows(points: np.ndarray) -> list[list[int]]:
    """The samples that share a point."""
    frame = pd.DataFrame(points)
    repeated = frame[frame.duplicated(keep=False)]
    groups = repeated.groupby(list(frame.columns)).indices
    return [repeated.index[rows].tolist() for rows in groups.values()]


def _column(name: str, values: pd.Series, is_label: bool) -> dict[str, Any]:
    colours = colouring(values, is_label=is_label)
    if not isinstance(colours, Classes):
        return {"name": name, "values": _numbers(colours)}
    column = {"name": name, **vars(colours), "codes": colours.codes.tolist()}
    column["restCode"] = colours.colours.index(MISSING) if MISSING in colours.colours else -1
    if values.nunique() >= len(colours.names) and MISSING in colours.colours:
        # Rare classes share a colour, but a point still shows its own.
        column["texts"] = ["" if pd.isna(value) else as_text(value) for value in values]
    return column


def _numbers(values: np.ndarray) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
