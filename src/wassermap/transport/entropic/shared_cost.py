"""A batch under one cost and a mild reg: passes as matrix products, for many items at once.

Steps follow Sinkhorn's, at the length that the last one's effect suggests (Barzilai and Borwein).
An item that this does not finish, or for which the kernel's underflow might matter, is left.
"""

from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import (
    LANES,
    absolute,
    exp,
    full_like,
    load,
    log,
    maximum,
    minimum,
    padded,
    store,
    total,
    where_less,
)
from wassermap.runtime.process import single_blas_thread
from wassermap.transport.entropic.attempt import Attempt, record
from wassermap.transport.entropic.step_rule import AIM, LONGEST_STEP
from wassermap.transport.problem.batch import Batch, Solutions
from wassermap.transport.problem.constraint import EMPTY_BIN
from wassermap.transport.problem.marginals import Marginals, constraint_of

LEAST_ITEMS = 16
_LEAST_ENTRIES = 2**19  # of all items together
_MOST_SPREAD = 1000  # of the costs, over reg
_MOST_STEPS = 300
_STRAGGLERS = 32  # one item in so many is not worth more products for all
_FLOAT32_FROM = 5e-5  # the tolerance
_DEPTHS = {
    4: 55.0,
    8: 450.0,
}  # of the kernel's exponents. Deeper ones would make subnormal products
_BINS_AT_ONCE = 2**14


def solve_shared(batch: Batch, attempt: Attempt, solutions: Solutions) -> Ints:
    """Returns the items that are left."""
    costs, items = batch.costs, batch.items
    n, m = costs.shape
    is_worth = len(items) * n * m >= _LEAST_ENTRIES
    if (
        not (is_worth and costs.is_shared and costs.is_held)
        or costs.is_structured(False)
        or batch.starts.size
        or batch.relaxed
    ):
        return items
    matrix = costs.stack(items[:1])[0][0].astype(np.float64)
    with np.errstate(invalid="ignore"):
        least = matrix.min(axis=1)
        excess = matrix - least[:, None]
    if not excess.max() <= _MOST_SPREAD * attempt.reg:
        return items
    may_be_single = costs.dtype == np.float32 and attempt.tol >= _FLOAT32_FROM
    for dtype in (np.float32, np.float64)[not may_be_single :]:
        if len(items) >= LEAST_ITEMS:
            shared = _SharedKernel(batch, excess, least, dtype, attempt, solutions)
            size = min(max(_BINS_AT_ONCE // max(n, m), 32), -(-len(items) // 2))
            with single_blas_thread():
                left = batch.workers.map(
                    shared.solve, np.split(items, range(size, len(items), size))
                )
            items = np.concatenate(left)
    return items


class _SharedKernel:
    def __init__(
        self, batch: Batch, excess: Floats, least: Floats, dtype: type, attempt: Attempt,
        solutions: Solutions,
    ) -> None:  # fmt: skip
        n, m = excess.shape
        self._marginals = batch.marginals
        self._least = least
        self._attempt = attempt
        self._solutions = solutions
        depth = _DEPTHS[np.dtype(dtype).itemsize]
        self._floor = np.exp(-depth) * (excess.max() > depth * attempt.reg)
        self._gibbs: Floats = np.zeros((n, padded(m)), dtype)
        self._paid = np.zeros_like(self._gibbs)
        exponents = np.maximum(excess * (-1 / attempt.reg), -depth)
        np.exp(exponents, out=self._gibbs[:, :m], dtype=dtype)
        np.multiply(self._gibbs[:, :m], exponents, out=self._paid[:, :m], dtype=dtype)

    def solve(self, items: Ints) -> Ints:
        """Returns those that are left."""
        marginals, gibbs = self._marginals, self._gibbs
        a = marginals.a[marginals.of_a[items]].astype(gibbs.dtype)
        b, v, last = np.zeros((3, len(items), gibbs.shape[1]), gibbs.dtype)
        b[:, : marginals.b.shape[1]] = marginals.b[marginals.of_b[items]]
        v[:] = b
        lengths, errors = np.zeros((2, len(items)))
        passes = np.zeros(len(items), np.int64)
        goal = AIM * self._attempt.tol
        with np.errstate(all="ignore"):
            for steps_left in range(min(_MOST_STEPS, self._attempt.budget // 2), -1, -1):
                sums = v @ gibbs.T
                u = a / sums
                arriving = u @ gibbs
                moved = _step(
                    b, arriving, v, last, lengths, errors, passes, goal if steps_left else np.inf
                )
                if _STRAGGLERS * moved < len(items):
                    break
                if steps_left % 16 == 0 and self._is_clear(u, v, sums, arriving).mean() < 0.5:
                    return items
            is_done = (errors <= goal) & self._is_clear(u, v, sums, arriving)
            paid = (u * (v @ self._paid.T)).sum(1, dtype=np.float64)
            logs = np.log(sums), np.log(arriving), np.log(v)
        _record(
            items, is_done, marginals, self._least, self._attempt.reg, *logs, v * arriving, paid,
            passes, self._solutions,
        )  # fmt: skip
        return items[~is_done]

    def _is_clear(self, u: Floats, v: Floats, sums: Floats, arriving: Floats) -> Any:
        """Whether the kernel's floor adds next to nothing to each row and column of an item."""
        least_arriving = arriving[:, : self._marginals.b.shape[1]].min(1)
        added = self._floor * np.maximum(v.sum(1) / sums.min(1), u.sum(1) / least_arriving)
        return added <= 1e-3 * self._attempt.tol


@kernel
def _step(
    b: Floats, arriving: Floats, v: Floats, last: Floats, lengths: Floats, errors: Floats,
    passes: Ints, goal: float,
) -> int:  # fmt: skip
    """Measure each item, and move those above the goal. Returns how many."""
    width = b.shape[1]
    wanted = np.empty(width, b.dtype)
    moved = 0
    for t in range(len(b)):
        if passes[t] and not lengths[t]:
            continue
        error = energy = overlap = full_like(b, 0)
        for j in range(0, width, LANES):
            weight = load(b, t * width + j)
            received = load(v, t * width + j) * load(arriving, t * width + j)
            error += absolute(received - weight)
            step = where_less(0, weight, log(maximum(weight / maximum(received, 1e-36), 1e-36)), 0)
            store(wanted, j, step)
            before = weight * load(last, t * width + j)
            energy += before * load(last, t * width + j)
            overlap += before * step
        passes[t] += 1
        errors[t] = total(error)
        if not errors[t] > goal:
            lengths[t] = 0
            continue
        fall = 1 - total(overlap) / total(energy)
        lengths[t] = min(max(lengths[t] / fall, 1), 100) if fall > 0 and passes[t] > 2 else 1
        for j in range(0, width, LANES):
            step = load(wanted, j)
            further = minimum(maximum(step * (lengths[t] - 1), -LONGEST_STEP / 4), LONGEST_STEP / 4)
            store(v, t * width + j, load(v, t * width + j) * exp(minimum(step + further, 80)))
            store(last, t * width + j, step)
        moved += 1
    return moved


@kernel
def _record(
    items: Ints, is_done: Ints, marginals: Marginals, least: Floats, reg: float, log_sums: Floats,
    log_arriving: Floats, log_v: Floats, received: Floats, paid: Floats,
    passes: Ints, solutions: Solutions,
) -> None:  # fmt: skip
    for at, t in enumerate(items):
        if not is_done[at]:
            continue
        a, b = constraint = constraint_of(marginals, t)
        f, g = solutions.f[t], solutions.g[t]
        cost = -reg * paid[at]
        for i in range(len(a)):
            cost += a[i] * least[i]
            f[i] = least[i] + reg * ((np.log(a[i]) if a[i] else EMPTY_BIN) - log_sums[at, i])
        for j in range(len(b)):
            is_light = not received[at, j] > 1e-30
            g[j] = reg * (
                (np.log(b[j]) if b[j] else EMPTY_BIN) - log_arriving[at, j]
                if is_light
                else log_v[at, j]
            )
        record(solutions, t, constraint, g, received[at].astype(np.float64), cost, False)
        solutions.n_iter[t] = passes[at]
