"""The plans of structured items: sparse for a sparse cost, and else operators."""

import math
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from wassermap.arrays import Floats
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.plans import EntropicPlans
from wassermap.transport.entropic.structured.any_kernel import (
    FINELY,
    Kernel,
    applied,
    applied_back,
    row_means,
    scale_rows,
)
from wassermap.transport.entropic.structured.arc_kernel import ArcKernel
from wassermap.transport.entropic.structured.solving import kernels
from wassermap.transport.problem.batch import per_item
from wassermap.transport.problem.marginals import constraint_of

_WHOLE_PASS = 4  # the time of an entry there, over that in a kernel


@dataclass(frozen=True)
class StructuredPlans(EntropicPlans):
    tol: float

    def operator(self, t: int) -> Any:
        batch = self.batch
        a, b = constraint = constraint_of(batch.marginals, t)
        gibbs = kernels(batch.costs.structure(t), constraint, batch.workers)[0]
        sums = scale_rows(gibbs, a, b, pad_potentials(self.g[t]), self.reg, FINELY * self.tol)[1]
        sent = a * batch.marginals.mass[t]
        if isinstance(gibbs, ArcKernel):
            return gibbs.with_rows_times(row_means(sent, sums)).astype(batch.costs.dtype)
        return _KernelOperator(super().operator(t), gibbs, sent, sums)

    def sparse_plan(self) -> Any:
        return (
            per_item(self.batch.shape, self.operator)
            if self.batch.costs.is_sparse
            else super().sparse_plan()
        )


class _KernelOperator(LinearOperator):
    """A product takes a pass for each of its columns, or else one of `whole` over all pairs."""

    def __init__(self, whole: LinearOperator, gibbs: Kernel, sent: Floats, sums: Floats) -> None:
        super().__init__(whole.dtype, whole.shape)
        self._whole = whole
        self._gibbs = gibbs
        self._sent = sent
        self._sums = sums
        self._lock = Lock()  # a kernel has buffers

    def _is_wide(self, x: Floats) -> bool:
        return x.shape[1] * self._gibbs.entries > _WHOLE_PASS * math.prod(self.shape)

    def _matmat(self, x: Floats) -> Floats:
        return (
            self._whole @ x
            if self._is_wide(x)
            else np.column_stack([self._matvec(own) for own in x.T])
        )

    def _rmatmat(self, x: Floats) -> Floats:
        return (
            self._whole.T @ x
            if self._is_wide(x)
            else np.column_stack([self._rmatvec(own) for own in x.T])
        )

    def _matvec(self, x: Floats) -> Floats:
        with self._lock:
            product = self._sent * row_means(applied(self._gibbs, np.ravel(x)), self._sums)
        return product.astype(np.result_type(self.dtype, x))

    def _rmatvec(self, x: Floats) -> Floats:
        with self._lock:
            product = applied_back(self._gibbs, self._sent * np.ravel(x), self.shape[1])
        return product.astype(np.result_type(self.dtype, x))
