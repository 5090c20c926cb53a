"""A text file or a worksheet as rows of cells, before anything is known about them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from wassermap.io.numbers import is_number

# Stand-ins for a separator and for a line break inside a cell.
INNER_SEPARATOR, _INNER_BREAK = "\x1f", "\x1e"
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

    def add(self, row_number: int, line: str) -> None:
        """Keep a row, unless it is empty."""
        if line.lstrip(self.separator + " \t\x00\x1a"):
            self.lines.append(line)
            self.row_numbers.append(row_number)

    def clean(self, cell: str) -> str:
        """The text of a cell as a person sees it."""
        if cell.isascii() and cell.isprintable() and "'" not in cell:
            return cell.strip()
        cell = cell.replace(INNER_SEPARATOR, self.separator).replace(_INNER_BREAK, "\n")
        return unicodedata.normalize("NFC", _DEBRIS.sub("", cell)).strip()

    def cells(self, line: str) -> list[str]:
        return [self.clean(cell) for cell in line.split(self.separator)]

    def width(self, line: str) -> int:
        if len(line) < 2000:
            return line.count(self.separator) + 1
        # Several times faster than str.count, which would take a tenth of the reading time.
        return (
            int(np.count_nonzero(np.frombuffer(line.encode(), np.uint8) == ord(self.separator))) + 1
        )

    def row(self, position: int) -> list[str]:
        return self.cells(self.lines[position])


def spread(n: int, most: int) -> list[int]:
    """At most `most` positions from the first to the last of `n`."""
    return list(range(n)) if n <= most else [k * (n - 1) // (most - 1) for k in range(most)]


def count_numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))
