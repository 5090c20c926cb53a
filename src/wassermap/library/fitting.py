"""Fitting a library: the folds, the choice of space, and the limits."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from wassermap.errors import InputError
from wassermap.evaluate.cross_validation import Split, grouped_folds
from wassermap.library.backtest.fold import Fold
from wassermap.library.backtest.selection import Backtest, SpaceSelector
from wassermap.library.contents import Contents, Fit, Placed, Settings
from wassermap.library.lots import Lots, subsample
from wassermap.library.models.limits import DistanceScale, OutlierLimits, PCAModel, outlier_fence
from wassermap.library.models.spaces import SpaceFitter, choices, untested_choice
from wassermap.progress import Report, progress_bar
from wassermap.runtime.process import single_blas_thread
from wassermap.spectra.preprocessing.recipe import Recipe
from wassermap.wording import count

FEWEST_LOTS = 10
MOST_LOTS = 200_000
_FOLDS = 5
_MOST_HELD_OUT = 300


def check_lot_count(n_lots: int) -> None:
    if not FEWEST_LOTS <= n_lots <= MOST_LOTS:
        raise InputError(
            f"A library holds from {FEWEST_LOTS} to {MOST_LOTS:,} different lots, not {n_lots:,}."
        )


def fit_library(lots: Lots, settings: Settings, recipe: Recipe, verbose: bool) -> Contents:
    with progress_bar(verbose) as report:
        return _fit(lots, settings, recipe, report)


# On matrices this small, the threads of NumPy's and SciPy's BLAS only get in each other's way.
@single_blas_thread()
def _fit(lots: Lots, settings: Settings, recipe: Recipe, report: Report) -> Contents:
    groups = lots.groups()
    repeats = lots.repeated_scans()
    n_distinct = int(groups.max()) + 1
    check_lot_count(n_distinct)
    chemistry = lots.chemistry(settings.properties)
    classes = lots.classes(settings.label)
    responses, sds = _responses(chemistry, classes, settings)
    options = choices(n_distinct, bool(sds))

    def fitter_of(features: np.ndarray, rows: np.ndarray | slice) -> SpaceFitter:
        pooled = classes[rows] if classes is not None and settings.covariance == "pooled" else None
        return SpaceFitter(features, chemistry[rows], pooled)

    recipe = clone(recipe)
    whole = fitter_of(recipe.fit_transform(lots.spectra).values, slice(None))
    pca = PCAModel.fit(whole.components, whole.sample)
    folds = []
    held_rows = []
    of_means = []
    of_scans = [np.empty((0, 2))]
    for number, (fitted, held) in enumerate(_folds(groups, responses)):
        report("Testing on held-out lots", number / (_FOLDS + 1))
        own_recipe = clone(recipe)
        fitter = fitter_of(own_recipe.fit_transform(lots.spectra[fitted]).values, fitted)
        queries = own_recipe.transform(lots.spectra[held]).values
        own_pca = PCAModel.fit(fitter.components, fitter.sample, len(pca.sd))
        held_rows.append(held)
        of_means.append(own_pca.statistics(queries))
        if repeats is not None and (unseen := ~np.isin(lots.repeat_lots, fitted)).any():
            of_scans.append(own_pca.statistics(own_recipe.transform(repeats[unseen]).values))
        if responses is not None:
            folds.append(Fold(fitter, queries, responses[fitted], responses[held]).run(options))
        del fitter  # or two folds' spectra would be in memory at once

    report("Fitting", _FOLDS / (_FOLDS + 1))
    choice = untested_choice(settings.space, n_distinct)
    backtest = Backtest.untested()
    if folds:
        choice, backtest = SpaceSelector(folds, sds, settings.label).decide(settings.space, choice)
    space = whole.fit(choice)
    completed = whole.completed if sds else chemistry
    points = space.transform(whole.features, completed)
    scans = points[:0] if repeats is None else space.transform(recipe.transform(repeats).values)
    usual_scans = float(np.median(lots.n_scans))
    statistics = np.vstack(of_means)
    is_outlier = (statistics > 2 * outlier_fence(statistics)).any(axis=1)
    fit = Fit(
        recipe,
        choice.space,
        choice.describe(),
        space,
        whole.model if sds else None,
        OutlierLimits.calibrate(pca, statistics, np.vstack(of_scans), usual_scans),
        DistanceScale.measure(points, groups, scans, lots.repeat_lots),
        backtest,
        len(lots),
        list(lots.spectra.ids[np.sort(np.concatenate(held_rows)[is_outlier])]),
    )
    return Contents(settings, lots, fit, Placed(points, completed), 0, [], [])


def _responses(
    chemistry: np.ndarray, classes: np.ndarray | None, settings: Settings
) -> tuple[np.ndarray | None, dict[str, float]]:
    """What hits are scored on: properties over their standard deviations, or else class codes."""
    sds = {}
    for name, column in zip(settings.properties, chemistry.T, strict=True):
        measured = column[np.isfinite(column)]
        if len(measured) < FEWEST_LOTS:
            raise InputError(
                f"{name} was measured for {count(len(measured), 'lot')}, and a property needs "
                f"{FEWEST_LOTS}. Leave it out of --properties."
            )
        if np.ptp(measured) == 0:
            raise InputError(f"{name} is the same for every lot. Leave it out of --properties.")
        sds[name] = float(measured.std())
    if sds:
        return chemistry / list(sds.values()), sds
    if classes is None:
        return None, sds
    codes = pd.factorize(classes)[0]
    can_be_tested = codes.max() > 0 and (codes >= 0).sum() >= FEWEST_LOTS
    return np.where(codes < 0, np.nan, codes)[:, None] if can_be_tested else None, sds


def _folds(groups: np.ndarray, responses: np.ndarray | None) -> list[Split]:
    """Five folds. Those of a large library are small, so that the candidates stay as many."""
    unscored = np.zeros(len(groups)) if responses is None else np.isnan(responses).all(axis=1)
    n_scored = int(len(groups) - unscored.sum())
    n_folds = max(_FOLDS, n_scored // _MOST_HELD_OUT)
    folds = []
    for fitted, held in grouped_folds(groups, n_folds, classes=unscored)[:_FOLDS]:
        others = held[unscored[held] == 1]
        spared = np.delete(others, subsample(len(others), _MOST_HELD_OUT))
        folds.append((fitted, np.setdiff1d(held, spared)))
    return folds
