"""What a map is made from: features, with the IDs and the metadata that go with them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wassermap.display import card
from wassermap.errors import InputError
from wassermap.spectra.axis import check_size
from wassermap.spectra.metadata import unused_name
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import span, with_scale
from wassermap.wording import count, find_name, listing

_LABEL_NAMES = ("label", "labels", "class", "target")


def names_label(name: str) -> bool:
    return name.casefold() in _LABEL_NAMES


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Samples:
    """Rows of features read from a file.

    Attributes
    ----------
    values : (n, p) array, in the number type of the file. A large sparse matrix of an h5ad file
        stays a SciPy CSR array
    features : the names of the p columns
    ids, id_name : text IDs, and the name of their column
    has_ids : False where the file has no IDs and the samples were numbered
    meta : DataFrame of every column that is neither a feature nor the ID
    label : the column of `meta` that holds the known classes, or None
    axis, unit, quantity : as in `Spectra`, where the features are points of an axis
    notes : what was found in the file, in sentences
    """

    source: str
    values: Any
    features: tuple[str, ...]
    ids: np.ndarray
    id_name: str = "id"
    has_ids: bool = True
    meta: pd.DataFrame
    label: str | None = None
    axis: np.ndarray | None = None
    unit: str | None = None
    quantity: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_spectra(cls, spectra: Spectra, source: str) -> "Samples":
        """The points of the axis become the features. `source` names them in messages."""
        return cls(
            source=source,
            values=spectra.values,
            features=tuple(f"{point:g}" for point in spectra.axis),
            ids=spectra.ids,
            meta=spectra.meta,
            axis=spectra.axis,
            unit=spectra.unit,
            quantity=spectra.quantity,
            notes=spectra.notes,
        )

    def __repr__(self) -> str:
        return f"<Samples: {self._size()}, from {self.source}>"

    def _repr_html_(self) -> str:
        return card(f"Samples from {self.source}", self.summary(), self._table())

    def dense_values(self) -> np.ndarray:
        """`values` as a NumPy array."""
        if isinstance(self.values, np.ndarray):
            return self.values
        check_size(len(self.ids), len(self.features), f"{self.source}, as dense rows")
        return self.values.toarray()

    def to_spectra(self) -> Spectra:
        """The samples as Spectra, if their features are the points of an axis."""
        if self.axis is None:
            raise InputError(f"{self.source}: the features are not the points of an axis.")
        return Spectra(
            self.values,
            self.axis,
            unit=self.unit,
            quantity=with_scale(self.quantity, self.values),
            ids=self.ids,
            meta=self.meta,
            notes=self.notes,
        )

    @property
    def classes(self) -> np.ndarray | None:
        """The label of each sample, unless there is none or it is a measurement."""
        if self.label is None:
            return None
        column = self.meta[self.label]
        if column.isna().all() or (column.dtype.kind == "f" and (column.dropna() % 1).any()):
            return None
        return column.to_numpy()

    def colour_column(self) -> str | None:
        """The column to colour by at first: the label, or else one with a few repeated values."""
        few = min(20, len(self.ids) / 2)
        grouping = (str(n) for n, column in self.meta.items() if 1 < column.nunique() <= few)
        return self.label or next(grouping, None)

    def with_label(self, name: str | None) -> "Samples":
        """Name the column of classes. Without a name, a column called "label" or the like."""
        columns = list(self.meta.columns)
        if name is None:
            return replace(self, label=self.label or next(filter(names_label, columns), None))
        position = find_name(name, [*columns, self.id_name], "column", self.source)
        if position < len(columns):
            return replace(self, label=columns[position])
        label = unused_name("label", columns)
        return replace(self, meta=self.meta.assign(**{label: self.ids}), label=label)

    def standardized(self) -> "Samples":
        """Every feature with mean 0 and standard deviation 1. A constant one becomes 0.

        Sparse rows are only scaled, which gives the same Euclidean distances.
        """
        values = self.values.astype(np.result_type(self.values.dtype, np.float32))
        if not isinstance(values, np.ndarray):
            from sklearn.preprocessing import StandardScaler

            values = StandardScaler(with_mean=False, copy=False).fit_transform(values)
            note = "Gave every feature the same spread. Sparse rows are not centred."
            return replace(self, values=values, notes=(*self.notes, note))
        varies = values.max(axis=0) > values.min(axis=0)
        values -= values.mean(axis=0, dtype=float)
        deviation = np.sqrt(np.einsum("ij,ij->j", values, values, dtype=float) / len(values))
        values /= np.where(varies, deviation, np.inf)
        return replace(self, values=values, notes=(*self.notes, "Standardised every feature."))

    def summary(self) -> list[str]:
        """Sentences that say which columns were used for what."""
        if self.axis is not None:
            used = span(self.axis, self.unit)
        elif len(self.features) > 20:
            used = f"{', '.join(self.features[:4])} ... {self.features[-1]}"
        else:
            used = ", ".join(self.features)
        lines = [f"{self._size()}: {used}.", *self.notes]
        if self.label is not None:
            lines.append(f"The label is '{self.label}'.")
        if others := [name for name in self.meta.columns if name != self.label]:
            lines.append(f"Kept as metadata, not as features: {listing(others, 12)}.")
        return lines

    def map_table(self, embedding: np.ndarray) -> pd.DataFrame:
        """One row a sample: its ID, its metadata, then its coordinates map_1, map_2..."""
        if len(embedding) != len(self.ids):
            raise InputError(f"The map has {len(embedding)} rows for {len(self.ids)} samples.")
        if (embedding == (single := embedding.astype(np.float32))).all():
            embedding = single  # written with 8 digits, where 17 would add nothing
        table = self._table()
        for dimension, coordinates in enumerate(embedding.T, 1):
            name = f"map_{dimension}"
            table = table.rename(columns={name: unused_name(name, table.columns)})
            table[name] = coordinates
        return table

    def _table(self) -> pd.DataFrame:
        table = self.meta.copy()
        table.insert(0, unused_name(self.id_name, table.columns), self.ids)
        return table

    def _size(self) -> str:
        return f"{count(len(self.ids), 'sample')} with {count(len(self.features), 'feature')}"
