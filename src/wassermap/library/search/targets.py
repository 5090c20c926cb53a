"""What is searched for: lots of the library, or new scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wassermap.errors import InputError
from wassermap.library.contents import Contents, Placed
from wassermap.library.lots import Lots
from wassermap.spectra.replicates import fits_pattern, lot_ids
from wassermap.spectra.spectra import Spectra

Wanted = str | Sequence[str] | Spectra


@dataclass(frozen=True)
class Targets:
    """`limit_ratios` are T2 and Q over their limits, and 0 for the library's own lots."""

    lots: Lots
    are_new: bool
    measured: np.ndarray
    placed: Placed
    limit_ratios: np.ndarray

    @classmethod
    def of(cls, library: Contents, wanted: Wanted) -> Targets:
        if isinstance(wanted, Spectra):
            lots = Lots.of(wanted)
            return cls.new(library, lots.with_table(library.settings.admitted(lots.table())))
        rows = library.lots.rows_named(id_list(wanted))
        lots = library.lots.take(rows)
        placed = Placed(library.placed.points[rows], library.placed.chemistry[rows])
        measured = lots.chemistry(library.settings.properties)
        return cls(lots, False, measured, placed, np.zeros((len(rows), 2)))

    @classmethod
    def new(cls, library: Contents, lots: Lots) -> Targets:
        features = library.preprocessed(lots.spectra)
        measured = lots.chemistry(library.settings.properties)
        limit_ratios = library.fit.limits.limit_ratios(features, lots.n_scans)
        return cls(lots, True, measured, Placed.of(library.fit, features, measured), limit_ratios)

    @property
    def are_outside(self) -> np.ndarray:
        return self.limit_ratios.max(axis=1) > 1

    def own_names(self, row: int, pattern: str | None) -> set[str]:
        """The IDs under which the library would hold this target."""
        name = self.lots.spectra.ids[row : row + 1]
        names = {name[0]}
        if self.are_new and pattern is not None and fits_pattern(name, pattern):
            names.add(lot_ids(name, pattern)[0])
        return names


def id_list(names: str | Sequence[str]) -> list[str]:
    listed = [names] if np.ndim(names) == 0 else list(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise InputError(f"Give the IDs of lots as text, such as 'L001', not {names!r:.60}.")
    return [str(name) for name in listed]
