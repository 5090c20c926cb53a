"""A folder of scans."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from wassermap.errors import InputError
from wassermap.io.guard import MAX_FILES
from wassermap.io.one_file import format_by_ending, read_file_spectra, with_stated
from wassermap.io.options import ReadOptions
from wassermap.spectra.combine import combine
from wassermap.spectra.metadata import unused_name
from wassermap.spectra.spectra import Spectra
from wassermap.wording import count, listing, natural_order

_MOST_ERRORS = 5


def _refuse_unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}.")


def list_files(folder: Path, options: ReadOptions) -> tuple[list[Path], list[Path]]:
    """The files to read, and those of unknown format, relative to the folder."""
    files: list[Path] = []
    for root, subfolders, names in os.walk(folder, onerror=_refuse_unreadable):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        inside = Path(root).relative_to(folder)
        files += [inside / name for name in names if not name.startswith((".", "~$"))]
        if len(files) > MAX_FILES:
            raise InputError(f"{folder} holds more files than the limit of {MAX_FILES:,}.")
    sheet = Path(options.meta).expanduser().resolve() if options.meta else None
    patterns = [pattern.casefold() for pattern in options.exclude]

    def is_wanted(file: Path) -> bool:
        if sheet and file.name == sheet.name and (folder / file).resolve() == sheet:
            return False
        names = (file.as_posix(), *file.parts) if patterns else ()
        return not any(fnmatchcase(n.casefold(), pattern) for n in names for pattern in patterns)

    files = sorted(filter(is_wanted, files), key=lambda f: (natural_order(f.as_posix()), f))
    return [f for f in files if format_by_ending(f)], [f for f in files if not format_by_ending(f)]


def possible_scans(folder: Path) -> Iterator[Path]:
    """Every file of a known format below the folder, be it excluded, hidden or behind a link."""
    visited: set[Path] = set()
    for root, subfolders, names in os.walk(folder, followlinks=True):
        if (place := Path(root).resolve()) in visited:
            subfolders.clear()
        else:
            visited.add(place)
            yield from filter(format_by_ending, map(place.joinpath, names))


def read_folder(folder: Path, options: ReadOptions) -> Spectra:
    """Every file below the folder. One that cannot be read is an error, never skipped."""
    files, unknown = list_files(folder, options)
    if not files:
        found = f" It holds: {listing(unknown)}." if unknown else ""
        raise InputError(f"{folder} holds no files of a known format.{found}")
    unstated = replace(options, unit=None, quantity=None)
    parts = []
    origins = []
    errors = []
    for file in files:
        try:
            found_parts = read_file_spectra(folder / file, unstated)
        except InputError as error:
            errors.append(str(error))
            if len(errors) == _MOST_ERRORS:
                break
        else:
            parts += [with_stated(part, options) for part in found_parts]
            origins += [file] * sum(map(len, found_parts))
    if errors:
        fix = "Move such files out of the folder, or pass over them with --exclude NAME."
        raise InputError("\n".join([*errors, fix]))
    spectra = combine(parts)
    meta = spectra.meta
    meta[unused_name("file", meta.columns)] = [file.as_posix() for file in origins]
    if len({file.parent for file in files}) > 1:
        meta[unused_name("folder", meta.columns)] = [file.parent.as_posix() for file in origins]
    notes = [f"Read {count(len(files), 'file')}.", *spectra.notes[:20]]
    if len(spectra.notes) > 20:  # keep the last ones, which say how the files were combined
        notes[-3:] = spectra.notes[-3:]
    if unknown:
        notes.append(f"Passed over files of other formats: {listing(unknown)}.")
    return spectra.replace(ids=_distinct_ids(spectra.ids, origins), meta=meta, notes=notes)


def _distinct_ids(ids: np.ndarray, origins: list[Path]) -> list[str]:
    """lotA/scan1 and lotB/scan1 are different samples, so their IDs get the folder's name."""
    homes = Counter(stem for stem, _ in {(file.stem, file.parent) for file in origins})
    if max(homes.values()) == 1:
        return list(ids)
    return [
        f"{file.parent.as_posix()}/{name}".removeprefix("./")
        if name.startswith(file.stem)
        else name
        for name, file in zip(ids, origins, strict=True)
    ]
