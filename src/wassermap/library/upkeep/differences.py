"""What differs between two versions of a library."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from wassermap.display import card
from wassermap.library.contents import Contents
from wassermap.library.lots import SCAN_COLUMNS, texts
from wassermap.library.upkeep.sheets import differ
from wassermap.wording import count, listing

_MOST_LOTS, _MOST_CELLS = 1000, 20  # to name in one sentence
_CELL_COLUMNS = ["id", "column", "old", "new"]


@dataclass(frozen=True, repr=False)
class Changes:
    """What `add`, `update`, `save` or `undo` did. Printing it gives sentences.

    Attributes
    ----------
    added, removed, rescanned : the IDs of the lots that came, went, or have other scans
    cells : a row for each changed cell of the lots that stayed: `id`, `column`, and its `old`
        and `new` value as text, which is missing where the cell is empty
    new_columns, lost_columns : the columns that came and went
    fit : the description of the space, if the fit is another
    unknown : the IDs of a sheet that are no lots of the library
    kept_out : the columns of a sheet that were passed over, since the build dropped them
    """

    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    rescanned: list[str] = field(default_factory=list)
    cells: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_CELL_COLUMNS))
    new_columns: list[str] = field(default_factory=list)
    lost_columns: list[str] = field(default_factory=list)
    fit: str | None = None
    unknown: list[str] = field(default_factory=list)
    kept_out: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        """The changes in sentences. There are none if nothing changed."""
        lots = {"Added": self.added, "Removed": self.removed, "New scans for": self.rescanned}
        lines = [
            f"{verb} {count(len(ids), 'lot')}: {listing(ids, _MOST_LOTS)}."
            for verb, ids in lots.items()
            if ids
        ]
        columns = {"New": self.new_columns, "Removed": self.lost_columns}
        lines += [
            f"{word} column{'s' * (len(names) > 1)}: {listing(names, _MOST_CELLS)}."
            for word, names in columns.items()
            if names
        ]
        for name, cells in self.cells.fillna("(empty)").groupby("column", sort=False):
            moves = (f"{lot} from {old} to {new}" for lot, _, old, new in cells.to_numpy())
            lines.append(
                f"Changed {name} for {count(len(cells), 'lot')}: {listing(moves, _MOST_CELLS)}."
            )
        if self.fit:
            lines.append(f"The fit is now: {self.fit}.")
        if self.kept_out:
            lines.append(f"Passed over what the build dropped: {listing(self.kept_out)}.")
        if self.unknown:
            lines.append(
                f"Passed over {count(len(self.unknown), 'ID')} that the library does not have: "
                f"{listing(self.unknown, _MOST_LOTS)}. Correct the sheet, or add the scans of "
                "new lots with: wassermap library add"
            )
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.lines()) or "Nothing changed."

    def _repr_html_(self) -> str:
        return card("Changes", repr(self).splitlines())


def changes_between(old: Contents | None, new: Contents) -> Changes:
    if old is None:
        return Changes(added=list(new.lots.spectra.ids))
    before = old.lots.table()
    after = new.lots.table()
    stayed = after.index.intersection(before.index, sort=False)
    old_values = old.lots.spectra.values
    new_values = new.lots.spectra.values
    rows = zip(before.index.get_indexer(stayed), after.index.get_indexer(stayed), strict=True)
    is_rescanned = [not np.array_equal(old_values[i], new_values[j]) for i, j in rows]
    rescanned = list(stayed[is_rescanned])
    cells = changed_cells(before.loc[stayed], after.loc[stayed])
    goes_with_scans = cells["id"].isin(rescanned) & cells["column"].isin(SCAN_COLUMNS)
    is_same_fit = old.fit is new.fit or _fit_in_words(old) == _fit_in_words(new)
    return Changes(
        added=list(after.index.difference(before.index, sort=False)),
        removed=list(before.index.difference(after.index, sort=False)),
        rescanned=rescanned,
        cells=cells[~goes_with_scans].reset_index(drop=True),
        new_columns=[name for name in after if name not in (*before, *SCAN_COLUMNS)],
        lost_columns=[name for name in before if name not in (*after, *SCAN_COLUMNS)],
        fit=None if is_same_fit else f"{new.fit.description}, from {new.fit.n_lots:,} lots",
    )


def changed_cells(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Between two tables of the same lots, in the columns of the second."""
    cells: list[tuple] = []
    for name, new in after.items():
        old = before.get(name, pd.Series(np.nan, after.index))
        rows = differ(old, new)
        moves = zip(after.index[rows], texts(old[rows]), texts(new[rows]), strict=True)
        cells += [(lot, name, old_text, new_text) for lot, old_text, new_text in moves]
    return pd.DataFrame(cells, columns=_CELL_COLUMNS, dtype=object)


def _fit_in_words(library: Contents) -> tuple:
    fit = library.fit
    return fit.description, fit.n_lots, fit.recipe.describe(), f"{fit.scale.max_distance:.9g}"
