"""What a map is made from: features, with the IDs and the metadata that go with them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wassermap.display import card
from wassermap.errors import InputError
from wassermap.runtime.deferred import Frame, pd
from wassermap.spectra.axis import check_size
from wassermap.spectra.labels import respellings
from wassermap.spectra.metadata import numbered, unused_name
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import span, with_scale
from wassermap.wording import count, find_name, listing

FILLING_HINT = " In embed, --fill-gaps gives every gap its column's median."
_LABEL_NAMES = ("label", "labels", "class", "target")


def names_label(name: str) -> bool:
    return name.casefold() in _LABEL_NAMES


@dataclass(frozen=True)
class Preparation:
    """How a file became features, so that another can be treated alike.

    Attributes
    ----------
    reading : those options that describe the data, and not the one file
    features : the names or patterns that were asked for
    recipe : the fitted recipe of spectra
    centre, spread : what standardising took off, and divided by
    categories : the values of each encoded column, whose features come last
    """

    reading: dict[str, Any] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    recipe: Any = None
    centre: np.ndarray | None = None
    spread: np.ndarray | None = None
    categories: dict[str, list[str]] = field(default_factory=dict)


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
    preparation : how the file became these features, which `read_samples(like=...)` repeats
    """

    source: str
    values: Any
    features: tuple[str, ...]
    ids: np.ndarray
    id_name: str = "id"
    has_ids: bool = True
    meta: Frame
    label: str | None = None
    axis: np.ndarray | None = None
    unit: str | None = None
    quantity: str | None = None
    notes: tuple[str, ...] = ()
    preparation: Preparation = field(default_factory=Preparation)

    @classmethod
    def from_spectra(cls, spectra: Spectra, source: str) -> Samples:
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
    def measured_features(self) -> tuple[str, ...]:
        """The features that were numbers in the file, and not encoded text."""
        n_encoded = sum(map(len, self.preparation.categories.values()))
        return self.features[: len(self.features) - n_encoded]

    def with_notes(self, *notes: str) -> Samples:
        """A copy with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def followed_by(self, others: Samples) -> Samples:
        """These samples and then others of the same features. Mere row numbers count on."""
        from wassermap.arrays import stacked  # which loads SciPy

        n = len(self.ids)
        ids = others.ids if others.has_ids else numbered(n + len(others.ids))[n:]
        has_values = self.values.shape[1] > 0
        return replace(
            self,
            values=stacked(self.values, others.values)
            if has_values
            else np.empty((n + len(ids), 0)),
            features=self.features or others.features,
            ids=np.append(self.ids, ids),
            meta=pd.concat([self.meta, others.meta], ignore_index=True),
            notes=others.notes,
        )._labelled(self.label)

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

    def with_label(self, name: str | None) -> Samples:
        """Name the column of classes. Without a name, a column called "label" or the like."""
        columns = list(self.meta.columns)
        if name is None:
            return self._labelled(self.label or next(filter(names_label, columns), None))
        position = find_name(name, [*columns, self.id_name], "column", self.source)
        if position < len(columns):
            return self._labelled(columns[position])
        label = unused_name("label", columns)
        return replace(self, meta=self.meta.assign(**{label: self.ids}), label=label)

    def _labelled(self, label: str | None) -> Samples:
        if label is None or not (usual := respellings(self.meta[label].tolist())):
            return replace(self, label=label)
        meta = self.meta.copy()
        meta[label] = meta[label].replace(usual)
        merged = listing(f"'{rare}' as '{spelling}'" for rare, spelling in usual.items())
        return replace(self, label=label, meta=meta).with_notes(f"In '{label}', read {merged}.")

    def standardized(self) -> Samples:
        """Every feature with mean 0 and standard deviation 1. A constant one becomes 0.

        Sparse rows are only scaled, which gives the same Euclidean distances.
        """
        values = self.values
        if not isinstance(values, np.ndarray):
            from sklearn.preprocessing import StandardScaler

            spread = StandardScaler(with_mean=False).fit(values).scale_
            note = "Gave every feature the same spread. Sparse rows are not centred."
            return self.rescaled(None, spread).with_notes(note)
        centre = values.mean(axis=0, dtype=float)
        gaps = np.subtract(values, centre, dtype=np.result_type(values.dtype, np.float32))
        spread = np.sqrt(np.einsum("ij,ij->j", gaps, gaps, dtype=float) / len(values))
        varies = values.max(axis=0) > values.min(axis=0)
        standard = self.rescaled(np.where(varies, centre, values[0]), np.where(varies, spread, 1))
        return standard.with_notes("Standardised every feature.")

    def rescaled(self, centre: np.ndarray | None, spread: np.ndarray) -> Samples:
        """Every feature less its `centre`, over its `spread`."""
        values = self.values if centre is None else self.dense_values()
        values = values.astype(np.result_type(values.dtype, np.float32))
        if isinstance(values, np.ndarray):
            values -= 0 if centre is None else centre
            values /= spread
        else:
            values.data /= spread[values.indices]
        return replace(
            self, values=values, preparation=replace(self.preparation, centre=centre, spread=spread)
        )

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
        has_role = {self.label, *self.preparation.categories}
        if others := [name for name in self.meta.columns if name not in has_role]:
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
