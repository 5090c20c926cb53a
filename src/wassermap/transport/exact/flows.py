"""Exact plans, as the arcs that carry flow."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints, read_only
from wassermap.runtime.compiler import kernel
from wassermap.transport.arguments import Shape
from wassermap.transport.problem.batch import per_item
from wassermap.transport.result import Plans


class Flows(NamedTuple):
    """Per item, one entry for each of the n + m bins; most plans need all but one."""

    sources: Ints
    targets: Ints
    amounts: Floats

    @classmethod
    def blank(cls, count: int, n: int, m: int) -> "Flows":
        sources, targets = np.zeros((2, count, n + m), np.int32)
        return cls(sources, targets, np.zeros((count, n + m)))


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
