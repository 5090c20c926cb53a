"""Conditions on the lots that may be offered. Each says why it turns a lot down."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.io.cells.column_types import are_codes, holds, is_amount, is_day
from wassermap.io.cells.dates import dates_in, day_numbers, is_date, serial_days
from wassermap.io.cells.numbers import is_number, to_number
from wassermap.library.lots import amounts, texts
from wassermap.spectra.labels import label_key
from wassermap.spectra.spectra import Spectra
from wassermap.wording import find_name, listing

Conditions = str | Sequence[str]
Tolerances = Mapping[str, float | str] | Sequence[str]

_CONDITION = re.compile(r"\s*(.+?)\s*(>=|<=|!=|==|=|>|<)\s*(.+?)\s*", re.DOTALL)
_ORDERINGS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def filtered_columns(conditions: Sequence[str]) -> list[str]:
    return [match[1] for match in map(_CONDITION.fullmatch, conditions) if match]


def refusals(lots: Spectra, conditions: Sequence[str]) -> np.ndarray:
    """For each lot, the first condition that it fails in words, or "" if it meets them all."""
    meta = lots.meta
    reasons = np.full(len(lots), "", dtype=object)
    if "id" not in map(str.casefold, meta.columns):
        meta["id"] = lots.ids
    for condition in conditions:
        if not (match := _CONDITION.fullmatch(condition)):
            raise InputError(
                f"'{condition}' is not a filter. Write it like \"origin=Yunnan\" or "
                '"stock>=100", with the quotation marks.'
            )
        name = meta.columns[find_name(match[1], list(meta.columns), "column", "The library")]
        shown = texts(meta[name])
        failing = ~_meets(meta[name], match[2], match[3], condition) & (reasons == "")
        reasons[failing] = [
            f"{name} is {value or 'not given'} (wanted: {name} {match[2]} {match[3]})"
            for value in shown[failing]
        ]
        if (reasons != "").all():
            present = listing(pd.unique(shown[failing & pd.notna(shown)])) or "nothing"
            raise InputError(
                f"The filter '{condition}' leaves no lot. Those that were left before it have "
                f"{name}: {present}."
            )
    return reasons


def _meets(column: pd.Series, sign: str, wanted: str, condition: str) -> np.ndarray:
    """A lot without a value meets no condition, and a word such as "out" is no amount."""
    cells = texts(column)
    if sign in _ORDERINGS:
        first, last, wanted_first, wanted_last = _spans(column, wanted, condition)
        # A month passes only if all its days do.
        ends = {">": (first, wanted_last), ">=": (first, wanted_first),
                "<": (last, wanted_first), "<=": (last, wanted_last)}  # fmt: skip
        return _ORDERINGS[sign](*ends[sign])
    keys = np.array([cell and label_key(cell) for cell in cells], object)
    filled = list(filter(None, cells))
    is_one = label_key(wanted) in keys or re.fullmatch(r"\d+,0\d\d", wanted)
    equal, has_value = np.zeros(len(cells), bool), pd.notna(cells)
    for option in [wanted] if is_one else map(str.strip, re.split("[,\uff0c\u3001]", wanted)):
        own = keys == label_key(option)
        if _has_order(column, filled, option):
            first, last, wanted_first, wanted_last = _spans(column, option, condition)
            own = (first >= wanted_first) & (last <= wanted_last)
            has_value = first <= last
            if sign != "!=" and not own.any() and has_value.any():
                nearest = cells[has_value][np.argmin(abs(first - wanted_first)[has_value])]
                raise InputError(f"No lot has {column.name} {option}. The nearest is {nearest}.")
        elif not own.any():  # a misspelt name would lose lots, or let in those to be kept out
            find_name(option, list(dict.fromkeys(filled)), str(column.name), "The library")
        equal |= own
    return (~equal if sign == "!=" else equal) & has_value


def _has_order(column: pd.Series, filled: list[str], option: str) -> bool:
    """Whether equal values may be spelled differently, as 80 and 80.0 are."""
    name, distinct = str(column.name), list(dict.fromkeys(filled))
    if column.dtype.kind in "if" or (is_date(option) and holds(is_date, distinct)):
        return True
    is_code = name.casefold() == "id" or are_codes(filled, name)
    return is_number(option) and holds(is_amount, distinct) and not is_code


def _spans(column: pd.Series, wanted: str, condition: str) -> tuple[Any, Any, Any, Any]:
    """Where each cell and the wanted value begin and end, as numbers or as days."""
    cells = texts(column)
    filled = list(dict.fromkeys(filter(None, cells)))
    if not (is_day(wanted) or (is_date(wanted) and holds(is_day, filled))):
        if holds(is_day, filled):
            raise InputError(f"'{condition}' needs a date such as 2030-01-31, not '{wanted}'.")
        numbers, number = amounts(column), _number(wanted, condition)
        return numbers, numbers, number, number
    try:
        days = dates_in(filled) or serial_days(filled)
    except InputError as error:
        raise InputError(f"In the column '{column.name}', {error}") from None
    if not days:
        raise InputError(f"'{condition}' has a date, but the column holds: {listing(filled)}.")
    try:
        wanted_day = dates_in([wanted])[wanted]
    except InputError:
        raise InputError(
            f"In '{condition}', the order of day and month is open. Write it as 2030-01-31."
        ) from None
    spans = {cell: day_numbers(day) for cell, day in days.items()}
    first, last = np.array([spans.get(cell, (np.nan, np.nan)) for cell in cells]).T
    return first, last, *day_numbers(wanted_day)


def _number(text: str, where: str) -> float:
    if np.isfinite(number := to_number(text, None)):
        return number
    raise InputError(f"'{where}' needs a number such as 0.5, not '{text}'.")


@dataclass(frozen=True)
class Tolerance:
    """How far a property may be from the target's: in its own unit, or in percent of the value."""

    name: str
    column: int
    amount: float
    is_percent: bool

    def is_broken(self, chemistry: np.ndarray, target: np.ndarray) -> np.ndarray:
        wanted = target[self.column]
        allowed = self.amount * (abs(wanted) / 100 if self.is_percent else 1)
        # The slack keeps 8.8 within 0.1 of 8.7, whatever binary fractions say.
        return np.abs(chemistry[:, self.column] - wanted) > allowed + 1e-12 * abs(wanted)

    def reason(self) -> str:
        return f"{self.name} differs by more than {self.amount:g}{'%' * self.is_percent}"


def tolerances(within: Tolerances, properties: Sequence[str]) -> list[Tolerance]:
    """From {"protein": 0.5, "fat": "10%"} or ["protein=0.5", "fat=10%"]."""
    entries = [f"{k}={v}" for k, v in within.items()] if isinstance(within, Mapping) else within
    parsed = []
    for entry in [entries] if isinstance(entries, str) else entries:
        name, _, amount = (part.strip() for part in entry.rpartition("="))
        if not name or (number := _number(amount.removesuffix("%"), entry)) < 0:
            raise InputError(f"'{entry}' is not a tolerance. Write it like protein=0.5 or fat=10%.")
        column = find_name(name, properties, "property", "The library")
        parsed.append(Tolerance(properties[column], column, number, amount.endswith("%")))
    return parsed
