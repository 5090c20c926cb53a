"""Settings of the whole process that calls change for a while, and give back.

A plain `with` restores what it found. If two overlap on threads, the later one finds the earlier
one's change, and leaves it behind for good.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class _Holders:
    def __init__(self) -> None:
        self.count = 0
        self.lock = threading.Lock()
        self.change = ExitStack()


def shared(change: Callable[[], AbstractContextManager[object]]) -> Callable[[], Any]:
    """Make a context that the first of overlapping callers enters, and the last one leaves.

    None waits for another, so a task may ask for it while the thread that started it holds it.
    """
    holders = _Holders()

    def after_fork() -> None:  # the holders' threads are gone
        nonlocal holders
        inherited = holders
        holders = _Holders()
        inherited.change.close()

    @contextmanager
    def hold() -> Iterator[None]:
        own = holders
        try:
            with own.lock:
                own.count += 1
                if own.count == 1:
                    own.change.enter_context(change())
            yield
        finally:
            with own.lock:
                own.count -= 1
                if not own.count:
                    own.change.close()

    _after_fork(after_fork)
    return hold


def _after_fork(function: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


@cache
def _keeper() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, thread_name_prefix="wassermap-blas")


_after_fork(_keeper.cache_clear)


@shared
@contextmanager
def _process_wide_limit() -> Iterator[None]:
    """Set and lifted on a thread of its own: threadpoolctl heeds only the thread that set it."""
    limit = ExitStack()
    blas = _blas()
    try:
        _keeper().submit(lambda: limit.enter_context(blas.limit(limits=1))).result()
        yield
    finally:
        _keeper().submit(limit.close).result()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread, since its rounding depends on how many it has.

    Calls that limit BLAS by themselves, as scikit-learn's neighbours and k-means do, belong inside.
    """
    # Some builds have one limit for the process, and others one for each thread.
    with _process_wide_limit(), _blas().limit(limits=1):
        yield


@shared
@contextmanager
def quiet_dependencies() -> Iterator[None]:
    """Hide the warnings that say nothing to our users.

    Calls that change the warning filters by themselves, as scikit-learn's checks do, belong inside.
    """
    with warnings.catch_warnings():
        # PLS warns when Y is explained early, and openpyxl of styles that it does not keep.
        warnings.filterwarnings("ignore", module=r"sklearn\.cross_decomposition|openpyxl")
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="spectrochempy_omnic")
        yield


@shared
@contextmanager
def unnamed_columns() -> Iterator[None]:
    """Let an estimator that knows its columns' names take arrays: they were matched already."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield
