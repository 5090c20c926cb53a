"""Array types, and allocation that suits the kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

_CACHE_LINE = 64


def aligned_zeros(*shape: int) -> Floats:
    """Zeros in float32 that start on a cache line: a vector that straddles two loads slowly."""
    size = math.prod(shape)
    room = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // 4
    return room[start : start + size].reshape(shape)


def run_means(rows: Floats, starts: Ints) -> Floats:
    """The mean of each run `rows[starts[r] : starts[r + 1]]`; the runs cover all rows."""
    sizes = np.diff(starts)
    shares = np.repeat(1 / sizes, sizes).astype(rows.dtype)
    return sparse.csr_array((shares, np.arange(len(rows)), starts)) @ rows


def membership(sizes: Ints) -> sparse.csr_array:
    """The 0-1 matrix of rows against runs, for consecutive runs of these sizes."""
    run = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return sparse.csr_array(
        (np.ones(len(run), np.float32), run, np.arange(len(run) + 1, dtype=np.int32))
    )
