"""Joining a sheet of metadata to samples by their IDs."""

import itertools
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wassermap.errors import InputError
from wassermap.runtime.deferred import pd
from wassermap.spectra.headings import names_id, names_lot
from wassermap.wording import count, find_name, listing

SCAN_MARKS = "_- ./"  # what may stand between the ID of a lot and the number of its scan


@dataclass(frozen=True)
class Unmatched:
    """The IDs that a join found on one side only."""

    samples: tuple[str, ...] = ()
    sheet: tuple[str, ...] = ()

    def notes(self) -> list[str]:
        sides = {"not in the sheet": self.samples, "only in the sheet": self.sheet}
        return [
            f"{count(len(ids), 'ID')} {where}: {listing(ids, 30)}."
            for where, ids in sides.items()
            if ids
        ]


def text_ids(ids: Iterable[Any]) -> np.ndarray:
    """IDs as text. The float 12.0 that a spreadsheet or MATLAB makes of 12 is "12"."""
    return np.array([i.strip() if type(i) is str else _id_text(i) for i in ids], dtype=object)


def _id_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def numbered(n: int) -> np.ndarray:
    return np.fromiter(map(str, range(1, n + 1)), object, n)


def split_ids(frame: pd.DataFrame, id_column: str | None) -> tuple[np.ndarray | None, pd.DataFrame]:
    """The IDs of a DataFrame, from a column or from its index, and its other columns."""
    names = [str(name) for name in frame.columns]
    if id_column is not None:
        position = find_name(id_column, names, "column", "The DataFrame")
    elif frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        return text_ids(frame.index), frame
    elif named := [j for j, name in enumerate(names) if names_id(name)]:
        position = named[0]
    else:
        return None, frame
    return text_ids(frame.iloc[:, position]), frame.drop(columns=frame.columns[position])


def unused_name(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name} ({k})" for k in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def frame_of(columns: Iterable[tuple[str, Any]], index: Any = None) -> pd.DataFrame:
    """A table of named columns. One that is named like an earlier one becomes "name (2)"."""
    named: dict[str, Any] = {}
    for name, column in columns:
        named[unused_name(name, named)] = column
    return pd.DataFrame(named, index)


def rows_of(ids: np.ndarray, keys: list[str]) -> list[int]:
    """Each ID's row among the keys, or -1. Case is ignored where that confuses no two IDs."""
    exact = {key: row for row, key in enumerate(keys)}
    if exact.keys() >= set(ids):
        return [exact[i] for i in ids]
    spellings = Counter(key.casefold() for key in keys)
    own_spellings = Counter(i.casefold() for i in set(ids))
    folded = {
        key.casefold(): row
        for key, row in exact.items()
        if spellings[key.casefold()] == own_spellings[key.casefold()] == 1
    }
    return [exact.get(i, folded.get(i.casefold(), -1)) for i in ids]


def _matching_advice(ids: np.ndarray, keys: list[str]) -> str:
    for mark in SCAN_MARKS:
        if max(rows_of(text_ids(name.rpartition(mark)[0] for name in ids), keys)) >= 0:
            return f'They look like repeated scans: add --replicates "{{id}}{mark}*".'
    return (
        "Name the sheet's ID column with --meta-id, or, if the file names hold more than "
        "the ID, give a pattern with --replicates."
    )


def keyed_rows(
    sheet: pd.DataFrame, id_column: str | None = None
) -> tuple[np.ndarray, pd.DataFrame]:
    """A sheet's IDs, each once, and its other columns."""
    keys, columns = split_ids(sheet, id_column)
    if keys is None:
        raise InputError("The sheet has no ID column. Name it 'id', or pass id_column.")
    columns = columns.reset_index(drop=True)
    if len(set(keys)) < len(keys):
        distinct = ~pd.concat([pd.Series(keys), columns], axis=1, ignore_index=True).duplicated()
        keys = keys[distinct.to_numpy()]
        columns = columns[distinct].reset_index(drop=True)
    if repeated := [key for key, times in Counter(keys).items() if times > 1]:
        raise InputError(
            f"The sheet has different rows for the same ID: {listing(repeated)}. "
            "Keep one row for each."
        )
    return keys, columns


def _check_same_lots(ids: np.ndarray, own: pd.Series, joined: pd.Series) -> None:
    """Both tables have row numbers named ID, and list the same lots in another order."""
    pairs = zip(own[joined.notna()], joined.dropna(), strict=True)
    is_shuffled = any(first != second for first, second in pairs) and own.isin(joined).mean() > 0.5
    if is_shuffled and own.is_unique and np.array_equal(ids, numbered(len(ids))):
        raise InputError(
            f"The IDs only count the rows, and the sheet has another '{own.name}' in those rows. "
            f"Join by that column: --id '{own.name}' --meta-id '{own.name}'."
        )


def join_metadata(
    ids: np.ndarray, meta: pd.DataFrame, sheet: pd.DataFrame, id_column: str | None = None
) -> tuple[pd.DataFrame, Unmatched]:
    """`meta` with the sheet's columns added. No sample is dropped and no value replaced."""
    keys, columns = keyed_rows(sheet, id_column)
    rows = rows_of(ids, list(keys))
    if max(rows) < 0:
        raise InputError(
            f"No ID of the samples ({listing(ids, 3)}) is in the sheet ({listing(keys, 3)}). "
            + _matching_advice(ids, list(keys))
        )
    joined = meta.copy()
    for name, column in columns.reindex(rows).reset_index(drop=True).items():
        if name not in joined or not joined[name].equals(column):
            if name in joined and names_lot(str(name)):
                _check_same_lots(ids, joined[name], column)
            joined[unused_name(str(name), joined.columns)] = column
    without_row = dict.fromkeys(i for i, row in zip(ids, rows, strict=True) if row < 0)
    unused = np.setdiff1d(np.arange(len(keys)), rows)
    return joined, Unmatched(tuple(without_row), tuple(keys[unused]))
