"""Objects as JSON data and plain arrays, under names that do not follow the code's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from wassermap.errors import InputError
from wassermap.spectra.preprocessing import axis_steps, value_steps
from wassermap.spectra.preprocessing.recipe import Recipe
from wassermap.spectra.spectra import Spectra
from wassermap.wording import as_text

Arrays = dict[str, np.ndarray]


class Record:
    """How a class is stored. `name` and `fields` are the file's words, and never change.

    A field whose attribute has another name is written "stored=attribute".
    """

    def __init__(self, name: str, kind: type, fields: str) -> None:
        self.name = name
        self.kind = kind
        self.attributes = {word.split("=")[0]: word.split("=")[-1] for word in fields.split()}


_SPECTRA = Record("spectra", Spectra, "values axis unit quantity ids meta")
_FITTED = "n_features_in_ axis_ unit_"
_FOR_ARRAYS = "input_axis_", "is_descending_", "feature_names_in_"  # a stored step gets Spectra
STEPS = [
    Record("Recipe", Recipe, f"steps {_FITTED} quantity_ steps_ output_axis_ output_unit_"),
    Record("Bands", axis_steps.Bands, f"limits unit {_FITTED}"),
    Record("ConvertAxis", axis_steps.ConvertAxis, f"unit {_FITTED}"),
    Record("Resample", axis_steps.Resample, f"step {_FITTED}"),
    Record("Absorbance", value_steps.Absorbance, f"source {_FITTED} source_"),
    Record("SNV", value_steps.SNV, _FITTED),
    Record("MSC", value_steps.MSC, f"{_FITTED} reference_"),
    Record("Detrend", value_steps.Detrend, f"degree {_FITTED}"),
    Record("SavitzkyGolay", value_steps.SavitzkyGolay, f"window order derivative {_FITTED}"),
]


def packed(value: Any, records: Sequence[Record], arrays: Arrays) -> Any:
    """JSON data, in which each object names its kind. Numeric arrays move into `arrays`."""

    def named(kind: str, entries: dict[str, Any]) -> dict[str, Any]:
        return {kind: {name: packed(entry, records, arrays) for name, entry in entries.items()}}

    match value:
        case np.ndarray() if value.dtype == object:
            return {"texts": [*map(_plain_cell, value)]}
        case np.ndarray():
            name = next((n for n, array in arrays.items() if array is value), f"{len(arrays)}.npy")
            arrays[name] = value
            return {"array": name}
        case Recipe():
            return {"recipe": _renamed_steps(value.to_dict(), to_stored=True)}
        case pd.DataFrame():
            return named("table", {name: column.to_numpy() for name, column in value.items()})
        case pd.Series() | pd.Index():
            return packed(value.to_numpy(), records, arrays)
        case dict():
            return named("mapping", value)
        case sparse.csr_array() | sparse.csr_matrix():
            parts = {"data": value.data, "indices": value.indices, "indptr": value.indptr}
            return named("csr", parts | {"shape": value.shape})
        case np.generic():
            return value.item()
        case list() | tuple() | range():
            return [packed(entry, records, arrays) for entry in value]
        case None | str() | int() | float():
            return value
    record = {record.kind: record for record in (_SPECTRA, *records)}[type(value)]
    entries = {name: getattr(value, attribute) for name, attribute in record.attributes.items()}
    return named(record.name, entries)


def _plain_cell(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    return None if pd.isna(cell) else cell if isinstance(cell, int | float) else as_text(cell)


def unpacked(data: Any, records: Sequence[Record], arrays: Arrays) -> Any:
    if isinstance(data, list):
        return [unpacked(entry, records, arrays) for entry in data]
    if not isinstance(data, dict):
        return data
    ((kind, body),) = data.items()
    match kind:
        case "texts":
            return np.array(body, dtype=object)
        case "array":
            return arrays[body]
        case "recipe":
            return Recipe.from_dict(_renamed_steps(body, to_stored=False))
    entries = {name: unpacked(entry, records, arrays) for name, entry in body.items()}
    match kind:
        case "mapping":
            return entries
        case "csr":
            parts = entries["data"], entries["indices"], entries["indptr"]
            matrix = sparse.csr_array(parts, tuple(entries["shape"]))
            matrix.check_format()
            return matrix
        case "table":
            return pd.DataFrame({name: pd.Series(v, dtype=v.dtype) for name, v in entries.items()})
        case "spectra" if entries["meta"].empty:
            entries["meta"] = None
    record = {record.name: record for record in (_SPECTRA, *records)}[kind]
    return record.kind(**{record.attributes[name]: entry for name, entry in entries.items()})


def _renamed_steps(data: Any, *, to_stored: bool) -> Any:
    """What `Step.to_dict` gives, from the code's names to the file's, or back."""
    if isinstance(data, list):
        return [_renamed_steps(entry, to_stored=to_stored) for entry in data]
    if not isinstance(data, dict):
        return data
    for record in STEPS:
        pairs = [(record.name, record.kind.__name__), *record.attributes.items()]
        names = {own: stored for stored, own in pairs} if to_stored else dict(pairs)
        if data["kind"] in names:
            fields = [key for key in data if key not in ("kind", *_FOR_ARRAYS)]
            entries = {names[key]: _renamed_steps(data[key], to_stored=to_stored) for key in fields}
            return {"kind": names[data["kind"]], **entries}
    raise InputError(f"A file holds only wassermap's own steps, and {data['kind']} is none.")
