"""Where the data of a grid begin, and which row names the columns."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import chain, compress, count
from statistics import median, mode

import numpy as np

from wassermap.io.cells.numbers import decimal_mark, is_missing, is_number, is_word, to_number
from wassermap.io.tables.grid import Grid, count_numbers, evenly_spaced
from wassermap.spectra.headings import MIN_POINTS, is_counting, names_axis, names_id

_MAX_PREAMBLE_ROWS = 1000
_PROBED_COLUMNS = 60


class _Looks(IntEnum):
    """How a row of numbers compares with the rows below it."""

    LIKE_DATA = 0
    ORDERED = 1
    LIKE_AXIS = 2
    SURELY_AXIS = 3


def width(row: list[str]) -> int:
    """The number of cells up to the last filled one."""
    return next((len(row) - k for k, cell in enumerate(reversed(row)) if cell), 0)


def _filled(row: list[str]) -> int:
    return len(row) - sum(map(is_missing, row))


@dataclass(frozen=True)
class Profile:
    """What the data rows look like, judged from a sample of rows and their first columns."""

    rows: list[list[str]]
    filled: int
    numeric: list[int]
    first: int

    @classmethod
    def of(cls, grid: Grid) -> Profile:
        sample = [probe(grid, position) for position in evenly_spaced(len(grid), 40)]
        places = [list(compress(count(), map(is_number, row))) for row in sample]
        counts = list(map(len, places))
        half = max(counts) / 2
        if 4 * sum(n > half for n in counts) < counts.count(counts[-1]) > 10 and counts[-1]:
            half = counts[-1] / 2  # a few rows of settings hold more numbers than the data do
        rows = [row for row, n in zip(sample, counts, strict=True) if n > half]
        if len(rows) < 2 and not counts[-1]:  # a table of text, at most with a number in its title
            rows = sample[len(sample) // 2 :]
            numeric = []
        else:
            hits = Counter(chain.from_iterable(own for own in places if len(own) > half))
            numeric = sorted(j for j, n in hits.items() if n >= len(rows) / 2)
        first = min(next((j for j, cell in enumerate(row) if cell), 0) for row in rows)
        return cls(rows, int(median(map(_filled, rows))), numeric, first)

    @property
    def only_numbers(self) -> bool:
        return len(self.numeric) >= self.filled > 0

    @property
    def is_pair(self) -> bool:
        return self.only_numbers and self.filled <= 2

    @cached_property
    def width(self) -> int:
        return mode(map(width, self.rows))

    def numeric_cells(self, row: list[str]) -> list[str]:
        return [row[j] if j < len(row) else "" for j in self.numeric]

    def fits(self, row: list[str]) -> bool:
        is_setting = self.first in self.numeric and self.corner(row).endswith((":", "="))
        return count_numbers(self.numeric_cells(row)) > len(self.numeric) / 2 and not is_setting

    def corner(self, row: list[str]) -> str:
        return row[self.first] if self.first < len(row) else ""


def probe(grid: Grid, position: int) -> list[str]:
    """The first cells of a row: enough to judge it, however wide it is."""
    cells = grid.lines[position].split(grid.separator, _PROBED_COLUMNS)[:_PROBED_COLUMNS]
    return grid.cleaned(cells)


def find_header(grid: Grid, profile: Profile, stated: bool | None) -> tuple[int | None, int]:
    """The position of the header row, if there is one, and of the first row after it."""
    above: list[list[str]] = []
    for position in range(min(len(grid), _MAX_PREAMBLE_ROWS)):
        if profile.fits(row := probe(grid, position)):
            break
        above.append(row)
    else:
        row = []
    start = len(above) if row else 0
    while start and _is_gappy_data(above[-1], profile):
        row = above.pop()
        start -= 1
    if stated is False:
        return None, start

    scores = {k: _name_count(above, k, profile, grid.split_at_spaces) for k in range(len(above))}
    complete = [k for k, score in scores.items() if score >= profile.filled]
    partial = [k for k, score in scores.items() if score >= max(2, profile.filled / 2)]
    below = [probe(grid, k) for k in range(start + 1, min(start + 21, len(grid)))]
    looks = _compare_with_data(row, below, profile)
    corner = profile.corner(row)
    names_sample = is_word(corner) and not names_id(corner) and not names_axis(corner)
    is_header = looks >= _Looks.LIKE_AXIS or _has_names(row, below, profile, looks)
    if complete and (looks < _Looks.SURELY_AXIS or names_sample):
        header = _best_header(complete, above, profile)
    elif row and (is_header or (stated and not partial)):
        header = start
    elif partial:
        header = max(partial, key=scores.__getitem__)
    elif not row and stated is None and profile.filled:
        header = 0
    else:
        return None, start
    return header, header + 1


def _is_gappy_data(row: list[str], profile: Profile) -> bool:
    """A row such as "400," is data with a hole, which must not pass for a title."""
    starts_alike = profile.first in profile.numeric and is_number(profile.corner(row))
    is_blanked = profile.only_numbers and all(map(is_missing, row))
    return (starts_alike or is_blanked) and len(row) >= profile.width >= width(row) and len(row) > 1


def _name_count(above: list[list[str]], k: int, profile: Profile, split_at_spaces: bool) -> int:
    """How many columns this row could name: none if it is a comment, a setting or a sentence."""
    row = above[k]
    is_last = k == len(above) - 1
    corner = profile.corner(row)
    if corner.endswith((":", "=")) or (corner.startswith("#") and len(corner) > 1 and not is_last):
        return 0
    is_strict = split_at_spaces or (profile.only_numbers and not is_last)
    if is_strict and width(row) not in (profile.width, profile.width - 1):
        return 0
    if profile.only_numbers and split_at_spaces and (not is_last or width(row) < profile.width):
        return 0
    if profile.is_pair and not is_last and (count_numbers(row) or k < len(above) - 2):
        return 0  # above two columns of numbers, settings are as wide as the header
    return _filled(row) + (not corner and _filled(row) > 0)


def _best_header(complete: list[int], above: list[list[str]], profile: Profile) -> int:
    for k in complete:
        corner = profile.corner(above[k])
        if names_axis(corner) or (names_id(corner) and not profile.only_numbers):
            return k
    wordy = [k for k in complete if not count_numbers(above[k])]
    return wordy[-1] if profile.is_pair and wordy else complete[0]


def _has_names(row: list[str], below: list[list[str]], profile: Profile, looks: _Looks) -> bool:
    """Whether a row of mostly numbers names its columns, as "id,year,950,952" does."""
    corner = profile.corner(row)
    cells = profile.numeric_cells(row)
    if names_id(corner) or names_axis(corner):
        return True
    is_whole = all(cell.isdecimal() for cell in cells if is_number(cell))
    if not is_whole and looks < _Looks.ORDERED:  # data with a bad cell, to be reported
        return False
    has_blank_corner = not corner and bool(below) and all(map(profile.corner, below))
    return has_blank_corner or any(map(is_word, cells))


def _compare_with_data(row: list[str], below: list[list[str]], profile: Profile) -> _Looks:
    """An axis runs one way, in even steps, and lies apart from the values under it."""
    columns = [j for j in profile.numeric if j < len(row) and is_number(row[j])]
    columns = columns[len(columns) // 4 :]  # the first may hold an ID or a filler for the corner
    below = [cells for cells in below if len(cells) > max(columns, default=0)]
    if len(columns) < MIN_POINTS or not below:
        return _Looks.LIKE_DATA

    def values(line: list[str]) -> np.ndarray:
        cells = [line[j] for j in columns]
        mark = decimal_mark(cells)
        numbers = np.array([to_number(cell, mark) for cell in cells])
        return np.where(np.isfinite(numbers), numbers, 0)

    top = values(row)
    if max(np.mean(np.diff(top) > 0), np.mean(np.diff(top) < 0)) < 0.7:
        return _Looks.LIKE_DATA
    numbers = np.array([top, *map(values, below)])
    rest = numbers[1:]
    straight, step = np.linspace(numbers[:, 0], numbers[:, -1], len(columns), axis=1, retstep=True)
    # A few points are often nearly even by chance, so those must be exactly even.
    tolerance = 0.3 if len(columns) >= 10 else 1e-3
    even = np.abs(numbers - straight).max(axis=1) < tolerance * np.abs(step)
    is_large = top.min() >= 100
    if is_large and np.mean(top > 3 * np.abs(rest).max(axis=0)) > 0.9:
        return _Looks.SURELY_AXIS if even[0] and len(columns) >= 6 else _Looks.LIKE_AXIS
    counts = is_counting(np.array([to_number(cell, ".") for cell in profile.numeric_cells(row)]))
    if even[0] and even[1:].mean() < 0.3 and (is_large or counts or len(columns) >= 10):
        return _Looks.LIKE_AXIS
    return _Looks.ORDERED
