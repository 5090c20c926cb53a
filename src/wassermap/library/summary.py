"""A library in sentences: what it holds, and whether a refit is due."""

import numpy as np
import pandas as pd

from wassermap.library.contents import Contents
from wassermap.spectra.units import span
from wassermap.wording import count, listing

_STALE_SHARE = 0.2


def summary(library: Contents) -> list[str]:
    lots = library.lots
    settings = library.settings
    fit = library.fit
    spectra = lots.spectra
    lines = [
        f"{count(len(lots), 'lot')} from {count(int(lots.n_scans.sum()), 'scan')}, "
        f"{len(spectra.axis):,} points, {span(spectra.axis, spectra.unit)}."
    ]
    if settings.properties:
        measured = np.isfinite(lots.chemistry(settings.properties)).sum(axis=0)
        counts = zip(settings.properties, measured, strict=True)
        lines.append(f"Chemistry: {listing((f'{name} ({n:,} lots)' for name, n in counts), 20)}.")
    else:
        numeric = lots.descriptions([settings.label or ""]).select_dtypes("number").columns
        hint = f" These columns could be named in --properties: {listing(numeric, 20)}."
        lines.append("Chemistry: none." + hint * (len(numeric) > 0))
    if (classes := lots.classes(settings.label)) is not None:
        sizes = pd.Series(classes).value_counts().items()
        lines.append(f"Classes of {settings.label}: {listing(f'{k} ({n:,})' for k, n in sizes)}.")
    if (n_copies := len(lots) - 1 - int(lots.groups().max())) > 0:
        lines.append(f"Lots that repeat another's scan under a new ID: {n_copies:,}.")
    if outliers := [name for name in fit.outliers if name in spectra.ids]:
        lines.append(
            f"Check the scans of these lots, which are unlike the rest: {listing(outliers)}."
        )
    lines.append(f"Recipe: {fit.recipe.describe()}.")
    how = "as asked" if settings.space != "auto" else "by default"
    if settings.space == "auto" and fit.backtest.has_skill:
        how = "chosen by the backtest"
    is_pooled = settings.covariance == "pooled" and fit.space_name in ("pca", "wtsne")
    lines.append(f"Space: {fit.description}{', pooled covariance' * is_pooled} ({how}).")
    noise = fit.scale.noise
    scans = f"; two scans of one lot are about {noise:.3g} apart" if noise else ""
    lines.append(f"A lot counts as close within {fit.scale.max_distance:.3g}{scans}.")
    return [*lines, advice] if (advice := refit_advice(library)) else lines


def refit_advice(library: Contents) -> str | None:
    if library.added_outliers:
        return (
            "A refit is due: these added lots are unlike the fitted ones: "
            f"{listing(library.added_outliers)}. Check their scans first, and remove any that are "
            "faulty or from another instrument."
        )
    if library.revised:
        what = "chemistry" if library.settings.properties else library.settings.label
        if library.settings.properties and library.settings.covariance == "pooled":
            what = f"chemistry or {library.settings.label}"
        return (
            f"A refit is due: the {what} of {count(len(library.revised), 'lot')} changed since "
            f"the fit ({listing(library.revised)}). Searches use the new values already."
        )
    if library.n_changed >= _STALE_SHARE * library.fit.n_lots:
        return (
            f"A refit is due: {count(library.n_changed, 'lot')} came or went since the fit to "
            f"{library.fit.n_lots:,}."
        )
    return None
