"""The role of each column in a table with one sample a row: ID, feature or metadata."""

import re
from collections.abc import Sequence

import numpy as np

from wassermap.errors import InputError
from wassermap.io.cells.dates import is_date
from wassermap.io.cells.numbers import has_unit, is_code, is_missing, is_number, is_word, to_number
from wassermap.io.options import ReadOptions, named_in_full
from wassermap.io.samples import FILLING_HINT, Samples, names_label
from wassermap.io.tables.grid import evenly_spaced
from wassermap.io.tables.table import Table
from wassermap.spectra.headings import AxisRun, names_axis, names_id, names_lot
from wassermap.spectra.metadata import numbered, text_ids
from wassermap.spectra.units import quantity_in, settled_quantity, unit_in
from wassermap.wording import listing, select_names

_MOST_REPEATS = 5
_YEAR_OR_POSTCODE = re.compile(
    r"(?<![a-z])(year|jahr|année|año|date|zip(code)?|post(al)?[ _]?code|plz)(?![a-z])|年份|邮编",
    re.I,
)


def kept_columns(table: Table, options: ReadOptions) -> list[int]:
    dropped = options.dropped.among(map(table.title, table.columns))
    return [j for j in table.columns if table.title(j) not in dropped]


def free_columns(table: Table, options: ReadOptions, label: str | None = None) -> list[int]:
    """The columns that the user has given no other role."""
    taken = None if options.id_column is None else table.column_named(options.id_column)
    wanted = label and label.strip().casefold()
    kept = kept_columns(table, options)
    return [j for j in kept if j != taken and table.title(j).casefold() != wanted]


def numeric_columns(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns that are mainly numbers. A stray word in one is an error later, by its row."""
    body = table.body
    needed = max(columns, default=0) + 1
    rows = [body.lines[k].split(body.separator, needed) for k in evenly_spaced(len(table), 30)]
    return [j for j in columns if _is_numeric(body.cleaned([row[j] for row in rows]), table, j)]


def _is_numeric(sample: list[str], table: Table, column: int) -> bool:
    cells = [cell for cell in sample if not is_missing(cell)]
    cells = cells or [cell for cell in table.text(column) if not is_missing(cell)]
    n_numbers = sum(is_number(cell) or has_unit(cell) for cell in cells)
    return n_numbers >= len(cells) / 2 > 0 and not _are_codes(cells)


def _are_codes(cells: list[str]) -> bool:
    return all(map(str.isdigit, cells)) and any(map(is_code, cells))


def counts_rows(table: Table, column: int) -> bool:
    """Whether the column goes 1, 2, 3...; in first place it may start anywhere."""
    is_first = column == table.columns[0]
    top = table.head.text(column)[0]
    if not top.isdecimal() or not (is_first or top in ("0", "1")):
        return False
    if len(table) < (3 if is_first else 10):
        return False
    return all(
        part.text(column) == [str(int(top) + k) for k in range(len(part))]
        for part in (table.head, table)
    )


def _is_measured(table: Table, column: int) -> bool:
    """Whether a column such as "NO" or "index" holds fractions, and so is no ID after all."""
    if column == table.columns[0] or "id" in table.names[column].lower():
        return False
    cells = table.head.text(column)
    return not any(map(is_word, cells)) and any(to_number(c, table.decimal) % 1 > 0 for c in cells)


def _identifying_columns(table: Table, columns: Sequence[int]) -> list[int]:
    """Columns that name or count the rows, best first."""
    named = [j for j in columns if names_id(table.names[j]) and not _is_measured(table, j)]
    unnamed = [j for j in columns[:1] if table.has_header and not table.names[j]]
    counting = [j for j in columns if counts_rows(table, j)]
    return sorted({*named, *unnamed, *counting}, key=lambda j: (j in counting, j))


def find_id(table: Table, columns: Sequence[int], numeric: Sequence[int]) -> int | None:
    """A column named like an ID, else the first text that tells rows apart, else row numbers."""
    candidates = _identifying_columns(table, columns)
    names = {j: table.names[j].lower() for j in candidates}
    named = [j for j in candidates if not counts_rows(table, j) or "id" in names[j]]

    def tells_apart(column: int) -> bool:
        return all(len(set(part.text(column)) - {""}) == len(part) for part in (table.head, table))

    named = [j for j in named if any(table.text(j))]
    distinct = filter(tells_apart, sorted(set(columns) - {*numeric, *named}))
    constant = [j for j in named if len(table) > 1 and len(set(table.text(j))) == 1]
    if varying := [j for j in named if j not in constant]:
        return max(varying, key=lambda j: (names[j] == "id", tells_apart(j), j not in numeric, -j))
    # Only the repeated scans of one lot share their ID, and a time may tell those apart.
    if one_lot := [j for j in constant if names_lot(names[j]) or names[j] in ("id", "name")]:
        other = next((j for j in distinct if not is_date(table.text(j)[0])), None)
        return one_lot[0] if other is None or len(table) <= _MOST_REPEATS else other
    return next(distinct, next((j for j in candidates if counts_rows(table, j)), None))


def _years_and_codes(table: Table, columns: list[int]) -> tuple[list[int], list[int]]:
    """Columns of whole numbers that are no measurements, and those that may be none."""
    rows = [table.body.row(k) for k in evenly_spaced(len(table), 12)]
    whole = [j for j in columns if all(row[j].isdecimal() or not row[j] for row in rows)]
    stands_out = 2 * len(whole) < len(columns)

    def is_sure(j: int) -> bool:
        cells = [row[j] for row in rows if row[j]]
        if _YEAR_OR_POSTCODE.search(table.names[j]):
            return all(4 <= len(cell) <= 8 for cell in cells)
        return stands_out and all(re.fullmatch(r"(19[5-9]|20[0-4])\d", own) for own in cells)

    sure = list(filter(is_sure, whole))
    sure = sure if len(sure) < len(columns) else []
    return sure, [j for j in whole if j not in sure and stands_out]


def row_samples(
    table: Table, options: ReadOptions, *, label: str | None = None, features: Sequence[str] = ()
) -> Samples:
    encoded = named_in_full(options.encode)
    free = [
        j for j in free_columns(table, options, label) if table.title(j).casefold() not in encoded
    ]
    run = None if features else table.axis_run(free)
    if features:
        named = select_names(features, table.titles, "column", table.source)
        chosen = sorted({table.columns[k] for k in named} & set(free))
        _check_are_no_text(table, chosen)
    else:
        chosen = free[run.columns.start : run.columns.stop] if run else []
    rest = sorted(set(free) - set(chosen))
    numeric = numeric_columns(table, rest)
    if run is not None:
        _check_neighbours(table, run, chosen, numeric)
    if options.id_column is not None:
        id_column: int | None = table.column_named(options.id_column)
    else:
        id_column = find_id(table, rest, numeric)
    notes = list(table.notes)
    if not features and run is None:
        identifying = _identifying_columns(table, rest)
        chosen = [j for j in numeric if j not in identifying and not names_label(table.names[j])]
        codes, doubtful = _years_and_codes(table, chosen)
        chosen = [j for j in chosen if j not in codes]
        if codes:
            titles = listing(map(table.title, codes), 30)
            notes.append(
                f"Years and postcodes are no features, unless --features names them: {titles}."
            )
        if doubtful:
            titles = listing(map(table.title, doubtful), 30)
            notes.append(
                f"These features hold whole numbers. If they are codes, --drop them: {titles}."
            )
    if not (chosen or encoded):
        raise InputError(
            f"{table.source}: no column of numbers is left to use as a feature. "
            f"The columns are: {listing(table.titles)}. In embed, --encode maps columns of text."
        )
    ids, id_note = _ids(table, id_column)
    others = sorted(set(kept_columns(table, options)) - {id_column, *chosen})
    unit, quantity = _stated_units(table, run, chosen[0]) if run else (None, None)
    gap_hint = "" if run else FILLING_HINT
    return Samples(
        source=table.source,
        values=table.numbers(chosen, ids, allow_gaps=options.fill_gaps, gap_hint=gap_hint),
        features=tuple(map(table.title, chosen)),
        ids=numbered(len(table)) if ids is None else ids,
        has_ids=ids is not None,
        id_name="id" if id_column is None else table.names[id_column] or "id",
        meta=table.metadata(others),
        axis=run.points if run else None,
        unit=unit or options.unit,
        quantity=settled_quantity(quantity, options.quantity),
        notes=(*notes, id_note),
    )


def _check_are_no_text(table: Table, columns: Sequence[int]) -> None:
    for column in columns:
        cells = table.head.text(column)
        if len(cells) > 1 and all(is_word(cell) and not has_unit(cell) for cell in cells):
            raise InputError(
                f"{table.source}: '{table.title(column)}' holds text, such as '{cells[0][:40]}', "
                "and no numbers. In embed, name it in --encode to map it."
            )


def _check_neighbours(table: Table, run: AxisRun, chosen: list[int], numeric: list[int]) -> None:
    """A point at either end of the axis whose heading is lost or mistyped is no metadata."""
    step = np.abs(np.diff(run.points)).max()
    for column, end in ((chosen[0] - 1, run.points[0]), (chosen[-1] + 1, run.points[-1])):
        if column not in numeric or column == table.columns[0]:
            continue
        name = table.names[column]
        near = [n for n in re.findall(r"\d{3,}", name) if abs(float(n) - end) <= step + 1]
        if near or is_missing(name) or name.lower() in ("inf", "infinity"):
            raise InputError(
                f"{table.source}: column {column + 1} holds numbers next to the point {end:g}, "
                f"but its heading is '{name}'. Correct the heading, or leave it out with "
                f"--drop '{table.title(column)}'."
            )


def _ids(table: Table, column: int | None) -> tuple[np.ndarray | None, str]:
    if column is None:
        return None, "No column holds IDs, so the samples are numbered."
    # Samples without an ID must not pass for scans of one lot.
    rows = zip(table.text(column), table.body.row_numbers, strict=True)
    ids = text_ids(cell or f"row {number}" for cell, number in rows)
    return ids, f"IDs come from '{table.title(column)}'."


def _stated_units(table: Table, run: AxisRun, first: int) -> tuple[str | None, str | None]:
    """What the corner, the row of units or the lines above say about spectra in rows."""
    corner = table.names[table.columns[0]]
    if not names_axis(corner) and not corner.startswith("id ("):  # as in "particle size (um)"
        corner = ""
    unit, quantity = table.preamble_units()
    heading = table.heading(first)
    if written := re.search(r"values: (.+)\)", corner):  # as write_spectra puts it
        quantity = written[1]
    elif unit_in(corner):
        quantity = quantity_in(corner) or quantity
    unit = run.unit or unit_in(heading) or unit_in(corner) or unit
    return unit, quantity_in(heading) or quantity
