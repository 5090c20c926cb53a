"""The data lines of JCAMP-DX: plain (AFFN), packed (PAC) and compressed (SQZ, DIF, DUP).

In the compressed forms a letter stands for a number's sign and first digit, and says whether
the number is a value (SQZ), a difference from the last value (DIF) or a count of repeats (DUP).
"""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from wassermap.errors import InputError

_LETTERS = {
    letter: (kind, f"{sign}{digit}")
    for kind, sign, letters, first in [
        ("value", "", "@ABCDEFGHI", 0),
        ("value", "-", "abcdefghi", 1),
        ("difference", "", "%JKLMNOPQR", 0),
        ("difference", "-", "jklmnopqr", 1),
        ("repeat", "", "STUVWXYZs", 1),
    ]
    for digit, letter in enumerate(letters, first)
}
_DIGITS = r"[+-]?(?:\d+\.?\d*|\.\d+)"
_PLAIN_TOKEN = re.compile(rf"{_DIGITS}(?:[Ee][+-]?\d+)?|[^\s,;]")
# E and e are also compressed digits, so here an exponent needs its sign.
_TOKEN = re.compile(rf"{_DIGITS}(?:[Ee][+-]\d+)?|[@%A-Za-s]\d*\.?\d*|[^\s,;]")
_SURELY_COMPRESSED = re.compile(r"[@%A-DF-Za-df-s]|^\s*[+-]?[\d.]+[Ee]\d*(?:[Ee]\d*)*\s*$")

Line = tuple[int, str]


def _tokens(line: Line, pattern: re.Pattern[str]) -> Iterator[tuple[str, float]]:
    number, text = line
    for token in pattern.findall(text):
        kind, first = _LETTERS.get(token[0], ("value", token[0]))
        try:
            yield kind, math.nan if token == "?" else float(first + token[1:])
        except ValueError:
            raise InputError(f"line {number} has the stray character '{token}'") from None


def decode_pairs(lines: Sequence[Line]) -> tuple[np.ndarray, np.ndarray]:
    """X and Y from the form (XY..XY)."""
    numbers = []
    for line in lines:
        for token in _PLAIN_TOKEN.findall(line[1]):
            if token[0] in _LETTERS:
                raise InputError(f"line {line[0]} has the stray character '{token}'")
        numbers += [value for _, value in _tokens(line, _PLAIN_TOKEN)]
    if len(numbers) % 2:
        raise InputError("an X value has no Y value")
    return np.array(numbers[::2]), np.array(numbers[1::2])


def decode_series(lines: Sequence[Line], n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Y from the form (X++(Y..Y)), and for each line its number, its X and its first point."""
    is_compressed = any(_SURELY_COMPRESSED.search(text) for _, text in lines)
    pattern = _TOKEN if is_compressed else _PLAIN_TOKEN
    values: list[float] = []
    starts = []
    repeats_last = False
    for line in lines:
        (kind, x), *tokens = [*_tokens(line, pattern)] or [("", 0.0)]
        if kind != "value" or not tokens or tokens[0][0] != "value":
            raise InputError(f"line {line[0]} does not start with an X and a Y value")
        if repeats_last:
            last = values.pop()
            # Some programs close the data with a check value of 0.
            is_closing = line is lines[-1] and tokens == [("value", 0.0)]
            if not is_closing and not math.isclose(tokens[0][1], last, abs_tol=1e-9, rel_tol=1e-13):
                raise InputError(f"the Y check fails in line {line[0]}")
            tokens[0] = ("value", last)
        starts.append((line[0], x, len(values)))
        repeats_last = _expand(tokens, values, n_points, line[0])
    return np.array(values), np.array(starts).reshape(-1, 3)


def _expand(tokens: list[tuple[str, float]], values: list[float], most: int, number: int) -> bool:
    """Append a line's values. True if it ends on a difference, which the next line checks."""
    step = 0.0
    in_differences = False
    previous = ""
    for kind, amount in tokens:
        added = amount - 1 if kind == "repeat" else 1
        if len(values) + added > most:
            raise InputError(f"line {number} goes past the {most:,} points of NPOINTS")
        if kind == "value":
            step = 0.0
            in_differences = False
            values.append(amount)
        elif kind == "difference":
            step = amount
            in_differences = True
            values.append(values[-1] + step)
        elif previous == "repeat" or not amount.is_integer():
            raise InputError(f"line {number} has a count of repeats that makes no sense")
        else:
            values += (values[-1] + step * np.arange(1, amount)).tolist()
        previous = kind
    return in_differences
