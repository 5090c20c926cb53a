"""The gradients of an entropic barycentre, by implicit differentiation.

With H_k the Hessian of plan k, G that of the barycentre's own blur and v the loss's gradient, the
adjoints solve H_k z_k = G (mean(z) - v). Without debiasing, mean(z) = v, and all H_k z_k are equal.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, minres

from wassermap.arrays import Floats
from wassermap.transport.barycenters.agreement import Agreed, Aim
from wassermap.transport.barycenters.support import Support
from wassermap.transport.entropic.step_rule import most_cg_steps


class BarycenterGradients(NamedTuple):
    in_shares: Floats
    in_weights: Floats
    in_costs: Floats | None


def differentiate_agreement(
    support: Support, solved: Agreed, aim: Aim, upstream: Floats, needs_costs: bool
) -> BarycenterGradients:
    agreement, gibbs, (a, _), g, *_ = solved
    weights, alpha = agreement.weights[:, None], agreement.barycenter
    d = np.exp(agreement.log_d)
    padded, sums = np.zeros(len(g)), np.empty(len(a))
    gibbs.add_pass(a, np.ones(len(g)), True, sums, padded)
    received = agreement.by_plan(padded).copy()
    # Bins that get less than the error are not resolved, and must not take huge adjoints.
    light = max(agreement.error, aim.tol) / len(alpha)
    scale = 1 / np.sqrt(weights * (alpha + light))

    def passed(z: Floats, is_scaling: bool, sums: Floats) -> Floats:
        agreement.by_plan(padded)[:] = z
        gibbs.add_pass(a * (not is_scaling), padded, is_scaling, sums, out := np.zeros(len(g)))
        return agreement.by_plan(out)

    def hessians(z: Floats) -> Floats:
        return (received + 1e-3 * light * weights) * z - passed(z, False, sums)

    def blurred(values: Floats) -> Floats:
        return (alpha + 1e-3 * light) * values + d * agreement.blur(d * values)

    def spread(z: Floats) -> Floats:
        return z - (weights * z).sum(0)

    def summed_to_zero(forces: Floats) -> Floats:
        return forces - weights * forces.sum(0)

    def product(scaled: Floats) -> Floats:
        z = scale * scaled.reshape(scale.shape)
        if aim.is_debiased:
            return (scale * (hessians(z) - weights * blurred((weights * z).sum(0)))).ravel()
        return (scale * summed_to_zero(hessians(spread(z)))).ravel()

    v = upstream - alpha @ upstream
    right = -weights * blurred(v) if aim.is_debiased else -summed_to_zero(hessians(v + 0 * weights))
    system = LinearOperator((scale.size, scale.size), product, dtype=float)
    limits = {
        "rtol": agreement.error / 10 + 1e-14,
        "maxiter": min(most_cg_steps(scale.size), 20_000),
    }
    z = scale * minres(system, (scale * right).ravel(), **limits)[0].reshape(scale.shape)
    z = z if aim.is_debiased else v + spread(z)

    passed(z, True, means := np.empty(len(a)))
    means = (means / np.maximum(sums, 1e-300)).reshape(z.shape)
    in_mean = -hessians(z).sum(0)  # of the potentials, over reg
    potentials = agreement.by_plan(g) / aim.reg
    in_costs = None
    if needs_costs:
        in_costs = np.zeros(support.whole.shape)
        for k, sent in enumerate(np.split(a, len(z))):
            plan = _plan(support.whole / aim.reg, potentials[k], sent)
            in_costs += plan * (means[k, :, None] - z[k])
        if aim.is_debiased:
            own_plan = _plan(support.whole / aim.reg, agreement.log_d, alpha)
            in_costs += own_plan * (agreement.weights @ z - v)[:, None]
        in_costs /= aim.reg
    return BarycenterGradients(weights * means, potentials @ in_mean, in_costs)


def _plan(costs: Floats, potentials: Floats, sent: Floats) -> Floats:
    exponents = potentials - costs
    plan = np.exp(exponents - exponents.max(axis=1, keepdims=True))
    return plan * (sent / plan.sum(axis=1))[:, None]
