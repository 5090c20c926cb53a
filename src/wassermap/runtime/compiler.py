"""Kernels: functions that Numba compiles, free of the GIL."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.extending import overload, overload_method

from wassermap.runtime.kernel_cache import KernelCache

_OPTIONS: Any = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
    "_nrt": True,
}


# Without `_nrt`, a helper counts no references: threads would fight over a shared array's count.
HELPER_OPTIONS = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call, and keep the result on disk where that is allowed.

    A kernel returns numbers only. Handing back an array or a named tuple runs Python code inside
    Numba's wrapper, which crashes the process if a Ctrl-C is waiting.
    """
    compiled: Any = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError, OSError):  # no folder is writable, or the source is not on disk
        compiled._cache = KernelCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper that only kernels call, and that allocates nothing."""
    return numba.njit(function, **HELPER_OPTIONS)


def compiled_form(function: Callable[..., Any], kind: type | None = None) -> Callable[[Any], Any]:
    """Give a Python function another body, for when a kernel calls it.

    With a `kind` of named tuple, the body is for calls whose first argument is one.
    """

    def suits(first: Any = None, *_: Any) -> bool:
        return kind is None or getattr(first, "instance_class", None) is kind

    declare = overload(function, jit_options=HELPER_OPTIONS, strict=False)
    return lambda body: declare(lambda *types: body if suits(*types) else None)


def compiled_methods[Kind: type](kind: Kind) -> Kind:
    """Let kernels call a named tuple's public methods, which must allocate nothing."""

    def declare(name: str, method: Callable[..., Any]) -> None:
        def choose(own: Any, *_: Any) -> Any:
            return method if own.instance_class is kind else None

        choose.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
        options = {"jit_options": HELPER_OPTIONS, "strict": False}
        overload_method(numba.types.BaseNamedTuple, name, **options)(choose)

    for name, method in vars(kind).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            declare(name, method)
    return kind
