"""Writing a file whole or not at all, and never over an input."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from wassermap.errors import InputError
from wassermap.io.options import StrPath


def _cannot_write(path: StrPath, error: OSError) -> InputError:
    reason = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
    return InputError(
        f"{path} cannot be written ({reason}). Choose another place, or close it if it is open."
    )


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


def check_outputs(outputs: Iterable[Path], inputs: Sequence[Path]) -> None:
    """Find out before a long computation that its results could not be saved."""
    seen: set[Path] = set()
    for path in outputs:
        target = path.resolve()
        if target in seen:
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
        seen.add(target)
        try:
            if target.exists():
                if any(source.exists() and target.samefile(source) for source in inputs):
                    raise InputError(
                        f"{path} is an input, and is never overwritten. Choose another name."
                    )
                target.open("ab").close()
            draft = _draft_beside(target)
            draft.touch(exist_ok=False)
            draft.unlink()
        except OSError as error:
            raise _cannot_write(path, error) from None


@contextmanager
def atomic_write(path: StrPath, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete and, if `durable`, on disk."""
    target = Path(path).expanduser().resolve()
    draft = _draft_beside(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise _cannot_write(path, error) from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()
