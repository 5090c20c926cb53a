"""Where the data of a grid begin, and which row names the columns."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import median, mode

import numpy as np

from wassermap.io.grid import Grid, count_numbers, spread
from wassermap.io.numbers import decimal_mark, is_missing, is_number, is_word, to_number
from wassermap.spectra.headings import MIN_POINTS, is_counting, names_axis, names_id

_MAX_PREAMBLE_ROWS = 1000
_PROBED_COLUMNS = 60


def width(row: list[str]) -> int:
    """The number of cells up to the last filled one."""
    return next((len(row) - k for k, cell in enumerate(reversed(row)) if cell), 0)


def _filled(row: list[str]) -> int:
    return sum(not is_missing(cell) for cell in row)


@dataclass(frozen=True)
class Profile:
    """What the data rows look like, judged from a sample of rows and their first columns."""

    rows: list[list[str]]
    filled: int
    numeric: list[int]
    first: int

    @classmethod
    def of(cls, grid: Grid) -> "Profile":
        sample = [probe(grid, position) for position in spread(len(grid), 40)]
        counts = [count_numbers(row) for row in sample]
        rows = [row for row, n in zip(sample, counts, strict=True) if n > max(counts) / 2]
        if len(rows) < 2 and not counts[-1]:  # a table of text, at most with a number in its title
            rows, numeric = sample[len(sample) // 2 :], []
        else:
            hits = Counter(j for row in rows for j, cell in enumerate(row) if is_number(cell))
            numeric = sorted(j for j, n in hits.items() if n >= len(rows) / 2)
        first = min(next((j for j, cell in enumerate(row) if cell), 0) for row in rows)
        return cls(rows, int(median(map(_filled, rows))), numeric, first)

    @property
    def only_numbers(self) -> bool:
        return len(self.numeric) >= self.filled > 0

    @property
    def is_pair(self) -> bool:
        return self.only_numbers and self.filled <= 2

    @property
    def width(self) -> int:
        return mode(map(width, self.rows))

    def numeric_cells(self, row: list[str]) -> list[str]:
        return [row[j] if j < len(row) else "" for j in self.numeric]

    def fits(self, row: list[str]) -> bool:
        return count_numbers(self.numeric_cells(row)) > len(self.numeric) / 2

    def corner(self, row: list[str]) -> str:
        return row[self.first] if self.first < len(row) else ""


def probe(grid: Grid, position: int) -> list[str]:
    """The first cells of a row: enough to judge it, however wide it is."""
    cells = grid.lines[position].split(grid.separator, _PROBED_COLUMNS)[:_PROBED_COLUMNS]
    return [grid.clean(cell) for cell in cells]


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
        row, start = above.pop(), start - 1
    if stated is False:
        return None, start

    scores = {k: _name_count(above, k, profile, grid.split_at_spaces) for k in range(len(above))}
    complete = [k for k, score in scores.items() if score >= profile.filled]
    partial = [k for k, score in scores.items() if score >= max(2, profile.filled / 2)]
    below = [probe(grid, k) for k in range(start + 1, min(start + 21, len(grid)))]
    evidence = _axis_evidence(row, below, profile)
    if complete and evidence < 3:
        header = _best_header(complete, above, profile)
    elif row and (evidence >= 2 or _has_names(row, below, profile) or (stated and not partial)):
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
    return starts_alike and len(row) >= profile.width >= width(row) and profile.width > 1


def _name_count(above: list[list[str]], k: int, profile: Profile, split_at_spaces: bool) -> int:
    """How many columns this row could name: none if it is a comment, a setting or a sentence."""
    row, is_last = above[k], k == len(above) - 1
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


def _has_names(row: list[str], below: list[list[str]], profile: Profile) -> bool:
    """Whether a row of mostly numbers names its columns, as "id,year,950,952" does."""
    corner = profile.corner(row)
    if names_id(corner) or names_axis(corner) or any(map(is_word, profile.numeric_cells(row))):
        return not re.fullmatch(r"[+-]?inf\w*", "".join(filter(is_word, row)), re.IGNORECASE)
    return not corner and bool(below) and all(map(profile.corner, below))


def _axis_evidence(row: list[str], below: list[list[str]], profile: Profile) -> int:
    """From 0 to 3: how much more a row of numbers looks like an axis than like the rows below.

    An axis runs one way, in nearly even steps, and lies apart from the values under it.
    """
    columns = [j for j in profile.numeric if j < len(row) and is_number(row[j])]
    columns = columns[len(columns) // 4 :]  # the first may hold an ID or a filler for the corner
    below = [cells for cells in below if len(cells) > max(columns, default=0)]
    if len(columns) < MIN_POINTS or not below:
        return 0
    cells = [[line[j] for j in columns] for line in (row, *below)]
    marks = [decimal_mark(line) for line in cells]
    numbers = np.array([[to_number(c, m) for c in r] for r, m in zip(cells, marks, strict=True)])
    steps = np.diff(numbers, axis=1)
    usual = np.median(steps, axis=1, keepdims=True)
    even = (np.abs(steps - usual) < 0.3 * np.abs(usual)).mean(axis=1) > 0.7
    if max((steps[0] > 0).mean(), (steps[0] < 0).mean()) < 0.7:
        return 0
    apart = (numbers[0] > 3 * np.nan_to_num(np.abs(numbers[1:])).max(axis=0)).mean() > 0.9
    uniquely_even = even[0] and even[1:].mean() < 0.5 and len(columns) >= 5
    counts = is_counting(np.array([to_number(cell, ".") for cell in profile.numeric_cells(row)]))
    if apart and numbers[0].min() >= 100:
        return 3 if even[0] and len(columns) >= 6 else 2
    return 2 if uniquely_even or (counts and not even[1:].all()) else 1
