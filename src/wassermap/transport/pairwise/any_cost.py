"""Distances under any ground cost: one transport problem per pair, on its non-empty bins.

Small exact problems are solved in one compiled loop. Entropic and large ones go to `solve`, in
batches of equal size.
"""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.errors import ConvergenceError, InputError
from wassermap.runtime.compiler import inlined, kernel
from wassermap.runtime.lanes import padded
from wassermap.transport.costs.grids import axes_of
from wassermap.transport.exact.basis import new_basis, plan_cost
from wassermap.transport.exact.network_simplex import solve_matrix
from wassermap.transport.front_doors import solve, solve_grid, solve_sample
from wassermap.transport.pairwise.bins import Bins
from wassermap.transport.pairwise.histogram_rows import Rows, csr_parts, row_of, unit_rows
from wassermap.transport.pairwise.pair_solver import Solver
from wassermap.transport.problem.batch import INFEASIBLE, is_small
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.solver_options import UNLIMITED
from wassermap.transport.problem.weights import ROUNDING

MOST_P = 16
MOST_FILLED_BINS = 10_000  # of a row, unless its costs can be computed as they are needed
_TABLE_UP_TO = 2048  # bins
_BATCH_ENTRIES = 2**19
_GRID_PASS = 3  # in dense entries, for each bin and each bin of its axes
_ROUNDING = ROUNDING[8][0]  # of the mass
_METRIC_FOR_P = {1.0: "euclidean", 2.0: "sqeuclidean"}


class _Ground(NamedTuple):
    """The costs: a table of them, or if that is empty, the bins' positions axis by axis."""

    table: Floats
    axes: Floats
    p: float
    cancels: bool  # mass that two histograms have in the same bin may stay there
    equal_is_zero: bool


class _Sides(NamedTuple):
    """A buffer for one pair: the bins and the weights of its sources, and of its targets."""

    bins: Ints
    weights: Floats

    @classmethod
    def blank(cls, a: Rows, b: Rows) -> _Sides:
        shape = 2, max(a.shape[1], b.shape[1]) + 1
        return cls(np.zeros(shape, np.uint32), np.zeros(shape))


class GeneralSolver(Solver):
    def __init__(self, bins: Bins, reg: float) -> None:
        _check_powers(bins)
        table: Floats = np.empty((0, 0))
        positions = bins.positions
        axes = table
        if bins.cost is not None:
            table = bins.cost if bins.p == 1 else bins.cost**bins.p
        elif positions is not None:
            is_quick = positions.shape[1] <= 3 and bins.p in _METRIC_FOR_P
            if is_quick or len(positions) > _TABLE_UP_TO:
                axes = np.ascontiguousarray(positions.T)
            else:
                table = bins.distances(*[np.arange(len(positions))] * 2) ** bins.p
        cancels = not reg and bins.detours_never_pay
        equal_is_zero = not reg and bins.staying_is_free
        self._ground = _Ground(table, axes, bins.p, cancels, equal_is_zero)
        self._reg = reg
        self._metric = _METRIC_FOR_P.get(bins.p) if axes.size else None
        self._grid = None
        self._grid_entries = np.inf  # a pair with more is solved faster on the whole grid
        if (
            reg
            and bins.p == 2
            and positions is not None
            and positions.shape[1] > 1
            and bins.extent < 1e90
        ):
            self._grid = axes_of(positions - positions[0])
        if self._grid:
            self._grid_entries = (
                _GRID_PASS * math.prod(map(len, self._grid)) * sum(map(len, self._grid))
            )
        self.shipped_bytes = table.nbytes

    def settings(self) -> tuple[Any, ...]:
        return *self._ground, self._reg

    def prepare(self, rows: Rows, name: str) -> Rows:
        rows = unit_rows(rows, name, keep_empty_bins=False)
        filled = np.diff(rows.indptr)
        if not self._metric and filled.max(initial=0) > MOST_FILLED_BINS:
            raise InputError(
                f"At most {MOST_FILLED_BINS:,} bins may hold mass, but {filled.max():,} do in "
                f"{row_of(name, int(filled.argmax()))}. Merge bins, or give positions with "
                "p=1 or p=2."
            )
        return rows

    def pairs(self, a: Rows, of_a: Ints, b: Rows, of_b: Ints) -> Floats:
        costs = np.full(len(of_a), np.nan)
        sizes = np.empty((len(of_a), 2), np.int64)
        parts = (csr_parts(a), csr_parts(b))
        sides = _Sides.blank(a, b)
        _solve_pairs(*parts, of_a, of_b, self._ground, not self._reg, sides, sizes, costs)
        by_size = defaultdict(list)
        for t in np.flatnonzero(np.isnan(costs)):
            by_size[padded(int(sizes[t, 0])), padded(int(sizes[t, 1]))].append(t)
        for (n, m), left in by_size.items():
            at_once = max(_BATCH_ENTRIES // (n * m), 1) if is_small(n, m, False) else 1
            for batch in np.split(left, range(at_once, len(left), at_once)):
                bins = np.zeros((len(batch), 2, max(n, m) + 1), np.uint32)
                weights = np.zeros(bins.shape)
                _list_pairs(*parts, of_a[batch], of_b[batch], self._ground, sides, bins, weights)
                costs[batch] = self._solve(bins, weights, n, m)
        p = self._ground.p
        return costs if p == 1 else np.maximum(costs, 0) ** (1 / p)

    def _solve(self, bins: Ints, weights: Floats, n: int, m: int) -> Floats:
        """A batch of pairs, whose sides are filled up to n and m bins with weights of zero."""
        masses = weights.sum(axis=2)
        a, b = weights[:, 0, :n] / masses[:, :1], weights[:, 1, :m] / masses[:, 1:]
        try:
            if self._grid and n * m > self._grid_entries:
                shape = [len(axis) for axis in self._grid]
                images = np.zeros((2, len(bins), math.prod(shape)))
                for image, side, shares in zip(
                    images, (bins[:, 0, :n], bins[:, 1, :m]), (a, b), strict=True
                ):
                    np.add.at(image, (np.arange(len(bins))[:, None], side), shares)
                result = solve_grid(
                    *images.reshape(2, -1, *shape),
                    ndim=len(shape),
                    spacing=self._grid,
                    reg=self._reg,
                    n_jobs=1,
                )
            elif self._metric and not is_small(n, m, False):
                x, y = self._ground.axes.T[bins[:, 0, :n]], self._ground.axes.T[bins[:, 1, :m]]
                result = solve_sample(x, y, a, b, metric=self._metric, reg=self._reg, n_jobs=1)
            else:
                costs = np.empty((len(bins), n, m))
                _fill_batch(self._ground, bins, costs)
                result = solve(costs, a, b, reg=self._reg, n_jobs=1)
        except ConvergenceError:
            raise ConvergenceError(
                f"reg={self._reg:g} is too small beside the costs. Raise it, or use reg=0."
            ) from None
        except InputError:
            if np.isfinite(self._ground.table).all():
                raise
            if len(bins) == 1:
                return np.array([np.inf])  # forbidden moves leave no plan
            each = (self._solve(bins[[t]], weights[[t]], n, m) for t in range(len(bins)))
            return np.concatenate(list(each))
        return np.asarray(result.cost * masses.mean(axis=1))

    def seconds(self, a: Rows, b: Rows) -> float:
        n, m = (rows.nnz / max(rows.shape[0], 1) for rows in (a, b))
        return (1e-6 + 3e-7 * (n + m) + 4e-9 * min(n * m, self._grid_entries)) * (
            2 if self._reg else 1
        )


def _check_powers(bins: Bins) -> None:
    if bins.p > MOST_P:
        raise InputError(
            f"p must be at most {MOST_P}, not {bins.p:g}. Only exact distances between positions "
            "on a line take any p."
        )
    extent = bins.extent
    power = bins.p if bins.cost is not None else max(bins.p, 2)
    if extent and abs(power * np.log10(extent)) > 250:
        raise InputError(
            f"The bins lie up to {extent:g} apart, and float64 cannot hold such distances to the "
            f"power {power:g}. Give them in another unit."
        )


@kernel
def _solve_pairs(
    a: tuple[Ints, Ints, Floats], b: tuple[Ints, Ints, Floats], of_a: Ints, of_b: Ints,
    ground: _Ground, is_exact: bool, sides: _Sides, sizes: Ints, out: Floats,
) -> None:  # fmt: skip
    """Set each pair's `sizes`, and its cost if the problem is exact and small."""
    buffer = np.empty(0)
    for t in range(len(out)):
        n, m = _list_sides(a, b, of_a[t], of_b[t], ground, sides)
        sizes[t, 0], sizes[t, 1] = n, m
        if n == 0 or m == 0:
            out[t] = 0
        elif is_exact and is_small(n, m, True):
            buffer = buffer if len(buffer) >= n * m else np.empty(2 * n * m)
            costs = buffer[: n * m].reshape(n, m)
            basis = new_basis(n, m)
            _fill_costs(ground, sides.bins[0], sides.bins[1], costs)
            constraint = Constraint(sides.weights[0][:n], sides.weights[1][:m])
            status = solve_matrix(costs, constraint, basis, _ROUNDING, UNLIMITED)[0]
            out[t] = np.inf if status == INFEASIBLE else plan_cost(basis)


@kernel
def _list_pairs(
    a: tuple[Ints, Ints, Floats], b: tuple[Ints, Ints, Floats], of_a: Ints, of_b: Ints,
    ground: _Ground, sides: _Sides, bins: Ints, weights: Floats,
) -> None:  # fmt: skip
    for t in range(len(of_a)):
        for side, count in enumerate(_list_sides(a, b, of_a[t], of_b[t], ground, sides)):
            for at in range(bins.shape[2]):
                bins[t, side, at] = sides.bins[side, min(at, count - 1)]
                weights[t, side, at] = sides.weights[side, at] if at < count else 0


@inlined
def _list_sides(
    a: tuple[Ints, Ints, Floats], b: tuple[Ints, Ints, Floats], row: int, other: int,
    ground: _Ground, sides: _Sides,
) -> tuple[int, int]:  # fmt: skip
    """List the mass that has to move between two rows. Returns how many bins send and take."""
    a_starts, a_bins, a_shares = a
    b_starts, b_bins, b_shares = b
    i = a_starts[row]
    i_stop = a_starts[row + 1]
    j = b_starts[other]
    j_stop = b_starts[other + 1]
    n = m = unequal = 0
    while i < i_stop or j < j_stop:
        own, their = a_bins[i] if i < i_stop else 2**31, b_bins[j] if j < j_stop else 2**31
        sent, taken = a_shares[i] if own <= their else 0.0, b_shares[j] if their <= own else 0.0
        common = min(sent, taken) if ground.cancels else 0.0
        sides.bins[0, n] = own
        sides.weights[0, n] = sent - common
        sides.bins[1, m] = their
        sides.weights[1, m] = taken - common
        n, m = n + (sent > common), m + (taken > common)
        unequal += abs(sent - taken) > _ROUNDING * sent  # a p-th root would magnify rounding
        i, j = i + (own <= their), j + (their <= own)
    return (0, 0) if ground.equal_is_zero and not unequal else (n, m)


@kernel
def _fill_batch(ground: _Ground, bins: Ints, costs: Floats) -> None:
    for t in range(len(costs)):
        _fill_costs(ground, bins[t, 0], bins[t, 1], costs[t])


@kernel
def _fill_costs(ground: _Ground, sources: Ints, targets: Ints, costs: Floats) -> None:
    n, m = costs.shape
    if ground.table.size:
        for i in range(n):
            whole = ground.table[sources[i]]
            row = costs[i]
            for j in range(m):
                row[j] = whole[targets[j]]
        return
    along = np.empty(m)
    flat = costs.reshape(-1)
    for axis in range(len(ground.axes)):
        for j in range(m):
            along[j] = ground.axes[axis, targets[j]]
        for i in range(n):
            own = ground.axes[axis, sources[i]]
            row = costs[i]
            for j in range(m):
                row[j] = (row[j] if axis else 0) + (own - along[j]) ** 2
    if ground.p == 1:
        for at in range(len(flat)):
            flat[at] = np.sqrt(flat[at])
    elif ground.p != 2:
        for at in range(len(flat)):
            flat[at] **= ground.p / 2
