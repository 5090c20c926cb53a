"""Several problems on one support as one kernel, whose blocks lie along the diagonal."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.lanes import padded
from wassermap.runtime.threads import Workers
from wassermap.transport.barycenters.support import Support
from wassermap.transport.costs.dense import HeldRows
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.structured.solving import kernels
from wassermap.transport.problem.constraint import Constraint

_PRODUCTS_UP_TO = 550  # the costs' spread over reg: no sum of a row underflows
_THREADS_FROM = 2**17  # entries of a block
_MOST_STORED = 2**26  # entries of all dense blocks


class StackedKernel:
    """Its vectors are those of the blocks in turn, and each block's columns are padded."""

    def __init__(self, support: Support, count: int) -> None:
        self._support = support
        self._count = count
        self._n = n = support.costs.shape[0]
        self._is_structured = support.costs.is_structured(is_exact=False)
        self._blocks: list[Any] = []
        self._shared: Floats | None = None
        self._reg = 0.0
        self._workers = support.workers if n * n >= _THREADS_FROM and count > 1 else Workers(1)
        self.tops = np.zeros(count * n)

    def rebuild(self, g: Floats, b: Floats, reg: float, tol: float) -> None:
        g, b = (own.reshape(self._count, -1) for own in (g, b))
        if not self._is_structured and self._support.spread <= _PRODUCTS_UP_TO * reg:
            self._share(g[:, : self._n], reg)
            return
        self._shared = None
        self._blocks = self._blocks or [self._new_block() for _ in g]
        self._each(lambda t: self._blocks[t].rebuild(g[t], b[t] / b[t].sum(), reg, tol))

    def add_pass(self, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
        a, x, sums, out = (own.reshape(self._count, -1) for own in (a, x, sums, out))
        if self._shared is None:
            self._each(lambda t: self._blocks[t].add_pass(a[t], x[t], is_scaling, sums[t], out[t]))
            return
        products = (x[:, : self._n] * self._factors) @ self._shared.T
        if is_scaling:
            sums[:] = products
        if a.any():
            weights = a / sums if is_scaling else a * (products / sums) / sums
            out[:, : self._n] += self._factors * (weights @ self._shared)

    def offsets(self) -> Floats:
        """What each row's exponents were lowered by, after a pass."""
        if self._shared is None:
            return np.array([block.tops for block in self._blocks])
        return np.broadcast_to(self._peaks - self._least, (self._count, self._n))

    def _share(self, g: Floats, reg: float) -> None:
        """One matrix serves all blocks, with a factor on each one's columns."""
        if self._shared is None or reg != self._reg:
            costs = self._support.whole
            self._least = costs.min()
            self._shared = np.exp((self._least - costs) / reg)
            self._reg = reg
        self._peaks = g.max(axis=1, keepdims=True)
        self._factors = np.exp(np.maximum((g - self._peaks) / reg, -700))

    def _new_block(self) -> Any:
        support, n = self._support, self._n
        workers = support.workers if self._count < support.workers.count else Workers(1)
        if self._is_structured:
            even = np.full(n, 1 / n)
            return kernels(support.costs.structure(0), Constraint(even, even), workers)[0]
        rows = HeldRows(support.whole, workers)
        rows.is_held = self._count * n * padded(n) <= _MOST_STORED
        rows.block = n if rows.is_held else max(2**16 // n, 1)
        return LargeKernel(rows, np.float64)

    def _each(self, work: Any) -> None:
        self._workers.map(work, range(self._count))
