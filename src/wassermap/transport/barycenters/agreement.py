"""An entropic barycentre as a rule for the one loop: all plans must deliver the same histogram.

The weighted mean of the plans' potentials is then given. It is zero for the plain barycentre, whose
Sinkhorn step is that of Benamou et al. (2015). For the debiased one (Janati, Cuturi and Gramfort
2020) it is reg * log(d), where d * (K d) is the barycentre. Newton's steps keep that mean.
"""

from typing import NamedTuple

import numpy as np

from wassermap.arrays import Floats
from wassermap.runtime.lanes import padded
from wassermap.transport.barycenters.stacked_kernels import StackedKernel
from wassermap.transport.barycenters.support import Support
from wassermap.transport.entropic.relaxed_steps import LIGHT, multiply_scaling
from wassermap.transport.entropic.sinkhorn_newton import anneal
from wassermap.transport.entropic.step_rule import AIM, FAST, LONGEST_STEP
from wassermap.transport.entropic.structured.any_kernel import FINELY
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


class Blur:
    """K, the Gibbs kernel of the support itself."""

    def __init__(self, support: Support, reg: float, tol: float) -> None:
        n = support.costs.shape[0]
        self._kernel = StackedKernel(support, 1)
        self._x = np.zeros(padded(n))
        self._x[:n] = 1
        self._kernel.rebuild(np.where(self._x, 0, -np.inf), self._x, reg, tol**2)
        self._factors: Floats | None = None
        self._reg = reg

    def __call__(self, values: Floats) -> Floats:
        """With the costs counted from the least on the diagonal."""
        self._x[: len(values)] = values
        sums = np.empty(len(values))
        self._kernel.add_pass(np.zeros(len(values)), self._x, True, sums, np.zeros(len(self._x)))
        if self._factors is None:
            offsets = self._kernel.offsets()[0]
            self._factors = np.exp((offsets - offsets.max()) / self._reg)
        return sums * self._factors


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
        self.weights = weights
        self.log_d = np.zeros(n)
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
            self.blur = Blur(self._support, reg, self._tol)
            self._resting_tol = _RESTING_TOL[self._support.blur_width(reg) > _WIDE]
            self._blurred = self.blur(np.exp(self.log_d))

    def rebase(self, g: Floats) -> None:
        pass

    def has_fixed_rows(self) -> bool:
        return True

    def fit_rows(self, tops: Floats, sums: Floats, a: Floats) -> None:
        pass

    def fit_columns(self, scaling: Floats, received: Floats, b: Floats) -> float:
        arriving = self.by_plan(received)
        self.barycenter = arriving.sum(axis=0)
        self._floored = np.maximum(arriving / self.weights[:, None], self._light)
        self._agreed = np.exp(self.weights @ np.log(self._floored))
        np.multiply(self.weights[:, None], self._agreed, out=self.by_plan(b))
        self.apart = np.abs(self.by_plan(b) - arriving).sum()
        self.bias = 0.0
        if self._is_debiased:
            self.bias = np.abs(np.exp(self.log_d) * self._blurred - self._agreed).sum()
        self.error = float(self.apart + self.bias)
        return 0.0 if self.is_resting else self.bias

    def scale_columns(self, scaling: Floats) -> float:
        agreed = self._agreed
        if self._is_debiased and not self.is_resting:
            is_slow = self.bias > max(_SLOW * self._last_bias, self.apart)
            self._slow_rounds = (self._slow_rounds + 1) * is_slow
            self._last_bias = self.bias
            is_near = self.bias < FAST * self._resting_tol
            self.is_resting = self._may_rest and is_near and self._slow_rounds > 1
        if self._is_debiased and not self.is_resting:
            agreed = agreed * np.exp(self._deblur())
        np.divide(agreed, self._floored, out=self._factors[:, : self._n])
        return multiply_scaling(scaling, self._factors.ravel())

    def _deblur(self) -> Floats:
        """Move d half way to where K d would be what the plans ask for. Returns the log's change.

        That is ill-conditioned, and takes passes of one kernel only. So it gets several steps, as
        long as the plans agree better than it does.
        """
        wanted = self._agreed * np.exp(-self.log_d)
        goal = max(FAST**2 * self.bias, self.apart, FAST * self._tol)
        momentum = Momentum()
        ahead: Floats = self.log_d
        blurred = self._blurred
        for _ in range(_DEBLURRING * (1 + self._slow_rounds // 4)):
            step = np.clip(np.log(wanted / blurred), -LONGEST_STEP, LONGEST_STEP)
            reached = ahead + step
            if np.exp(ahead) @ np.abs(wanted - blurred) <= goal:
                break
            ahead = momentum.ahead(reached, step * self._agreed)
            ahead = np.clip(ahead, self.log_d - 2 * LONGEST_STEP, self.log_d + 2 * LONGEST_STEP)
            blurred = self.blur(np.exp(ahead))
        change = (reached - self.log_d) / 2
        self.log_d = self.log_d + change
        self._blurred = self.blur(np.exp(self.log_d))
        return change

    def curvature(self, a: Floats) -> Agreement:
        self.firm = a
        return self

    def project(self, vector: Floats, inverse: Floats) -> None:
        own, pulls = self.by_plan(vector), self.by_plan(inverse) * self.weights[:, None]
        stiffness = np.maximum(self.weights @ pulls, 1e-300)
        own -= self.weights[:, None] * (np.einsum("kj,kj->j", pulls, own) / stiffness)

    def confine(self, scaling: Floats, step: Floats) -> None:
        """Shorten a bin's steps together. The longest stays just too long, to count as clipped."""
        own = self.by_plan(step)
        own /= np.maximum(np.abs(own).max(axis=0) / (LONGEST_STEP + 1e-13), 1)

    def dual(self, tops: Floats, sums: Floats, scaling: Floats, a: Floats) -> float:
        return -float(a @ np.log(np.maximum(sums, 1e-300)))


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
