"""The forces that order a map at large: the transport term, and the distance term.

Both pull steadily however far a sample has gone, while its neighbours' hold fades. Left to act on
single samples, they throw some out of the map. So they are averaged over each cell, and then spread
along the affinities between cells: what hangs together is moved together.
"""

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints, membership
from wassermap.maps.graph.build import Graph
from wassermap.maps.layout.ground_cost import without_outliers
from wassermap.maps.layout.transport_term import TransportTerm, holding_steps
from wassermap.runtime.compiler import kernel
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers

_MOST_ROWS = 2048  # of the transport term; a cell's mean force needs no more
CELLS_PER_SAMPLE = 12  # in the transport term; more would cost time and improve no score
_DIFFUSION_STEPS = 2


class CellForces:
    """As `TransportTerm`, for both terms under their weights. The value is the transport term's."""

    def __init__(
        self, graph: Graph, cost: Floats, weights: tuple[float, float], dims: int, workers: Workers
    ) -> None:
        self._starts = starts = graph.cells.starts
        self._sizes = sizes = np.diff(starts)
        self._transport_weight, self._distance_weight = weights
        n = int(starts[-1])
        self._distance_weight *= max(n / 10_000, 1) ** 0.1  # its gradient falls as a map grows
        self.interval = holding_steps(n)

        in_cell = membership(sizes)
        to_cells = graph.affinities @ in_cell
        walk = (in_cell.T @ to_cells).toarray().astype(float)
        with single_blas_thread():
            walk = np.linalg.matrix_power(walk / walk.sum(axis=1)[:, None], _DIFFUSION_STEPS)
        # With more axes the forces meet less resistance, and would flatten the last few.
        self._diffusion = walk * min(3 / dims, 1)
        # The last step goes to the samples, since a cell may hold some of another cluster's.
        self._to_samples = sparse.diags_array(1 / to_cells.sum(axis=1)) @ to_cells

        counts = -(-sizes * min(n, _MOST_ROWS) // n)
        self._row_starts = np.append(0, np.cumsum(counts))
        spans = zip(starts, sizes, counts, strict=False)
        self._rows = np.concatenate([at + np.arange(m) * size // m for at, size, m in spans])
        self._transport = None
        if self._transport_weight:
            self._transport = TransportTerm(
                to_cells[self._rows], self._row_starts, cost, dims, workers, CELLS_PER_SAMPLE
            )

        self._pair_weights = np.outer(sizes, sizes) * (1 - np.eye(len(sizes)))
        self._pair_weights /= self._pair_weights.sum() or 1
        distances = np.sqrt(without_outliers(graph.cell_squared, sizes))
        distances -= np.sum(self._pair_weights * distances)
        self._distances = distances / (np.sqrt(np.sum(self._pair_weights * distances**2)) or 1)

    def evaluate(self, y: Floats, steps: int, with_value: bool) -> tuple[Floats, float]:
        on_cells = np.zeros((len(self._sizes), y.shape[1]))
        value = np.nan
        if self._transport:
            on_rows, value = self._transport.evaluate(y[self._rows], steps, with_value)
            _run_means(on_rows, self._row_starts, on_cells)
            on_cells *= self._transport_weight
        if self._distance_weight:
            centres = np.empty_like(on_cells)
            _run_means(y, self._starts, centres)
            shares = self._distance_weight * len(y) / self._sizes
            _add_distance_gradient(
                centres.T.copy(), self._distances, self._pair_weights, shares, on_cells
            )
        spread = np.einsum("bc,ac->ba", self._diffusion, on_cells.T.copy()).astype(np.float32)
        return self._to_samples @ spread, value


@kernel
def _run_means(rows: Floats, starts: Ints, out: Floats) -> None:
    """`run_means`, without the cost of building a sparse matrix at every step."""
    for b in range(len(out)):
        for axis in range(out.shape[1]):
            summed = 0.0
            for i in range(np.uint64(starts[b]), np.uint64(starts[b + 1])):
                summed += rows[i, axis]
            out[b, axis] = summed / (starts[b + 1] - starts[b])


@kernel
def _add_distance_gradient(
    centres: Floats, in_data: Floats, weights: Floats, factors: Floats, out: Floats
) -> None:
    """That of one minus the weighted correlation between the cells' distances in data and map.

    `centres` has a row for each axis, and `in_data` is standardised. In the map, a distance is
    sqrt(1 + d^2), which is smooth where two centres meet.
    """
    dims, count = centres.shape
    in_map = np.ones((count, count))
    mean = square = product = 0.0
    for b in range(count):
        row = in_map[b]
        for axis in range(dims):
            for c in range(count):
                row[c] += (centres[axis, b] - centres[axis, c]) ** 2
        for c in range(count):
            row[c] = np.sqrt(row[c])
            mean += weights[b, c] * row[c]
            square += weights[b, c] * row[c] ** 2
            product += weights[b, c] * row[c] * in_data[b, c]
    # While the map is smaller than the kernel, it has no distances to speak of.
    variance = max(square - mean**2, 0) + 1
    slope = product / variance
    for b in range(count):
        row = in_map[b]
        for c in range(count):
            row[c] = weights[b, c] * (slope * (row[c] - mean) - in_data[b, c]) / row[c]
        for axis in range(dims):
            force = 0.0
            for c in range(count):
                force += row[c] * (centres[axis, b] - centres[axis, c])
            out[b, axis] += 2 * factors[b] * force / np.sqrt(variance)
