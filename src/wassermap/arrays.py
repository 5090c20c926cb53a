"""Array types, and allocation that suits the kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

_CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: Any, buffer: Floats | None = None) -> Floats:
    """An array that starts on a cache line: a vector that straddles two loads slowly.

    It takes the memory of `buffer`, if that is large enough.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(0, np.uint8) if buffer is None else buffer.reshape(-1).view(np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE if len(memory) else 0
    if start + size > len(memory):
        memory = np.empty(size + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(*shape: int) -> Floats:
    """Aligned zeros in float32. Pages that are never written take no memory."""
    return aligned_empty(shape, np.float32, np.zeros(math.prod(shape) + _CACHE_LINE, np.float32))


def read_only(array: Floats) -> Floats:
    """A view that cannot be written. Kernels then need compiling for one kind of input only."""
    view = array.view()
    view.flags.writeable = False
    return view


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


def dense(matrix: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def stacked(first: Any, second: Any) -> Any:
    """The rows of two dense or sparse matrices, stored as the first is."""
    if sparse.issparse(first):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")
    return np.vstack([first, dense(second)])
