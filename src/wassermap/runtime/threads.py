"""The one thread pool.

Numba's own `parallel=True` is not used: depending on its threading layer it aborts when two
Python threads call it, or kills forked children.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral
from typing import Any, Self

from wassermap.errors import InputError

Task = Callable[[], object]

_MOST_THREADS = 256


def _reset() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="wassermap")


_pool: ThreadPoolExecutor
_reset()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset)  # a child inherits the pool without its threads


@cache
def _cores() -> int:
    import joblib  # slow, and a given `n_jobs` does not need it

    return joblib.cpu_count()


class CancelScope:
    """Work that a caller hands to other threads. If it leaves by an error, they give up too."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self._within = (*_scopes.get(), self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.is_cancelled = kind is not None

    def run(self, task: Task) -> object:
        """Do a part of it on this thread."""
        token = _scopes.set(self._within)
        try:
            return task()
        finally:
            _scopes.reset(token)


_scopes: ContextVar[tuple[CancelScope, ...]] = ContextVar("scopes", default=())


def heed_interrupt() -> None:
    """Raise if nobody waits for this thread's work any more. Only the main thread sees Ctrl-C."""
    for scope in _scopes.get():
        if scope.is_cancelled:
            raise CancelledError


class Workers:
    """A share of the pool. `n_jobs=None` is every core; -1 too, -2 all but one, and so on."""

    def __init__(self, n_jobs: int | None = None) -> None:
        n_jobs = -1 if n_jobs is None else n_jobs
        if not isinstance(n_jobs, (int, Integral)) or n_jobs == 0:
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
                    heed_interrupt()
                    task()
            finally:
                waiting.clear()  # after an error, the other threads stop early

        helpers = []
        try:
            with CancelScope() as scope:
                for _ in range(min(self.count, len(tasks)) - 1):
                    helpers.append(_pool.submit(scope.run, work))
                work()
                for helper in helpers:
                    if not helper.cancel():
                        helper.result()
        except BaseException:
            wait([helper for helper in helpers if not helper.cancel()])
            raise

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function` of each item, in order."""
        if len(items) == 1:
            heed_interrupt()
            return [function(items[0])]
        results: list[Any] = [None] * len(items)
        self.over(len(items), 1, lambda at, _: results.__setitem__(at, function(items[at])))
        return results

    def in_waves(self, function: Callable[[Any], Any], items: Sequence[Any], size: int) -> Iterator:
        """`map`, `size` items at a time, so that few results are in memory."""
        for first in range(0, len(items), size):
            yield from self.map(function, items[first : first + size])

    def over(self, n: int, chunk: int, function: Callable[..., object], *args: object) -> None:
        """Call `function(start, stop, *args)` for each chunk of `range(n)`."""
        if 0 < n <= chunk:
            function(0, n, *args)
        else:
            self.run(chunked(n, chunk, function, *args))


def chunked(n: int, chunk: int, function: Callable[..., object], *args: object) -> list[Task]:
    """One task per chunk. Chunks never depend on the thread count, so results do not either."""
    return [partial(function, at, min(at + chunk, n), *args) for at in range(0, n, chunk)]
