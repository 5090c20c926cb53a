"""A rectangle of named columns, read as text or as numbers on demand."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from operator import itemgetter

import numpy as np

from wassermap.errors import InputError
from wassermap.io.cells.column_types import typed_column
from wassermap.io.cells.numbers import (
    ask_for_decimal,
    decimal_mark,
    is_ambiguous,
    is_missing,
    parse_columns,
    parse_plain,
    to_number,
)
from wassermap.io.tables.grid import INNER_SEPARATOR, Grid
from wassermap.runtime.deferred import pd
from wassermap.runtime.threads import Workers
from wassermap.spectra.headings import AxisRun, find_axis
from wassermap.spectra.metadata import frame_of
from wassermap.spectra.units import quantity_in, unit_in
from wassermap.wording import find_name

_CELLS_AT_ONCE = 200_000
_MOST_THREADS = 4  # more would only wait for each other to cut lines


def stated_above(text: str) -> tuple[str | None, str | None]:
    """The unit and the quantity in lines such as "XUNITS,NANOMETERS" above a table."""
    x, y = (
        " ".join(re.findall(rf"^\W*(?:{axis}.?(?:units?|axis){other})(.*)", text, re.I | re.M))
        for axis, other in (("x", ""), ("y", "|technique"))
    )
    if re.match(r"USGS\s+Digital\s+Spectral\s+Library", text):
        return "um", None
    return unit_in(x), quantity_in(y)


@dataclass(frozen=True)
class Table:
    """Every line of `body` has one cell for each of `names`; `columns` are those in use."""

    body: Grid
    names: list[str]
    columns: list[int]
    header_number: int | None  # its row in the file
    decimal: str | None
    date_order: str | None
    units: list[str]
    preamble: list[str]
    notes: list[str]
    _texts: dict[int, list[str]] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.body)

    @property
    def has_header(self) -> bool:
        return self.header_number is not None

    @property
    def source(self) -> str:
        return self.body.source

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    @property
    def titles(self) -> list[str]:
        return list(map(self.title, self.columns))

    def column_named(self, name: str) -> int:
        return self.columns[find_name(name, self.titles, "column", self.source)]

    def heading(self, column: int) -> str:
        """The name of a column together with its cell in the row of units."""
        return " ".join([self.names[column], *self.units[column : column + 1]]).strip()

    def preamble_units(self) -> tuple[str | None, str | None]:
        return stated_above("\n".join(self.preamble))

    @cached_property
    def head(self) -> Table:
        """The first rows, for checks that are made on every column."""
        return self.rows(slice(12))

    def rows(self, part: slice) -> Table:
        body = self.body
        return replace(
            self, body=replace(body, lines=body.lines[part], row_numbers=body.row_numbers[part])
        )

    def text(self, column: int) -> list[str]:
        if column not in self._texts:
            # Each pass splits every line, so the more columns are asked for, the more it takes.
            stop = min(column + 1 + len(self._texts) // 4, len(self.names))
            self._load_text(column, stop)
        return self._texts[column]

    def _load_text(self, start: int, stop: int) -> None:
        separator = self.body.separator
        after = len(self.names) - start
        if after == 1:
            ends = [line[line.rfind(separator) + 1 :] for line in self.body.lines]
            self._texts[start] = self.body.cleaned(ends)
            return
        # One flat list: a list for each row would keep the garbage collector busy.
        if stop < after:
            rows = (line.split(separator, stop)[start:stop] for line in self.body.lines)
        else:
            own = slice(-after, stop - len(self.names) or None)
            rows = (line.rsplit(separator, after)[own] for line in self.body.lines)
        cells = self.body.cleaned(list(chain.from_iterable(rows)))
        for offset in range(stop - start):
            self._texts[start + offset] = cells[offset :: stop - start]

    def typed(self, cells: Sequence[str], name: str) -> pd.Series:
        return typed_column(cells, self.decimal, self.date_order, name)

    def metadata(self, columns: Sequence[int]) -> pd.DataFrame:
        typed = ((self.title(j), self.typed(self.text(j), self.names[j])) for j in columns)
        return frame_of(typed, range(len(self)))

    def axis_run(self, columns: Sequence[int]) -> AxisRun | None:
        """The numeric headings among these columns."""
        names = [self.names[column] for column in columns]
        # Headings may have another decimal mark than the values, as in R's write.csv2.
        decimal = decimal_mark(names[:200]) or self.decimal
        return find_axis(names, lambda name: to_number(name, decimal), self.source)

    def numbers(
        self, columns: Sequence[int], ids: np.ndarray | None = None, *, allow_gaps: bool = False,
        gap_hint: str = "",
    ) -> np.ndarray:  # fmt: skip
        """The columns as a read-only matrix. A cell that is no finite number is an error."""
        values = np.empty((len(self), len(columns)))
        if not columns:
            return values
        step = math.ceil(len(self) / math.ceil(values.size / _CELLS_AT_ONCE)) if values.size else 1
        bad_blocks: list[int] = []

        def fill(start: int, stop: int) -> None:
            if start > min(bad_blocks, default=start):  # only the first bad cell is reported
                return
            block = values[start:stop]
            block[:] = np.reshape(self._parse(self.body.lines[start:stop], columns), block.shape)
            if not (allow_gaps or np.isfinite(block).all()):
                bad_blocks.append(start)

        n_threads = min(os.process_cpu_count() or 1, _MOST_THREADS, math.ceil(len(self) / step))
        Workers(max(n_threads, 1)).over(len(self), step, fill)
        if bad_blocks:
            start = min(bad_blocks)
            row, position = np.argwhere(~np.isfinite(values[start : start + step]))[0]
            raise self._bad_cell(start + row, columns[position], ids, gap_hint)
        for position in (
            np.flatnonzero(~np.isfinite(values).all(axis=0)).tolist() if allow_gaps else ()
        ):
            cells = self.text(columns[position])
            for row in np.flatnonzero(~np.isfinite(values[:, position])).tolist():
                if not is_missing(cells[row]):
                    raise self._bad_cell(row, columns[position], ids)
        values.flags.writeable = False
        return values

    def _cut(self, lines: list[str], columns: Sequence[int]) -> str:
        """The cells of these columns, row after row, as one text."""
        separator = self.body.separator
        before = columns[0]
        after = len(self.names) - before - len(columns)
        if list(columns) != list(range(before, before + len(columns))):
            pick = itemgetter(*columns)
            return separator.join([separator.join(pick(line.split(separator))) for line in lines])
        if before:
            lines = [line.split(separator, before)[-1] for line in lines]
        if after:
            lines = [line.rsplit(separator, after)[0] for line in lines]
        return separator.join(lines)

    def _parse(self, lines: list[str], columns: Sequence[int]) -> np.ndarray | list[float]:
        separator = self.body.separator
        values = None if self.decimal == "," else parse_columns(lines, separator, columns)
        if values is not None:
            return values
        text, size = self._cut(lines, columns), len(lines) * len(columns)
        if self.decimal != ",":
            values = parse_plain(text, separator, size)
        elif "." not in text:
            comma = INNER_SEPARATOR if separator == "," else ","
            values = parse_plain(text.replace(comma, "."), separator, size)
        if values is not None:
            return values
        return [to_number(cell, self.decimal) for cell in self.body.cells(text)]

    def _bad_cell(
        self, row: int, column: int, ids: np.ndarray | None, gap_hint: str = ""
    ) -> InputError:
        cell = self.body.row(row)[column]
        sample = f" (sample '{ids[row]}')" if ids is not None else ""
        name = f"'{self.names[column]}'" if self.names[column] else column + 1
        place = f"{self.source}, row {self.body.row_numbers[row]}{sample}, column {name}"
        if is_ambiguous(cell):
            return InputError(f"{place}: {ask_for_decimal(cell)}")
        if row == 0 and not self.has_header and cell:
            place += " (if this row names the columns, give --header)"
        problem = f"'{cell[:40]}' is not a finite number" if cell else "the cell is empty"
        fix = "Fill it in" if is_missing(cell) else "Correct it"
        return InputError(
            f"{place}: {problem}. {fix}, delete the row, or leave the column out with --drop."
            + (gap_hint if is_missing(cell) else "")
        )
