"""From a table's columns to features: gaps filled, text encoded, and a new file made alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from wassermap.arrays import dense
from wassermap.errors import InputError
from wassermap.io.options import named_in_full
from wassermap.io.samples import Samples
from wassermap.spectra.labels import label_key
from wassermap.spectra.metadata import unused_name
from wassermap.wording import as_text, count, listing, select_names

_MOST_CATEGORIES = 200


def with_gaps_filled(samples: Samples, model: Any = None) -> Samples:
    """Each gap takes its column's median, among the rows of `model` or else the samples' own."""
    if sparse.issparse(samples.values) or not (gaps := np.isnan(samples.values)).any():
        return samples
    from sklearn.impute import SimpleImputer

    columns = np.flatnonzero(gaps.any(axis=0))
    known = (samples.values if model is None else model)[:, columns]
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    imputer.fit(dense(known))
    values = samples.values.copy()
    values[:, columns] = imputer.transform(values[:, columns])
    name = unused_name("filled gaps", samples.meta.columns)
    places = listing(f"{samples.features[j]} ({gaps[:, j].sum():,})" for j in columns)
    note = f"Filled {count(gaps.sum(), 'gap')} with the column's median, in: {places}."
    if len(empty := samples.ids[gaps.all(axis=1)]):
        note += f" These have no number at all, so their places say little: {listing(empty)}."
    meta = samples.meta.assign(**{name: gaps.sum(axis=1)})
    return replace(samples, values=values, meta=meta).with_notes(note)


def categories_of(samples: Samples, wanted: Sequence[str]) -> dict[str, list[str]]:
    """The values of the columns to encode. A pattern takes text alone, and never the label."""
    names = list(samples.meta.columns)
    in_full = named_in_full(wanted)
    categories = {}
    for name in (names[j] for j in select_names(wanted, names, "text column", samples.source)):
        if name == samples.label and name.casefold() in in_full:
            raise InputError(f"'{name}' is the label, and so no feature. Take it out of --encode.")
        if name != samples.label and (name.casefold() in in_full or _is_text(samples.meta[name])):
            categories[name] = sorted(set(_texts(samples.meta[name])) - {""})
            if len(categories[name]) > _MOST_CATEGORIES:
                raise InputError(
                    f"{samples.source}: '{name}' has {len(categories[name]):,} different values, "
                    f"and --encode takes at most {_MOST_CATEGORIES}. Name only the other columns."
                )
    return {name: values for name, values in categories.items() if values}


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "iufmM"


def _texts(column: pd.Series) -> list[str]:
    """Oak, OAK and the same in full-width letters are one value."""
    return ["" if pd.isna(cell) else label_key(as_text(cell)) for cell in column]


def with_text_encoded(samples: Samples, categories: dict[str, list[str]]) -> Samples:
    """A feature of 0 or 1 for each category. A gap or an unknown value has 0 in all."""
    if not categories:
        return samples
    if samples.axis is not None:
        raise InputError(f"{samples.source}: --encode cannot add columns to points on an axis.")
    from sklearn.preprocessing import OneHotEncoder

    cells = pd.DataFrame({name: _texts(samples.meta[name]) for name in categories}, dtype=object)
    encoder = OneHotEncoder(categories=[*categories.values()], handle_unknown="ignore")
    codes = encoder.fit_transform(cells).astype(np.result_type(samples.values.dtype, np.float32))
    values: Any
    if sparse.issparse(samples.values):
        values = sparse.csr_array(sparse.hstack([samples.values, codes]))
    else:
        values = np.hstack([samples.values, codes.toarray()])
    names = [f"{name} = {value}" for name, known in categories.items() for value in known]
    sizes = listing(f"{name} ({len(known)})" for name, known in categories.items())
    notes = [f"Encoded each value of these columns as a feature of 0 or 1: {sizes}."]
    for name, known in categories.items():
        if unknown := sorted(set(cells[name]) - {"", *known}):
            notes.append(f"The map has not seen these values of '{name}': {listing(unknown)}.")
    how = replace(samples.preparation, categories=categories)
    features = (*samples.features, *names)
    return replace(samples, values=values, features=features, preparation=how).with_notes(*notes)


def with_hint_at_text(samples: Samples) -> Samples:
    """Name the text that could have been mapped: columns whose few values repeat."""
    most = min(_MOST_CATEGORIES, len(samples.ids) / 2)
    unused = [
        name
        for name, column in samples.meta.items()
        if name != samples.label and _is_text(column) and 1 < column.nunique() <= most
    ]
    if not unused or samples.axis is not None:
        return samples
    return samples.with_notes(f"Text is not mapped. In embed, --encode adds it: {listing(unused)}.")


def made_like(samples: Samples, like: Samples) -> Samples:
    """The features of `like`, in its order, prepared by its figures."""
    if like.axis is not None:
        samples = _on_axis_of(samples, like)
    elif like.features:
        samples = _with_columns(samples, like.measured_features)
    how = like.preparation
    if how.spread is not None:
        samples = samples.rescaled(how.centre, how.spread)
    samples = with_text_encoded(with_gaps_filled(samples, like.values), how.categories)
    return replace(samples, preparation=how)


def _on_axis_of(samples: Samples, like: Samples) -> Samples:
    if samples.axis is None:
        raise InputError(
            f"{samples.source} has no axis, but the map was made from spectra. Head the columns "
            "by their wavelengths or wavenumbers."
        )
    assert like.axis is not None
    kinds = [{samples.unit, like.unit} - {None}, {samples.quantity, like.quantity} - {None}]
    if np.array_equal(samples.axis, like.axis) and max(map(len, kinds)) < 2:
        return samples
    if len(kinds[1]) > 1:
        raise InputError(
            f"{samples.source} holds {samples.quantity}, but the map was made from "
            f"{like.quantity}. Convert it first."
        )
    order = np.argsort(np.argsort(like.axis))
    values = samples.to_spectra().at(like.axis, like.unit).values[:, order]
    moved = replace(samples, values=values, features=like.features, axis=like.axis, unit=like.unit)
    return moved.with_notes("Resampled the spectra on the map's axis.")


def _with_columns(samples: Samples, names: tuple[str, ...]) -> Samples:
    if samples.features == names:
        return samples
    position = {name.casefold(): j for j, name in enumerate(samples.features)}
    if missing := [name for name in names if name.casefold() not in position]:
        raise InputError(
            f"{samples.source} lacks {count(len(missing), 'feature')} of the map: "
            f"{listing(missing)}. It has: {listing(samples.features)}."
        )
    values = samples.values[:, [position[name.casefold()] for name in names]]
    return replace(samples, values=values, features=names, axis=None)
