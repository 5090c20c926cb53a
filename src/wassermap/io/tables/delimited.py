"""CSV, TSV and other text exports."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, repeat
from operator import contains
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from wassermap.errors import InputError
from wassermap.io.guard import MAX_UNPACKED_BYTES, check_bytes
from wassermap.io.options import SEPARATORS, ReadOptions
from wassermap.io.tables.grid import Grid, count_numbers, evenly_spaced
from wassermap.spectra.axis import MAX_VALUES, check_size

_ENCODINGS = ["utf_8", "utf_16", "gb2312", "cp1252"]
_ENCODING_FIX = "Save it as UTF-8, or name its encoding, as in --encoding gbk."
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")  # some exports pad their names with zeros
_SAMPLE_BYTES = 2**23


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _opened(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Any = gzip.open if _is_packed(path) else open
    return opener(path, mode, encoding=encoding)


def is_text(path: Path) -> bool:
    with _opened(path, "rb") as file:
        start = file.read(4096)
    if start.startswith(b"PK\x03\x04"):  # a zip file may hold its text unpacked
        return False
    return start.startswith((b"\xff\xfe", b"\xfe\xff")) or 20 * len(_CONTROL.findall(start)) < len(
        start
    )


def _unpacked_size(path: Path) -> int:
    if not _is_packed(path):
        return path.stat().st_size
    with gzip.open(path) as file:
        size = file.seek(MAX_UNPACKED_BYTES + 1)  # which stops at the end, and keeps nothing
    check_bytes(size, path, MAX_UNPACKED_BYTES)
    return size


def _encoding_of(path: Path) -> str:
    with _opened(path, "rb") as file:
        size = _SAMPLE_BYTES if _is_packed(path) else path.stat().st_size
        data = file.read(min(_SAMPLE_BYTES, size))
    if len(data) == _SAMPLE_BYTES:
        data = data[: data.rfind(b"\n") // 2 * 2]  # not in the middle of a character
    # The library ranks by how much the text looks like prose, which says little of a table:
    # it would read "Tégô" in UTF-8 as Chinese. So UTF-8 wins whenever it is valid.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    if not matches:
        raise InputError(f"{path} is not text in a usual encoding. {_ENCODING_FIX}")
    return min(matches, key=lambda match: match.encoding != "utf_8").encoding


def read_lines(path: Path, encoding: str | None) -> tuple[list[str], str]:
    """The lines of a text file, without their ends, and its encoding."""
    encoding = encoding or _encoding_of(path)
    try:
        with _opened(path, "rt", encoding) as file:
            lines = list(map(str.removesuffix, file, repeat("\n")))
    except LookupError, UnicodeError:
        raise InputError(f"{path} cannot be read as {encoding}. {_ENCODING_FIX}") from None
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    return lines, encoding


def read_text_grid(path: Path, options: ReadOptions) -> Grid:
    _check_expected_size(path, options)
    lines, encoding = read_lines(path, options.encoding)
    if lines and re.fullmatch(r'"?sep=.?"?', lines[0], re.IGNORECASE):  # a hint for Excel
        lines[0] = ""
    separator = options.separator or _separator(lines)
    grid = Grid(str(path), separator.replace(" ", "\t"), split_at_spaces=separator == " ")
    if options.encoding is None and not encoding.startswith(("utf", "ascii")):
        grid.notes.append(f"Read the text as {encoding}. If names look wrong, give --encoding.")
    positions = iter(range(len(lines)))

    def following() -> Iterator[str]:
        for k in positions:
            line = lines[k]
            lines[k] = ""
            yield line

    needs_work = grid.split_at_spaces or any(map(contains, lines, repeat('"')))
    for k in positions if needs_work else ():
        if '"' in lines[k]:
            lines[k] = _unquoted(lines[k], following(), separator, grid, k + 1)
        elif grid.split_at_spaces:
            lines[k] = "\t".join(lines[k].split())
    grid.extend(lines, range(1, len(lines) + 1))
    return grid


def _check_expected_size(path: Path, options: ReadOptions) -> None:
    """Judge a huge table by its start, since counting its cells would take gigabytes."""
    if (size := _unpacked_size(path)) <= MAX_VALUES:
        return
    with _opened(path, "rb") as file:
        lines = file.read(_SAMPLE_BYTES).decode("latin-1").splitlines()
    separator = (options.separator or _separator(lines)).strip(" ") or None
    width = sum(len(line.split(separator)) for line in lines) / len(lines)
    check_size(len(lines) * size / _SAMPLE_BYTES, width, f"{path}, judging by its start")


def _unquoted(line: str, following: Iterator[str], separator: str, grid: Grid, number: int) -> str:
    """The row in the grid's form. A quoted cell may take in the following lines."""
    head = line.strip(" ")
    tail = ""
    if line.count('"') % 2 == 0 and not grid.split_at_spaces:
        # Usually only the IDs are quoted, and the numbers after them need no parsing here.
        cut = line.find(separator, line.rindex('"'))
        head, tail = (line[:cut], line[cut:]) if cut > 0 else (line, "")

    def rest() -> Iterator[str]:
        yield from (text + "\n" for text in following)
        raise csv.Error

    try:
        rows = csv.reader(chain([head + "\n"], rest()), delimiter=separator, skipinitialspace=True)
        return grid.join(next(rows)) + tail
    except csv.Error:
        raise InputError(
            f'{grid.source}, row {number}: a quotation mark (") is never closed. Correct it.'
        ) from None


def _separator(lines: list[str]) -> str:
    """One that splits every row alike, and else the one that sets the most numbers free.

    General sniffers go by regularity alone, which titles and decimal commas defeat.
    """
    filled = list(filter(str.strip, lines))
    sample = [filled[i][:1000].strip(" ") for i in evenly_spaced(len(filled), 25)]
    scores: dict[str, tuple[bool, int, int, int]] = {}
    for separator in SEPARATORS:
        if not any(separator in line for line in sample):
            continue
        rows = [next(csv.reader([s], delimiter=separator, skipinitialspace=True)) for s in sample]
        rows = [list(map(str.strip, row)) for row in rows if len(row) > 1]
        if separator == " " and scores:
            rows = [row for row in rows if _only_spaces_separate(row)]
        alike = max(Counter(map(len, rows)).values(), default=0)
        numbers = sum(map(count_numbers, rows))
        if (numbers and len(rows) >= min(2, len(sample))) or alike > len(sample) / 2:
            words = sum(map(len, rows)) - numbers
            splits_all = alike == len(sample) and separator != " " and max(map(len, sample)) < 999
            scores[separator] = (splits_all, numbers, alike, -words if numbers else 0)
    return max(scores, key=scores.__getitem__, default="\t")


def _only_spaces_separate(row: list[str]) -> bool:
    """False for the pieces of "Lot 12 A,Yunnan", where a word holds the real separator."""
    return all(count_numbers([cell]) or not re.search(r"[\t;|,]", cell) for cell in row)
