"""Several problems on one support as one kernel, whose blocks lie along the diagonal."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, exp, load, padded, store
from wassermap.runtime.threads import Workers
from wassermap.transport.barycenters.support import Support
from wassermap.transport.costs.dense import HeldRows
from wassermap.transport.entropic.large_kernel import LargeKernel
from wassermap.transport.entropic.sinkhorn_newton import reach_of
from wassermap.transport.entropic.step_rule import REACH
from wassermap.transport.entropic.structured.solving import kernels
from wassermap.transport.problem.constraint import Constraint

_SPAN = 250  # the costs' spread over reg, for each strip
_LEAST_SUM = 1e-230  # of a row, beside which what underflows is nothing
_THREADS_FROM = 2**22  # multiplications
_MOST_STORED = 2**26  # entries of all dense blocks


class StackedKernel:
    """Its vectors are those of the blocks in turn, and each block's columns are padded."""

    def __init__(self, support: Support, count: int) -> None:
        self._support = support
        self._count = count
        self._blocks: list[Any] = []
        self._shared: _SharedMatrix | None = None
        self._is_shared = False
        self.tops = np.empty(0)  # its rows are fixed, so nothing asks

    @property
    def is_whole(self) -> bool:
        return self._is_shared or all(reach_of(own) > REACH for own in self._blocks)

    def rebuild(self, g: Floats, b: Floats, reg: float, tol: float) -> None:
        g, b = g.reshape(self._count, -1), b.reshape(self._count, -1)
        if not self._support.costs.is_structured(is_exact=False):
            if not self._shared or self._shared.reg != reg:
                self._shared = _SharedMatrix(self._support, self._count, reg)
            self._is_shared = self._shared.rebuild(g)
        if not self._is_shared:
            self._blocks = self._blocks or [own_kernel(self._support, self._count) for _ in g]
            self._each(lambda t: self._blocks[t].rebuild(g[t], b[t] / b[t].sum(), reg, tol))

    def add_pass(self, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
        shape = self._count, -1
        a, x, sums, out = (
            a.reshape(shape),
            x.reshape(shape),
            sums.reshape(shape),
            out.reshape(shape),
        )
        if self._shared and self._is_shared:
            self._shared.add_pass(a, x, is_scaling, sums, out)
        else:
            self._each(lambda t: self._blocks[t].add_pass(a[t], x[t], is_scaling, sums[t], out[t]))

    def _each(self, work: Any) -> None:
        is_large = self._support.costs.shape[0] ** 2 * self._count >= _THREADS_FROM // 8
        (self._support.workers if is_large else Workers(1)).map(work, range(self._count))


def own_kernel(support: Support, count: int) -> Any:
    """For one of so many plans."""
    n = support.costs.shape[0]
    workers = support.workers if count < support.workers.count else Workers(1)
    if support.costs.is_structured(is_exact=False):
        even = np.full(n, 1 / n)
        return kernels(support.costs.structure(0), Constraint(even, even), workers)[0]
    rows = HeldRows(support.whole, workers)
    rows.is_held = count * n * padded(n) <= _MOST_STORED
    rows.block = n if rows.is_held else max(2**16 // n, 1)
    return LargeKernel(rows, np.float64)


def exponentiate(exponents: Floats) -> Floats:
    """In place, and zero in place of the subnormal numbers that would slow a product."""
    flat = exponents.reshape(-1)
    whole = len(flat) // LANES * LANES
    _exponentiate(flat[:whole])
    flat[whole:] = np.exp(flat[whole:]) * (flat[whole:] > -600)
    return exponents


@kernel
def _exponentiate(values: Floats) -> None:
    for at in range(0, len(values), LANES):
        store(values, at, exp(load(values, at)))


class _SharedMatrix:
    """One matrix serves all plans by matrix products, with factors on each one's rows and columns.

    It is cut into strips of columns that have factors of their own. Where neighbouring bins lie
    near each other, that keeps it from underflowing at a small reg.
    """

    def __init__(self, support: Support, count: int, reg: float) -> None:
        self.reg = reg
        n = support.costs.shape[0]
        is_large = count * n * n >= _THREADS_FROM
        strips = int(np.clip(support.spread / reg / _SPAN, 1 + is_large, max(n // LANES, 1)))
        self._parts = [slice(n * at // strips, n * (at + 1) // strips) for at in range(strips)]
        self._workers = support.workers if is_large else None
        self._least = np.array([support.whole[:, part].min(axis=1) for part in self._parts])
        self._strips = [
            exponentiate((least[:, None] - support.whole[:, part]) / reg)
            for least, part in zip(self._least, self._parts, strict=True)
        ]
        self._products = np.empty((strips, count, n))

    def rebuild(self, g: Floats) -> bool:
        """Returns whether nothing that counts underflows."""
        peaks = np.array([g[:, part].max(axis=1, keepdims=True) for part in self._parts])
        self._of_columns = [
            exponentiate((g[:, part] - peak) / self.reg)
            for part, peak in zip(self._parts, peaks, strict=True)
        ]
        bounds = peaks - self._least[:, None]
        self._of_rows = exponentiate((bounds - bounds.max(axis=0)) / self.reg)
        return bool(self._row_sums(np.ones(g.shape)).min() > _LEAST_SUM)

    def add_pass(self, a: Floats, x: Floats, is_scaling: bool, sums: Floats, out: Floats) -> None:
        products = self._row_sums(x)
        if is_scaling:
            sums[:] = products
        sums = np.maximum(sums, 1e-300)
        weights = self._of_rows * (a / sums if is_scaling else a * (products / sums) / sums)

        def back(at: int) -> None:
            out[:, self._parts[at]] += self._of_columns[at] * (weights[at] @ self._strips[at])

        self._each(back)

    def _row_sums(self, x: Floats) -> Floats:
        def ahead(at: int) -> None:
            scaled = x[:, self._parts[at]] * self._of_columns[at]
            np.matmul(scaled, self._strips[at].T, self._products[at])

        self._each(ahead)
        self._products *= self._of_rows
        return self._products.sum(axis=0)

    def _each(self, work: Any) -> None:
        if self._workers:
            self._workers.map(work, range(len(self._parts)))
        else:
            for at in range(len(self._parts)):
                work(at)
