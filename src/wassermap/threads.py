"""Compiled kernels and the one thread pool that runs them.

Numba's own `parallel=True` is not used: depending on its threading layer it aborts when two
Python threads call it, or kills forked children.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController

from wassermap.errors import InputError

Task = Callable[[], object]

_MOST_THREADS = 256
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
    import numba  # slow, and the pool alone does not need it

    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # neither the install folder nor the user's cache is writable
        return numba.njit(function, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper that only kernels call, and that allocates nothing."""
    import numba

    return numba.njit(function, **HELPER_OPTIONS)


def _reset() -> None:
    global _pool, _blas_lock
    _pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="wassermap")
    _blas_lock = threading.Lock()


_pool: ThreadPoolExecutor
_blas_lock: threading.Lock
_blas_limit, _blas_users = ExitStack(), 0
_reset()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset)  # a child inherits the pool without its threads

_blas = cache(ThreadpoolController)


@cache
def _cores() -> int:
    import joblib  # slow, and a given `n_jobs` does not need it

    return joblib.cpu_count()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread, since its rounding depends on how many it has."""
    # The limit is global: the first caller sets it and the last lifts it. None waits for another,
    # so a task may ask for it while the thread that started the task holds it.
    global _blas_users
    try:
        with _blas_lock:
            _blas_users += 1
            if _blas_users == 1:
                _blas_limit.enter_context(_blas().limit(limits=1, user_api="blas"))
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.close()


class Workers:
    """A share of the pool. `n_jobs=None` is every core; -1 too, -2 all but one, and so on."""

    def __init__(self, n_jobs: int | None = None) -> None:
        n_jobs = -1 if n_jobs is None else n_jobs
        if not isinstance(n_jobs, int | Integral) or n_jobs == 0:
            raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
        self.count: int = min(
            n_jobs if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1), _MOST_THREADS
        )

    def run(self, tasks: Sequence[Task]) -> None:
        """Run all tasks, in any order. The calling thread works too, so Ctrl-C is seen."""
        waiting = deque(tasks)

        def work() -> None:
            try:
                while True:
                    try:
                        task = waiting.popleft()
                    except IndexError:
                        return
                    task()
            finally:
                waiting.clear()  # after an error, the other threads stop early

        helpers = [_pool.submit(work) for _ in range(min(self.count, len(tasks)) - 1)]
        try:
            work()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function` of each item, in order."""
        if len(items) == 1:
            return [function(items[0])]
        results: list[Any] = [None] * len(items)
        self.over(len(items), 1, lambda at, _: results.__setitem__(at, function(items[at])))
        return results

    def over(self, n: int, chunk: int, function: Callable[..., object], *args: object) -> None:
        """Call `function(start, stop, *args)` for each chunk of `range(n)`."""
        if 0 < n <= chunk:
            function(0, n, *args)
        else:
            self.run(chunked(n, chunk, function, *args))


def chunked(n: int, chunk: int, function: Callable[..., object], *args: object) -> list[Task]:
    """One task per chunk. Chunks never depend on the thread count, so results do not either."""
    return [partial(function, at, min(at + chunk, n), *args) for at in range(0, n, chunk)]
