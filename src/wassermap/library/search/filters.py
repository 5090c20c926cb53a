"""Conditions on the lots that may be offered. Each says why it turns a lot down."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.library.lots import texts
from wassermap.spectra.headings import float_or_nan
from wassermap.spectra.spectra import Spectra
from wassermap.wording import find_name, listing

Conditions = str | Sequence[str]
Tolerances = Mapping[str, float | str] | Sequence[str]

_CONDITION = re.compile(r"\s*(.+?)\s*(>=|<=|!=|==|=|>|<)\s*(.+?)\s*", re.DOTALL)
_ORDERINGS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_DATE = r"\d{4}-\d\d-\d\d"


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
    """A lot without a value meets no condition."""
    is_numeric = column.dtype.kind in "if"
    words = pd.Series(texts(column), dtype=object)
    if sign in _ORDERINGS:
        if re.fullmatch(_DATE, wanted) and not is_numeric:
            days = words.str.extract(f"^({_DATE})")[0].fillna("")
            return (_ORDERINGS[sign](days, wanted) & (days != "")).to_numpy(bool)
        numbers = pd.to_numeric(column, errors="coerce")
        return _ORDERINGS[sign](numbers, _number(wanted, condition)).to_numpy(bool)
    options = [option.strip() for option in wanted.split(",")]
    if is_numeric:
        equal = column.isin([_number(option, condition) for option in options])
    else:
        folded = words.str.casefold()
        is_one_name = (folded == wanted.casefold()).any()
        options = [wanted] if is_one_name else options
        equal = folded.isin([option.casefold() for option in options])
        for option in options if sign == "!=" else ():
            # A misspelt name would let in the very lots that were to be kept out.
            if not (folded == option.casefold()).any():
                find_name(option, list(words.dropna().unique()), str(column.name), "The library")
    return ((~equal if sign == "!=" else equal) & column.notna()).to_numpy(bool)


def _number(text: str, where: str) -> float:
    if np.isfinite(number := float_or_nan(text)):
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
