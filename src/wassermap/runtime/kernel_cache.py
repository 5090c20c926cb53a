"""Compiled kernels on disk, under a name that changes with any source that they are made of.

Numba's own cache watches a kernel's file alone, though helpers and constants of other files end up
in its machine code. Here the file's name holds a digest of every module that the kernel's module
imports, however indirectly. So old code is never even opened, wherever the cache lives.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

_PACKAGE = Path(__file__).parents[1]
# Those at the top level: a kernel cannot see what a function imports.
_IMPORT = re.compile(rb"^from wassermap([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """A module's digest, and the files of the modules that it imports."""
    source = file.read_bytes()
    imported = []
    for module, names in _IMPORT.findall(source):
        place = _PACKAGE.joinpath(*module.decode().split("."))
        if place.is_dir():
            inside = (place / f"{name}.py" for name in re.findall(r"\w+", names.decode()))
            imported += [place / "__init__.py", *filter(Path.exists, inside)]
        else:
            imported.append(place.with_suffix(".py"))
    return hashlib.sha256(source).digest(), imported


def sources_of(file: Path) -> list[Path]:
    """The file, and all those of the package that it imports, directly or not."""
    files = [file]
    for known in files:
        files += [new for new in dict.fromkeys(_read(known)[1]) if new not in files]
    return files


@cache
def source_digest(file: str) -> str:
    digests = (_read(source)[0] for source in sources_of(Path(file)))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


class _NamedByDigest(CompileResultCacheImpl):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._digest = source_digest(function.__code__.co_filename)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{self._digest}"


class KernelCache(FunctionCache):
    _impl_class = _NamedByDigest

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Also delete the kernel's code from other versions of the source."""
        base = self._impl.filename_base
        name = base.partition("-")[0]
        digest = base.rpartition(".")[2]
        with suppress(OSError):  # a full disk only costs the next process a compilation
            super().save_overload(signature, compiled)
            for file in Path(self.cache_path).glob(f"{name}-*.nb[ic]"):
                if digest not in file.name:
                    file.unlink()
