"""What a library holds: the user's settings, the lots, and what was fitted to them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.options import Dropped
from wassermap.library.backtest.selection import Backtest
from wassermap.library.lots import Lots
from wassermap.library.models.chemistry import ChemistryModel
from wassermap.library.models.limits import DistanceScale, OutlierLimits
from wassermap.library.models.spaces import NEED_CHEMISTRY, SPACES, Space
from wassermap.spectra.preprocessing.recipe import Recipe
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import span
from wassermap.wording import find_name

MOST_PROPERTIES = 200


@dataclass(frozen=True)
class Settings:
    """What the user asked for. A refit starts from these."""

    properties: list[str]
    label: str | None
    space: str
    covariance: str
    replicates: str | None
    dropped: list[str]  # names and patterns of the columns that later sheets must not bring in

    def checked(self, lots: Lots) -> Settings:
        """With columns spelled as the metadata spell them."""
        columns = list(lots.spectra.meta.columns)

        def spelled(name: str) -> str:
            return columns[find_name(name, columns, "column", "The lots' metadata")]

        space = self.space
        if space not in ("auto", *SPACES):
            raise InputError(f"There is no space '{space}'. Use auto, {', '.join(SPACES)}.")
        if space in NEED_CHEMISTRY and not self.properties:
            raise InputError(f"The space '{space}' needs chemistry. Name it with --properties.")
        if self.covariance not in ("total", "pooled"):
            raise InputError(f"The covariance must be total or pooled, not '{self.covariance}'.")
        if self.covariance == "pooled" and self.label is None:
            raise InputError("The pooled covariance needs classes. Name them with --label.")
        parts = ([name] if name in columns else name.split(",") for name in self.properties)
        names = list(dict.fromkeys(spelled(name) for part in parts for name in part))
        if len(names) > MOST_PROPERTIES:
            raise InputError(f"A library takes at most {MOST_PROPERTIES} properties.")
        label = None if self.label is None else spelled(self.label)
        return replace(self, properties=names, label=label)

    def admitted(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table without the columns that the build dropped."""
        return Dropped(self.dropped).removed_from(table)


@dataclass(frozen=True)
class Fit:
    """All that was learned from the `n_lots` lots of the last build or refit.

    `outliers` are the IDs of those that lay far outside the rest when they were held out.
    """

    recipe: Recipe
    space_name: str
    description: str
    space: Space
    model: ChemistryModel | None
    limits: OutlierLimits
    scale: DistanceScale
    backtest: Backtest
    n_lots: int
    outliers: list[str]


@dataclass(frozen=True)
class Placed:
    """Lots as a fit sees them: points in its space, and chemistry with the gaps predicted."""

    points: np.ndarray
    chemistry: np.ndarray

    @classmethod
    def of(cls, fit: Fit, features: np.ndarray, measured: np.ndarray) -> Placed:
        chemistry = measured if fit.model is None else fit.model.complete(features, measured)
        return cls(fit.space.transform(features, chemistry), chemistry)


@dataclass(frozen=True)
class Contents:
    """A library's whole state.

    Since the fit, `n_changed` lots have come or gone, `added_outliers` came from outside it, and
    the `revised` ones got other values than it learned from.
    """

    settings: Settings
    lots: Lots
    fit: Fit
    placed: Placed
    n_changed: int
    added_outliers: list[str]
    revised: list[str]

    def preprocessed(self, spectra: Spectra) -> np.ndarray:
        """The spectra after the library's recipe."""
        try:
            return self.fit.recipe.transform(spectra).values
        except InputError as error:
            own = self.lots.spectra
            raise InputError(
                f"These scans cannot be compared with the library's ({span(own.axis, own.unit)}). "
                f"{error}"
            ) from None
