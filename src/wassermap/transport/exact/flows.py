"""Exact plans, as the arcs that carry flow."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints, read_only
from wassermap.runtime.compiler import kernel
from wassermap.transport.arguments import Shape, item_index
from wassermap.transport.exact.basis import PARENT, PREVIOUS, Basis, plan_cost
from wassermap.transport.problem.batch import per_item
from wassermap.transport.problem.constraint import Constraint, column_error
from wassermap.transport.result import Plans


class Flows(NamedTuple):
    """An entry for each of the n + m bins, of which a plan needs all but one. In a batch, rows."""

    sources: Ints
    targets: Ints
    amounts: Floats

    @classmethod
    def blank(cls, count: int, n: int, m: int) -> Flows:
        sources, targets = np.zeros((2, count, n + m), np.int32)
        return cls(sources, targets, np.zeros((count, n + m)))

    def part(self, chosen: Any) -> Flows:
        return Flows(self.sources[chosen], self.targets[chosen], self.amounts[chosen])

    def marginals(self, n: int, m: int) -> tuple[Floats, Floats]:
        sent, received = np.zeros(n), np.zeros(m)
        sent += np.bincount(self.sources, self.amounts, n)  # which gives integers if it is empty
        received += np.bincount(self.targets, self.amounts, m)
        return sent, received


class Optimum(NamedTuple):
    """Of one large item, at unit mass."""

    status: int
    pivots: int
    cost: float
    f: Floats
    g: Floats
    flows: Flows

    @classmethod
    def of(cls, basis: Basis, status: int, pivots: int) -> Optimum:
        n, m = basis.n, basis.root - basis.n
        f, g = np.empty(n), np.empty(m)
        flows = Flows.blank(1, n, m).part(0)
        count = read_basis(basis, f, g, flows)
        return cls(status, pivots, plan_cost(basis), f, g, flows.part(slice(count)))

    def transposed(self) -> Optimum:
        sources, targets, amounts = self.flows
        return self._replace(f=self.g, g=self.f, flows=Flows(targets, sources, amounts))


@kernel
def read_basis(basis: Basis, f: Floats, g: Floats, flows: Flows) -> int:
    """Write its arcs from the leaves up, the order that can rebuild it. Returns how many."""
    n = basis.n
    count = 0
    node = np.int64(basis.links[PREVIOUS, basis.root])
    while node != basis.root:
        parent = np.int64(basis.links[PARENT, node])
        if parent != basis.root:
            flows.sources[count] = min(node, parent)
            flows.targets[count] = max(node, parent) - n
            flows.amounts[count] = basis.flow[node]
            count += 1
        node = np.int64(basis.links[PREVIOUS, node])
    for i in range(n):
        f[i] = basis.potential[i]
    for j in range(len(g)):
        g[j] = -basis.potential[n + j]
    return count


@kernel
def marginal_error(flows: Flows, constraint: Constraint) -> float:
    n = len(constraint.a)
    moved = np.zeros(n + len(constraint.b))
    for at, amount in enumerate(flows.amounts):
        moved[flows.sources[at]] += amount
        moved[n + flows.targets[at]] += amount
    error = column_error(constraint, moved[n:], moved[n:])
    for i in range(n):
        error += abs(moved[i] - constraint.a[i])
    return error


@dataclass(frozen=True)
class ExactPlans(Plans):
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

    def arcs(self) -> tuple[Ints, Ints]:
        return self.flows.sources, self.flows.targets

    def times(self, values: Floats, plan: Any) -> Floats:
        batch = np.broadcast_shapes(self.batch, values.shape[:-2])
        indices = item_index(self.batch, batch), item_index(values.shape[:-2], batch)
        stack = np.array(values, np.float64, order="C").reshape(
            math.prod(values.shape[:-2]), *values.shape[-2:]
        )
        out = np.zeros((len(indices[0]), self.shape[0], values.shape[-1]))
        _carry(self.flows, self.mass, *indices, stack, out)
        return out.reshape(batch + out.shape[1:]).astype(np.result_type(self.dtype, values))

    def sparse_plan(self) -> Any:
        def make(t: int) -> sparse.csr_array:
            used = self.flows.amounts[t] > 0
            sources, targets, amounts = (part[t][used] for part in self.flows)
            entries = amounts * self.mass[t], (sources, targets)
            return sparse.csr_array(entries, self.shape, self.dtype)

        return per_item(self.batch, make)


@kernel
def _scatter(flows: Flows, mass: Floats, plans: Floats) -> None:
    for t in range(len(plans)):
        for at, amount in enumerate(flows.amounts[t]):
            if amount > 0:
                plans[t, flows.sources[t, at], flows.targets[t, at]] = amount * mass[t]


@kernel
def _carry(
    flows: Flows, mass: Floats, of_plan: Ints, of_values: Ints, values: Floats, out: Floats
) -> None:
    for item, t in enumerate(of_plan):
        for at, amount in enumerate(flows.amounts[t]):
            row, own = (
                out[item, flows.sources[t, at]],
                values[of_values[item], flows.targets[t, at]],
            )
            for axis in range(len(own) if amount > 0 else 0):
                row[axis] += amount * mass[t] * own[axis]
