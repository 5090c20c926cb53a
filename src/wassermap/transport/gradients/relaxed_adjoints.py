"""What relaxed marginals change in the system of `implicit`, and that system for an exact plan.

An unbalanced side's marginal follows its potentials, which adds reg / rho of it to the diagonal. In
a partial problem, a row that is not full has lam = 0, and all such columns share one mu. That is
the gradient in the mass.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from wassermap.arrays import Floats, Ints
from wassermap.runtime.lanes import padded
from wassermap.transport.problem.marginals import Marginals
from wassermap.transport.problem.relaxation import RelaxedMarginals


class Slack(NamedTuple):
    """One row per item, or none if the problem is balanced."""

    firmness: Floats  # the share of a row's weight that does not follow the potentials
    give: Floats  # the columns' reg / rho
    is_pooled: Floats  # padded

    def responses(self, t: int, means: Floats, b: Floats, is_new: Floats | bool = True) -> Floats:
        """mu, from what it would be for columns that are held to their marginal b."""
        if not len(self.give):
            return means
        is_pooled = self.is_pooled[t, : len(b)] > 0
        if is_pooled.any():
            return np.where(is_pooled, np.average(means, weights=(b + 1e-300) * is_pooled), means)
        return means / (1 + self.give[t] * is_new)


NO_SLACK = Slack(np.empty((0, 0)), np.empty(0), np.empty((0, 0)))


def slack_of(relaxed: RelaxedMarginals, f: Floats, g: Floats, reg: float) -> Slack:
    """Also moves the free constant in f and g to where they are nearest to lam and mu."""
    gives = reg / relaxed.table[..., 0]
    is_loose = []
    for side, potentials in enumerate((f, g)):
        weights, capacities = relaxed.weights[side], relaxed.table[:, side, 1:]
        top = np.where(weights > 0, potentials, -np.inf).max(axis=1, keepdims=True)
        depths = np.minimum((top - potentials) / reg, 700)
        has_room = relaxed.marginals[side] * np.exp(depths) < capacities * weights
        is_loose.append((has_room | (depths == 0)) & (capacities > 1))
        if not side:
            shift = top if relaxed.is_partial else _balancing_shift(relaxed.marginals, gives, f, g)
            f -= shift
            g += shift
    is_pooled = np.zeros((len(g), padded(g.shape[1])))
    is_pooled[:, : g.shape[1]] = is_loose[1]
    return Slack(~is_loose[0] / (1 + gives[:, :1]), gives[:, 1].copy(), is_pooled)


def _balancing_shift(marginals: Marginals, gives: Floats, lam: Floats, mu: Floats) -> Floats:
    """Both sides' masses must change alike. At a great rho, the solve cannot resolve that."""
    gap = gives[:, 0] * (marginals.a * lam).sum(1) - gives[:, 1] * (marginals.b * mu).sum(1)
    return (gap / np.maximum(gives.sum(1), 1e-300))[:, None]


def in_weights(relaxed: RelaxedMarginals, slack: Slack, lam: Floats, mu: Floats) -> Floats:
    """Make lam and mu the gradients in a and b, but for `exp(-f / rho)`.

    Returns those in the mass.
    """
    if not relaxed.is_partial:
        shift = _balancing_shift(relaxed.marginals, 1 / relaxed.table[..., 0], lam, mu)
        lam -= shift
        mu += shift
        return np.zeros(len(mu))
    is_pooled = slack.is_pooled[:, : mu.shape[1]]
    in_mass = (mu * is_pooled).sum(1) / np.maximum(is_pooled.sum(1), 1)
    mu -= in_mass[:, None]
    return in_mass


def forest_adjoint(
    sources: Ints, targets: Ints, amounts: Floats, f: Floats, g: Floats, rhos: Floats
) -> tuple[Floats, Floats, Floats]:
    """For the cost of exact unbalanced plans: lam, mu, and the gradient in each arc's cost.

    A dearer arc also moves less mass. What each bin loses so is a flow through its tree.
    """
    count, n = f.shape
    size = n + g.shape[1]
    is_used = amounts > 0
    first = np.arange(count)[:, None] * size
    ends = (first + sources)[is_used], (first + n + targets)[is_used]
    arcs = np.arange(len(ends[0]))
    signs = np.tile(np.where(np.arange(size) < n, 1.0, -1.0), count)
    nodes = np.concatenate(ends)
    incidence = sparse.csr_array((signs[nodes], (nodes, np.tile(arcs, 2))), (len(signs), len(arcs)))
    laplacian = incidence @ incidence.T
    trees = connected_components(laplacian, directed=False)[1]

    prices = signs * np.hstack([f, g]).ravel()
    gives = abs(incidence) @ amounts[is_used] / rhos.repeat((n, size - n), axis=1).ravel()
    means = np.bincount(trees, gives * prices) / np.maximum(np.bincount(trees, gives), 1e-308)
    prices -= means[trees]
    grounds = np.zeros(len(signs))
    grounds[np.unique(trees, return_index=True)[1]] = 1
    heights = spsolve((laplacian + sparse.diags_array(grounds)).tocsc(), gives * prices)
    in_arcs = amounts.copy()
    in_arcs[is_used] -= incidence.T @ heights
    lam, mu = np.split((signs * prices).reshape(count, size), [n], axis=1)
    return lam, mu, in_arcs
