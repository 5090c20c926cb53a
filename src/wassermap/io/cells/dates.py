"""Dates as people write them: 2030-01-31, 31.01.2030, 1/31/30, 31 Jan 2030 and 2030年1月31日."""

import re
from calendar import monthrange
from collections.abc import Iterable
from datetime import date, timedelta
from unicodedata import normalize

from wassermap.errors import InputError

ORDERS = ("dmy", "mdy", "ymd")
_CERTAIN = "any"
# How the names begin in English, German, French, Spanish, Portuguese, Italian, Dutch and Russian.
_MONTHS = (
    "j[aä]n|ene|gen|янв", "f[eé][bv]|фев", "m[aä]a?r|mr[zt]|мар", "a[bpv]r|апр",
    "ma[giy]|mei|ма[йя]", "jui?n|giu|июн", "jui?l|lug|июл", "aug|ao[uû]|ago|авг",
    "se[pt]|сен", "o[cktu]t|окт", "nov|ноя", "d[eéi][cz]|дек",
)  # fmt: skip
_NAME = r"(?P<m>[^\W\d]{3,10})\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|er|\.)?"
_WEEKDAY = r"(?:[^\W\d]+\.?,? )?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_SPELLINGS = [
    (order, re.compile(pattern))
    for order, pattern in (
        (_CERTAIN, r"(?P<y>\d{4})([-/. ]) ?(?P<m>\d\d?)\2 ?(?P<d>\d\d?)\.?"),
        (_CERTAIN, rf"{_YEAR} ?[年년] ?(?P<m>\d\d?) ?[月월] ?(?:(?P<d>\d\d?) ?[日号號일]?)?"),
        (_CERTAIN, r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)"),
        (_CERTAIN, rf"{_WEEKDAY}{_DAY}[-/ ]?(?:de |of )?{_NAME}[-/, ]{{0,2}}(?:de )?{_YEAR}"),
        (_CERTAIN, rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}[-/, ]{{1,2}}{_YEAR}"),
        (_CERTAIN, rf"(?P<y>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}"),
        (_CERTAIN, r"(?P<y>\d{4})[-/.](?P<m>\d\d?)"),
        (_CERTAIN, r"(?P<m>\d\d?)[-/.](?P<y>\d{4})"),
        (_CERTAIN, rf"{_NAME}[-/ ](?P<y>\d{{4}})"),
        ("dmy", rf"(?P<d>\d\d?)([-/. ]) ?(?P<m>\d\d?)\2 ?{_YEAR}\.?"),
        ("mdy", rf"(?P<m>\d\d?)([-/. ]) ?(?P<d>\d\d?)\2 ?{_YEAR}\.?"),
        ("ymd", r"(?P<y>\d\d)([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)"),
    )
]
_TIME = re.compile(r"(?:[ ,@T]+|(?<=日))(\d\d?:\d\d.*)")
_CHINESE_DIGITS = str.maketrans("零〇一二三四五六七八九", "00123456789")
_LONGEST = 60


def _readings(cell: str) -> dict[str, str]:
    """The ISO date under each order of day, month and year that gives one."""
    if len(cell) > _LONGEST:
        return {}
    text = _TIME.split(normalize("NFKC", cell))[0].casefold()
    if "年" in text:
        text = text.translate(_CHINESE_DIGITS)
        text = re.sub(r"(\d?)十(\d?)", lambda tens: (tens[1] or "1") + (tens[2] or "0"), text)
    found = ((order, pattern.fullmatch(text)) for order, pattern in _SPELLINGS)
    return {order: day for order, match in found if match and (day := _iso(**match.groupdict()))}


def _iso(y: str, m: str, d: str | None = None) -> str | None:
    named = (k for k, start in enumerate(_MONTHS, 1) if re.match(start, m))
    month = int(m) if m.isdecimal() else next(named, 0)
    year = int(y) + (0 if len(y) > 2 else 2000 if int(y) < 70 else 1900)
    try:
        day = date(year, month, int(d or 1)).isoformat()
    except ValueError:
        return None
    return (day if d else day[:7]) if 1800 < year < 2200 or year == 9999 else None


def is_date(cell: str) -> bool:
    return bool(_readings(cell))


def day_numbers(iso: str) -> tuple[int, int]:
    """The first and the last day of an ISO day or month, as numbers that count days."""
    first = date.fromisoformat((iso + "-01")[:10])
    length = monthrange(first.year, first.month)[1] if len(iso) < 10 else 1
    return first.toordinal(), first.toordinal() + length - 1


def time_of(cell: str) -> str:
    """What follows the day, such as " 14:05"."""
    return f" {match[1]}" if (match := _TIME.search(cell)) else ""


def dates_in(cells: Iterable[str], stated: str | None = None) -> dict[str, str]:
    """The ISO day or month of each cell that holds one. An open order is an error."""
    readings = {cell: own for cell in dict.fromkeys(cells) if (own := _readings(cell))}
    certain = {cell: own[_CERTAIN] for cell, own in readings.items() if _CERTAIN in own}
    others = {cell: own for cell, own in readings.items() if cell not in certain}
    if not others:
        return certain
    _check_not_swapped(certain, others)
    order = _order(others, stated)
    return certain | {cell: own[order] for cell, own in others.items()}


def serial_days(cells: Iterable[str]) -> dict[str, str]:
    """Days of 1954 to 2119 that a spreadsheet shows as its count, such as 47514."""
    counts = (match for cell in cells if (match := re.fullmatch(r"([2-7]\d{4})(\.\d+)?", cell)))
    return {own[0]: str(date(1899, 12, 30) + timedelta(int(own[1]))) for own in counts}


def _order(readings: dict[str, dict[str, str]], stated: str | None) -> str:
    fitting = [order for order in ORDERS if all(order in own for own in readings.values())]
    if stated in fitting:
        return str(stated)
    if not fitting:
        first = min(readings, key=lambda cell: len(readings[cell]))
        other = next((c for c in readings if not readings[c].keys() & readings[first]), first)
        raise InputError(
            f"'{first}' and '{other}' differ in the order of day and month. Write them one way."
        )
    years = {order: [int(own[order][:4]) for own in readings.values()] for order in fitting}
    spans = {order: max(own) - min(own) for order, own in years.items()}
    # Days that are taken for years scatter over decades.
    likely = [order for order in fitting if spans[order] <= max(10, 3 * min(spans.values()))]
    if "dmy" in likely and all("." in cell[:3] for cell in readings):  # as every locale has it
        likely = [order for order in likely if order != "mdy"]
    for cell, own in readings.items():
        if len(days := {own[order]: order for order in likely}) > 1:
            options = " or ".join(f"--dates {order}" for order in days.values())
            raise InputError(
                f"'{cell}' could be {' or '.join(days)}: the order of day and month is open. "
                f"Write dates as 2030-01-31, or read the sheet with {options}."
            )
    return likely[0]


def _check_not_swapped(certain: dict[str, str], others: dict[str, dict[str, str]]) -> None:
    """A spreadsheet of another country turns the dates that it can round, and leaves the rest."""
    days = [day[8:] for day in certain.values()]
    is_left = all(not {"dmy", "mdy"} <= own.keys() for own in others.values())
    if len(days) >= 3 and max(days) <= "12" and is_left:
        raise InputError(
            f"'{next(iter(others))}' is text, while '{next(iter(certain))}' and every other day up "
            "to the 12th is a date. A spreadsheet may have swapped day and month there. "
            "Check them, and write all as 2030-01-31."
        )
