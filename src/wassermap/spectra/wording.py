"""Pieces of notes and error messages."""

from collections.abc import Iterable, Sequence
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


def find_name(wanted: str, names: Sequence[str], kind: str, source: str) -> int:
    """The position of a name that the user typed. Case matters only between twins."""
    for fold in (str, str.casefold):
        matches = [i for i, name in enumerate(names) if fold(name) == fold(wanted.strip())]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{source}: more than one {kind} is named '{wanted}'. Rename one.")
    near = get_close_matches(wanted, names, n=1)
    hint = f"Did you mean '{near[0]}'?" if near else f"It has: {listing(names) or 'none'}."
    raise InputError(f"{source}: there is no {kind} named '{wanted}'. {hint}")


def select_names(wanted: Sequence[str], names: Sequence[str], kind: str, source: str) -> list[int]:
    """The positions meant by names, comma-separated names, or patterns such as "pixel*"."""
    folded = [name.casefold() for name in names]
    chosen: set[int] = set()
    for entry in wanted:
        for name in [entry] if entry.casefold() in folded else entry.split(","):
            pattern = name.strip().casefold()
            matches = [k for k, title in enumerate(folded) if fnmatchcase(title, pattern)]
            if pattern in folded or not matches:
                matches = [find_name(name, names, kind, source)]
            chosen.update(matches)
    return sorted(chosen)
