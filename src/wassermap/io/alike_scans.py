"""The text files of one folder share a layout: it is found once, and only checked in the others."""

import re
from dataclasses import dataclass

import numpy as np

from wassermap.io.cells.numbers import json_numbers, parse_plain
from wassermap.io.tables.table import Table, stated_above
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import FULL_SCALE

_DELETED = -1e30


@dataclass(frozen=True)
class ScanLayout:
    """Where the numbers of a file with one spectrum stand. In doubt, a file is examined."""

    model: Spectra
    heading: str
    _table: Table
    _head: list[bytes]  # the lines above the numbers
    _foot: bytes
    _axis: tuple[int, list[float]]  # its column, and its points in the file's order
    _column: int
    _has_scale: bool

    @classmethod
    def of(
        cls, data: bytes, table: Table, columns: tuple[int, int], model: Spectra, has_scale: bool
    ) -> ScanLayout | None:
        """The layout of a file that was read as `model`, if it gives that back."""
        lines = data.split(b"\n")
        first, last = table.body.row_numbers[0], table.body.row_numbers[-1]
        foot = b"\n".join([b"", *lines[last:]]).rstrip()
        axis = (columns[0], table.numbers(columns[:1])[:, 0].tolist())
        has_scale = has_scale or model.quantity in FULL_SCALE
        heading = table.names[columns[1]]
        layout = cls(model, heading, table, lines[: first - 1], foot, axis, columns[1], has_scale)
        values = layout.values_in(data)
        is_same = values is not None and np.allclose(values, model.values[0], 1e-14, 0)
        return layout if is_same else None

    def values_in(self, data: bytes) -> np.ndarray | None:
        *head, rest = data.split(b"\n", len(self._head))
        rest = rest.rstrip()
        if not (rest.endswith(self._foot) and (head == self._head or self._says_the_same(head))):
            return None
        cells, n = self._cells(rest.removesuffix(self._foot)), len(self._table.names)
        column, points = self._axis
        if len(cells) != n * len(points) or cells[column::n] != points:
            return None
        values = np.fromiter(cells[self._column :: n], float, len(points))
        values = values if points[0] < points[-1] else values[::-1]
        low, high = values.min(), values.max()
        if not _DELETED < low <= high < np.inf:
            return None
        if self._has_scale and not (
            high <= 2 if self.model.values.max() <= 2 else self._is_percent(values)
        ):
            return None
        return values

    def _is_percent(self, values: np.ndarray) -> bool:
        return all(2 * np.count_nonzero(own > 2) > own.size for own in (values, self.model.values))

    def _says_the_same(self, head: list[bytes]) -> bool:
        """Times and names may differ above the table, but neither its header nor its units."""
        table = self._table
        above = table.header_number - 1 if table.header_number else len(self._head)
        if len(head) != len(self._head) or head[above:] != self._head[above:]:
            return False
        theirs, ours = (b"\n".join(own[:above]).decode("latin-1") for own in (head, self._head))
        keys = [re.findall(r"^[^\d:=,;\t]*(?=[:=,;\t])", own, re.M) for own in (theirs, ours)]
        is_last_alike = table.has_header or head[-1] == self._head[-1]
        return is_last_alike and keys[0] == keys[1] and stated_above(theirs) == stated_above(ours)

    def _cells(self, body: bytes) -> list[float]:
        table = self._table
        if table.decimal == ",":
            body = b"" if b"." in body else body.replace(b",", b".")
        if table.body.split_at_spaces:
            body = b",".join(body.split())
        else:
            body = body.replace(table.body.separator.encode(), b",").replace(b"\n", b",")
        if listed := json_numbers(body):
            return listed
        text = body.decode("latin-1").replace("\r", "")
        cells = parse_plain(text, ",", len(table) * len(table.names))
        return [] if cells is None else cells.tolist()
