"""What a user can say about a file that the reader would otherwise work out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from os import PathLike

from wassermap.errors import InputError
from wassermap.io.cells.dates import ORDERS
from wassermap.runtime.deferred import pd
from wassermap.spectra.units import stated_quantity, stated_unit
from wassermap.wording import select_names

StrPath = str | PathLike[str]
# In order of preference: a comma may be a decimal mark, and a space may be part of a name.
SEPARATORS = ("\t", ";", "|", ",", " ")


def as_names(names: Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def named_in_full(names: Sequence[str]) -> set[str]:
    """The names in entries that may list several, without regard to case."""
    return {part.strip().casefold() for entry in names for part in (entry, *entry.split(","))}


class Dropped(tuple[str, ...]):
    """The names and patterns of --drop. A file may lack them, so `seen` has those of all files."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.seen: dict[str, None] = {}

    @classmethod
    def of(cls, names: Sequence[str] | None) -> Dropped:
        return names if isinstance(names, Dropped) else cls(as_names(names))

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


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read_spectra`, `read_samples` and `read_metadata`.

    Attributes
    ----------
    id_column : the column, or the array, that holds the IDs
    drop : columns to leave out altogether, of the file and of `meta`; * matches anything
    layout : "rows" or "columns", where each sample or spectrum lies
    header : whether the table has a row of column names
    sheet : the sheet of a workbook
    array : the matrix of an npz, MATLAB or h5ad file, such as "X_pca"
    block : the block of an OPUS file, such as "absorbance"
    encoding, separator, decimal : of a text file
    dates : "dmy", "mdy" or "ymd", the order in dates such as 01/02/2030 where none proves it
    unit, quantity : of spectra whose files do not state them
    exclude : patterns such as "notes*" for the files of a folder that are not spectra
    meta, meta_sheet, meta_id : a file of metadata to join by ID, its sheet and its ID column
    replicates : a pattern such as "{id}_*" that gives the scans of a lot one ID
    average : average the scans that share an ID
    drop_flagged : leave scans that disagree with their siblings out of that average
    fill_gaps : in `read_samples`, give an empty cell its column's median
    encode : in `read_samples`, text columns to map too, with a feature of 0 or 1 for each value
    """

    id_column: str | None = None
    drop: Sequence[str] = ()
    layout: str | None = None
    header: bool | None = None
    sheet: str | None = None
    array: str | None = None
    block: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    unit: str | None = None
    quantity: str | None = None
    exclude: Sequence[str] = ()
    meta: StrPath | None = None
    meta_sheet: str | None = None
    meta_id: str | None = None
    replicates: str | None = None
    average: bool = False
    drop_flagged: bool = False
    fill_gaps: bool = False
    encode: Sequence[str] = ()

    @property
    def dropped(self) -> Dropped:
        return Dropped.of(self.drop)

    def __post_init__(self) -> None:
        spelled = {"tab": "\t", "\\t": "\t", "space": " "}
        vars(self).update(
            unit=stated_unit(self.unit),
            quantity=stated_quantity(self.quantity),
            separator=spelled.get(self.separator or "", self.separator),
            drop=Dropped.of(self.drop),
            exclude=as_names(self.exclude),
            encode=as_names(self.encode),
        )
        self.dropped.check_spares(self.id_column, "the column of IDs")
        choices = {"layout": ("rows", "columns"), "decimal": (".", ","), "separator": SEPARATORS}
        choices["dates"] = ORDERS
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise InputError(
                    f"--{name} must be {' or '.join(map(repr, allowed))}, "
                    f"not {getattr(self, name)!r}."
                )
