"""Adding and removing lots without a refit, and knowing when one is due."""

from dataclasses import replace

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.library.fitting import Placed, check_lot_count
from wassermap.library.lots import Lots
from wassermap.library.storage import Contents
from wassermap.library.targets import Targets
from wassermap.spectra.wording import count, listing

_STALE_SHARE = 0.2


def without_lots(old: Contents, gone: np.ndarray) -> Contents:
    kept = np.delete(np.arange(len(old.lots)), gone)
    lots = old.lots.take(kept)
    return replace(
        old,
        lots=lots,
        placed=Placed(old.placed.points[kept], old.placed.chemistry[kept]),
        n_changed=old.n_changed + len(gone),
        strangers=[name for name in old.strangers if name in lots.spectra.ids],
    )


def with_lots(old: Contents, new: Lots, may_replace: bool) -> Contents:
    ousted = np.flatnonzero(pd.Index(old.lots.spectra.ids).isin(new.spectra.ids))
    if len(ousted) and not may_replace:
        raise InputError(
            f"The library already has {listing(old.lots.spectra.ids[ousted])}. "
            "Give --replace to exchange those lots for the new ones."
        )
    check_lot_count(len(old.lots) + len(new) - len(ousted))
    if len(ousted):
        new = new.with_columns_of(old.lots)
    added = Targets.new(old, new)
    placed = Placed(
        np.vstack([old.placed.points, added.placed.points]),
        np.vstack([old.placed.chemistry, added.placed.chemistry]),
    )
    both = replace(old, lots=old.lots.joined(new), placed=placed, strangers=[])
    strangers = [name for name in old.strangers if name not in new.spectra.ids]
    return replace(
        without_lots(both, ousted) if len(ousted) else both,
        n_changed=old.n_changed + len(new),
        strangers=[*strangers, *new.spectra.ids[added.are_outside]],
    )


def refit_advice(library: Contents) -> str | None:
    if library.strangers:
        return (
            "A refit is due: these added lots are unlike the fitted ones: "
            f"{listing(library.strangers)}. Check their scans first, and remove any that are "
            "faulty or from another instrument."
        )
    if library.n_changed >= _STALE_SHARE * library.fit.n_lots:
        return (
            f"A refit is due: {count(library.n_changed, 'lot')} came or went since the fit to "
            f"{library.fit.n_lots:,}."
        )
    return None
