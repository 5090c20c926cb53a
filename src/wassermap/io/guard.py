"""Limits on input, and errors that name the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os.path import basename
from pathlib import Path
from zipfile import ZipFile

from wassermap.errors import InputError

MAX_FILE_BYTES = 8 * 2**30
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_FILES = 200_000


def check_file(path: Path, limit: float = MAX_FILE_BYTES) -> None:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path}: the file is empty. Export it again.")
    check_bytes(size, path, limit)


def stem_of(path: object) -> str:
    """The name of a file without its ending, or the two endings of scan.csv.gz."""
    name = basename(str(path))
    name = name[:-3] if name.lower().endswith(".gz") else name
    return name.rpartition(".")[0] or name


def check_bytes(size: int, path: Path, limit: float = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(
            f"{path}: its {size / 2**20:,.0f} MiB of content are above the limit of "
            f"{limit / 2**20:,.0f} MiB. Split the file."
        )


def check_unpacked(archive: ZipFile, path: Path, limit: float = MAX_FILE_BYTES) -> None:
    check_bytes(sum(part.file_size for part in archive.infolist()), path, limit)


def stored_kind(path: Path) -> str | None:
    """Such as "library", for a file that `archive` wrote. It is known even when it is cut short."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                first_member = re.match(rb"PK\x03\x04.{26}([a-z]+)\.json", file.read(64), re.DOTALL)
            return first_member[1].decode() if first_member else None
    return None


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path}: the file is damaged or cut short ({reason}). Export it again.")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is decoded.

    The format libraries raise all sorts of exceptions on damaged files, so all are caught.
    """
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from None
    except PermissionError:
        raise InputError(f"{path}: no permission to read it, or it is open elsewhere.") from None
    except ImportError, MemoryError:
        raise
    except Exception as error:
        raise damaged(path, f"it cannot be read as {kind}: {error}") from error


def holds_anything(path: Path) -> bool:
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)
