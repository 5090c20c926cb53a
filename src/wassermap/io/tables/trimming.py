"""Cutting the table out of a grid: past titles, units, repeated headers, totals and footnotes."""

import re
from dataclasses import replace
from itertools import compress
from statistics import mode

from wassermap.errors import InputError
from wassermap.io.options import ReadOptions
from wassermap.io.tables.grid import Grid, count_numbers, evenly_spaced
from wassermap.io.tables.header_row import Profile, find_header, probe, width
from wassermap.io.tables.numbers import decimal_mark, is_number, is_word
from wassermap.io.tables.table import Table
from wassermap.spectra.axis import check_size
from wassermap.spectra.units import quantity_in, unit_in
from wassermap.wording import count, listing

_UNIT = re.compile(r"[(\[].*[)\]]|\S*[%/°]\S*|-|units?|a\.?u\.?|pp[mb]|[kcmµ]?[gmls]|单位", re.I)
_SUMMARY = re.compile(
    r"((grand )?totals?|sum(me)?|mean|average|avg|median|std(ev)?|m(in|ax)imum"
    r"|合计|总计|平均值?):?",
    re.IGNORECASE,
)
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
    if header is not None and start < len(grid) and _is_units(probe(grid, start), profile):
        units = grid.row(start)
        notes.append(f"Row {grid.row_numbers[start]} holds units.")
        start += 1
    stop = _end_of_data(grid, start, profile)
    if stop < len(grid):
        notes.append(f"Skipped the totals or remarks from row {grid.row_numbers[stop]} on.")
    lines = grid.lines[start:stop]
    row_numbers = grid.row_numbers[start:stop]
    if header is not None and grid.lines[header] in lines:
        notes.append("Skipped repeats of the header row.")
        is_data = [line != grid.lines[header] for line in lines]
        lines = list(compress(lines, is_data))
        row_numbers = list(compress(row_numbers, is_data))
    if not lines:
        raise InputError(f"{grid.source}: the table has column names but no rows of data.")
    body = replace(grid, lines=lines, row_numbers=row_numbers)
    names = _names(body, None if header is None else grid.row(header))
    check_size(len(body), len(names), grid.source)
    _make_rectangular(body, len(names))
    sample = [cell for k in evenly_spaced(len(body), 40) for cell in probe(body, k)]
    decimal = options.decimal or decimal_mark(sample) or decimal_mark(names[:200])
    table = Table(body, names, [], header is not None, decimal, units, preamble, notes)
    top = body.row(0)
    in_use = [j for j, name in enumerate(names) if name or top[j] or any(table.text(j))]
    return replace(table, columns=in_use)


def _is_units(row: list[str], profile: Profile) -> bool:
    filled = [cell for cell in row if cell]
    known = all(_UNIT.fullmatch(cell) or unit_in(cell) or quantity_in(cell) for cell in filled)
    no_id = not profile.corner(row) and not count_numbers(row)
    if profile.only_numbers:
        return known or no_id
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
        is_remark = is_alone and _REMARK.match(profile.corner(row))
        if not (is_remark or _is_summary(grid, start, stop - 1, profile)):
            break
        stop -= 1
    return stop


def _opens_footer(row: list[str], profile: Profile) -> bool:
    is_sentence = width(row) < profile.width or profile.is_pair
    return is_sentence and is_word(profile.corner(row)) and not count_numbers(row)


def _is_summary(grid: Grid, start: int, position: int, profile: Profile) -> bool:
    """A last row called "Total" or "Mean", unless samples further up have that name too."""
    name = next(filter(None, probe(grid, position)), "")
    if not _SUMMARY.fullmatch(name) or not profile.numeric:
        return False
    return all(name not in probe(grid, k) for k in range(start, min(position, start + 1000)))


def _names(body: Grid, header: list[str] | None) -> list[str]:
    usual = mode(width(body.row(k)) for k in evenly_spaced(len(body), 5))
    if header is None:
        return [""] * usual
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
