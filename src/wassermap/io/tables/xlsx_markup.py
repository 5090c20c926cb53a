"""What an xlsx file says beside its values: merged cells, padded numbers and bare formulas."""

import posixpath
import re
from dataclasses import dataclass
from xml.etree import ElementTree
from zipfile import ZipFile

from wassermap.errors import InputError
from wassermap.spectra.axis import check_size

type Place = tuple[int, int]  # a row and a column, from zero
_MOST_EMPTY_CELLS = 20_000_000
_FORMULA = re.compile(rb"<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v>([^<]+)</v>|<is>)?")


@dataclass(frozen=True)
class Markup:
    merged: list[tuple[Place, int]]  # the first cell of each range, and its last row
    padded: dict[Place, int]  # how many digits a whole number shows
    uncomputed: list[Place]


class Package:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        book = self._tree("xl/workbook.xml")
        links = self._tree("xl/_rels/workbook.xml.rels")
        targets = {own.get("Id"): posixpath.join("/xl", own.get("Target", "")) for own in links}
        self._parts = {
            sheet.get("name"): targets[link][1:]
            for sheet in book.iterfind(".//{*}sheet")
            for key, link in sheet.items()
            if key.endswith("}id")
        }
        self._was_never_computed = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
        self._digits = self._padding_styles() if "xl/styles.xml" in archive.namelist() else {}

    def _tree(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(name))

    def _padding_styles(self) -> dict[bytes, int]:
        styles = self._tree("xl/styles.xml")
        codes = {
            f.get("numFmtId"): f.get("formatCode", "") for f in styles.iterfind(".//{*}numFmt")
        }
        used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/*"))
        return {b"%d" % k: len(code) for k, code in enumerate(used) if pads_with_zeros(code)}

    def markup(self, sheet: str, source: str) -> Markup:
        xml = self._archive.read(self._parts[sheet])
        if prefix := re.search(rb"<(\w+:)worksheet", xml[:1000]):
            xml = xml.replace(b"<" + prefix[1], b"<").replace(b"</" + prefix[1], b"</")
        _check_extent(xml, source)
        after_cells = xml[xml.rfind(b"</sheetData>") :]
        ranges = re.findall(rb'<mergeCell ref="([A-Z]+\d+):[A-Z]+(\d+)"', after_cells)
        padded = {
            place: digits
            for style, digits in self._digits.items()
            for match in re.finditer(b' s="%b"' % style, xml)
            if (place := _cell_around(xml, match.start())[0])
        }
        merged = [(_place(first), int(last) - 1) for first, last in ranges]
        return Markup(merged, padded, self._uncomputed(xml))

    def _uncomputed(self, xml: bytes) -> list[Place]:
        formulas = list(_FORMULA.finditer(xml)) if b"</f>" in xml else []
        # Some libraries store 0 for every formula, and ask Excel to compute them on opening.
        all_zero = self._was_never_computed and all(match[1] == b"0" for match in formulas)
        bare = (m for m in formulas if all_zero or not (m[1] or m[0].endswith(b"<is>")))
        cells = (_cell_around(xml, match.start()) for match in bare)
        return [place for place, tag in cells if place and b't="str"' not in tag]


def pads_with_zeros(number_format: str) -> bool:
    return len(number_format) > 1 and set(number_format) == {"0"}


def _place(reference: bytes) -> Place:
    letters = reference.rstrip(b"0123456789")
    column = sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters)))
    return int(reference[len(letters) :]) - 1, column - 1


def _cell_around(xml: bytes, position: int) -> tuple[Place | None, bytes]:
    start = xml.rfind(b"<c ", max(position - 200, 0), position + 1)
    tag = xml[start : xml.find(b">", start)] if start >= 0 else b""
    reference = re.search(rb' r="([A-Z]+\d+)"', tag)
    return reference and _place(reference[1]), tag


def _check_extent(xml: bytes, source: str) -> None:
    """calamine takes memory for the whole rectangle, so one stray cell could ask for terabytes."""
    last_row = re.match(rb'<row [^>]*?\br="(\d+)"', xml[(at := xml.rfind(b"<row ")) : at + 200])
    room = (_MOST_EMPTY_CELLS + len(xml) // 30) // int(last_row[1] if last_row else 2**20)
    if room >= 2**14 or (room >= 26 and not re.search(rb' r="[A-Z]{%d}' % (2 + (room > 702)), xml)):
        return
    filled = re.findall(rb'<c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</c>)', xml)
    letters = max({own for own, _ in filled}, key=lambda own: (len(own), own), default=b"A")
    corner = b"%b%d" % (letters, max((int(row) for _, row in filled), default=1))
    n_rows, n_columns = (k + 1 for k in _place(corner))
    check_size(n_rows, n_columns, source)
    if n_rows * n_columns > _MOST_EMPTY_CELLS + 3 * len(filled):
        raise InputError(
            f"{source}: its cells reach to {corner.decode()}, and the empty ones between are above "
            f"the limit of {_MOST_EMPTY_CELLS:,}. Delete the stray cells."
        )
