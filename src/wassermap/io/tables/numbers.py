"""Numbers as people write them: 12.5, 12,5, 1.234,5 and 1 234.5."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

_PLAIN = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_NUMBER = re.compile(f"{_PLAIN.pattern}|{_GROUPED.pattern}")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
# 007, 1E3 and long barcodes would change if they were stored as numbers.
_CODE = re.compile(r"0\d+|\d+E\d{1,3}|\d{16,}")
_WITH_UNIT = re.compile(r"[<>~$€£¥] ?[+-]?[\d.,]+|[+-]?[\d.,]+(?: ?[%°€]\w?| [^\W\d]\S{0,5})")
_LOOKALIKES = str.maketrans("\xa0\u202f\u2019\u2212\uff0d\uff0e\uff0c", "  '--.,")
_FEW_CELLS = 3000
_MISSING = re.compile(r"|n/?a|nan|null|none|n\.[ad]\.|nd|[-.?]|--|#[a-z/0]+[!?]|#n/a", re.I)


def is_missing(cell: str) -> bool:
    """Whether the cell says "no value". That counts only among numbers: NA is also Namibia."""
    return _MISSING.fullmatch(cell) is not None


def is_number(cell: str) -> bool:
    if cell.replace(".", "", 1).isdecimal():  # nearly every cell, without the cost of a pattern
        return True
    return _NUMBER.fullmatch(cell if cell.isascii() else cell.translate(_LOOKALIKES)) is not None


def is_word(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


def has_unit(cell: str) -> bool:
    """Whether the cell is a measurement with a sign or a unit, such as "5.1 mm" or "<0.1"."""
    return _WITH_UNIT.fullmatch(cell) is not None


def is_code(cell: str) -> bool:
    return _CODE.fullmatch(cell) is not None


def is_ambiguous(cell: str) -> bool:
    """Whether the cell's one mark could be a decimal mark or separate thousands."""
    return _AMBIGUOUS.fullmatch(cell) is not None


def to_number(cell: str, decimal: str | None) -> float:
    """The cell's value, or NaN. The table's `decimal` mark settles cells such as 1,234."""
    if decimal != "," and cell.replace(".", "", 1).isdecimal():
        return float(cell)
    if not cell.isascii():
        cell = cell.translate(_LOOKALIKES)
    if match := _AMBIGUOUS.fullmatch(cell):
        if match[1] == (decimal or "."):
            return float(cell.replace(",", "."))
        return float(cell.replace(match[1], "")) if decimal else math.nan
    if _PLAIN.fullmatch(cell):
        return float(cell.replace(",", "."))
    if match := _GROUPED.fullmatch(cell):
        return float(cell.replace(match[1], "").replace(",", "."))
    return math.nan


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that the cells prove, or None if they prove none or disagree."""
    votes = Counter(map(_proven_mark, cells))
    del votes[None]
    return next((mark for mark, n in votes.items() if n >= 0.9 * votes.total()), None)


def _proven_mark(cell: str) -> str | None:
    whole, point, fraction = cell.partition(".")
    if len(fraction) != 3 and (whole.removeprefix("-") + fraction).isdecimal():
        return point or None
    marks = [c for c in cell if c in ".,"]
    if not marks or is_ambiguous(cell) or not is_number(cell):
        return None
    separates_thousands = marks.count(marks[-1]) > 1
    return {".": ",", ",": "."}[marks[-1]] if separates_thousands else marks[-1]


def parse_plain(text: str, separator: str, size: int) -> np.ndarray | None:
    """`size` plain numbers in one string, at C speed. None if a cell is anything else."""
    try:
        if size < _FEW_CELLS and text.strip():  # pandas takes longer to start than NumPy to finish
            return np.loadtxt([text], delimiter=separator, comments=None).reshape(size)
        # As one long column, pandas does none of its work per column.
        column = pd.read_csv(
            io.BytesIO(text.encode()),
            sep="\x01",
            lineterminator=separator,
            header=None,
            names=["value"],
            dtype=np.dtype(float),
            na_filter=False,
            quoting=3,
            low_memory=False,
        )
    except ValueError:
        return None
    return column.to_numpy().ravel() if column.size == size else None


def typed_column(cells: Sequence[str], decimal: str | None) -> pd.Series:
    """A column of metadata: numbers if nothing is lost that way, and otherwise text."""
    distinct = set(cells)
    decimal = decimal_mark(distinct) or decimal
    numbers = {cell: to_number(cell, decimal) for cell in distinct if not is_missing(cell)}
    if not numbers or any(math.isnan(v) or is_code(cell) for cell, v in numbers.items()):
        return pd.Series([cell or None for cell in cells])
    column = pd.Series([numbers.get(cell, math.nan) for cell in cells])
    whole = all(value.is_integer() and abs(value) < 2**53 for value in numbers.values())
    return column.astype(int) if whole and len(numbers) == len(distinct) else column
