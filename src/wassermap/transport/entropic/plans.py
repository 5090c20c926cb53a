"""Plans, built when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from wassermap.arrays import Floats, Ints, read_only
from wassermap.errors import InputError
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers, kernel
from wassermap.transport.costs.row_blocks import Blocks, CostRows, sweep
from wassermap.transport.entropic.attempt import sweep_plan
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.gibbs import plan_rows
from wassermap.transport.exact.network_simplex import Flows
from wassermap.transport.problem.batch import Batch, is_small
from wassermap.transport.problem.marginals import Shape


def _per_item(batch: Shape, make: Callable[[int], Any]) -> Any:
    items = np.empty(batch, object)
    for t, index in enumerate(np.ndindex(batch)):
        items[index] = make(t)
    return items[()]


@dataclass(frozen=True)
class ExactPlans:
    flows: Flows
    mass: Floats
    batch: Shape
    shape: tuple[int, int]
    dtype: Any
    is_held: bool

    def plan(self) -> Any:
        if not self.is_held:
            return self.sparse_plan()
        plans = np.zeros((len(self.mass), *self.shape), self.dtype)
        _scatter(self.flows, self.mass, plans)
        return read_only(plans.reshape(self.batch + self.shape))

    def sparse_plan(self) -> Any:
        def make(t: int) -> sparse.csr_array:
            used = self.flows.amounts[t] > 0
            sources, targets, amounts = (part[t][used] for part in self.flows)
            return sparse.csr_array(
                (amounts * self.mass[t], (sources, targets)), self.shape, self.dtype
            )

        return _per_item(self.batch, make)


@kernel
def _scatter(flows: Flows, mass: Floats, plans: Floats) -> None:
    for t in range(len(plans)):
        for at, amount in enumerate(flows.amounts[t]):
            if amount > 0:
                plans[t, flows.sources[t, at], flows.targets[t, at]] = amount * mass[t]


@dataclass(frozen=True)
class EntropicPlans:
    """Entropic plans from the columns' potentials. `batch` owns a copy of its input."""

    batch: Batch
    g: Floats
    reg: float
    workers: Workers

    def plan(self) -> Any:
        if not self.batch.costs.is_held:
            return _per_item(self.batch.marginals.batch, lambda t: _PlanOperator(self, t))
        return read_only(self.dense())

    def dense(self) -> Floats:
        costs, marginals = self.batch.costs, self.batch.marginals
        plans = np.empty((len(marginals), *costs.shape), costs.dtype)
        items, f = np.arange(len(plans)), np.empty(costs.shape[0])

        def fill(chunk: Ints) -> None:
            matrices, of_item, a, _, of_a, _, mass = self.batch.arrays(chunk)
            _fill_small(chunk, matrices, of_item, a, of_a, mass, self.g, self.reg, plans)

        with costs.reproducible():
            if is_small(*costs.shape):
                self.batch.in_chunks(items, fill, self.workers)
            else:
                for t in range(len(plans)):
                    rows, a, g, mass = self.item(t)
                    sweep_plan(rows, a, g, self.reg, mass, f, plans[t], self.workers)
        return plans.reshape(marginals.batch + costs.shape)

    def sparse_plan(self) -> Any:
        raise not_sparse()

    def item(self, t: int) -> tuple[CostRows, Floats, Floats, float]:
        rows, marginals = self.batch.costs.single(t, self.workers), self.batch.marginals
        return rows, marginals.item(t)[0], pad_potentials(self.g[t]), marginals.mass[t]


@dataclass(frozen=True)
class WrittenPlans:
    """Entropic plans that the solver wrote in its last pass, as the costs may change later."""

    plans: Floats

    def plan(self) -> Any:
        return read_only(self.plans)

    def sparse_plan(self) -> Any:
        raise not_sparse()


def not_sparse() -> InputError:
    return InputError("Only an exact plan is sparse. Use reg=0, or take `plan`.")


@kernel
def _fill_small(
    items: Ints, matrices: Floats, of_item: Ints, a: Floats, of_a: Ints, mass: Floats, g: Floats,
    reg: float, plans: Floats,
) -> None:  # fmt: skip
    f = np.empty(matrices.shape[1])
    for at, t in enumerate(items):
        own = pad_potentials(g[t])
        plan_rows(
            matrices[of_item[at]], a[of_a[t]], own, reg, mass[t], f, np.zeros(len(own)), plans[t]
        )


class _PlanOperator(LinearOperator):
    """A plan whose rows are recomputed, a block at a time, for each product."""

    def __init__(self, plans: EntropicPlans, t: int) -> None:
        super().__init__(plans.batch.costs.dtype, plans.batch.costs.shape)
        self._costs, self._a, self._g, self._mass = plans.item(t)
        self._reg, self._workers = plans.reg, plans.workers

    def _rows(self, part: slice, costs: Floats) -> Floats:
        rows, f, received = np.empty(costs.shape), np.empty(len(costs)), np.zeros(len(self._g))
        plan_rows(costs, self._a[part], self._g, self._reg, self._mass, f, received, rows)
        return rows

    def _matmat(self, x: Floats) -> Floats:
        def work(blocks: Blocks) -> Floats:
            return np.concatenate([self._rows(part, costs) @ x for part, costs in blocks])

        with single_blas_thread():
            product = np.concatenate(list(sweep(self._costs, work, self._workers)))
        return product.astype(np.result_type(self.dtype, x))

    def _rmatmat(self, x: Floats) -> Floats:
        def work(blocks: Blocks) -> Any:
            return sum(self._rows(part, costs).T @ x[part] for part, costs in blocks)

        with single_blas_thread():
            product = sum(sweep(self._costs, work, self._workers))
        return np.asarray(product, np.result_type(self.dtype, x))
