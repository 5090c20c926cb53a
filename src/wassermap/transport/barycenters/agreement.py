"""An entropic barycentre as a rule for the one loop: all plans must deliver the same histogram.

The weighted mean of the plans' potentials is then given. It is zero for the plain barycentre, whose
Sinkhorn step is that of Benamou et al. (2015). For the debiased one (Janati, Cuturi and Gramfort
2020) it is reg * log(d), where d * (K d) is the barycentre. Newton's steps keep that mean.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import (
    LANES,
    absolute,
    exp,
    full_like,
    load,
    log,
    maximum,
    padded,
    store,
    total,
    where_less,
)
from wassermap.transport.barycenters.stacked_kernels import StackedKernel, exponentiate, own_kernel
from wassermap.transport.barycenters.support import Support
from wassermap.transport.entropic.c_transform import pad_potentials
from wassermap.transport.entropic.relaxed_steps import LIGHT, multiply_scaling
from wassermap.transport.entropic.sinkhorn_newton import anneal
from wassermap.transport.entropic.step_rule import AIM, FAST, LONGEST_STEP
from wassermap.transport.entropic.structured.any_kernel import FINELY, applied
from wassermap.transport.momentum import Momentum
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.start import Start

_LEAST_WEIGHT = 1e-9  # so that a histogram of weight zero has a plan too, for the gradient
_DEBLURRING = 8  # steps at a time. Many would overfit what the plans ask for so far, in spikes
_SLOW = 0.75  # of the bias: a round that leaves more is slow
_WIDE = 4  # bins, over which K spreads the mass of one
_RESTING_TOL = 1e-4, 0.01  # where a narrow and a wide blur may stay, once its removal is slow


class Aim(NamedTuple):
    reg: float
    is_debiased: bool
    tol: float
    budget: int
    may_rest: bool  # whether the removal of the blur may end at `_RESTING_TOL`


def blur_of(support: Support, reg: float, tol: float) -> Callable[[Floats], Floats]:
    """The product with K, the Gibbs kernel of the support itself, up to a factor."""
    if not support.costs.is_structured(is_exact=False):
        return exponentiate((support.whole.min() - support.whole) / reg).dot
    n = support.costs.shape[0]
    gibbs, g = own_kernel(support, 1), pad_potentials(np.zeros(n))
    gibbs.rebuild(g, np.exp(g) / n, reg, tol**2)
    factors = np.exp((gibbs.tops - gibbs.tops.max()) / reg)
    return lambda values: factors * applied(gibbs, values)


class Agreement:
    """A `relaxation` of the loop, and its own `Curvature`."""

    def __init__(self, support: Support, weights: Floats, aim: Aim) -> None:
        self._support = support
        self._n = n = support.costs.shape[0]
        self._is_debiased = aim.is_debiased
        self._may_rest = aim.may_rest
        self._tol = aim.tol
        self._light = LIGHT * min(aim.tol, 1) / n
        self._factors = np.ones((len(weights), padded(n)))
        self._floored = np.empty(self._factors.shape)
        self._agreed = np.empty(padded(n))
        self.weights = weights
        self.log_d: Floats = np.zeros(n)
        self.added = np.empty(0)

    def by_plan(self, vector: Floats) -> Floats:
        return vector.reshape(len(self.weights), -1)[:, : self._n]

    def enter(self, g: Floats, b: Floats, reg: float) -> None:
        own = self.by_plan(g)
        own += reg * self.log_d - self.weights @ own
        self._slow_rounds = 0
        self._last_bias = np.inf
        self.is_resting = False
        if self._is_debiased:
            self.blur = blur_of(self._support, reg, self._tol)
            self._resting_tol = _RESTING_TOL[self._support.blur_width(reg) > _WIDE]
            self._set_d(self.log_d)

    def rebase(self, g: Floats) -> None:
        pass

    def has_fixed_rows(self) -> bool:
        return True

    def fit_rows(self, tops: Floats, sums: Floats, a: Floats) -> None:
        pass

    def fit_columns(self, scaling: Floats, received: Floats, b: Floats) -> float:
        self.apart = _agree(received, self.weights, self._light, self._floored, self._agreed, b)
        self._received = received
        self.bias = 0.0
        if self._is_debiased:
            self.bias = float(np.abs(self._own - self._agreed[: self._n]).sum())
        self.error = self.apart + self.bias
        return 0.0 if self.is_resting else self.bias

    @property
    def barycenter(self) -> Floats:
        return self.by_plan(self._received).sum(axis=0)

    def scale_columns(self, scaling: Floats) -> float:
        agreed = self._agreed[: self._n]
        if self._is_debiased and not self.is_resting:
            is_slow = self.bias > max(_SLOW * self._last_bias, self.apart)
            self._slow_rounds = (self._slow_rounds + 1) * is_slow
            self._last_bias = self.bias
            is_near = self.bias < FAST * self._resting_tol
            self.is_resting = self._may_rest and is_near and self._slow_rounds > 1
        if self._is_debiased and not self.is_resting:
            agreed = agreed * np.exp(self._deblur())
        np.divide(agreed, self._floored[:, : self._n], out=self._factors[:, : self._n])
        return multiply_scaling(scaling, self._factors.ravel())

    def _deblur(self) -> Floats:
        """Move d half way to where K d would be what the plans ask for. Returns the log's change.

        That is ill-conditioned, and takes passes of one kernel only. So it gets several steps, as
        long as the plans agree better than it does.
        """
        agreed = self._agreed[: self._n]
        wanted = agreed * np.exp(-self.log_d)
        goal = max(FAST**2 * self.bias, self.apart, FAST * self._tol)
        momentum = Momentum()
        low, high = self.log_d - 2 * LONGEST_STEP, self.log_d + 2 * LONGEST_STEP
        ahead: Floats = self.log_d
        d, blurred = np.exp(ahead), self._blurred
        for _ in range(_DEBLURRING * (1 + self._slow_rounds // 4)):
            step = np.log(wanted / blurred)
            reached = ahead + step
            if d @ np.abs(wanted - blurred) <= goal:
                break
            ahead = np.minimum(np.maximum(momentum.ahead(reached, step * agreed), low), high)
            blurred = self.blur(d := np.exp(ahead))
        change = (np.minimum(np.maximum(reached, low), high) - self.log_d) / 2
        self._set_d(self.log_d + change)
        return change

    def _set_d(self, log_d: Floats) -> None:
        self.log_d = log_d
        self._blurred = self.blur(d := np.exp(log_d))
        self._own = d * self._blurred

    def curvature(self, a: Floats) -> Agreement:
        self.firm = a
        return self

    def project(self, vector: Floats, inverse: Floats) -> None:
        _keep_mean(self.weights, inverse, vector)

    def confine(self, scaling: Floats, step: Floats) -> None:
        """Shorten a bin's steps together. The longest stays just too long, to count as clipped."""
        own = self.by_plan(step)
        own /= np.maximum(np.abs(own).max(axis=0) / (LONGEST_STEP + 1e-13), 1)

    def dual(self, tops: Floats, sums: Floats, scaling: Floats, a: Floats) -> float:
        return -float(a @ np.log(np.maximum(sums, 1e-300)))


@kernel
def _agree(
    received: Floats, weights: Floats, light: float, floored: Floats, agreed: Floats, b: Floats
) -> float:
    """Set each plan's b by the geometric mean of what they deliver. Returns the L1 gap to that."""
    width = len(agreed)
    apart = full_like(b, 0)
    for j in range(0, width, LANES):
        mean = full_like(b, 0)
        for k, weight in enumerate(weights):
            own = maximum(load(received, k * width + j) * (1 / weight), light)
            store(floored, k * width + j, own)
            mean += weight * log(own)
        mean = exp(mean)
        store(agreed, j, mean)
        for k, weight in enumerate(weights):
            at = k * width + j
            store(b, at, where_less(0, load(b, at), weight * mean, 0))
            apart += absolute(load(b, at) - load(received, at))
    return total(apart)


@kernel
def _keep_mean(weights: Floats, inverse: Floats, vector: Floats) -> None:
    """Take from a residual what the preconditioner would turn into a change of the mean."""
    width = len(vector) // len(weights)
    for j in range(0, width, LANES):
        change = stiffness = full_like(vector, 0)
        for k, weight in enumerate(weights):
            pull = weight * load(inverse, k * width + j)
            change = change + pull * load(vector, k * width + j)
            stiffness = stiffness + pull * weight
        change = change / maximum(stiffness, 1e-300)
        for k, weight in enumerate(weights):
            store(vector, k * width + j, load(vector, k * width + j) - weight * change)


class Agreed(NamedTuple):
    agreement: Agreement
    gibbs: StackedKernel  # at the solution
    constraint: Constraint
    g: Floats
    passes: int
    converged: bool


def solve_agreement(support: Support, shares: Floats, weights: Floats, aim: Aim) -> Agreed:
    count, n = shares.shape
    reg, _, tol, budget, _ = aim
    weights = np.maximum(weights, _LEAST_WEIGHT)
    weights = weights / weights.sum()
    gibbs = StackedKernel(support, count)
    agreement = Agreement(support, weights, aim)
    g, b = np.full(count * padded(n), -np.inf), np.zeros(count * padded(n))
    agreement.by_plan(b)[:] = weights[:, None] / n
    constraint = Constraint((weights[:, None] * shares).ravel(), b)
    passes = 0
    for careful, is_cold in (False, True), (True, False), (True, True):
        if is_cold:
            agreement.by_plan(g)[:] = agreement.log_d[:] = 0
        start = Start(np.empty(count * n), g, support.spread * is_cold)
        passes += anneal(
            gibbs, constraint, start, reg, AIM * tol, careful, budget - passes, agreement
        )
        _measure(gibbs, agreement, constraint, g, reg, tol)
        allowed = max(_RESTING_TOL[1] * (aim.may_rest and aim.is_debiased), tol)
        converged = agreement.apart <= max(tol, agreement.bias) and agreement.error <= allowed
        if converged or passes >= budget or (careful and agreement.bias > agreement.apart):
            break
    return Agreed(agreement, gibbs, constraint, g, passes, converged)


def _measure(
    gibbs: StackedKernel, agreement: Agreement, constraint: Constraint, g: Floats, reg: float,
    tol: float,
) -> None:  # fmt: skip
    """With a kernel that drops next to nothing."""
    gibbs.rebuild(g, constraint.b, reg, FINELY * tol)
    ones, received = np.ones(len(g)), np.zeros(len(g))
    gibbs.add_pass(constraint.a, ones, True, np.empty(len(constraint.a)), received)
    agreement.fit_columns(ones, received, constraint.b)
