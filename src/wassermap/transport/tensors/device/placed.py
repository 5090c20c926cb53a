"""A problem on its device, with the fastest passes that the device and the size allow."""

from functools import cached_property
from typing import Any

from torch import Tensor

from wassermap.transport.tensors.device import masked_attempt, masked_loop, passes, products
from wassermap.transport.tensors.point_distances import prepared
from wassermap.transport.tensors.tensor_inputs import Outputs, Problem
from wassermap.transport.tensors.unit_weights import are_valid, total_mass, unit_weights


class Placed:
    """Its parts are made when they are first needed: on a small problem, each operation counts."""

    def __init__(self, problem: Problem, kernels: Any, by_products: bool) -> None:
        self.problem = problem
        self.kernels = kernels
        self._by_products = by_products
        self.given: passes.DeviceCosts
        if problem.second is None:
            self.given = passes.Matrices(problem.flat(problem.first, 2))
        else:
            self.given = (kernels or passes).Clouds(*prepared(problem), problem.metric)

    @cached_property
    def costs(self) -> passes.DeviceCosts:
        """As the passes take them."""
        if self.kernels and self.kernels.is_worth_storing(self.given):
            return passes.Matrices(self.given.rows(slice(None)))
        return self.given

    @cached_property
    def mass(self) -> Tensor:
        return self.problem.flat(total_mass(self.problem.a, self.problem.b, self.problem.first), 0)

    @cached_property
    def gibbs(self) -> masked_loop.Gibbs:
        """At unit mass."""
        by_rows = products.RowMeans(self.problem) if self._by_products else None
        row_means = by_rows or (self.kernels or passes).row_means
        a, b = unit_weights(self.problem)
        return masked_loop.Gibbs(self.costs, row_means, a, b, self.problem.reg)

    def attempt(self, careful: bool, budget: int) -> tuple[Outputs, passes.Status]:
        if self.kernels:
            return self.kernels.attempt(self.problem, self.costs, careful, budget)
        checked = self.mass, are_valid(self.problem.a, self.problem.b, self.problem.first)
        return masked_attempt.attempt(self.problem, self.gibbs, *checked, careful, budget)

    def restore(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take the bases from a solution's state, and return its two shifts."""
        gibbs = self.gibbs
        sizes = list(self.problem.shape)
        gibbs.row_base, gibbs.base = (side.contiguous() for side in state[:, 0].split(sizes, 1))
        row_shift, shift = (side.contiguous() for side in state[:, 1].split(sizes, 1))
        return row_shift, shift

    def logits(self, part: slice, rows: Tensor) -> Tensor:
        return passes.logits(rows, self.gibbs.row_base[:, part], self.gibbs.base, self.gibbs.reg)

    def plan_rows(self, part: slice, logits: Tensor, shift: Tensor) -> Tensor:
        sent = self.mass[:, None] * self.gibbs.a[:, part]
        return (logits + shift[:, None]).softmax(-1).mul_(sent[..., None])
