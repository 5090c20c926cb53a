"""Entropic plans, built when they are asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from wassermap.arrays import Floats, read_only
from wassermap.runtime.compiler import kernel
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.row_blocks import Blocks, CostRows
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.gibbs import plan_rows
from wassermap.transport.problem.batch import Batch, Chunk, per_item
from wassermap.transport.problem.marginals import constraint_of
from wassermap.transport.result import Plans


def plan_blocks(
    costs: CostRows, a: Floats, g: Floats, reg: float, mass: float, f: Floats, plan: Floats
) -> tuple[float, Floats]:
    """`plan_rows` over a large matrix: the cost, and what the columns receive."""

    def work(blocks: Blocks) -> tuple[float, Floats]:
        own = np.zeros(len(g))
        each = (plan_rows(rows, a[p], g, reg, mass, f[p], own, plan[p]) for p, rows in blocks)
        return sum(each), own

    cost = 0.0
    received = np.zeros(len(g))
    for own_cost, own in costs.map_blocks(work):
        cost += own_cost
        received += own
    return cost, received


@dataclass(frozen=True)
class EntropicPlans(Plans):
    """From the columns' potentials. `batch` owns a copy of its input."""

    batch: Batch
    g: Floats
    reg: float

    def plan(self) -> Any:
        is_held = self.batch.costs.is_held
        return read_only(self.dense()) if is_held else per_item(self.batch.shape, self.operator)

    def operator(self, t: int) -> Any:
        return _PlanOperator(self.batch.costs.dtype, *self._item(t))

    def dense(self) -> Floats:
        costs = self.batch.costs
        plans = np.empty((len(self.g), *costs.shape), costs.dtype)
        with costs.reproducible():
            self.batch.each(
                self.batch.items,
                lambda chunk: _fill_small(chunk, self.g, self.reg, plans),
                lambda t: plan_blocks(*self._item(t), np.empty(costs.shape[0]), plans[t]),
            )
        return plans.reshape(self.batch.shape + costs.shape)

    def _item(self, t: int) -> tuple[CostRows, Floats, Floats, float, Any]:
        rows, (a, _) = self.batch.item(t)
        mass = self.batch.marginals.mass[t]
        return rows, a, pad_potentials(self.g[t]), self.reg, mass


@dataclass(frozen=True)
class WrittenPlans(Plans):
    """Those that the solver wrote in its last pass, as the costs may change later."""

    plans: Floats

    def plan(self) -> Any:
        return read_only(self.plans)

    def rescale(self, masses: Floats, workers: Workers) -> None:
        """From mass one, for items whose mass was not known while they were written."""
        n, m = self.plans.shape[-2:]
        rows, factors = (
            self.plans.reshape(-1, m),
            masses.astype(self.plans.dtype).repeat(n)[:, None],
        )
        size = max(2**18 // m, 1)
        workers.over(len(rows), size, lambda i, j: np.multiply(rows[i:j], factors[i:j], rows[i:j]))


@kernel
def _fill_small(chunk: Chunk, g: Floats, reg: float, plans: Floats) -> None:
    f = np.empty(plans.shape[1])
    for at, t in enumerate(chunk.items):
        costs = chunk.matrices[chunk.of_item[at]]
        a = constraint_of(chunk.marginals, t).a
        own = pad_potentials(g[t])
        plan_rows(costs, a, own, reg, chunk.marginals.mass[t], f, np.zeros(len(own)), plans[t])


class _PlanOperator(LinearOperator):
    """A plan whose rows are recomputed, a block at a time, for each product."""

    def __init__(self, dtype: Any, costs: CostRows, a: Floats, g: Floats, reg: float, mass: float):
        super().__init__(dtype, costs.shape)
        self._costs = costs
        self._solution = a, g, reg, mass

    def _rows(self, part: slice, costs: Floats) -> Floats:
        a, g, reg, mass = self._solution
        rows = np.empty(costs.shape)
        plan_rows(costs, a[part], g, reg, mass, np.empty(len(costs)), np.zeros(len(g)), rows)
        return rows

    def _matmat(self, x: Floats) -> Floats:
        def work(blocks: Blocks) -> Floats:
            return np.concatenate([self._rows(part, costs) @ x for part, costs in blocks])

        with single_blas_thread():
            product = np.concatenate(list(self._costs.map_blocks(work)))
        return product.astype(np.result_type(self.dtype, x))

    def _rmatmat(self, x: Floats) -> Floats:
        def work(blocks: Blocks) -> Any:
            return sum(self._rows(part, costs).T @ x[part] for part, costs in blocks)

        with single_blas_thread():
            product = sum(self._costs.map_blocks(work))
        return np.asarray(product, np.result_type(self.dtype, x))
