"""A text file or a worksheet as rows of cells, before anything is known about them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, repeat
from typing import Any

import numpy as np

from wassermap.io.cells.numbers import is_number, shortest_digits
from wassermap.wording import as_text

# Stand-ins for a separator and for a line break inside a cell.
INNER_SEPARATOR = "\x1f"
_INNER_BREAK = "\x1e"
UNCOMPUTED = "#UNCOMPUTED!"  # stands for a formula whose value was never stored
_DEBRIS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1d\u200b\ufeff]|^'(?=[=+@-])")


@dataclass
class Grid:
    """Each row is one string without quotes, so a large table costs no object per cell."""

    source: str
    separator: str
    lines: list[str] = field(default_factory=list)
    row_numbers: list[int] = field(default_factory=list)
    split_at_spaces: bool = False
    has_uncomputed: bool = False
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def join(self, cells: Iterable[str]) -> str:
        escaped = (cell.replace(self.separator, INNER_SEPARATOR) for cell in cells)
        return self.separator.join(escaped).replace("\n", _INNER_BREAK)

    def extend(self, lines: list[str], row_numbers: Iterable[int]) -> None:
        """Keep the rows that are not empty."""
        nothing = self.separator + " \t\x00\x1a"
        is_filled = list(map(str.lstrip, lines, repeat(nothing)))
        self.lines += compress(lines, is_filled)
        self.row_numbers += compress(row_numbers, is_filled)

    def extend_by_values(self, rows: Sequence[Sequence[Any]], first_number: int) -> None:
        """Rows of one length, whose cells are stored as numbers, dates or text."""
        if not (rows and (n := len(rows[0]))):
            return
        cells = _as_texts(np.fromiter(chain.from_iterable(rows), object, n * len(rows)))
        text = "".join(cells)
        join = self.join if self.separator in text or "\n" in text else self.separator.join
        lines = [join(cells[start : start + n]) for start in range(0, len(cells), n)]
        self.extend(lines, range(first_number, first_number + len(rows)))

    def column(self, position: int) -> list[str]:
        separator = self.separator
        return self.cleaned([line.split(separator, position + 1)[position] for line in self.lines])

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
            return np.fromiter(map(str.count, self.lines, repeat(self.separator)), int) + 1
        # Several times faster than str.count, which would take a tenth of the reading time.
        codes = (np.frombuffer(line.encode(), np.uint8) for line in self.lines)
        return np.array([np.count_nonzero(own == ord(self.separator)) for own in codes]) + 1

    def row(self, position: int) -> list[str]:
        return self.cells(self.lines[position])


def _as_texts(cells: np.ndarray) -> list[str]:
    types: Any = np.fromiter(map(type, cells), object, len(cells))
    is_float = types == np.array(float)
    values = cells[is_float].astype(float)
    texts = np.array(shortest_digits(values), object)
    sizes = np.minimum(np.abs(values), 1e15)
    is_whole = (sizes % 1 == 0) & (sizes < 1e15)
    texts[is_whole] = list(map(str, values[is_whole].astype(int).tolist()))
    has_three_decimals = (sizes.round(3) == sizes) & (sizes.round(2) != sizes)
    texts[has_three_decimals & (sizes > 1) & (sizes < 1000)] += "0"  # a stored 1.234 is never 1234
    texts[np.isnan(values)] = ""
    texts[np.isinf(values)] = list(map(str, values[np.isinf(values)]))
    cells[is_float] = texts
    is_other = ~is_float & (types != np.array(str))
    cells[is_other] = ["" if cell is None else as_text(cell) for cell in cells[is_other]]
    return cells.tolist()


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "'" not in text


def evenly_spaced(n: int, most: int) -> list[int]:
    """At most `most` positions from the first to the last of `n`."""
    return list(range(n)) if n <= most else [k * (n - 1) // (most - 1) for k in range(most)]


def count_numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))
