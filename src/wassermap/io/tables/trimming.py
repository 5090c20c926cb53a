"""Cutting the table out of a grid: past titles, units, repeated headers, totals and footnotes."""

import re
from dataclasses import replace
from itertools import chain, zip_longest
from statistics import mode

from wassermap.errors import InputError
from wassermap.io.cells.column_types import is_numbering
from wassermap.io.cells.numbers import column_decimal, decimal_mark, is_number, is_word, to_number
from wassermap.io.options import ReadOptions
from wassermap.io.tables.grid import Grid, count_numbers, evenly_spaced
from wassermap.io.tables.header_row import Profile, find_header, probe, width
from wassermap.io.tables.summary_rows import summary_rows
from wassermap.io.tables.table import Table
from wassermap.spectra.axis import check_size
from wassermap.spectra.headings import names_axis
from wassermap.spectra.units import quantity_in, unit_in
from wassermap.wording import count, listing

_UNIT = re.compile(r"[(\[].*[)\]]|\S*[%/°]\S*|-|units?|a\.?u\.?|pp[mb]|[kcmµ]?[gmls]|单位", re.I)
_REMARK = re.compile(r"[#>`*]{2}|[(\[].* .*[)\]]$|[#*] |[\w ]+: |(\S+ ){4}")


def find_table(grid: Grid, options: ReadOptions) -> Table:
    if not len(grid):
        raise InputError(f"{grid.source}: the table is empty.")
    profile = Profile.of(grid)
    header, start = find_header(grid, profile, options.header)
    notes = list(grid.notes)
    preamble = grid.lines[: start if header is None else header]
    if preamble:
        notes.append(f"Skipped {count(len(preamble), 'line')} above the table.")
    units = []
    if header is not None and start < len(grid):
        # A name that is merged over both rows stands in each.
        pairs = zip_longest(probe(grid, start), probe(grid, header), fillvalue="")
        below = ["" if cell == name else cell for cell, name in pairs]
        if any(below) and _is_units(below, profile):
            units = grid.row(start)
            notes.append(f"Row {grid.row_numbers[start]} holds units.")
            start += 1
    stop = _end_of_data(grid, start, profile)
    if stop < len(grid):
        notes.append(f"Skipped the remarks from row {grid.row_numbers[stop]} on.")
    body = replace(grid, lines=grid.lines[start:stop], row_numbers=grid.row_numbers[start:stop])
    if header is not None and grid.lines[header] in body.lines:
        notes.append("Skipped repeats of the header row.")
        body = _without(body, [k for k, own in enumerate(body.lines) if own == grid.lines[header]])
    if deleted := _deleted_rows(body, preamble):
        notes.append(f"Left out {count(len(deleted), 'point')} that the file marks as deleted.")
        body = _without(body, deleted)
    if not len(body):
        raise InputError(f"{grid.source}: the table has column names but no rows of data.")
    names = _names(body, None if header is None else grid.row(header), preamble)
    check_size(len(body), len(names), grid.source)
    _make_rectangular(body, len(names))
    decimal = options.decimal or _decimal_mark(body, names, profile)
    if summaries := summary_rows(body, profile, decimal):
        rows = listing(body.row_numbers[k] for k in summaries)
        notes.append(f"Skipped the totals, means or the like in row {rows}.")
        body = _without(body, summaries)
    number = None if header is None else grid.row_numbers[header]
    table = Table(body, names, [], number, decimal, options.dates, units, preamble, notes)
    top = body.row(0)
    in_use = [j for j, name in enumerate(names) if name or top[j] or any(table.text(j))]
    return replace(table, columns=in_use)


def _without(body: Grid, positions: list[int]) -> Grid:
    kept = sorted(set(range(len(body))).difference(positions))
    numbers = [body.row_numbers[k] for k in kept]
    return replace(body, lines=[body.lines[k] for k in kept], row_numbers=numbers)


def _deleted_rows(body: Grid, preamble: list[str]) -> list[int]:
    """The USGS library writes -1.23e34 for a point that was taken out."""
    if not any("1.23e34" in line for line in preamble):
        return []
    pairs = (line.split(body.separator)[:2] for line in body.lines)
    return [k for k, pair in enumerate(pairs) if any(to_number(own, ".") < -1e34 for own in pair)]


def _decimal_mark(body: Grid, names: list[str], profile: Profile) -> str | None:
    rows = [probe(body, k) for k in evenly_spaced(len(body), 40)]
    columns = zip(names, zip(*rows, strict=True), strict=False)
    # The point in a grade such as 1.10 says nothing about the numbers beside it.
    amounts = (cells for name, cells in columns if is_number(name) or not is_numbering(cells, name))
    if mark := decimal_mark(chain.from_iterable(amounts)) or decimal_mark(names[:200]):
        return mark
    marks = {column_decimal([row[j] for row in rows]) for j in profile.numeric if j < len(names)}
    return marks.pop() if len(marks := marks - {None}) == 1 else None


def _is_units(row: list[str], profile: Profile) -> bool:
    filled = [cell for cell in row if cell]
    known = all(_UNIT.fullmatch(cell) or unit_in(cell) or quantity_in(cell) for cell in filled)
    no_id = not profile.corner(row) and not count_numbers(row)
    if profile.only_numbers:
        return known or no_id
    if known and profile.corner(row) in ("", "-") and not count_numbers(row):
        return True
    return (known or no_id) and any(map(is_word, profile.numeric_cells(row)))


def _end_of_data(grid: Grid, start: int, profile: Profile) -> int:
    """The position of the first row of the footer. A sample with empty cells is no footer."""
    stop = len(grid)
    if profile.only_numbers:
        while stop > start and not is_number(profile.corner(probe(grid, stop - 1))):
            stop -= 1
        if stop == len(grid) or (stop > start and _opens_footer(probe(grid, stop), profile)):
            return stop
        stop = len(grid)
    while stop > start + 1:
        row = probe(grid, stop - 1)
        is_alone = width(row) == profile.first + 1 and profile.filled > 1
        if not (is_alone and _REMARK.match(profile.corner(row))):
            break
        stop -= 1
    return stop


def _opens_footer(row: list[str], profile: Profile) -> bool:
    is_sentence = width(row) < profile.width or profile.is_pair
    return is_sentence and is_word(profile.corner(row)) and not count_numbers(row)


def _names(body: Grid, header: list[str] | None, preamble: list[str]) -> list[str]:
    usual = mode(width(body.row(k)) for k in evenly_spaced(len(body), 5))
    if header is None:
        # A text above the numbers may list their columns.
        lines = (line.replace("standard\tdeviation", "deviation") for line in preamble[-20:])
        legends = (line.split(body.separator) for line in lines)
        fitting = (own for own in legends if len(own) == usual > 2 and names_axis(own[0]))
        return next(fitting, [""] * usual)
    if len(header) == usual - 1 and body.separator != ",":  # R gives its row names no heading
        return ["", *header]
    header[0] = header[0].removeprefix("# ")  # NumPy writes its header as a comment
    return header[: max(width(header), usual)]


def _make_rectangular(body: Grid, n_columns: int) -> None:
    """Pad short rows. A long row is an error, as its values may be in the wrong columns."""
    extras = body.widths() - n_columns
    for position in extras.nonzero()[0].tolist():
        line = body.lines[position]
        extra = int(extras[position])
        if extra < 0:
            body.lines[position] = line + body.separator * -extra
        else:
            body.lines[position], *surplus = line.rsplit(body.separator, extra)
            if surplus := [cell for cell in map(body.clean, surplus) if cell]:
                raise InputError(
                    f"{body.source}, row {body.row_numbers[position]}: it has more cells than the "
                    f"{n_columns} columns of the table (left over: {listing(surplus, 3)}). Name "
                    "every column, and put quotes around cells that hold the separator."
                )
