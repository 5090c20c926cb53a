"""The Spectra type."""

from collections.abc import Iterable, Iterator, Sized
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from wassermap.display import card
from wassermap.errors import InputError
from wassermap.runtime.deferred import Frame, pd
from wassermap.spectra import replicates
from wassermap.spectra.axis import covered, interpolate, same_axis
from wassermap.spectra.headings import MIN_POINTS, find_axis, float_or_nan, names_axis
from wassermap.spectra.metadata import (
    Unmatched,
    join_metadata,
    numbered,
    split_ids,
    text_ids,
    unused_name,
)
from wassermap.spectra.units import convert_axis, span, stated_unit, unit_in, usual_quantity
from wassermap.wording import count, find_name, listing


@dataclass(frozen=True)
class _Texts:
    """Metadata that becomes a DataFrame only when it is asked for."""

    columns: dict[str, list[str]]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def copy(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Spectra:
    """Spectra on one ascending axis. Immutable: every method returns new Spectra.

    Attributes
    ----------
    values : (n, p) array of finite numbers
    axis : (p,) ascending array
    unit : "nm", "um", "cm-1", "Raman cm-1", a file's own word, or None if unknown
    quantity : "absorbance", "percent transmittance" and so on, or None if unknown
    ids : (n,) array of text. Scans of one lot share an ID
    meta : DataFrame with one row for each spectrum
    spread : after `average`, the (n, p) standard deviation of each lot's scans
    unmatched : after `join`, the IDs found on one side only
    notes : what was found and done on the way here, in sentences
    """

    values: np.ndarray
    axis: np.ndarray
    unit: str | None
    quantity: str | None
    ids: np.ndarray
    spread: np.ndarray | None
    unmatched: Unmatched
    notes: tuple[str, ...]
    _meta: Frame | _Texts | None
    _fewest_points: ClassVar[int] = MIN_POINTS

    def __init__(
        self,
        values: ArrayLike,
        axis: ArrayLike,
        *,
        unit: str | None = None,
        quantity: str | None = None,
        ids: Iterable[Any] | None = None,
        meta: Any = None,
        spread: ArrayLike | None = None,
        unmatched: Unmatched | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        values = np.atleast_2d(_own(values, "values"))
        axis = _own(axis, "axis")
        ids = numbered(len(values)) if ids is None else text_ids(ids)
        if not isinstance(meta, _Texts | None):
            meta = pd.DataFrame(meta).reset_index(drop=True)
        spread = None if spread is None else _own(spread, "spread").reshape(values.shape)
        _check_shapes(values, axis, ids, meta)
        if len(axis) < self._fewest_points:
            raise InputError(f"A spectrum needs at least {MIN_POINTS} points, not {len(axis)}.")
        if not np.isfinite(axis).all():
            raise InputError("The axis has a missing or infinite point.")
        if not (np.diff(axis) > 0).all():
            order = np.argsort(axis)
            values = values.take(order, axis=1)
            axis = axis[order]
            spread = None if spread is None else spread.take(order, axis=1)
        _check_values(values, axis, ids)
        self.__setstate__(
            {
                "values": values,
                "axis": axis,
                "unit": unit and (unit_in(unit) or unit),
                "quantity": quantity and usual_quantity(quantity),
                "ids": ids,
                "spread": spread,
                "unmatched": unmatched or Unmatched(),
                "notes": tuple(notes),
                "_meta": meta,
            }
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        id_column: str | None = None,
        unit: str | None = None,
        quantity: str | None = None,
    ) -> Spectra:
        """One spectrum a row. Columns named by numbers are the axis; the rest is metadata."""
        if names_axis(str(frame.index.name)):
            unit = unit or unit_in(str(frame.index.name))
            frame = frame.T
        ids, frame = split_ids(frame, id_column)
        run = find_axis([str(name) for name in frame.columns], float_or_nan, "The DataFrame")
        if run is None:
            raise InputError(
                "The DataFrame has no columns named by wavelength or wavenumber. "
                "Rename them, or call Spectra(values, axis)."
            )
        block = frame.iloc[:, run.columns]
        if not all(map(pd.api.types.is_numeric_dtype, set(block.dtypes))):
            block = block.apply(pd.to_numeric, errors="coerce")
        return cls(
            block.to_numpy(dtype=float, na_value=np.nan),
            run.points,
            unit=stated_unit(unit) or run.unit,
            quantity=quantity,
            ids=ids,
            meta=frame.drop(columns=block.columns),
        )

    def to_frame(self) -> pd.DataFrame:
        """One row a spectrum: the ID, the metadata, then a column for each point."""
        meta = self.meta
        meta.insert(0, "id", self.ids, allow_duplicates=True)
        return pd.concat([meta, pd.DataFrame(self.values, columns=self.axis)], axis=1)

    @property
    def meta(self) -> pd.DataFrame:
        return pd.DataFrame(index=range(len(self))) if self._meta is None else self._meta.copy()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Spectra]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Spectra: {self.describe()}>"

    def _repr_html_(self) -> str:
        table = self.meta
        table.insert(0, unused_name("id", table.columns), self.ids)
        return card(f"Spectra: {self.describe()}", self.notes, table)

    def describe(self) -> str:
        """The size, the axis and the quantity, in words."""
        size = f"{count(len(self), 'spectrum', 'spectra')}, {len(self.axis):,} points"
        quantity = f", {self.quantity}" if self.quantity else ""
        return f"{size}, {span(self.axis, self.unit)}{quantity}"

    def __getitem__(self, key: Any) -> Spectra:
        """Select spectra by position, slice, mask, ID or list of IDs."""
        if isinstance(key, tuple):  # scikit-learn's splitters index with [rows, ...]
            if key[1:] not in ((...,), (slice(None),)):
                raise InputError("Index Spectra by rows only. Bands selects a part of the axis.")
            key = key[0]
        if not isinstance(key, slice):
            key = np.atleast_1d(key)
            if key.dtype.kind in "OUT" and all(isinstance(k, str) for k in key):
                key = np.concatenate([self._rows_named(name) for name in key])
            elif key.dtype.kind == "O":
                key = np.array(key.tolist())
        rows = np.arange(len(self))[key]
        return self.replace(
            values=frozen(self.values[rows]),
            ids=self.ids[rows],
            meta=None if self._meta is None else self.meta.iloc[rows],
            spread=None if self.spread is None else self.spread[rows],
        )

    def _rows_named(self, name: str) -> np.ndarray:
        if len(rows := np.flatnonzero(self.ids == name)):
            return rows
        known = list(pd.unique(self.ids))
        return np.flatnonzero(self.ids == known[find_name(name, known, "ID", "Spectra")])

    def replace(self, **changes: Any) -> Spectra:
        """A copy with other attributes. New values lose the spread of the old ones."""
        state = {name.lstrip("_"): value for name, value in vars(self).items()}
        if "values" in changes:
            state["spread"] = None
        return type(self)(**(state | changes))

    def with_notes(self, *notes: str) -> Spectra:
        """A copy with more notes."""
        noted = copy(self)
        vars(noted)["notes"] = (*self.notes, *notes)
        return noted

    def in_unit(self, unit: str | None) -> Spectra:
        """The same values over an axis in nm, um or cm-1."""
        unit = unit and (unit_in(unit) or unit)
        if unit == self.unit:
            return self
        return self.replace(axis=convert_axis(self.axis, self.unit, unit), unit=unit)

    def at(self, axis: ArrayLike, unit: str | None = None) -> Spectra:
        """The spectra resampled at the given points, which the present axis must cover."""
        points = np.sort(_own(axis, "axis"))
        own = self.in_unit(unit) if unit and self.unit else self
        if np.array_equal(own.axis, points):
            return own
        if same_axis(own.axis, points):
            return own.replace(axis=points)
        if not covered(own.axis, points).all():
            raise InputError(
                f"The spectra ({span(self.axis, self.unit)}) do not cover all of "
                f"{span(points, unit or self.unit)}, and are never extrapolated."
            )
        return own.replace(values=frozen(interpolate(own.values, own.axis, points)), axis=points)

    def join(self, sheet: pd.DataFrame, *, id_column: str | None = None) -> Spectra:
        """Add a sheet's columns to the metadata, by ID. See `unmatched` for what did not match."""
        meta, unmatched = join_metadata(self.ids, self.meta, sheet, id_column)
        return self.replace(meta=meta, unmatched=unmatched).with_notes(*unmatched.notes())

    def group(self, pattern: str) -> Spectra:
        """Give the scans of a lot one ID: with `{id}_*`, L001_1 and L001_2 become L001."""
        meta = self.meta
        if "file" not in meta:
            meta[unused_name("scan", meta.columns)] = self.ids
        return self.replace(ids=replicates.lot_ids(self.ids, pattern), meta=meta)

    def disagreement(self) -> np.ndarray:
        """How far each scan is from those with its ID, in multiples of the usual distance."""
        return replicates.disagreement(self.values, self.ids)

    def average(self, *, drop_flagged: bool = False) -> Spectra:
        """One spectrum for each ID, with `spread`, and "scans" and "flagged scans" in `meta`.

        A scan is flagged when its `disagreement` is above 5. With `drop_flagged` it is left
        out of the mean, unless all scans of its lot are flagged.
        """
        groups = replicates.groups_of(self.ids)
        flagged = self.disagreement() > replicates.DISAGREEMENT_LIMIT
        used = [
            rows[~flagged[rows]] if drop_flagged and not flagged[rows].all() else rows
            for rows in groups
        ]
        mean, spread = replicates.mean_and_spread(self.values, used)
        meta, differing = replicates.merge_metadata(self.meta, self.ids)
        meta[unused_name("scans", meta.columns)] = [len(rows) for rows in used]
        codes, lots = pd.factorize(self.ids)
        n_flagged = np.bincount(codes[flagged], minlength=len(lots))
        meta[unused_name("flagged scans", meta.columns)] = n_flagged
        notes = [f"Averaged {count(sum(map(len, used)), 'scan')} into {count(len(mean), 'lot')}."]
        if flagged.any():
            scans = listing(self._scan_names(groups, flagged), 30)
            notes.append(f"These scans disagree with the others of their lot: {scans}.")
        if differing := [name for name in differing if name not in ("file", "scan", "title")]:
            notes.append(f"Scans of one lot differ in: {listing(differing)}.")
        return self.replace(
            values=frozen(mean),
            ids=lots,
            meta=meta,
            spread=frozen(spread),
            notes=(*self.notes, *notes),
        )

    def _scan_names(self, groups: list[np.ndarray], chosen: np.ndarray) -> Iterator[str]:
        meta = self.meta
        origins = meta.get("file", meta.get("scan"))
        for rows in groups:
            for position in np.flatnonzero(chosen[rows]):
                row = rows[position]
                origin = f" ({origins[row]})" if origins is not None else ""
                yield f"scan {position + 1} of {self.ids[row]}{origin}"


def frozen(fresh: np.ndarray) -> np.ndarray:
    """Give up a new array, so that Spectra can take it without a copy."""
    fresh.flags.writeable = False
    return fresh


def _own(numbers: ArrayLike, name: str) -> np.ndarray:
    """A float array that nobody else can change; one that is frozen already is shared."""
    if isinstance(numbers, np.ndarray) and numbers.dtype == float:
        owner = numbers if numbers.base is None else numbers.base
        if isinstance(owner, np.ndarray) and not owner.flags.writeable:
            return numbers
    try:
        if np.iscomplexobj(numbers):
            raise TypeError("they are complex")
        return np.array(numbers, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} of spectra must be real numbers: {error}.") from None


def _check_shapes(
    values: np.ndarray, axis: np.ndarray, ids: np.ndarray, meta: Sized | None
) -> None:
    if values.ndim != 2 or axis.shape != values.shape[1:]:
        raise InputError(
            f"Values of shape {values.shape} do not fit an axis of shape {axis.shape}. "
            "Give one row for each spectrum and one column for each point."
        )
    if len(values) == 0:
        raise InputError("There are no spectra.")
    for name, rows in (("IDs", ids), ("rows of metadata", meta)):
        if rows is not None and len(rows) != len(values):
            raise InputError(f"There are {len(values)} spectra but {len(rows)} {name}.")


def _check_values(values: np.ndarray, axis: np.ndarray, ids: np.ndarray) -> None:
    if len(repeated := axis[1:][np.diff(axis) == 0]):
        raise InputError(f"The point {repeated[0]:g} is repeated on the axis.")
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"The spectrum '{ids[row]}' has no finite value at {axis[column]:g}.")


def with_texts(spectra: Spectra, columns: dict[str, list[str]]) -> Spectra:
    """The spectra with more columns of metadata, whose names give way to those it has."""
    if spectra._meta is None:
        return spectra.replace(meta=_Texts(columns))
    meta = spectra.meta
    for name, cells in columns.items():
        meta[unused_name(name, meta.columns)] = cells
    return spectra.replace(meta=meta)


def meta_columns(spectra: Spectra) -> list[tuple[Any, Any]]:
    """Each column's name, and its cells as a list of texts or as a Series."""
    meta = spectra._meta
    return list(
        meta.columns.items() if isinstance(meta, _Texts) else () if meta is None else meta.items()
    )
