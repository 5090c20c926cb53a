"""Whether a table's spectra lie in rows or in columns, and reading those in columns."""

import math
import re
from dataclasses import replace
from itertools import compress, count

import numpy as np

from wassermap.errors import InputError
from wassermap.io.cells.numbers import decimal_mark, is_word, to_number
from wassermap.io.options import ReadOptions
from wassermap.io.tables.column_roles import free_columns, numeric_columns
from wassermap.io.tables.grid import evenly_spaced
from wassermap.io.tables.signal_columns import without_side_signals
from wassermap.io.tables.summary_rows import names_summary, summarises
from wassermap.io.tables.table import Table
from wassermap.runtime.deferred import pd
from wassermap.spectra.headings import MIN_POINTS, is_counting, is_monotonic, names_axis, names_id
from wassermap.spectra.metadata import frame_of
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import (
    quantity_in,
    quantity_of_heading,
    settled_quantity,
    span,
    unit_in,
    with_scale,
)


def _axis_column(table: Table, columns: list[int]) -> int:
    """The column that is named like an axis, or else the first that does not count rows."""
    for column in (*columns[:2], columns[-1]):
        if names_axis(table.heading(column)):
            return column
    if len(columns) > 2 and table.has_header and not table.names[columns[0]]:
        first, second = (_points(table.rows(slice(50)), column) for column in columns[:2])
        if is_counting(first) and is_monotonic(second):
            return columns[1]
    return columns[0]


def _points(table: Table, column: int) -> np.ndarray:
    cells = table.text(column)
    decimal = decimal_mark(cells[:50]) or table.decimal
    return np.array([to_number(cell, decimal) for cell in cells])


def _axis_down(table: Table, columns: list[int]) -> np.ndarray | None:
    """The numbers of the first column, if they could be an axis. Errors are reported later."""
    if len(columns) < 2:
        return None
    points = _points(table.rows(slice(200)), _axis_column(table, columns))
    known = points[np.isfinite(points)]
    steps = np.diff(known)
    if len(known) < max(MIN_POINTS, len(points) / 2) or np.mean(steps == 0) > 0.4:
        return None
    return known if min(np.mean(steps > 0), np.mean(steps < 0)) < 0.05 else None


def names_axis_down(table: Table, options: ReadOptions) -> bool:
    """Whether the table itself says that its spectra lie in columns."""
    columns = free_columns(table, options)
    if not columns or not names_axis(table.heading(_axis_column(table, columns))):
        return False
    if _axis_down(table, columns) is None or len(numeric_columns(table, columns)) < len(columns):
        return False
    return find_layout(table, options) == "columns"


def _could_be_ids(points: np.ndarray) -> bool:
    """Whole numbers that count up or skip at will, as sorted lot numbers do."""
    steps = set(np.abs(np.diff(points)))
    return not (points % 1).any() and (steps == {1} or len(steps) > 1)


def find_layout(table: Table, options: ReadOptions) -> str | None:
    """ "rows", "columns", or None if there is no axis either way."""
    if options.layout is not None:
        return options.layout
    columns = free_columns(table, options)
    down = None if options.id_column else _axis_down(table, columns)
    corner = table.heading(columns[0]) if columns else ""
    try:
        across = table.axis_run(columns)
    except InputError:
        if down is not None and names_axis(corner):  # scans of one lot repeat its number
            return "columns"
        raise
    if across is None:
        return None if down is None or (names_id(corner) and _could_be_ids(down)) else "columns"
    if down is None or len(across.columns) < len(columns) - 1:
        return "rows"
    if is_counting(down) != is_counting(across.points):
        return "rows" if is_counting(down) else "columns"
    if names_id(corner) != names_axis(corner):
        return "rows" if names_id(corner) else "columns"
    if not is_monotonic(across.points):
        return "columns"
    raise InputError(
        f"{table.source}: both the header ({span(across.points, None)}) and the first column "
        f"(from {down[0]:g}) could be the axis. Say where the spectra lie with --layout rows "
        "or --layout columns."
    )


def column_spectra(table: Table, options: ReadOptions, stem: str) -> Spectra:
    """Spectra that run down the columns. Rows above the first point are their metadata."""
    columns = free_columns(table, replace(options, id_column=None))
    axis_column = _axis_column(table, columns)
    names = table.rows(slice(200)).text(axis_column) if len(columns) > 2 else []
    is_point = (not is_word(name) or re.search(r"\d{3}|^inf$", name, re.I) for name in names)
    top = next(compress(count(), is_point), 0)
    above = table.rows(slice(top))
    table = table.rows(slice(top, None))
    axis = _read_axis(table, axis_column)
    notes = [*table.notes, f"The spectra lie in columns, along '{table.title(axis_column)}'."]
    others = _beside(table, columns, axis_column)
    chosen = _spectrum_columns(table, others, axis_column)
    values = table.numbers(chosen).T
    if summaries := _summary_columns(table, chosen, values):
        values = np.delete(values, summaries, axis=0)
        chosen = np.delete(chosen, summaries).tolist()
    unread = {table.names[j]: None for j in sorted(set(others) - set(chosen))}
    if skipped := [name for name in unread if name not in ("", table.names[axis_column])]:
        taken = f"Took the column '{table.title(chosen[0])}'. " if len(chosen) == 1 else ""
        notes.append(f"{taken}Not read as spectra: {', '.join(skipped)}.")
    unit, quantity = table.preamble_units()
    quantity = settled_quantity(_quantity(table, chosen, stem) or quantity, options.quantity)
    return Spectra(
        values,
        axis,
        unit=unit_in(table.heading(axis_column)) or unit or options.unit,
        quantity=with_scale(quantity, values),
        ids=[stem] if len(chosen) == 1 else _column_ids(table, chosen, stem),
        meta=_metadata_rows(above, axis_column, chosen, options) if top else None,
        notes=notes,
    )


def _column_ids(table: Table, columns: list[int], stem: str) -> list[str]:
    names = [table.names[column] for column in columns]
    if len(set(names)) == 1 and quantity_in(names[0]):
        # Under "Abs, Abs" the names stand one line up, each above its values or their axis.
        above = table.body.cells(table.preamble[-1]) if table.preamble else []
        above += [""] * len(table.names)
        names = [above[column] or above[column - 1] for column in columns]
    return [name or f"{stem} #{k}" for k, name in enumerate(names, 1)]


def _read_axis(table: Table, column: int) -> np.ndarray:
    decimal = decimal_mark(table.rows(slice(50)).text(column)) or table.decimal
    axis = replace(table, decimal=decimal).numbers([column])[:, 0]
    steps = np.diff(axis)
    if len(wrong := np.flatnonzero(steps * math.copysign(1, axis[-1] - axis[0]) <= 0)):
        row = wrong[0] + 1
        problem = "is repeated" if steps[row - 1] == 0 else "is out of order"
        raise InputError(
            f"{table.source}, row {table.body.row_numbers[row]}: the point {axis[row]:g} of the "
            f"axis {problem}. Delete or correct that row."
        )
    return axis


def _spectrum_columns(table: Table, columns: list[int], axis_column: int) -> list[int]:
    """The columns less repeats of the axis, and less the raw signals beside a result."""
    columns = without_side_signals(table, columns)
    if len(columns) > 1:
        repeats = {j for j in columns if table.head.text(j) == table.head.text(axis_column)}
        if other := [j for j in columns if j not in repeats and names_axis(table.names[j])]:
            raise InputError(
                f"{table.source}: column {other[0] + 1} is a second, different axis. "
                "Export each spectrum to a file of its own."
            )
        columns = numeric_columns(table, [j for j in columns if j not in repeats])
    if not columns:
        raise InputError(f"{table.source}: there is no column of values beside the axis.")
    return columns


def _summary_columns(table: Table, columns: list[int], values: np.ndarray) -> list[int]:
    named = [k for k, column in enumerate(columns) if names_summary(table.names[column])]
    others = np.delete(values, named, axis=0) if named else values
    points = evenly_spaced(values.shape[1], 30)
    return [
        k
        for k in (named if len(others) > 1 else ())
        if summarises(table.names[columns[k]], ((values[k, j], 0, others[:, j]) for j in points))
    ]


def scan_columns(table: Table, options: ReadOptions) -> tuple[int, int] | None:
    """The columns of the axis and of the values, in the table of a single spectrum."""
    if find_layout(table, options) != "columns":
        return None
    columns = free_columns(table, options)
    axis = _axis_column(table, columns)
    chosen = _spectrum_columns(table, _beside(table, columns, axis), axis)
    return (axis, chosen[0]) if _axis_down(table.head, columns) is not None else None


def _beside(table: Table, columns: list[int], axis: int) -> list[int]:
    counts_rows = axis != columns[0] and is_counting(_points(table, columns[0]))
    return [column for column in columns[counts_rows:] if column != axis]


def _quantity(table: Table, columns: list[int], stem: str) -> str | None:
    if len(columns) == 1 and table.heading(columns[0]) != stem:
        return quantity_of_heading(table.heading(columns[0]))
    found = {quantity_in(table.heading(column)) for column in columns}
    if len(stated := sorted(filter(None, found))) > 1:
        raise InputError(
            f"{table.source}: the columns mix {' and '.join(stated)}. "
            "Leave one kind out with --drop."
        )
    return found.pop() if len(found) == 1 else None


def _metadata_rows(
    above: Table, name_column: int, columns: list[int], options: ReadOptions
) -> pd.DataFrame:
    dropped = options.dropped.among(above.text(name_column))
    typed = (
        (row[name_column], above.typed([row[column] for column in columns], row[name_column]))
        for row in map(above.body.row, range(len(above)))
        if row[name_column] not in dropped
    )
    return frame_of(typed, range(len(columns)))
