"""A column's type, from the evidence of all its cells: numbers, codes, dates or text."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np
import orjson

from wassermap.errors import InputError
from wassermap.io.cells.dates import dates_in, is_date, time_of
from wassermap.io.cells.numbers import (
    ask_for_decimal,
    column_decimal,
    decimal_mark,
    is_ambiguous,
    is_code,
    is_missing,
    is_number,
    to_number,
)
from wassermap.runtime.deferred import pd
from wassermap.wording import as_text

_CODE_NAME = re.compile(
    r"(?<![a-z])(code|grade|version|no|nr|id)(?![a-z])|代码|编[码号]|等级", re.I
)
_NUMBERING = re.compile(r"\d+[.,][1-9]\d?")
_DOTTED_NUMBERING = re.compile(r"\d\d?\.\d\d?\.\d\d?")
_AMOUNT = re.compile(r"([$€£¥]?) ?([+-]?\d(?:[\d.,'\s]*\d)?)\s?([^\s\d.,:/-]\D{0,8})?")
_PLAIN_CHARACTERS = b"0123456789.,-+e"
_SAMPLE = 50


def typed_column(
    cells: Sequence[str], decimal: str | None = None, order: str | None = None, name: str = ""
) -> pd.Series:
    """A column of metadata: numbers if nothing is lost that way, and otherwise text.

    In text, dates and numbers get the spelling that needs no knowledge of the file. What is
    ambiguous stays as it was typed, and is asked about when it is used.
    """
    if (values := _plain_numbers(cells, decimal, name)) is not None:
        return _numeric(values)
    distinct = list(dict.fromkeys(cells))
    filled = [cell for cell in distinct if not is_missing(cell)]
    spelled: dict[str, str | None] = {"": None}
    if holds(is_number, filled) and not are_codes(cells, name):
        decimal = decimal_mark(filled) or decimal or column_decimal(filled)
        numbers = {cell: n for cell in filled if not math.isnan(n := to_number(cell, decimal))}
        if len(numbers) == len(filled):
            return _numeric(np.array([numbers.get(cell, math.nan) for cell in cells]))
        spelled |= {cell: _lasting(cell, number) for cell, number in numbers.items()}
    elif holds(is_day, filled):
        with suppress(InputError):
            days = dates_in(filled, order).items()
            spelled |= {cell: day + time_of(cell) for cell, day in days if len(day) > 7}
    is_as_typed = spelled.keys().isdisjoint(distinct)
    return pd.Series(cells if is_as_typed else [spelled.get(cell, cell) for cell in cells])


def holds(test: Callable[[str], bool], cells: list[str]) -> bool:
    """Whether at least half of these distinct cells pass the test."""
    sample = cells[:: len(cells) // _SAMPLE + 1]
    return 2 * sum(map(test, sample)) >= len(sample) > 0


def is_day(cell: str) -> bool:
    """Whether the cell is a date, and could be no number or version."""
    is_version = _DOTTED_NUMBERING.fullmatch(cell) and len(cell) < len("31.01.30")
    return not is_version and not is_number(cell) and is_date(cell)


def is_amount(cell: str) -> bool:
    return is_number(cell) or bool((match := _AMOUNT.fullmatch(cell)) and is_number(match[2]))


def _lasting(cell: str, number: float) -> str:
    text = as_text(number)
    if is_ambiguous(text):
        return text + "0"  # so that 1.234 is never taken for 1234
    return cell if cell.replace(".", "", 1).isdecimal() and not is_ambiguous(cell) else text


def _numeric(values: np.ndarray) -> pd.Series:
    is_whole = bool(((values == np.rint(values)) & (np.abs(values) < 2**53)).all())
    return pd.Series(values.astype(int) if is_whole else values)


def _plain_numbers(cells: Sequence[str], decimal: str | None, name: str) -> np.ndarray | None:
    """The usual column at C speed. JSON's grammar has no 007, and no marks but the point."""
    if not is_number(next(filter(None, cells), "")):
        return None
    text = ",".join(cells).encode()
    if text.translate(None, _PLAIN_CHARACTERS):
        return None
    if b"." in text and decimal_mark(cells[:_SAMPLE]) != ".":
        return None
    try:
        listed = orjson.loads(f"[{','.join([cell or 'null' for cell in cells])}]")
    except ValueError:
        return None
    values = np.array(listed, float)
    if len(values) != len(cells) or (np.abs(values) >= 1e15).any():
        return None
    return None if re.search(rb"\.\d*0(?:,|$)", text) and are_codes(cells, name) else values


def are_codes(cells: Sequence[str], name: str = "") -> bool:
    """Whether cells that look like numbers would change their meaning as such, as 007 would."""
    return any(map(is_code, cells)) or is_numbering(cells, name)


def is_numbering(cells: Sequence[str], name: str) -> bool:
    """Whether a last zero counts, as in the grades 1.1, 1.9 and 1.10."""
    numbers = [cell for cell in set(cells) if is_number(cell)]
    fractions = [cell for cell in numbers if not cell.isdecimal()]
    tens = [cell for cell in fractions if _NUMBERING.fullmatch(cell) and cell.endswith("0")]
    if not tens or _CODE_NAME.search(name):
        return bool(tens)
    # A program writes all its decimals or no last zero. Only a numbering has 1.9 beside 1.10.
    is_mixed = all(map(_NUMBERING.fullmatch, fractions)) and any(c[-2] in ".," for c in fractions)
    collides = not {cell[:-1] for cell in tens}.isdisjoint(numbers)
    return is_mixed and (collides or 2 * len(numbers) <= len(cells))


def amounts_in(cells: Collection[str]) -> dict[str, float]:
    """The value of each cell that holds a number, with or without the column's one unit."""
    digits = {cell: cell for cell in cells if is_number(cell)}
    units = {}
    for cell in cells:
        if cell not in digits and (match := _AMOUNT.fullmatch(cell)) and is_number(match[2]):
            digits[cell] = match[2]
            units[match[1] + (match[3] or "").casefold()] = cell
    if len(units) > 1:
        first, second, *_ = units.values()
        raise InputError(f"'{first}' and '{second}' differ in their unit. Give all in one unit.")
    decimal = column_decimal(list(digits.values()))
    amounts = {cell: to_number(text, decimal) for cell, text in digits.items()}
    if unclear := [digits[cell] for cell, amount in amounts.items() if math.isnan(amount)]:
        raise InputError(ask_for_decimal(unclear[0]))
    return amounts
