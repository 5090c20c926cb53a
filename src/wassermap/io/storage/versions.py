"""A file that several writers change in turn, each keeping the version that it replaces.

A write copies the old version aside, renames the new one into place, and then renames the copy to
NAME.previous. The second step decides: `_settle` finishes or takes back what a killed writer began.
"""

import filecmp
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from wassermap.errors import InputError
from wassermap.io.guard import stored_kind
from wassermap.io.storage.atomic import atomic_write, create_for_everyone, remove_drafts, writing

_KEPT = ".previous"
_LOCK_TIMEOUT = 600  # seconds to wait for another writer, which may be refitting


def previous_version(path: Path) -> Path:
    target = path.resolve() if path.is_symlink() else path
    return target.with_name(target.name + _KEPT)


def _outgoing(target: Path) -> Path:
    return target.with_name(f".{target.name}.old")


def _lock_file(target: Path) -> Path:
    return target.with_name(f".{target.name}.lock")


def check_changeable(path: Path, kind: str) -> None:
    """Refuse a write that the permissions forbid, or that would cost a file of another kind."""
    target = path.resolve()
    kept = previous_version(path)
    if target.suffix.lower() == _KEPT:
        raise InputError(
            f"{path}: a name that ends in {_KEPT} is for the version that a write keeps. "
            f"Use another name, or bring it back with: wassermap {kind} undo"
        )
    if not target.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist.")
    if kept.is_symlink() or (os.access(kept, os.R_OK) and stored_kind(kept) != kind):
        raise InputError(
            f"{kept} is not a {kind}'s own file, and a write keeps the old version under that "
            "name. Rename it or move it away."
        )
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(
            f"{path} is read-only for your account. Ask its owner for permission to write it."
        )
    if sys.platform != "win32" and target.parent.stat().st_mode & stat.S_ISVTX:
        for file in filter(Path.exists, (path, kept)):
            if os.geteuid() not in (0, file.stat().st_uid):
                raise InputError(
                    f"{file} belongs to another account, and its folder lets only a file's owner "
                    f"replace it (the sticky bit). Move the {kind} to an ordinary shared folder, "
                    "or ask the folder's owner to run chmod -t on it."
                )


@contextmanager
def locked(path: Path, kind: str) -> Iterator[None]:
    """Keep other writers out. Readers need no lock, since a file is replaced whole."""
    target = path.resolve()
    with ExitStack() as held:
        with writing(path):
            check_changeable(path, kind)
            _lock(path, held)
            for file in target, _outgoing(target), _lock_file(target):
                remove_drafts(file)
            _settle(target)
        yield


def _lock(path: Path, held: ExitStack) -> None:
    from filelock import FileLock, Timeout

    lock = _lock_file(path.resolve())
    if not lock.exists():
        create_for_everyone(lock)  # since the file itself may be shared later
    try:
        held.enter_context(FileLock(lock, timeout=_LOCK_TIMEOUT, mode=0o666))
    except Timeout:
        raise InputError(f"{path} is being changed by someone else. Try again later.") from None
    except PermissionError:
        if sys.platform == "win32" or not lock.exists():
            raise
        import fcntl

        if not os.access(lock, os.R_OK):
            raise InputError(
                f"{path} cannot be changed, since only another account may open {lock}. "
                "Delete that file while nobody else is at work."
            ) from None
        # FileLock cannot open another account's file for writing, but reading is enough to lock.
        fcntl.flock(held.enter_context(lock.open("rb")), fcntl.LOCK_EX)


@contextmanager
def new_version(path: Path) -> Iterator[IO[bytes]]:
    """`atomic_write` that keeps the old version, unless the new one is the same. Hold the lock."""
    target = path.resolve()
    model = target if target.exists() else previous_version(target)
    try:
        with atomic_write(path, like=model) as file:
            yield file
            if target.exists() and target.stat().st_size:
                with atomic_write(_outgoing(target), like=target) as copy:
                    _copy(target, copy)
    finally:
        with writing(previous_version(path)):
            _settle(target)


def swap_versions(path: Path) -> None:
    """Exchange the file and its previous version. Hold the lock."""
    with new_version(path) as file:
        _copy(previous_version(path), file)


def _copy(source: Path, destination: IO[bytes]) -> None:
    with source.open("rb") as file:
        shutil.copyfileobj(file, destination)


def _settle(target: Path) -> None:
    outgoing = _outgoing(target)
    if not outgoing.exists():
        return
    filecmp.clear_cache()  # it goes by sizes and times, which two quick writes may share
    if target.exists() and filecmp.cmp(outgoing, target, shallow=False):
        outgoing.unlink()
    else:
        outgoing.replace(previous_version(target))
