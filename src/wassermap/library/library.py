"""The Library: what users call."""

from __future__ import annotations  # or inspect.signature fails on what only mypy imports

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from wassermap.display import card
from wassermap.errors import InputError
from wassermap.io.options import Dropped, StrPath, as_names, dropping
from wassermap.library import wml_file
from wassermap.library.backtest.selection import Backtest
from wassermap.library.contents import Contents, Settings
from wassermap.library.fitting import check_lot_count, fit_library
from wassermap.library.lots import Lots
from wassermap.library.search.filters import Conditions, Tolerances, filtered_columns
from wassermap.library.search.findings import CLOSE, Finding, NoSubstituteWarning, Search
from wassermap.library.search.ranking import Ranking
from wassermap.library.search.targets import Targets, Wanted, id_list
from wassermap.library.summary import refit_advice, summary
from wassermap.library.upkeep.differences import Changes, changes_between
from wassermap.library.upkeep.edits import with_cells, with_lots, without_columns, without_lots
from wassermap.library.upkeep.sheets import given_sheet, rows_for_lots
from wassermap.spectra.preprocessing.recipe import Recipe
from wassermap.spectra.replicates import check_not_ungrouped, fits_pattern
from wassermap.spectra.spectra import Spectra
from wassermap.wording import listing

if TYPE_CHECKING:
    from wassermap.library.search.lot_classifier import LotClassifier


class Library:
    """Lots, their spectra, and a tested way to find substitutes among them.

    >>> library = Library.build(spectra, properties=["protein", "fat"], label="origin")
    >>> library.substitutes("L001", where="stock>=100")
    """

    def __init__(self, contents: Contents) -> None:
        """Use `build` or `load`."""
        self._contents = contents

    @classmethod
    def build(
        cls,
        spectra: Spectra,
        *,
        properties: Sequence[str] | None = None,
        label: str | None = None,
        recipe: Recipe | None = None,
        space: str = "auto",
        covariance: str = "total",
        replicates: str | None = None,
        drop: Sequence[str] = (),
        drop_flagged: bool = False,
        verbose: bool = False,
    ) -> Library:
        """Average each lot's scans, test the spaces on held-out lots, and fit the best.

        Parameters
        ----------
        spectra : scans of one lot share an ID. Leave them unaveraged, so that their noise is known
        properties : the metadata columns that are chemistry. They may have gaps
        label : the metadata column of classes, such as the origin
        recipe : by default the Savitzky-Golay (9, 2) first derivative
        space : "auto", "chemistry", "pls", "pca", "wtsne", "correlation" or "euclidean"
        covariance : "total", or "pooled" within the classes, for "pca" and "wtsne"
        replicates : the pattern by which the scans were grouped, to know later scans by
        drop : columns to keep out of the library, also when later scans or sheets have them
        drop_flagged : average without the scans that disagree with their lot
        verbose : draw a progress bar
        """
        if not isinstance(recipe, Recipe | None):
            raise InputError("recipe must be a Recipe, such as Recipe.preset('wtsne-paper').")
        lots = Lots.of(spectra, drop_flagged=drop_flagged)
        if replicates is None:
            check_not_ungrouped(spectra.ids)
        dropped = Dropped.of(drop)
        dropped.check_spares(label, "the label")
        names = list(as_names(properties))
        for name in ",".join(names).split(","):
            dropped.check_spares(name or None, "a property")
        lots = lots.with_table(dropped.removed_from(lots.table()))
        asked = Settings(names, label, space, covariance, replicates, list(dropped))
        return cls(fit_library(lots, asked.checked(lots), recipe or Recipe(), verbose))

    @classmethod
    def load(cls, path: StrPath) -> Library:
        """Read a file that `save` or `wassermap library build` wrote."""
        return cls(wml_file.read(Path(path).expanduser()))

    def save(self, path: StrPath, *, overwrite: bool = False) -> Changes:
        """Write the library as one file. To change a file that others may change, use `edit`.

        `overwrite` replaces a library, and no other file. That library is kept for `undo`, and the
        result says how this one differs from it, such as the lots that it lacks.
        """
        replaced = wml_file.save(Path(path).expanduser(), self._contents, overwrite)
        return changes_between(replaced, self._contents)

    @staticmethod
    def undo(path: StrPath) -> Changes:
        """Exchange a file with the version that its last write kept. Twice is as never."""
        return changes_between(*wml_file.undo(Path(path).expanduser()))

    @classmethod
    @contextmanager
    def edit(cls, path: StrPath) -> Iterator[Library]:
        """Load a library and save it at the end of the block, while other writers wait."""
        path = Path(path).expanduser()
        wml_file.check_source(path)
        with wml_file.locked(path):
            loaded = wml_file.read(path)
            library = cls(loaded)
            yield library
            if library._contents is not loaded:
                wml_file.write(path, library._contents)

    @property
    def spectra(self) -> Spectra:
        """Each lot's mean spectrum, ID and metadata."""
        return self._contents.lots.spectra

    @property
    def properties(self) -> list[str]:
        """The columns of the metadata that are chemistry."""
        return list(self._contents.settings.properties)

    @property
    def label(self) -> str | None:
        """The column of classes."""
        return self._contents.settings.label

    @property
    def space(self) -> str:
        """The name of the space in use; never "auto"."""
        return self._contents.fit.space_name

    @property
    def backtest(self) -> Backtest:
        """How well each space did on held-out lots."""
        return self._contents.fit.backtest

    @property
    def refit_advice(self) -> str | None:
        """Why a refit is due, or None if it is not."""
        return refit_advice(self._contents)

    def summary(self) -> list[str]:
        """What the library holds and how it ranks, in sentences."""
        return summary(self._contents)

    def __len__(self) -> int:
        return len(self._contents.lots)

    def __repr__(self) -> str:
        return f"<Library: {len(self):,} lots, {self._contents.fit.description}>"

    def _repr_html_(self) -> str:
        return card("Library", self.summary()) + self.backtest._repr_html_()

    def read_scans(self, path: StrPath, **options: Any) -> Spectra:
        """`read_spectra`, with scans grouped as the library's were, if their names fit."""
        with dropping(options.get("drop"), path) as drop:
            drop.seen |= dict.fromkeys(self.spectra.meta)  # these names are no misspellings
            return self._grouped_scans(path, options | {"drop": drop})

    def _grouped_scans(self, path: StrPath, options: dict[str, Any]) -> Spectra:
        from wassermap.io.read import read_spectra

        pattern = self._contents.settings.replicates
        if pattern is None or "replicates" in options:
            return read_spectra(path, **options)
        # Where the lots' own IDs fit the pattern too, the rows of a table may be lots already.
        may_be_lots = not Path(path).expanduser().is_dir() and any(
            fits_pattern([name], pattern) for name in self.spectra.ids
        )
        unjoined = options | {"meta": None}
        if may_be_lots or not fits_pattern(read_spectra(path, **unjoined).ids, pattern):
            return read_spectra(path, **options)
        note = f"Grouped the scans by the library's pattern {pattern}."
        return read_spectra(path, replicates=pattern, **options).with_notes(note)

    def add(
        self,
        spectra: Spectra,
        *,
        replace: bool = False,
        clear: Sequence[str] = (),
        drop_flagged: bool = False,
    ) -> Changes:
        """Place new lots in the fitted space.

        With `replace`, a lot that is there already gets the new scans, and its metadata change as
        in `update`: a value that is not given stays, unless `clear` names its column.
        """
        lots = Lots.of(spectra, drop_flagged=drop_flagged)
        lots = lots.with_table(self._contents.settings.admitted(lots.table()))
        return self._become(with_lots(self._contents, lots, replace, as_names(clear)))

    def update(
        self, sheet: pd.DataFrame | StrPath, *, clear: Sequence[str] = (), **options: Any
    ) -> Changes:
        """Bring in metadata and chemistry by ID. An absent row or an empty cell changes nothing.

        Parameters
        ----------
        sheet : a file, or a DataFrame with the IDs in its index or in a column
        clear : columns in which the sheet's lots lose the values that the sheet does not give
        options : those of `read_metadata`; for a DataFrame, `id_column` and `drop`
        """
        old = self._contents
        whole = given_sheet(sheet, old.lots.table(), options)
        table = old.settings.admitted(whole)
        given, unknown = rows_for_lots(table, self.spectra.ids, old.settings.replicates)
        changes = self._become(with_cells(old, given, as_names(clear)))
        kept_out = [str(name) for name in whole if name not in table]
        return dataclasses.replace(changes, unknown=unknown, kept_out=kept_out)

    def _become(self, new: Contents) -> Changes:
        changes = changes_between(self._contents, new)
        if changes.lines():  # a repeated command must not cost the version kept for undo
            self._contents = new
        return changes

    def remove(self, ids: str | Sequence[str]) -> None:
        """Take lots out, by their IDs."""
        gone = self._contents.lots.rows_named(id_list(ids))
        check_lot_count(len(self) - len(gone))
        self._contents = without_lots(self._contents, gone)

    def refit(self, *, verbose: bool = False) -> None:
        """Repeat the backtest and the fit on the present lots."""
        old = self._contents
        self._contents = fit_library(old.lots, old.settings, old.fit.recipe, verbose)

    def search(
        self,
        target: Wanted,
        *,
        k: int = 5,
        where: Conditions = (),
        within: Tolerances = (),
        max_distance: float | None = None,
        blend: int | None = None,
        drop: Sequence[str] = (),
    ) -> Search:
        """Everything about each target: verdict, hits, lots left out and, if asked, a blend.

        Parameters
        ----------
        target : the ID of a lot, a list of IDs, or new scans
        k : the number of hits
        where : filters on the metadata, such as "origin=Yunnan,Guizhou" or "stock>=100"
        within : tolerances on the chemistry, such as {"protein": 0.5, "fat": "10%"}
        max_distance : what counts as close; by default, as close as 99% of lots are to another
        blend : the most lots in a blend, up to 3
        drop : columns of the library that the results must not show
        """
        with dropping(drop, "The library") as dropped:
            for name in filtered_columns(as_names(where)):
                dropped.check_spares(name, "in a filter")
            library = without_columns(self._contents, dropped)
        targets = Targets.of(library, target)
        return Ranking(library, targets, where, within, max_distance).search(k, blend)

    def substitutes(
        self,
        target: Wanted,
        *,
        k: int = 5,
        where: Conditions = (),
        within: Tolerances = (),
        max_distance: float | None = None,
    ) -> pd.DataFrame:
        """The hits of `search`. Only those whose `verdict` is "close" are substitutes.

        A target without one also raises a NoSubstituteWarning.
        """
        search = self.search(target, k=k, where=where, within=within, max_distance=max_distance)
        _warn([finding for finding in search.findings if finding.verdict != CLOSE])
        return search.hits()

    def blend(
        self,
        target: Wanted,
        *,
        parts: int = 3,
        where: Conditions = (),
        within: Tolerances = (),
        max_distance: float | None = None,
    ) -> pd.DataFrame:
        """The lots of the nearest mixture, their shares, and its expected chemistry."""
        search = self.search(
            target, where=where, within=within, max_distance=max_distance, blend=parts
        )
        _warn([f for f in search.findings if f.blend is None or f.blend.verdict != CLOSE])
        return search.blends()

    def classifier(self, *, method: str = "svm") -> LotClassifier:
        """A classifier of the label ("knn", "svm" or "plsda") with its cross-validated record."""
        from wassermap.library.search.lot_classifier import LotClassifier

        return LotClassifier.fit(self._contents, method)

    def classify(self, spectra: Spectra, *, method: str = "svm") -> pd.DataFrame:
        """The class of each new lot, or "none of these"."""
        return self.classifier(method=method).predict(spectra)


def _warn(refused: list[Finding]) -> None:
    if refused:
        message = listing((finding.headline for finding in refused), 3)
        warnings.warn(f"{message}. See the column 'verdict'.", NoSubstituteWarning, stacklevel=3)
