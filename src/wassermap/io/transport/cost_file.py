"""A matrix of costs, whose rows and columns go by their names if it has any."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wassermap.errors import InputError
from wassermap.io.cells.numbers import is_number, to_number
from wassermap.io.formats.numpy_matlab import read_numpy
from wassermap.io.guard import reading
from wassermap.io.one_file import format_of, read_table
from wassermap.io.options import ReadOptions
from wassermap.io.tables.table import Table
from wassermap.spectra.labels import label_key
from wassermap.wording import listing

INFINITY = re.compile(r"\+?(inf(inity)?|∞)", re.IGNORECASE)
type Names = tuple[Sequence[str], Sequence[str]]  # of the sources and of the targets


def read_costs(path: Path, shape: tuple[int, int], names: Names, **options: Any) -> np.ndarray:
    """A matrix of this shape, in which `inf` may stand."""
    kind = format_of(path)
    with reading(path, kind):
        if kind == "NumPy arrays":
            arrays = list(read_numpy(path)[0].values())
            costs = next((array for array in arrays if array.shape == shape), arrays[0])
        else:
            # A first row of 0, 1, 2... may well be costs, so the shape decides what is a header.
            settings = replace(ReadOptions(**options), header=False)
            costs = _cost_table(read_table(path, settings), shape, names)
    if costs.shape != shape:
        raise InputError(
            f"{path} must have {shape[0]} rows and {shape[1]} columns of costs, "
            f"one row per source, but its shape is {costs.shape}."
        )
    return costs


def _is_cost(cell: str) -> bool:
    return is_number(cell) or INFINITY.fullmatch(cell) is not None


def _columns(table: Table) -> list[int]:
    """The one column of words comes first, as it names the rows."""
    words = [j for j in table.columns if not any(map(_is_cost, table.head.text(j)))]
    return (
        words + [j for j in table.columns if j not in words] if len(words) == 1 else table.columns
    )


def _rows(table: Table) -> tuple[list[list[str]], list[int], list[str]]:
    """The rows, their numbers, and the line above. A first row with many `inf` is no title."""
    lines, above = list(table.body.lines), list(table.preamble)
    numbers, columns = list(table.body.row_numbers), _columns(table)
    cells_of = table.body.cells
    while above and len(row := cells_of(above[-1])) > max(columns) and any(map(_is_cost, row)):
        lines.insert(0, above.pop())
        numbers.insert(0, numbers[0] - 1)
    rows = [[row[j] for j in columns] for row in map(cells_of, lines)]
    top = cells_of(above[-1]) if above else []
    return rows, numbers, [top[j] for j in columns] if len(top) > max(columns) else top


def _cost_table(table: Table, shape: tuple[int, int], names: Names) -> np.ndarray:
    rows, row_numbers, above = _rows(table)
    cells = np.array(rows, object)
    has_corner = not _is_cost(cells[0, 0])
    counts_columns = list(cells[0]) == list(map(str, range(shape[1])))
    has_header = len(cells) == shape[0] + 1 and (has_corner or counts_columns) and not above
    has_header |= has_corner and {*cells[0, 1:]} >= {*names[1]} != set()
    top = list(cells[0]) if has_header else above
    has_names = has_corner or (len(top) == cells.shape[1] == shape[1] + 1)
    places = np.arange(cells.size).reshape(cells.shape)[int(has_header) :, int(has_names) :]
    own = list(cells[int(has_header) :, 0]) if has_names else [], top[-places.shape[1] :]
    if _n_found(own[::-1], names) > _n_found(own, names):
        places, own = places.T, own[::-1]
    places = places[_order(own[0], names[0], "row")][:, _order(own[1], names[1], "column")]

    def number(cell: str) -> float:
        return np.inf if INFINITY.fullmatch(cell) else to_number(cell, table.decimal)

    costs = np.vectorize(number, otypes=[float])(cells.ravel()[places])
    if costs.shape == shape and np.isnan(costs).any():
        row, column = divmod(places[np.isnan(costs)][0], cells.shape[1])
        raise InputError(
            f"{table.source}, row {row_numbers[row]}, column "
            f"{_columns(table)[column] + 1}: '{cells[row, column]}' is not a cost. "
            "Write a number, or inf to forbid the pair."
        )
    return costs


def _n_found(own: Names, wanted: Names) -> int:
    pairs = zip(own, wanted, strict=True)
    return sum(len({*map(label_key, first)} & {*map(label_key, second)}) for first, second in pairs)


def _order(own: Sequence[str], wanted: Sequence[str], kind: str) -> list[int] | slice:
    """Where the table shares no name with the points, or only counts, its own order holds."""
    key = str if set(own) >= set(wanted) else label_key
    position = {key(name): k for k, name in enumerate(own)}
    missing = [name for name in wanted if key(name) not in position]
    only_counts = missing and list(own) in ([str(k + n) for k in range(len(own))] for n in (0, 1))
    if len(missing) == len(wanted) or only_counts or list(own) == list(wanted):
        return slice(None)
    if missing:
        raise InputError(
            f"it has no {kind} of costs for {listing(missing)}. It has: {listing(own)}."
        )
    if len(position) < len(own):
        raise InputError(f"two {kind}s of costs have the same name. Rename one.")
    return [position[key(name)] for name in wanted]
