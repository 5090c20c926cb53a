"""Writing a file whole or not at all, and never over an input, a library or a map."""

import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from wassermap.errors import InputError
from wassermap.io.guard import stored_kind
from wassermap.io.options import StrPath
from wassermap.io.storage.permissions import copy_access


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Name the file in whatever the system refuses."""
    try:
        yield
    except OSError as error:
        is_lost = isinstance(error, FileNotFoundError)
        reason = "its folder does not exist" if is_lost else error.strerror
        raise InputError(
            f"{path} cannot be written ({reason}). Choose another place, or close it if it is open."
        ) from None


def _draft_name(target: Path, token: str) -> str:
    # A checksum, since the target's own name may be as long as a name can be.
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-{token}.part"


def _draft_beside(target: Path) -> Path:
    return target.with_name(_draft_name(target, secrets.token_hex(6)))


def remove_drafts(target: Path) -> None:
    """Delete what killed writers of `target` left. No other may be at work."""
    for draft in target.parent.glob(_draft_name(target, "*")):
        with suppress(OSError):  # it is another user's
            draft.unlink()


def create_for_everyone(path: Path) -> None:
    """An empty file, unless there is one. Whatever the umask, it is private at no moment."""
    draft = _draft_beside(path)
    with suppress(OSError):  # another writer was quicker, or the file system has no modes or links
        draft.touch()
        draft.chmod(0o666)
        path.hardlink_to(draft)
    draft.unlink(missing_ok=True)


def check_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path], stored: Path | None = None
) -> None:
    """Find out before a long computation that its results could not be saved.

    `stored` is the one among them that may replace a file of wassermap's own.
    """
    paths: dict[Path, Path] = {}
    for path in outputs:
        if path.resolve() in paths:
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
        paths[path.resolve()] = path
    existing = [path for path in paths.values() if os.access(path, os.F_OK)]
    for source in filter(os.path.exists, inputs if existing else ()):
        for path in filter(source.samefile, existing):
            raise InputError(
                f"{path} is an input, or may be a scan in a folder that is read, and is never "
                "overwritten. Choose another name, outside such a folder."
            )
    for path in paths.values():
        if path != stored:
            _check_not_stored(path)
        check_writable(path)


def check_writable(path: Path) -> None:
    with writing(path):
        target = path.resolve()
        if target.exists():
            target.open("ab").close()
        draft = _draft_beside(target)
        draft.touch(exist_ok=False)
        draft.unlink()


def _check_not_stored(path: Path) -> None:
    if kind := stored_kind(path):
        raise InputError(f"{path} is a {kind}, and no output replaces one. Choose another name.")


@contextmanager
def atomic_write(
    path: StrPath, *, durable: bool = True, like: Path | None = None
) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete and, if `durable`, on disk.

    It gets the permissions of the file that it replaces. A version of a stored file names the
    version whose permissions it gets, as `like`, and only such a one may replace a stored file.
    """
    target = Path(path).expanduser().resolve()
    if like is None:
        _check_not_stored(target)
    model = like or target
    draft = _draft_beside(target)
    try:
        with writing(path):
            with draft.open("xb") as file:
                if model.exists():
                    copy_access(model, draft)
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(target)
    finally:
        if os.path.lexists(draft):
            draft.unlink()
