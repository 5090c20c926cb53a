"""Sending joblib's work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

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
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address} has no workers. Start some: dask worker {address}"
            ) from None
        with joblib.parallel_config(backend="dask", client=client):
            yield sum(client.nthreads().values())
