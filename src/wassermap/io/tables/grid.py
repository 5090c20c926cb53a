"""A text file or a worksheet as rows of cells, before anything is known about them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress, repeat

import numpy as np

from wassermap.io.tables.numbers import is_number

# Stand-ins for a separator and for a line break inside a cell.
INNER_SEPARATOR = "\x1f"
_INNER_BREAK = "\x1e"
_DEBRIS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1d\u200b\ufeff]|^'(?=[=+@-])")


@dataclass
class Grid:
    """Each row is one string without quotes, so a large table costs no object per cell."""

    source: str
    separator: str
    lines: list[str] = field(default_factory=list)
    row_numbers: list[int] = field(default_factory=list)
    split_at_spaces: bool = False
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def join(self, cells: Iterable[str]) -> str:
        escaped = (cell.replace(self.separator, INNER_SEPARATOR) for cell in cells)
        return self.separator.join(escaped).replace("\n", _INNER_BREAK)

    def extend(self, lines: list[str], row_numbers: Iterable[int]) -> None:
        """Keep the rows that are not empty."""
        nothing = self.separator + " \t\x00\x1a"
        is_filled = [line.lstrip(nothing) != "" for line in lines]
        self.lines += compress(lines, is_filled)
        self.row_numbers += compress(row_numbers, is_filled)

    def clean(self, cell: str) -> str:
        """The text of a cell as a person sees it."""
        if _is_plain(cell):
            return cell.strip()
        cell = cell.replace(INNER_SEPARATOR, self.separator).replace(_INNER_BREAK, "\n")
        return unicodedata.normalize("NFC", _DEBRIS.sub("", cell)).strip()

    def cleaned(self, cells: list[str]) -> list[str]:
        """`clean` of each cell. Most need nothing, which one look at them all shows."""
        text = "".join(cells)
        if not _is_plain(text):
            return list(map(self.clean, cells))
        return list(map(str.strip, cells)) if " " in text else cells

    def cells(self, line: str) -> list[str]:
        return self.cleaned(line.split(self.separator))

    def widths(self) -> np.ndarray:
        """The number of cells in each row."""
        if len(self.lines[0]) < 2000:
            return np.array(list(map(str.count, self.lines, repeat(self.separator)))) + 1
        # Several times faster than str.count, which would take a tenth of the reading time.
        codes = (np.frombuffer(line.encode(), np.uint8) for line in self.lines)
        return np.array([np.count_nonzero(own == ord(self.separator)) for own in codes]) + 1

    def row(self, position: int) -> list[str]:
        return self.cells(self.lines[position])


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "'" not in text


def evenly_spaced(n: int, most: int) -> list[int]:
    """At most `most` positions from the first to the last of `n`."""
    return list(range(n)) if n <= most else [k * (n - 1) // (most - 1) for k in range(most)]


def count_numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))
