"""Sending joblib's work to a Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import joblib

from wassermap.errors import InputError
from wassermap.extras import import_extra

_PATIENCE = 10  # seconds


@contextmanager
def on_cluster(address: str) -> Iterator[int]:
    """Inside, joblib uses the workers of the scheduler at `address`. Yields their thread count."""
    distributed = import_extra("distributed", "dask", "A cluster")
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that "
            "`dask scheduler` prints, such as tcp://10.0.0.5:8786."
        ) from None
    with _quiet(), client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address} has no workers. Start some: dask worker {address}"
            ) from None
        _check_versions(client)
        failures = CancelledError, distributed.KilledWorker, distributed.comm.CommClosedError
        try:
            with joblib.parallel_config(backend="dask", client=client):
                yield sum(client.nthreads().values())
        except failures as error:
            raise InputError(
                f"The cluster at {address} failed ({type(error).__name__}). See its log, and then "
                "repeat the command: finished blocks are kept."
            ) from None


@contextmanager
def _quiet() -> Iterator[None]:
    """A client that has lost its scheduler logs tracebacks, where one message says it all."""
    loggers = [logging.getLogger(f"distributed.{name}") for name in ("client", "utils")]
    for each in loggers:
        each.addFilter(_has_no_traceback)
    try:
        yield
    finally:
        for each in loggers:
            each.removeFilter(_has_no_traceback)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


def _check_versions(client: Any) -> None:
    own = version("wassermap")
    found = client.run(version, "wassermap", on_error="return")
    for worker in (worker for worker, theirs in found.items() if theirs != own):
        raise InputError(f"The worker at {worker} lacks wassermap {own}. Install it there.")
