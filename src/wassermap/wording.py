"""Pieces of notes and error messages."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from difflib import get_close_matches
from fnmatch import fnmatchcase

from wassermap.errors import InputError


def count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many were left out."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def natural_order(text: str) -> list[str | int]:
    """A sort key that puts scan2 before scan10."""
    pieces = re.split(r"(\d{1,18})", text.casefold())
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)]


def as_text(value: object) -> str:
    """A cell as a spreadsheet shows it: the float 12.0 is "12", and a day has no time."""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def find_name(wanted: str, names: Sequence[str], kind: str, source: str) -> int:
    """The position of a name that the user typed. Case matters only between twins."""
    for fold in (str, str.casefold):
        matches = [i for i, name in enumerate(names) if fold(name) == fold(wanted.strip())]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{source}: more than one {kind} is named '{wanted}'. Rename one.")
    near = _likely_meant(wanted.strip(), names)
    hint = f"Did you mean '{near[0]}'?" if near else f"It has: {listing(names) or 'none'}."
    raise InputError(f"{source}: there is no {kind} named '{wanted}'. {hint}")


def _likely_meant(wanted: str, names: Sequence[str]) -> list[str]:
    """L007 for L7, "Sugar (%)" for sugar, and else the nearest spelling."""

    def words(name: str) -> list[str]:
        return [word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", name.casefold())]

    start = words(wanted)
    starting = [name for name in names if start and words(name)[: len(start)] == start]
    return sorted(starting, key=len) or get_close_matches(wanted, names, n=1)


def select_names(wanted: Sequence[str], names: Sequence[str], kind: str, source: str) -> list[int]:
    """The positions meant by names, comma-separated names, or patterns such as "pixel*"."""
    folded = [name.casefold() for name in names]
    places: dict[str, list[int]] = {}
    for k, title in enumerate(folded):
        places.setdefault(title, []).append(k)
    chosen: set[int] = set()
    for entry in wanted:
        for name in [entry] if entry.casefold() in places else entry.split(","):
            pattern = name.strip().casefold()
            matches = places.get(pattern) or [
                k for k, title in enumerate(folded) if fnmatchcase(title, pattern)
            ]
            if not matches or len(places.get(pattern, ())) > 1:
                matches = [find_name(name, names, kind, source)]
            chosen.update(matches)
    return sorted(chosen)
