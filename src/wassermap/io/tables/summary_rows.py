"""Rows of totals, means and the like, known by their values."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import compress, count

import numpy as np

from wassermap.io.cells.numbers import is_word, parse_plain, to_number
from wassermap.io.tables.grid import Grid, evenly_spaced
from wassermap.io.tables.header_row import Profile, probe

_TOTALS = r"(?:sub-?)?tota(?:l|ls|le|al|ux)|(?:zwischen|gesamt)?sum(?:me|a)?|gesamt|somme"
_TOTALS += "|[合总總小][计計]|итого"
_WORDS = (
    rf"{_TOTALS}|mean|average|avg|mittelwert|moyenne|media|promedio|median|min(?:imum)?"
    r"|max(?:imum)?|s\.?d|st(?:andar)?d?\.? ?(?:dev\w*)?"
    r"|count|平均[值値]?|均值|最[大小][值値]|标准差"
)
# A name alone proves nothing. It only lets fewer or staler values count as proof.
_NAME = re.compile(rf"(?:\w+ )?(?:{_WORDS})(?: \w+| ?\(.*\))?[.:]?", re.IGNORECASE)
_LONGEST_FOOTER = 12
_MOST_SUSPECTS = 300
_CHANCE = 1e-6
_PICKED = slice(2, 5)  # the statistics that are values of the column, and so recur by chance


def names_summary(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def _statistics(values: np.ndarray) -> np.ndarray:
    n, ordered = len(values), np.sort(values)
    total, low, high = values.sum(), ordered[0], ordered[-1]
    mean, median = total / n, (ordered[n // 2] + ordered[(n - 1) // 2]) / 2
    squares = np.square(values - mean).sum()
    deviation, biased = (squares / (n - 1)) ** 0.5, (squares / n) ** 0.5
    spreads = deviation, biased, deviation**2, deviation / n**0.5, high - low
    relative = deviation / (abs(mean) or 1)
    return np.array([total, mean, median, low, high, *spreads, relative, 100 * relative, n])


def _rounding(cell: str) -> float:
    digits, _, exponent = cell.lower().partition("e")
    decimals = len(re.split(r"[.,]", digits + ".")[1])
    return 0.51 * 10.0 ** min(int(exponent or 0) - decimals, 300)


def summarises(name: str, columns: Iterator[tuple[float, float, np.ndarray]]) -> bool:
    """Each of the `columns` has the suspect's value, its rounding, and the values of the others."""
    is_named = names_summary(name)
    is_total = is_named and re.search(_TOTALS, name, re.IGNORECASE) is not None
    chances: np.ndarray | float = 1.0
    exact, near = [], []
    for value, rounding, others in columns:
        if np.isnan(value) or len(others := others[np.isfinite(others)]) < 3 - is_named:
            continue
        statistics = _statistics(others)
        gaps, deviation = np.abs(statistics - value), statistics[5]
        fits = gaps <= rounding + 1e-9 * abs(value)
        chance = np.full(len(fits), min(1, 4 * rounding / deviation) if deviation else 1.0)
        chance[_PICKED] = np.maximum(chance[_PICKED], max(np.mean(others == value), 0.1))
        is_stale_total = is_total and value > 1.5 * statistics[4] > 0
        exact.append(fits.any() or is_stale_total)
        near.append(fits | (gaps < 0.25 * deviation))
        # A column of years or of row numbers may hold anything, so one misfit is no disproof.
        chances = chances * np.where(fits, chance, 1e3)
        if not is_named and len(exact) >= 3 and np.min(chances) > 1e3:
            return False
    if is_named and (not exact or np.mean(exact) > 0.5):
        return True
    is_stale = is_named and len(near) >= 5 and np.mean(near, axis=0).max() > 0.9
    return bool(is_stale or np.min(chances) < _CHANCE)


def summary_rows(body: Grid, profile: Profile, decimal: str | None) -> list[int]:
    """The positions of the rows that sum up all others, those above them, or their group."""
    suspects = _suspects(body, profile) if profile.numeric else {}
    values_of = _column_reader(body, decimal)
    is_data = np.ones(len(body), bool)
    group = range(0)
    for position, name in suspects.items():
        row = probe(body, position)
        if position and is_data[position - 1]:
            earlier = np.flatnonzero(~is_data[:position])
            group = range(earlier[-1] + 1 if len(earlier) else 0, position)
        above = np.flatnonzero(is_data[:position])
        parts = [above, np.array(group)] if len(group) < len(above) else [above]
        if not len(above):
            parts = [np.setdiff1d(np.arange(len(body)), list(suspects))]
        cells = [(j, row[j], n) for j in profile.numeric if (n := to_number(row[j], decimal)) == n]
        is_data[position] = not any(
            summarises(name, ((n, _rounding(cell), values_of(j)[rows]) for j, cell, n in cells))
            for rows in parts
            if len(rows) > 1
        )
    return np.flatnonzero(~is_data).tolist()


def _column_reader(body: Grid, decimal: str | None) -> Callable[[int], np.ndarray]:
    @cache
    def values_of(column: int) -> np.ndarray:
        cells = body.column(column)
        plain = None if decimal == "," else parse_plain("\t".join(cells), "\t", len(cells))
        return np.array([to_number(cell, decimal) for cell in cells]) if plain is None else plain

    return values_of


def _suspects(body: Grid, profile: Profile) -> dict[int, str]:
    """The rows whose name is not made like the samples' names."""
    sample = [probe(body, k) for k in evenly_spaced(max(len(body) - 1, 1), 12)]
    texts = [j for j in range(profile.first, len(sample[0])) if j not in profile.numeric]
    column = texts[0] if texts and texts[0] < profile.first + 3 else profile.first
    names = [row[column] for row in sample]
    shapes = {_shape(name) for name in names[: len(names) // 2 + 1] if name}
    suspects = {}
    for position in range(len(body) - 1, max(len(body) - _LONGEST_FOOTER, 0), -1):
        row = probe(body, position)
        name = next(filter(is_word, row[: column + 1]), row[column])
        is_alike = _shape(name) in shapes or (name == row[column] and column in profile.numeric
                                              and name and not is_word(name))  # fmt: skip
        if is_alike and not names_summary(name):
            break
        suspects[position] = name
    if column in texts or all(map(str.isdecimal, names[:2])):
        every = body.column(column)
        distinct = set(every)
        odd = re.findall(r"^[^\d\n]+$", "\n".join(distinct), re.MULTILINE)
        if len(odd) > min(len(distinct) / 2, _MOST_SUSPECTS):
            odd = list(filter(names_summary, odd))
        found = list(compress(count(), map(set(odd).__contains__, every))) if odd else []
        if len(found) <= min(len(every) / 2, _MOST_SUSPECTS):
            suspects = {position: every[position] for position in found} | suspects
    return dict(sorted(suspects.items()))


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name)
