"""Lots: one mean spectrum each, with what is kept of their single scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.evaluate.cross_validation import linked_groups
from wassermap.io.cells.column_types import amounts_in
from wassermap.io.cells.numbers import is_missing
from wassermap.parameters import check_kind
from wassermap.spectra.labels import respellings
from wassermap.spectra.replicates import groups_of
from wassermap.spectra.spectra import Spectra
from wassermap.wording import as_text, find_name

SCAN_COLUMNS = ("file", "scan", "scans", "flagged scans")  # added by reading and averaging
_REPEATED_LOTS, _REPEATS = 200, 4  # enough to measure the noise between scans


@dataclass(frozen=True)
class Lots:
    """
    Attributes
    ----------
    spectra : each lot's mean spectrum, ID and metadata
    n_scans : how many scans each mean rests on
    hashes, hash_lots : a hash of every scan and mean, and the row of its lot
    repeats, repeat_lots : single scans of some lots that have several, and their lots' rows
    """

    spectra: Spectra
    n_scans: np.ndarray
    hashes: np.ndarray
    hash_lots: np.ndarray
    repeats: np.ndarray
    repeat_lots: np.ndarray

    @classmethod
    def of(cls, scans: Spectra, *, drop_flagged: bool = False) -> Lots:
        """Average the scans that share an ID."""
        check_kind(scans, Spectra, "read_spectra")
        groups = groups_of(scans.ids)
        means = scans if len(groups) == len(scans) else scans.average(drop_flagged=drop_flagged)
        n_scans = np.array([len(rows) for rows in groups])
        if means is scans and scans.spread is not None and "scans" in scans.meta:
            n_scans = pd.to_numeric(scans.meta["scans"], errors="coerce").fillna(1).to_numpy(int)
        repeated = [rows for rows in groups if len(rows) > 1]
        kept = [repeated[k][:_REPEATS] for k in subsample(len(repeated), _REPEATED_LOTS)]
        repeat_rows = np.concatenate([np.empty(0, int), *kept])
        lot_of_scan = pd.factorize(scans.ids)[0]
        hashes = _hashes(scans.values)
        return cls(
            means.replace(meta=plain(means.meta), spread=None),
            n_scans,
            np.concatenate([hashes, hashes if means is scans else _hashes(means.values)]),
            np.concatenate([lot_of_scan, np.arange(len(means))]),
            scans.values[repeat_rows],
            lot_of_scan[repeat_rows],
        )

    def __len__(self) -> int:
        return len(self.spectra)

    def rows_named(self, names: Sequence[str]) -> np.ndarray:
        known = list(self.spectra.ids)
        exact = {name: row for row, name in enumerate(known)}
        rows = [
            exact[n] if n in exact else find_name(n, known, "lot", "The library") for n in names
        ]
        return np.array(list(dict.fromkeys(rows)), dtype=int)

    def take(self, rows: np.ndarray) -> Lots:
        new_row = np.full(len(self), -1)
        new_row[rows] = np.arange(len(rows))
        hash_lots = new_row[self.hash_lots]
        repeat_lots = new_row[self.repeat_lots]
        return Lots(
            self.spectra[rows],
            self.n_scans[rows],
            self.hashes[hash_lots >= 0],
            hash_lots[hash_lots >= 0],
            self.repeats[repeat_lots >= 0],
            repeat_lots[repeat_lots >= 0],
        )

    def joined(self, new: Lots, table: pd.DataFrame) -> Lots:
        """These lots and then the new ones, on this axis and with the metadata of `table`."""
        own = self.spectra
        if len({own.quantity, new.spectra.quantity} - {None}) > 1:
            raise InputError(
                f"The library holds {own.quantity}, but the new spectra are "
                f"{new.spectra.quantity}. Export them as {own.quantity}."
            )
        added = new.spectra.at(own.axis, own.unit)
        repeats = new.repeated_scans()
        ids = np.concatenate([own.ids, added.ids])
        values = np.vstack([own.values, added.values])
        spectra = own.replace(values=values, ids=ids, meta=table.loc[ids], notes=new.spectra.notes)
        more_repeats = [] if repeats is None else [repeats.at(own.axis, own.unit).values]
        return Lots(
            spectra,
            np.concatenate([self.n_scans, new.n_scans]),
            np.concatenate([self.hashes, new.hashes]),
            np.concatenate([self.hash_lots, new.hash_lots + len(self)]),
            np.vstack([self.repeats, *more_repeats]),
            np.concatenate([self.repeat_lots, new.repeat_lots + len(self)]),
        )

    def table(self) -> pd.DataFrame:
        """The metadata, indexed by the IDs."""
        return self.spectra.meta.set_axis(self.spectra.ids)

    def with_table(self, table: pd.DataFrame) -> Lots:
        return replace(self, spectra=self.spectra.replace(meta=table.loc[self.spectra.ids]))

    def repeated_scans(self) -> Spectra | None:
        if not len(self.repeats):
            return None
        ids = self.spectra.ids[self.repeat_lots]
        return self.spectra.replace(values=self.repeats, ids=ids, meta=None)

    def sharing_a_scan(self, other: Lots, row: int) -> np.ndarray:
        """The rows of the lots that hold a scan of the other's lot."""
        own = other.hashes[other.hash_lots == row]
        return self.hash_lots[np.isin(self.hashes, own, kind="sort")]  # NumPy 2.0 would overflow

    def groups(self) -> np.ndarray:
        """A number for each lot. Lots that are one scan under two IDs share it."""
        _, first, same = np.unique(self.hashes, return_index=True, return_inverse=True)
        return linked_groups(len(self), self.hash_lots, self.hash_lots[first][same])

    def chemistry(self, properties: Sequence[str]) -> np.ndarray:
        """A column for each property, with NaN where it was not measured."""
        meta = self.spectra.meta
        values = np.full((len(self), len(properties)), np.nan)
        folded = {name.casefold(): name for name in meta if name not in properties}
        for j, name in enumerate(properties):
            column = meta.get(name if name in meta else folded.get(name.casefold()))
            if column is None:
                continue
            cells = column.to_numpy()
            if column.dtype.kind not in "iuf":
                cells = np.array([None if is_missing(c or "") else c for c in texts(column)])
            values[:, j] = amounts(column)
            if len(wrong := np.flatnonzero(pd.notna(cells) & ~np.isfinite(values[:, j]))):
                raise InputError(
                    f"The {name} of lot {self.spectra.ids[wrong[0]]} is '{column[wrong[0]]}', "
                    "which is not a number. Correct it, or leave the cell empty."
                )
        return values

    def descriptions(self, properties: Sequence[str]) -> pd.DataFrame:
        """The metadata that say something about a lot, other than its chemistry."""
        others = [*properties, *SCAN_COLUMNS, "title"]
        return self.spectra.meta.drop(columns=others, errors="ignore")

    def classes(self, label: str | None) -> np.ndarray | None:
        """Each lot's class as text, or None where it has none."""
        if label is None:
            return None
        names = texts(self.spectra.meta[label])
        usual = respellings(names)
        return np.array([usual.get(name, name) for name in names], object)


def subsample(n: int, most: int) -> np.ndarray:
    """All of n rows, or `most` of them drawn at random, in order."""
    return np.sort(np.random.default_rng(0).permutation(n)[:most])


def texts(column: pd.Series) -> np.ndarray:
    """Each cell as text, or None where it is empty."""
    cells = ("" if pd.isna(value) else as_text(value).strip() for value in column.tolist())
    return np.array([cell or None for cell in cells], dtype=object)


def amounts(column: pd.Series) -> np.ndarray:
    """Each cell as a number, or NaN where it holds none."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float)
    cells = texts(column)
    try:
        known = amounts_in(dict.fromkeys(filter(None, cells)))
    except InputError as error:
        raise InputError(f"In the column '{column.name}', {error}") from None
    return np.array([known.get(cell, np.nan) for cell in cells])


def plain(meta: pd.DataFrame) -> pd.DataFrame:
    """Numbers and text only, as a library's file holds them."""
    columns = {}
    for name, column in meta.infer_objects().items():
        if str(name) in columns:
            raise InputError(f"Two columns of the metadata are named '{name}'. Rename one.")
        if column.dtype.kind in "iu" and column.notna().all():
            columns[str(name)] = column.astype(np.int64)
        elif column.dtype.kind in "iuf" or column.isna().all():
            columns[str(name)] = pd.to_numeric(column).astype(float)
        else:
            columns[str(name)] = pd.Series(texts(column), meta.index, object)
    return pd.DataFrame(columns, index=meta.index)


def _hashes(values: np.ndarray) -> np.ndarray:
    # Single precision, so that a scan is still known after a trip through a text file.
    digests = (blake2b(row.astype("<f4").tobytes(), digest_size=8).digest() for row in values)
    return np.frombuffer(b"".join(digests), "<u8")
