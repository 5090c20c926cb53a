"""The columns that --drop names, in all the files that one call reads."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase

import pandas as pd

from wassermap.errors import InputError
from wassermap.spectra.wording import select_names


class Dropped(tuple[str, ...]):
    """Names and patterns. Any one file may lack them, so `seen` gathers the names of all files."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.seen: dict[str, None] = {}
        parts = (part for entry in self for part in (entry, *entry.split(",")))
        self._patterns = {part.strip().casefold() for part in parts}

    @classmethod
    def of(cls, names: Sequence[str] | None) -> "Dropped":
        if isinstance(names, Dropped):
            return names
        return cls([names] if isinstance(names, str) else names or ())

    def covers(self, name: object) -> bool:
        if not self:
            return False
        self.seen[str(name)] = None
        folded = str(name).strip().casefold()
        return folded in self._patterns or any(fnmatchcase(folded, p) for p in self._patterns)

    def removed_from(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.loc[:, [not self.covers(name) for name in table.columns]]

    def check_spares(self, name: str | None, role: str) -> None:
        if name is not None and Dropped(self).covers(name):
            raise InputError(
                f"'{name}' cannot be dropped, since it is {role} and so shows in the results. "
                "Take it out of --drop, or do without it."
            )


@contextmanager
def dropping(names: Sequence[str] | None, source: object) -> Iterator[Dropped]:
    """At the end of the outermost such block, a name that no file had is an error.

    A misspelt name must not let its column through.
    """
    drop = Dropped.of(names)
    yield drop
    if drop is not names:
        seen = {name.casefold(): name for name in drop.seen}
        select_names(drop, list(seen.values()), "column", str(source))
