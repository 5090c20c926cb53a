"""The front doors: read_spectra, read_samples and read_metadata."""

from __future__ import annotations  # or inspect.signature fails on what only mypy imports

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wassermap.errors import InputError
from wassermap.io.folder import read_folder
from wassermap.io.folder_listing import possible_scans
from wassermap.io.guard import reading
from wassermap.io.metadata_sheet import read_sheet
from wassermap.io.one_file import (
    INSTRUMENTS,
    TABLE_FORMATS,
    format_of,
    read_file_samples,
    read_file_spectra,
)
from wassermap.io.options import Dropped, ReadOptions, StrPath, as_names, dropping
from wassermap.io.samples import Preparation, Samples
from wassermap.parameters import check_kind
from wassermap.runtime.deferred import pd
from wassermap.spectra.combine import combine
from wassermap.spectra.metadata import join_metadata
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import FULL_SCALE, check_one_scale

if TYPE_CHECKING:
    from wassermap.spectra.preprocessing.recipe import Recipe

# Those that hold for a lab's next file too. Its encoding or its decimal mark may differ.
_LASTING_OPTIONS = (
    "id_column", "drop", "layout", "header", "array", "block", "unit", "quantity", "replicates",
    "average", "drop_flagged", "fill_gaps",
)  # fmt: skip


def read_spectra(path: StrPath, **options: Any) -> Spectra:
    """Read the spectra of a file, or of every file below a folder.

    It takes tables (text, Excel, Parquet), npz, MATLAB, JCAMP-DX, SPC, OMNIC, OPUS, FOSS, ASD and
    PerkinElmer. `notes` on the result says what was found. The options are those of `ReadOptions`;
    each has the name of its command-line option, as in `layout="rows"` for `--layout rows`.

    >>> read_spectra("scans", replicates="{id}_*", average=True, meta="lots.xlsx")
    """
    with _settings(path, options) as settings:
        return _read_spectra(Path(path).expanduser(), settings)


@contextmanager
def _settings(path: StrPath, options: dict[str, Any]) -> Iterator[ReadOptions]:
    with dropping(options.get("drop"), path) as drop:
        yield replace(ReadOptions(**options), drop=drop)


def _read_spectra(path: Path, options: ReadOptions) -> Spectra:
    if path.is_dir():
        spectra = read_folder(path, options)
    else:
        parts = read_file_spectra(path, options)
        with reading(path, "spectra"):
            spectra = combine(parts)
    _check_stated(spectra, options, path)
    _check_scale(spectra, str(path))
    if options.replicates is not None:
        spectra = spectra.group(options.replicates)
    spectra = _without_dropped(spectra, options)
    if options.meta is not None:
        spectra = _joined(spectra, options)
    if options.average or options.drop_flagged:
        spectra = _without_dropped(spectra.average(drop_flagged=options.drop_flagged), options)
    return spectra


def _without_dropped(spectra: Spectra, options: ReadOptions) -> Spectra:
    """For the columns that are in no table: an instrument's fields, and those added on the way."""
    if not options.drop:
        return spectra
    return spectra.replace(meta=options.dropped.removed_from(spectra.meta))


def _check_stated(data: Spectra | Samples, options: ReadOptions, path: Path) -> None:
    if path.is_dir():  # there, what is stated is meant for the files that are silent
        return
    if options.unit and data.unit not in (None, options.unit):
        raise InputError(
            f"{path} states that its axis is in {data.unit}, not {options.unit}. "
            "Leave out --unit; --to-unit converts an axis."
        )
    kinds = {name.removeprefix("percent ") for name in (data.quantity, options.quantity) if name}
    if len(kinds) > 1:
        raise InputError(
            f"{path} states that its values are {data.quantity}, not {options.quantity}. "
            "Leave out --quantity, or correct the file; --absorbance converts values."
        )


def _check_scale(data: Spectra | Samples, source: str) -> None:
    axis = data.axis
    if axis is None or axis.min() < 100 or np.isin(axis, np.arange(1900, 2100)).all():
        return  # headings such as doses or years, under which values may differ as they like
    if data.quantity in (None, "absorbance", *FULL_SCALE):
        try:
            check_one_scale(data.values, data.ids)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


def read_samples(
    path: StrPath,
    *,
    label: str | None = None,
    features: Sequence[str] = (),
    recipe: Recipe | None = None,
    standardize: bool = False,
    like: Samples | None = None,
    **options: Any,
) -> Samples:
    """Read any supported file or folder as features for a map, as `wassermap embed` does.

    Where a run of headers are numbers, those columns are the features. Otherwise the numeric
    columns are, less the `label`, IDs and row numbers. `features` chooses columns by name or
    by pattern. A `recipe` is fitted and applied. The other options are those of `ReadOptions`.

    With `like`, the samples of an earlier file, this one is read and prepared as that was, by
    its figures, as `wassermap place` does.
    """
    from wassermap.io import preparation  # which loads SciPy

    file = Path(path).expanduser()
    if like is not None:
        check_kind(like, Samples, "read_samples")
        if features or recipe or standardize or options.get("encode"):
            raise InputError("With like=, the features and their preparation are settled already.")
        return _read_like(file, like, label, options)
    with _settings(path, options) as settings:
        settings.dropped.check_spares(label, "the label")
        samples = _read_as_it_is(file, settings, label, as_names(features), recipe, is_fitted=False)
    samples = samples.with_label(label)
    categories = preparation.categories_of(samples, settings.encode)
    reading = {name: getattr(settings, name) for name in _LASTING_OPTIONS}
    how = Preparation(reading, list(as_names(features)), deepcopy(recipe))
    samples = replace(samples, preparation=how)
    samples = preparation.with_gaps_filled(samples) if settings.fill_gaps else samples
    samples = samples.standardized() if standardize else samples
    if not settings.encode:
        return preparation.with_hint_at_text(samples)
    samples = preparation.with_text_encoded(samples, categories)
    if not samples.features:
        raise InputError(f"{path} has neither numbers nor text to map.")
    return samples


def _read_like(file: Path, like: Samples, label: str | None, options: dict[str, Any]) -> Samples:
    from wassermap.io import preparation

    how = like.preparation
    names = like.measured_features
    is_table = not file.is_dir() and format_of(file) in TABLE_FORMATS
    by_name = is_table and like.axis is None and len(set(names)) == len(names)
    with _settings(file, how.reading | {"drop": ()} | options) as given:
        # What the first file kept out of the results stays out, if this one has it.
        drop = Dropped([*given.drop, *how.reading.get("drop", ())])
        settings = replace(given, drop=drop, encode=list(how.categories))
        features = names if by_name else how.features
        samples = _read_as_it_is(file, settings, label or like.label, features, how.recipe)
        given.dropped.seen |= drop.seen
    spellings = {name.casefold(): name for name in like.meta.columns if name not in samples.meta}
    meta = samples.meta.rename(columns=lambda name: spellings.pop(name.casefold(), name))
    samples = replace(samples, meta=meta)
    for name in how.categories.keys() - samples.meta.columns:
        raise InputError(f"{file} lacks the column '{name}', which the map encodes.")
    has_label = like.label in samples.meta.columns
    samples = samples.with_label(label or (like.label if has_label else None))
    return preparation.made_like(samples, like)


def _read_as_it_is(
    file: Path, settings: ReadOptions, label: str | None, features: Sequence[str],
    recipe: Recipe | None, is_fitted: bool = True,
) -> Samples:  # fmt: skip
    groups_scans = settings.replicates or settings.average or settings.drop_flagged
    if recipe is not None or groups_scans or file.is_dir() or format_of(file) in INSTRUMENTS:
        if features:
            raise InputError("--features chooses columns of a table. For spectra, use --band.")
        spectra = _read_spectra(file, settings)
        if recipe is not None:
            process = recipe.transform if is_fitted else recipe.fit_transform
            spectra = process(spectra).with_notes(f"Recipe: {recipe.describe()}.")
        return Samples.from_spectra(spectra, str(file))
    samples = read_file_samples(file, settings, label, features)
    _check_stated(samples, settings, file)
    _check_scale(samples, samples.source)
    return samples if settings.meta is None else _joined(samples, settings)


def read_metadata(path: StrPath, **options: Any) -> pd.DataFrame:
    """Read a sheet about the lots, indexed by their IDs as text.

    The IDs come from `id_column`, or a column named like an ID, or else the first column.
    """
    with _settings(path, options) as settings:
        return read_sheet(path, settings)[0]


def _joined[Data: (Spectra, Samples)](data: Data, options: ReadOptions) -> Data:
    assert options.meta is not None
    own = ReadOptions(
        sheet=options.meta_sheet, id_column=options.meta_id, encoding=options.encoding,
        drop=options.drop, dates=options.dates,
    )  # fmt: skip
    sheet, notes = read_sheet(options.meta, own, list(data.ids), options.decimal, "--meta-id")
    with reading(Path(options.meta), "metadata"):
        meta, unmatched = join_metadata(data.ids, data.meta, sheet)
    if isinstance(data, Spectra):
        return data.replace(meta=meta, unmatched=unmatched).with_notes(*notes, *unmatched.notes())
    return replace(data, meta=meta).with_notes(*notes, *unmatched.notes())


def input_files(path: StrPath, meta: StrPath | None = None) -> Iterator[Path]:
    """Every file that no output may replace."""
    source = Path(path).expanduser()
    yield from possible_scans(source) if source.is_dir() else [source]
    if meta is not None:
        yield Path(meta).expanduser()
