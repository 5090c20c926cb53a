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

    @classmethod
    def of(cls, names: Sequence[str] | None) -> "Dropped":
        if isinstance(names, Dropped):
            return names
        return cls([names] if isinstance(names, str) else names or ())

    def among(self, names: Iterable[object]) -> set[str]:
        """Those of one file's names that are to go. A whole name, such as 950,5, is no list."""
        folded = {str(name): str(name).strip().casefold() for name in names} if self else {}
        self.seen |= dict.fromkeys(folded)
        whole = set(folded.values())
        entries = (entry.strip().casefold() for entry in self)
        parts = {p.strip() for e in entries for p in ([e] if e in whole else e.split(","))}
        patterns = parts - whole
        return {
            name
            for name, key in folded.items()
            if key in parts or any(fnmatchcase(key, pattern) for pattern in patterns)
        }

    def removed_from(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.loc[:, ~table.columns.map(str).isin(self.among(table.columns))]

    def check_spares(self, name: str | None, role: str) -> None:
        if name is not None and Dropped(self).among([name]):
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
