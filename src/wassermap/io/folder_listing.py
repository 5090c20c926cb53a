"""The files below a folder, by their paths within it."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from wassermap.errors import InputError
from wassermap.io.guard import MAX_FILES
from wassermap.io.one_file import format_by_ending
from wassermap.io.options import ReadOptions
from wassermap.wording import natural_order


def _refuse_unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}.")


def _walk(folder: Path, *, is_strict: bool) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Links are followed, but never to a place that is read anyway or that holds the folder."""
    home = folder.resolve()
    visited: set[Path] = set()
    on_error = _refuse_unreadable if is_strict else None
    for root, subfolders, names in os.walk(folder, onerror=on_error, followlinks=True):
        inside, place = Path(root).relative_to(folder), Path(root).resolve()
        is_elsewhere = not (place.is_relative_to(home) or home.is_relative_to(place))
        is_hidden = place.is_relative_to(home) and "/." in f"/{place.relative_to(home).as_posix()}"
        if place not in visited and (place == home / inside or is_elsewhere or is_hidden):
            visited.add(place)
            subfolders.sort()
            yield inside, subfolders, names
        else:
            subfolders.clear()


def list_files(folder: Path, options: ReadOptions) -> list[str]:
    """Those that are neither hidden, nor excluded, nor the sheet of metadata, in natural order."""
    patterns = [pattern.casefold() for pattern in options.exclude]
    sheet = Path(options.meta).expanduser().resolve() if options.meta else None

    def is_wanted(file: str) -> bool:
        if sheet and file.endswith(sheet.name) and (folder / file).resolve() == sheet:
            return False
        names = (file, *file.split("/")) if patterns else ()
        return not any(fnmatchcase(n.casefold(), pattern) for n in names for pattern in patterns)

    files: list[str] = []
    for inside, subfolders, names in _walk(folder, is_strict=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        start = f"{inside.as_posix()}/".removeprefix("./")
        files += [start + name for name in names if not name.startswith((".", "~$"))]
        if len(files) > MAX_FILES:
            raise InputError(f"{folder} holds more files than the limit of {MAX_FILES:,}.")
    return sorted(
        sorted(filter(is_wanted, files) if sheet or patterns else files), key=natural_order
    )


def possible_scans(folder: Path) -> Iterator[Path]:
    """Every file of a known format below the folder, be it excluded, hidden or behind a link."""
    for inside, _, names in _walk(folder, is_strict=False):
        yield from map((folder / inside).joinpath, filter(format_by_ending, names))
