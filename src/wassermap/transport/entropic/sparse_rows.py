"""Many small entropic problems on one shared cost: each row p_i onto a row q_i.

The maps solve one such problem per sample, again and again while q_i moves. A p_i has few
occupied bins, so a Sinkhorn step reads only those rows of the kernel K = exp(-cost / reg), and
the warm start is one number per occupied bin.

The regulariser is reg * KL(plan | p x q). With plan = u_a K_ab v_b, the value is
<p, f> + <q, g> for f = -reg log(K v) and g = -reg log(u K), and g is its gradient in q.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints, aligned_zeros
from wassermap.runtime.compiler import inlined
from wassermap.runtime.lanes import LANES, depth_of, full, load, log, store, total

_BLOCK = depth_of(8)  # independent sums in flight
_BLOCK_BINS = len(_BLOCK) * LANES


class RowProblems(NamedTuple):
    """The rows p as CSR, their scalings u in the same layout, and K padded with ones."""

    starts: Ints
    bins: Ints
    p: Floats
    u: Floats
    kernel: Floats
    reg: np.float32

    @classmethod
    def of(cls, p: sparse.csr_array, cost: Floats, reg: float) -> RowProblems:
        """Rows p of sum one. In float32, `cost / reg` must stay below about 40."""
        kernel = aligned_zeros(len(cost), -(-len(cost) // _BLOCK_BINS) * _BLOCK_BINS)
        kernel[:] = 1
        kernel[:, : len(cost)] = np.exp(-cost / reg)
        masses = p.data.astype(np.float32)
        return cls(p.indptr, p.indices, masses, masses.copy(), kernel, np.float32(reg))

    @property
    def width(self) -> int:
        """The length of the vectors q and gradient; q is zero in the padding."""
        return self.kernel.shape[1]


@inlined
def solve_row(
    rows: RowProblems, i: int, q: Floats, steps: int, with_value: bool, gradient: Floats
) -> np.float32:
    """Take Sinkhorn steps on row i, and set `gradient` to g. Returns the value if asked, else 0."""
    starts, bins, p, u, kernel, reg = rows
    first = np.uint64(starts[i])
    last = np.uint64(starts[i + 1])
    width = kernel.shape[1]
    v = gradient
    value = full(0)
    for step in range(steps + 1):
        for at in range(0, width, _BLOCK_BINS):
            uk = full(0, _BLOCK)
            for a in range(first, last):
                uk += u[a] * load(kernel, bins[a] * width + at, _BLOCK)
            if step < steps:
                store(v, at, load(q, at, _BLOCK) / uk)
            else:
                store(gradient, at, -reg * log(uk))
        if step < steps:
            for a in range(first, last):
                kv = full(0, _BLOCK)
                for at in range(0, width, _BLOCK_BINS):
                    kv += load(v, at, _BLOCK) * load(kernel, bins[a] * width + at, _BLOCK)
                u[a] = p[a] / total(kv)
    if not with_value:
        return np.float32(0)
    for at in range(0, width, LANES):
        value += load(q, at) * load(gradient, at)
    result = total(value)
    for a in range(first, last):
        result += reg * p[a] * np.log(u[a] / p[a])
    return result


class SelfTransport:
    """Half the transport of each row of q onto itself, which debiases the problems above."""

    def __init__(self, rows: RowProblems, n: int) -> None:
        self._kernel = rows.kernel
        self._reg = rows.reg
        self._scaling = np.ones((n, rows.width), np.float32)
        self._pushed = np.tile(rows.kernel.sum(axis=0), (n, 1))  # scaling @ K

    def gradients(self, start: int, q: Floats, steps: int) -> Floats:
        """The gradient f in q, from row `start` on, after more steps. The value is <q, f>."""
        scaling, pushed = (a[start : start + len(q)] for a in (self._scaling, self._pushed))
        for _ in range(steps):
            scaling[:] = np.sqrt(scaling * q / pushed)
            pushed[:] = scaling[:, : len(self._kernel)] @ self._kernel
        return -self._reg * np.log(pushed)
