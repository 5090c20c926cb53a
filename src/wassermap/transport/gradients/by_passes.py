"""The gradients of `implicit` for a structured item, from passes over its two kernels."""

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.protocols import CostGradient, Structure
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.sinkhorn_newton import solve_hessian
from wassermap.transport.entropic.structured.any_kernel import (
    FINELY,
    Kernel,
    applied,
    applied_back,
    row_means,
    scale_rows,
)
from wassermap.transport.entropic.structured.solving import kernels
from wassermap.transport.entropic.structured.tree_kernel import TreeKernel
from wassermap.transport.gradients.implicit import DAMPING, Adjoint, curvature_of
from wassermap.transport.problem.batch import Batch
from wassermap.transport.problem.constraint import Constraint


class _Side:
    """A kernel at the solution, whose rows are one side's bins."""

    def __init__(self, gibbs: Kernel, a: Floats, b: Floats, g: Floats, job: Adjoint) -> None:
        self.gibbs = gibbs
        found = scale_rows(gibbs, a, b, pad_potentials(g), job.reg, FINELY * job.tol)
        self.sums, self.received = found[1], found[2][: len(b)]

    def means(self, values: Floats) -> Floats:
        return row_means(applied(self.gibbs, values), self.sums)

    def mean_costs(self) -> Floats:
        return row_means(self.gibbs.paid(), self.sums)


def differentiate_structured(
    batch: Batch, job: Adjoint, gradient: CostGradient, needs_sides: list[bool]
) -> None:
    def one(t: int, costs: Structure, constraint: Constraint, workers: Workers) -> None:
        on_cost = job.on_cost[t]
        forth, back = kernels(costs, constraint, workers)
        given = (forth, *constraint, job.g[t]), (back, *constraint[::-1], job.f[t])
        sides = [
            _Side(*own, job) if on_cost or need else None
            for own, need in zip(given, needs_sides, strict=True)
        ]
        if on_cost and sides[0] and sides[1]:
            lam, mu = _multipliers(sides[0], sides[1], constraint, job, t)
            job.lam[t], job.mu[t] = on_cost * lam, on_cost * mu
        multipliers = job.lam[t] / job.reg, job.mu[t] / job.reg
        for at, side in enumerate(sides):
            if needs_sides[at] and side and isinstance(side.gibbs, TreeKernel):
                own, other = multipliers[at] + job.direct[t], multipliers[1 - at]
                sent = row_means(batch.marginals.mass[t] * constraint[at], side.sums)
                gradient.arrays[at][t] = sent[:, None] * side.gibbs.pulls(
                    own, other, -on_cost / job.reg
                )

    batch.each_structured(batch.items, one)


def _multipliers(
    rows: _Side, columns: _Side, constraint: Constraint, job: Adjoint, t: int
) -> tuple[Floats, Floats]:
    """The cost's gradients in a and in b. mu starts where it tends as reg vanishes."""
    a, b = constraint
    g, slack = job.g[t], job.slack
    is_relaxed = len(slack.give) > 0
    firmness, give = (slack.firmness[t], slack.give[t]) if is_relaxed else (1, 0)
    of_rows, of_columns = rows.mean_costs(), columns.mean_costs()
    mu = np.where(b > 0, g - job.reg * np.log(np.where(b > 0, b, 1)), 0)
    mu = slack.responses(t, mu, b, False)
    arriving = applied_back(rows.gibbs, a * firmness * (of_rows - rows.means(mu)), len(b))
    right, padded_b = np.zeros((2, len(pad_potentials(g))))
    right[: len(b)] = (rows.received * (of_columns - (1 + give) * mu) - arriving) / job.reg
    if not is_relaxed:
        right[: len(b)] -= right.sum() * rows.received  # what truncation leaves outside the range
    padded_b[: len(b)] = b
    if (size := np.abs(right).sum()) > (goal := job.tol * max(size, 1)):
        system = rows.gibbs, Constraint(a, padded_b), curvature_of(slack, t, constraint)
        step = solve_hessian(*system, right / size, DAMPING * job.tol, goal / size)
        mu += job.reg * size * step[: len(b)]
    lam = firmness * (of_rows - rows.means(mu))
    # One more half step gives the light and the empty columns their share.
    return lam, slack.responses(t, of_columns - columns.means(lam), b)
