"""wassermap's own files: a zip archive of one JSON document and plain .npy arrays."""

import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from wassermap.errors import InputError
from wassermap.io.guard import MAX_FILE_BYTES, check_unpacked
from wassermap.io.storage.schema import Arrays, Record, packed, unpacked

Migration = Callable[[dict[str, Any], Arrays], None]


@dataclass(frozen=True)
class Format:
    """
    Attributes
    ----------
    name : what users call such a file. Its document is NAME.json
    records : the classes that it may hold, besides arrays, tables, spectra and recipes
    remedy : what to do about a damaged file
    migrations : the first changes a document and its arrays from version 1 to 2, and so on
    """

    name: str
    records: Sequence[Record]
    remedy: str
    migrations: Sequence[Migration] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def write(self, file: IO[bytes], parts: dict[str, Any]) -> None:
        """Equal parts give equal bytes: no member carries the time."""
        arrays: Arrays = {}
        document = {"format": f"wassermap {self.name}", "version": self.version}
        document |= {name: packed(part, self.records, arrays) for name, part in parts.items()}
        with zipfile.ZipFile(file, "w") as archive:
            entry = zipfile.ZipInfo(f"{self.name}.json")
            archive.writestr(entry, json.dumps(document), zipfile.ZIP_DEFLATED)
            for name, array in arrays.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

    def read(self, path: Path) -> dict[str, Any]:
        """The parts that were written, brought up to the present version."""
        try:
            with zipfile.ZipFile(path) as archive:
                check_unpacked(archive, path, path.stat().st_size + MAX_FILE_BYTES)
                document = json.loads(archive.read(f"{self.name}.json"))
                if (version := document.pop("version")) > self.version:
                    raise InputError(
                        f"{path} was written by a newer wassermap (format {version}; this one "
                        f"reads up to {self.version}). Install a newer version."
                    )
                if document.pop("format") != f"wassermap {self.name}" or version < 1:
                    raise ValueError("its format is unknown")
                members = [name for name in archive.namelist() if name.endswith(".npy")]
                arrays = {name: _read_array(archive, name) for name in members}
            for migrate in self.migrations[version - 1 :]:
                migrate(document, arrays)
            return {name: unpacked(part, self.records, arrays) for name, part in document.items()}
        except PermissionError:
            raise InputError(f"{path}: no permission to read it.") from None
        except InputError, MemoryError:
            raise
        except Exception as error:  # a damaged archive fails in many ways
            raise InputError(
                f"{path} is damaged, or is not a wassermap {self.name} ({error}). {self.remedy}"
            ) from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # the checksum is compared at the member's end
    return array
