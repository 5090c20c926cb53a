"""The transport term sum_i W(p_i, q_i), with both rows summed over cells.

Cell b has a count c_b, and in the map a centre m_b and a spread s_b. Sample i gives it the weight
c_b / (1 + s_b + |y_i - m_b|^2), itself not counted, and q_i is those weights over their sum. With
one sample per cell this is the exact q_i.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from wassermap.arrays import Floats, Ints, aligned_zeros, membership
from wassermap.maps.neighbours.cells import CELLS
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import (
    LANES,
    Depth,
    depth_of,
    dot,
    full,
    load,
    point,
    store,
    store_sum,
    total,
)
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers
from wassermap.transport.entropic.sparse_rows import RowProblems, SelfTransport, solve_row

REG = 0.2
_OUTLYING = (
    3  # spreads from its cell's centre, past which a sample's share of the cell's force fades
)


def holding_steps(n: int) -> int:
    """How long a force that is dear to find may be held. Larger cells give smoother forces."""
    return 2 * 2 ** sum(n > size * CELLS for size in (12, 100))


class _MapCells(NamedTuple):
    """The cells in the map. `moments` has, per sixteen cells, each axis of m, then 1 + s."""

    starts: Ints
    of_sample: Ints
    counts: Floats
    moments: Floats


class TransportTerm:
    """The term's gradient, and on request its value, at a sequence of nearby maps.

    `p` holds the affinities summed over cells, and is changed.
    Each p_i keeps its `most_cells` heaviest cells, as a step's time grows with their number.
    `interval` is how many steps a gradient may be held.
    """

    def __init__(
        self, p: sparse.csr_array, starts: Ints, cost: Floats, dims: int, workers: Workers,
        most_cells: int = 2**31,
    ) -> None:  # fmt: skip
        n = p.shape[0]
        sizes = np.diff(starts)
        in_cell = membership(sizes)
        _keep_heaviest(p.indptr, p.data, most_cells)
        p.eliminate_zeros()
        p.data /= np.repeat(p.sum(axis=1), np.diff(p.indptr))
        self._rows = RowProblems.of(p, cost, REG)
        width = self._rows.width
        counts = np.pad(sizes.astype(np.float32), (0, width - len(sizes)))
        moments = aligned_zeros(width // LANES, dims + 1, LANES)
        moments[:, dims] = 1
        self._cells = _MapCells(starts, in_cell.indices, counts, moments)
        self._workers = workers
        # Few rows are not worth waking a thread for.
        self._chunk = n if n < 1024 else -(-n // min(2 + n // 1024 * 2, 64))
        self.interval = holding_steps(n)

    def evaluate(self, y: Floats, steps: int, with_value: bool) -> tuple[Floats, float]:
        """The gradient after `steps` more Sinkhorn steps, and the value per sample or NaN."""
        n = len(y)
        depth = depth_of(y.shape[1])
        _locate_cells(self._cells, y, depth)
        gradient = np.empty_like(y)
        values = np.empty(n, np.float32)
        # Each chunk sums its forces on the cells apart, so that the order of addition is fixed.
        on_cells = aligned_zeros(-(-n // self._chunk), *self._cells.moments.shape)

        def solve(start: int, stop: int) -> None:
            _solve_rows(
                start, stop, self._rows, self._cells, y, steps, with_value,
                self._bias(start, stop, y, steps), aligned_zeros(3, self._rows.width),
                gradient, on_cells[start // self._chunk], values, depth,
            )  # fmt: skip

        self._workers.over(n, self._chunk, solve)
        _share_out(self._cells, y, on_cells.sum(axis=0), gradient, depth)
        return gradient, float(values.mean()) if with_value else np.nan

    def _bias(self, start: int, stop: int, y: Floats, steps: int) -> Floats:
        """Gradients to take off those of these rows. Beside KL there are none."""
        return np.empty((0, 0), np.float32)


class DebiasedTransportTerm(TransportTerm):
    """The Sinkhorn divergence of p_i and q_i, for one sample per cell.

    Alone, the entropic term is least when q_i collapses. This one is least, and zero, at q_i = p_i.
    """

    def __init__(
        self, affinities: sparse.csr_array, starts: Ints, cost: Floats, dims: int, workers: Workers
    ) -> None:
        super().__init__(affinities.copy(), starts, cost, dims, workers)
        rows = self._rows
        n = len(cost)
        self.interval = 1
        self._own = SelfTransport(rows, n)
        self._chunk = -(-n // (2 + n // 512 * 2))
        p = sparse.csr_array((rows.p, rows.bins, rows.starts), (n, rows.width)).toarray()
        with single_blas_thread():
            self._constant = float(np.sum(p * SelfTransport(rows, n).gradients(0, p, steps=12))) / n

    def evaluate(self, y: Floats, steps: int, with_value: bool) -> tuple[Floats, float]:
        with single_blas_thread():
            gradient, value = super().evaluate(y, steps, with_value)
        return gradient, value - self._constant

    def _bias(self, start: int, stop: int, y: Floats, steps: int) -> Floats:
        q = np.zeros((stop - start, self._rows.width), np.float32)
        q[:, : len(y)] = 1 / (1 + cdist(y[start:stop], y, "sqeuclidean"))
        np.fill_diagonal(q[:, start:], 0)
        return self._own.gradients(start, q / q.sum(axis=1, keepdims=True), steps)


@kernel
def _keep_heaviest(starts: Ints, weights: Floats, count: int) -> None:
    """Set all but the `count` greatest weights of each row to zero."""
    for i in range(len(starts) - 1):
        row = weights[starts[i] : starts[i + 1]]
        for at in range(len(row) if len(row) > count else 0):
            heavier = 0
            for other in range(len(row)):
                heavier += row[other] > row[at]
            row[at] = row[at] if heavier < count else 0


@kernel
def _locate_cells(cells: _MapCells, y: Floats, depth: Depth) -> None:
    for b in range(len(cells.starts) - 1):
        start = cells.starts[b]
        stop = cells.starts[b + 1]
        spread = 0.0
        for axis in range(len(depth)):
            centre = 0.0
            for i in range(np.uint64(start), np.uint64(stop)):
                centre += y[i, axis]
            centre /= stop - start
            for i in range(np.uint64(start), np.uint64(stop)):
                spread += (y[i, axis] - centre) ** 2
            cells.moments[b // LANES, axis, b % LANES] = centre
        cells.moments[b // LANES, len(depth), b % LANES] = 1 + spread / (stop - start)


@kernel
def _solve_rows(
    start: int, stop: int, rows: RowProblems, cells: _MapCells, y: Floats, steps: int,
    with_value: bool, bias: Floats, scratch: Floats, gradient: Floats,
    on_cells: Floats, values: Floats, depth: Depth,
) -> None:  # fmt: skip
    """Solve each row's transport, and carry its gradient in q back to y_i and to the cells."""
    dims = len(depth)
    _, of_sample, counts, moments = cells
    q = scratch[0]
    in_q = scratch[1]
    closeness = scratch[2]
    others = counts.copy()
    for i in range(start, stop):
        own = point(y, i * dims, depth)
        mass = full(0)
        others[of_sample[i]] -= 1
        for b in range(0, len(q), LANES):
            gap = own - load(moments, b * (dims + 1), depth)
            w = 1 / (load(moments, b * (dims + 1) + dims * LANES) + dot(gap, gap))
            store(closeness, b, w)
            mass += w * load(others, b)
        share = full(np.float32(1) / total(mass))
        for b in range(0, len(q), LANES):
            store(q, b, load(closeness, b) * load(others, b) * share)
        others[of_sample[i]] += 1

        values[i] = solve_row(rows, i, q, steps, with_value, in_q)
        if len(bias):
            for b in range(len(q)):
                in_q[b] -= bias[i - start, b]
                values[i] -= q[b] * bias[i - start, b]

        weighted = full(0)
        for b in range(0, len(q), LANES):
            weighted += load(q, b) * load(in_q, b)
        mean_in_q = total(weighted)
        on_own = full(0, depth)
        for b in range(0, len(q), LANES):
            at = b * (dims + 1)
            # The gradient in 1 / w, which is 1 + s + |gap|^2.
            pull = load(q, b) * load(closeness, b) * (mean_in_q - load(in_q, b))
            force = (own - load(moments, at, depth)) * (2 * pull)
            on_own += force
            store(on_cells, at, load(on_cells, at, depth) - force)
        store_sum(gradient, i * dims, on_own)


@kernel
def _share_out(
    cells: _MapCells, y: Floats, on_cells: Floats, gradient: Floats, depth: Depth
) -> None:
    """Share the force on each cell's centre among its members.

    An outlying member gets less: its neighbours' pull fades with distance, so an even share could
    carry it off the map. For the same reason no force acts on the spreads.
    """
    dims = len(depth)
    for b in range(len(cells.starts) - 1):
        block, lane = divmod(b, LANES)
        reach = np.float32(_OUTLYING) * cells.moments[block, dims, lane]
        for i in range(np.uint64(cells.starts[b]), np.uint64(cells.starts[b + 1])):
            squared = np.float32(0)
            for axis in range(dims):
                squared += (y[i, axis] - cells.moments[block, axis, lane]) ** 2
            share = reach / (cells.counts[b] * max(reach, squared))
            for axis in range(dims):
                gradient[i, axis] += on_cells[block, axis, lane] * share
