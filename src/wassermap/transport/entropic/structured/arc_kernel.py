"""The Gibbs kernel of a sparse matrix of costs."""

from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, exp, load_some, store
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.sparse_pairs import rows_of_entries
from wassermap.transport.entropic.large_kernel import SparseKernel

_ROWS_AT_ONCE = 4096


class ArcKernel:
    def __init__(self, matrix: sparse.csr_array, dtype: Any, workers: Workers) -> None:
        self._matrix = matrix
        self.entries = matrix.nnz
        self.tops = np.empty(matrix.shape[0])
        indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        self._stored = SparseKernel(*indices, np.empty(matrix.nnz + LANES, dtype), workers)
        self.add_pass = self._stored.add_pass

    def rebuild(self, g: Floats, b: Floats, reg: float, tol: float) -> None:
        *arrays, workers = self._stored
        arguments = self._matrix.data, g, reg, self.tops
        workers.over(len(self.tops), _ROWS_AT_ONCE, _exponents, *arrays, *arguments)
        _exponentiate(self._stored.values, self._matrix.nnz)

    def paid(self) -> Floats:
        weights = self._stored.values[:-LANES] * self._matrix.data
        return np.bincount(rows_of_entries(self._matrix), weights, len(self.tops)).astype(float)

    def with_rows_times(self, factors: Floats) -> sparse.csr_array:
        plan = self._matrix.copy()
        plan.data = self._stored.values[:-LANES] * factors[rows_of_entries(plan)]
        return plan


@kernel
def _exponents(
    start: int, stop: int, starts: Ints, columns: Ints, values: Floats, costs: Floats, g: Floats,
    reg: float, tops: Floats,
) -> None:  # fmt: skip
    for i in range(start, stop):
        top = -np.inf
        for at in range(starts[i], starts[i + 1]):
            top = max(top, g[columns[at]] - costs[at])
        for at in range(starts[i], starts[i + 1]):
            values[at] = (g[columns[at]] - costs[at] - top) / reg if top > -np.inf else top
        tops[i] = top


@kernel
def _exponentiate(values: Floats, count: int) -> None:
    for at in range(0, count, LANES):
        store(values, at, exp(load_some(values, at, count - at, 0)))
