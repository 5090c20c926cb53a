"""Numbers as people write them: 12.5, 12,5, 1.234,5 and 1 234.5."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

import numpy as np
import orjson

from wassermap.runtime.deferred import pd

_PLAIN = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(  # India's 1,20,000 too
    r"[+-]?[1-9](?:\d?(?:,\d\d)+(?=,)|\d{0,2})([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?"
)
_NUMBER = re.compile(f"{_PLAIN.pattern}|{_GROUPED.pattern}")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
# 007, 1E3 and long barcodes would change if they were stored as numbers.
_CODE = re.compile(r"0\d+|\d+E\d{1,3}|\d{16,}")
_WITH_UNIT = re.compile(r"[<>~$€£¥] ?[+-]?[\d.,]+|[+-]?[\d.,]+(?: ?[%°€]\w?| [^\W\d]\S{0,5})")
_LOOKALIKES = str.maketrans("\xa0\u2009\u202f\u2019\u2212\uff0d\uff0e\uff0c", "   '--.,")
_FEW_CELLS = 20_000
_OTHER_MARK = {".": ",", ",": "."}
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


def column_decimal(cells: Sequence[str]) -> str | None:
    """Within one column, sizes are evidence too: beside 300 and 950, 1,200 is no fraction."""
    marked = list(filter(is_ambiguous, cells))
    whole = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10 and int(cell)]
    if (mark := decimal_mark(cells)) or len({cell[-4] for cell in marked}) != 1 or not whole:
        return mark
    is_smaller = 10 * median(abs(float(cell.replace(",", "."))) for cell in marked) < median(whole)
    is_round = all(cell.endswith("0") for cell in marked) and 4 * len(whole) >= len(marked)
    return _OTHER_MARK[marked[0][-4]] if max(whole) < 1000 and (is_smaller or is_round) else None


def ask_for_decimal(cell: str) -> str:
    return (
        f"'{cell}' could be {cell.replace(',', '.')} or {cell.replace(',', '')}. "
        "Give the decimal mark with --decimal , or --decimal ."
    )


def _proven_mark(cell: str) -> str | None:
    whole, point, fraction = cell.partition(".")
    if len(fraction) != 3 and (whole.removeprefix("-") + fraction).isdecimal():
        return point or None
    marks = [c for c in cell if c in ".,"]
    if not marks or is_ambiguous(cell) or not is_number(cell):
        return None
    separates_thousands = marks.count(marks[-1]) > 1
    return _OTHER_MARK[marks[-1]] if separates_thousands else marks[-1]


def json_numbers(text: bytes) -> list[float] | None:
    """Numbers between commas, if JSON would spell them so. No parser here starts faster."""
    if any(map(text.__contains__, b'u"[{l')):  # its other values
        return None
    try:
        return orjson.loads(b"[%b]" % text)
    except ValueError:
        return None


def parse_plain(text: str, separator: str, size: int) -> np.ndarray | None:
    """`size` plain numbers in one string, at C speed. None if a cell is anything else."""
    is_few = size < _FEW_CELLS  # pandas takes longer to start than the others to finish
    if is_few and (listed := json_numbers(text.replace(separator, ",").encode())):
        return np.fromiter(listed, float, size) if len(listed) == size else None
    try:
        if is_few and text.strip():
            return np.loadtxt([text], delimiter=separator, comments=None).reshape(size)
    except ValueError:
        return None
    # As one long column, pandas does none of its work per column.
    column = _by_pandas(text, size, sep="\x01", lineterminator=separator, names=["value"])
    return None if column is None else column.ravel()


def parse_columns(lines: list[str], separator: str, columns: Sequence[int]) -> np.ndarray | None:
    """Likewise for many short rows, which take longer to cut than to parse."""
    size = len(lines) * len(columns)
    if size < _FEW_CELLS or len(lines) < 10 * columns[-1]:
        return None
    return _by_pandas("\n".join(lines), size, sep=separator, usecols=columns)


def _by_pandas(text: str, size: int, **layout: Any) -> np.ndarray | None:
    plain = {"header": None, "dtype": float, "na_filter": False, "quoting": 3, "low_memory": False}
    try:
        frame = pd.read_csv(io.BytesIO(text.encode()), **plain, **layout)
    except ValueError:
        return None
    return frame.to_numpy() if frame.size == size else None


def shortest_digits(values: np.ndarray) -> list[str]:
    """Text that gives each finite float back. orjson finds it ten times as fast as `repr`."""
    listed = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    return listed[1:-1].decode().split(",")[: len(values)]
