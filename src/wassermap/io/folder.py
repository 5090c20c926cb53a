"""A folder of scans."""

import os
import re
import stat
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from posixpath import basename, dirname

import numpy as np

from wassermap.errors import InputError
from wassermap.io.alike_scans import ScanLayout
from wassermap.io.folder_listing import list_files
from wassermap.io.guard import reading, stem_of
from wassermap.io.one_file import (
    TABLE_FORMATS,
    format_by_ending,
    format_of,
    read_file_spectra,
    spectra_table_of,
    table_spectra,
    with_stated,
)
from wassermap.io.options import ReadOptions
from wassermap.io.tables.orientation import scan_columns
from wassermap.io.tables.table import Table
from wassermap.spectra.combine import combine
from wassermap.spectra.spectra import Spectra, frozen, with_texts
from wassermap.wording import count, listing

_MOST_ERRORS = 5
_MOST_LAYOUTS = 3
_LARGEST_SCAN_BYTES = 2**22
_NO_SCAN = re.compile(r".*(\.(bak|old|orig|tmp|log|md|html?|svg|json|xml|pdf|py|r)|~)", re.I)
_RESULT_COLUMNS = [{"map_1", "map_2"}, {"verdict"}, {"source", "target", "mass"}]


def read_folder(folder: Path, options: ReadOptions) -> Spectra:
    """Every file below the folder. One of a known format that cannot be read is an error."""
    files = list_files(folder, options)
    scans = _Scans(folder, files, options)
    unknown = scans.read_all()
    if not scans.parts:
        found = f" It holds: {listing(unknown + scans.outputs)}." if files else ""
        raise InputError(f"{folder} holds no files of a known format.{found}")
    scans.check_headings()
    spectra = combine(scans.parts)
    origins = scans.origins
    added = {"file": origins}
    if len(set(homes := list(map(dirname, origins)))) > 1:
        added["folder"] = [home or "." for home in homes]
    notes = [f"Read {count(len(set(origins)), 'file')}.", *spectra.notes[:20]]
    if len(spectra.notes) > 20:  # keep the last ones, which say how the files were combined
        notes[-3:] = spectra.notes[-3:]
    if scans.outputs:
        notes.append(f"Passed over wassermap's own earlier output: {listing(scans.outputs)}.")
    if unknown:
        notes.append(f"Passed over files of other formats: {listing(unknown)}.")
    ids = _distinct_ids(spectra.ids, origins) if "folder" in added else spectra.ids
    return with_texts(spectra, added).replace(ids=ids, notes=notes)


class _Scans:
    def __init__(self, folder: Path, files: list[str], options: ReadOptions) -> None:
        self._folder = folder
        self._files = files
        self._options = options
        self._unstated = replace(options, unit=None, quantity=None)
        self._layouts: list[ScanLayout] = []
        self._alike: list[np.ndarray] = []  # the latest files, all of the first layout
        self._headings: dict[str, list[str]] = {}
        self.parts: list[Spectra] = []
        self.origins: list[str] = []
        self.outputs: list[str] = []

    def read_all(self) -> list[str]:
        """Returns the files of other formats. Text is tried whatever its ending."""
        known = set(filter(format_by_ending, self._files))
        has_twin = {file.rpartition(".")[0] for file in known}
        failures: dict[str, str] = {}
        errors = []
        for file in self._files:
            if file not in known and (
                _NO_SCAN.fullmatch(file) or file.rpartition(".")[0] in has_twin
            ):
                failures[file] = ""
                continue
            try:
                self._read(file)
            except InputError as error:
                failures[file] = str(error)
                errors += [str(error)] * (file in known)
                if len(errors) == _MOST_ERRORS:
                    break
        self._close_run()
        endings = {Path(file).suffix for file in set(self.origins) - known} - {""}
        errors += [text for file, text in failures.items() if text and Path(file).suffix in endings]
        if errors:
            fix = "Move such files out of the folder, or pass over them with --exclude NAME."
            raise InputError("\n".join([*errors[:_MOST_ERRORS], fix]))
        return list(failures)

    def _read(self, file: str) -> None:
        data = self._small_file(file) if self._layouts else b""
        for position, layout in enumerate(self._layouts if data else ()):
            if (values := layout.values_in(data)) is not None:
                if position:
                    self._close_run()
                    self._layouts.insert(0, self._layouts.pop(position))
                self._alike.append(values)
                self.origins.append(file)
                return
        self._close_run()
        parts = self._examined(file)
        self.parts += [with_stated(part, self._options) for part in parts]
        self.origins += [file] * sum(map(len, parts))

    def _small_file(self, file: str) -> bytes:
        path = f"{self._folder}/{file}"
        with suppress(OSError):  # the reader will name the cause
            if (
                stat.S_ISREG((found := os.stat(path)).st_mode)
                and found.st_size < _LARGEST_SCAN_BYTES
            ):
                with open(path, "rb", buffering=0) as stream:
                    return stream.read()
        return b""

    def _close_run(self) -> None:
        if self._alike:
            layout, files = self._layouts[0], self.origins[-len(self._alike) :]
            run = layout.model.replace(
                values=frozen(np.array(self._alike)), ids=map(stem_of, files)
            )
            self.parts.append(with_stated(run, self._options))
            self._note_heading(layout.heading, layout.model, files)
            self._alike = []

    def _examined(self, file: str) -> list[Spectra]:
        path = self._folder / file
        if (kind := format_of(path)) not in TABLE_FORMATS:
            return read_file_spectra(path, self._unstated)
        with reading(path, kind):
            table = spectra_table_of(path, self._unstated)
            if self._is_own_output(table, file):
                self.outputs.append(file)
                return []
            spectra = table_spectra(table, path, self._unstated)
            if len(spectra) == 1 and (columns := scan_columns(table, self._unstated)):
                self._note_heading(table.names[columns[1]], spectra, [file])
                has_scale = self._options.quantity is not None
                if layout := ScanLayout.of(
                    self._small_file(file), table, columns, spectra, has_scale
                ):
                    self._layouts = [layout, *self._layouts][:_MOST_LAYOUTS]
        return [spectra]

    def _is_own_output(self, table: Table, file: str) -> bool:
        """A result, or spectra that were gathered from other files of this folder."""
        names, corner = set(table.names[:200]), table.names[0]
        if any(columns <= names for columns in _RESULT_COLUMNS) and not table.axis_run(
            table.columns
        ):
            return True
        if "file" in names and (corner == "id" or corner.startswith("id (")):
            sources = [
                basename(own.partition(" / ")[0]) for own in table.text(table.names.index("file"))
            ]
            others = {basename(other) for other in self._files if other != file}
        elif corner.startswith(("id (axis: ", "id (values: ")):
            sources, others = table.text(0), {stem_of(own) for own in self._files if own != file}
        else:
            return False
        return 2 * sum(source in others for source in sources) >= len(sources)

    def _note_heading(self, heading: str, scan: Spectra, files: list[str]) -> None:
        is_name = re.search(r"\d", heading) or heading.casefold() in files[0].casefold()[:-4]
        if heading and not is_name and not (scan.quantity or self._options.quantity):
            self._headings.setdefault(heading.casefold(), []).extend(files)

    def check_headings(self) -> None:
        """Words that head many files are no names, and may be quantities in any language."""
        if len(self._headings) > 1 and 2 * len(self._headings) <= 1 + sum(
            map(len, self._headings.values())
        ):
            found = listing(f"'{word}' in {files[0]}" for word, files in self._headings.items())
            raise InputError(
                f"{self._folder}: the values are headed {found}, which may be different "
                "quantities. Read them apart, or name their one quantity with --quantity."
            )


def _distinct_ids(ids: np.ndarray, origins: list[str]) -> list[str]:
    """lotA/scan1 and lotB/scan1 are different samples, so their IDs get the folder's name."""
    homes = Counter(stem for stem, _ in {(stem_of(file), dirname(file)) for file in origins})
    if max(homes.values()) == 1:
        return list(ids)
    return [
        f"{dirname(file)}/{name}".removeprefix("/") if name.startswith(stem_of(file)) else name
        for name, file in zip(ids, origins, strict=True)
    ]
