"""Changing lots without a refit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.options import Dropped
from wassermap.library.contents import Contents, Placed
from wassermap.library.fitting import check_lot_count
from wassermap.library.lots import SCAN_COLUMNS, Lots
from wassermap.library.search.targets import Targets
from wassermap.library.upkeep.differences import changed_cells
from wassermap.library.upkeep.sheets import overlaid
from wassermap.wording import listing


def without_lots(old: Contents, gone: np.ndarray) -> Contents:
    kept = np.delete(np.arange(len(old.lots)), gone)
    lots = old.lots.take(kept)
    return replace(
        old,
        lots=lots,
        placed=Placed(old.placed.points[kept], old.placed.chemistry[kept]),
        n_changed=old.n_changed + len(gone),
        added_outliers=[name for name in old.added_outliers if name in lots.spectra.ids],
    )


def with_lots(old: Contents, new: Lots, may_replace: bool, clear: Sequence[str]) -> Contents:
    replaced = np.flatnonzero(pd.Index(old.lots.spectra.ids).isin(new.spectra.ids))
    if len(replaced) and not may_replace:
        raise InputError(
            f"The library already has {listing(old.lots.spectra.ids[replaced])}. "
            "Give --replace to exchange those lots for the new ones."
        )
    check_lot_count(len(old.lots) + len(new) - len(replaced))
    stored = old.lots.table()
    outdated = [name for name in SCAN_COLUMNS if name in stored]
    table = overlaid(stored, new.table(), [*clear, *outdated])
    added = Targets.new(old, new.with_table(table))
    placed = Placed(
        np.vstack([old.placed.points, added.placed.points]),
        np.vstack([old.placed.chemistry, added.placed.chemistry]),
    )
    both = replace(old, lots=old.lots.joined(new, table), placed=placed, added_outliers=[])
    added_outliers = [name for name in old.added_outliers if name not in new.spectra.ids]
    return replace(
        without_lots(both, replaced) if len(replaced) else both,
        n_changed=old.n_changed + len(new),
        added_outliers=[*added_outliers, *new.spectra.ids[added.are_outside]],
        revised=list(dict.fromkeys([*old.revised, *_revised_lots(old, table)])),
    )


def with_cells(old: Contents, given: pd.DataFrame, clear: Sequence[str]) -> Contents:
    table = overlaid(old.lots.table(), given, clear)
    lots = old.lots.with_table(table)
    measured = lots.chemistry(old.settings.properties)
    revised = _revised_lots(old, table)
    placed = old.placed
    if revised:
        rows = lots.rows_named(revised)
        moved = Placed.of(old.fit, old.preprocessed(lots.spectra[rows]), measured[rows])
        placed = Placed(placed.points.copy(), placed.chemistry.copy())
        placed.points[rows] = moved.points
        placed.chemistry[rows] = moved.chemistry
    revised = list(dict.fromkeys([*old.revised, *revised]))
    return replace(old, lots=lots, placed=placed, revised=revised)


def _revised_lots(old: Contents, table: pd.DataFrame) -> list[str]:
    """The lots for which `table` has other values than those that the fit learned from."""
    settings = old.settings
    learned = list(settings.properties)
    if settings.label and (not learned or settings.covariance == "pooled"):
        learned = list({*learned, settings.label})
    stored = old.lots.table()
    moved = changed_cells(stored, table.loc[stored.index, learned])["id"]
    return list(stored.index[stored.index.isin(moved)])


def without_columns(old: Contents, drop: Dropped) -> Contents:
    """The library as a search shows it to people who are not to see these columns."""
    if not drop:
        return old
    for name in old.settings.properties:
        drop.check_spares(name, "a property of the library")
    table = drop.removed_from(old.lots.table())
    label = old.settings.label if old.settings.label in table else None
    settings = replace(old.settings, label=label)
    return replace(old, lots=old.lots.with_table(table), settings=settings)
