"""To a local optimum at reg = 0. Each step solves the linear problem of the gradient."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel
from wassermap.transport.front_doors import solve
from wassermap.transport.gromov.distortion import Distortion
from wassermap.transport.gromov.local_optimum import MOST_STEPS, LocalOptimum, tell_error
from wassermap.transport.problem.solver_options import Options
from wassermap.transport.result import Transport

_ROUNDING = 1e-14  # of the objective's terms
_ROUGH = 1e-4  # the error down to which products are in float32


class _Atom(NamedTuple):
    """A plan, as its entries."""

    sources: Ints
    targets: Ints
    amounts: Floats

    def pays(self, costs: Floats) -> float:
        return float(costs[self.sources, self.targets] @ self.amounts)

    def matrix(self, shape: Any) -> sparse.coo_array:
        return sparse.coo_array((self.amounts, self[:2]), shape)


class _Mixture:
    """The best mean of some plans. Steps towards one at a time would zigzag inside a face."""

    def __init__(self, objective: Distortion) -> None:
        self._objective = objective
        self._atoms: list[_Atom] = []
        self._shares = self._linear = np.empty(0)
        self._products = np.empty((0, 0))

    def add(self, atom: _Atom, is_rough: bool) -> None:
        objective = self._objective
        pull = objective.pull(atom.matrix(objective.linear.shape), is_rough)
        self._atoms.append(atom)
        products = np.empty((len(self._atoms),) * 2)
        products[:-1, :-1] = self._products
        products[-1] = products[:, -1] = [own.pays(pull) for own in self._atoms]
        linear = np.append(self._linear, atom.pays(objective.linear))
        shares = np.append(self._shares, not len(self._shares))
        _least_on_simplex(products, linear, shares, _ROUNDING * objective.size)
        kept = np.flatnonzero(shares)
        self._atoms = [self._atoms[at] for at in kept]
        self._shares, self._linear = shares[kept], linear[kept]
        self._products = products[np.ix_(kept, kept)]
        self.plan = _Atom(*map(np.concatenate, zip(*self._atoms, strict=True)))
        self.plan.amounts[:] *= self._shares.repeat([len(own.amounts) for own in self._atoms])
        if shares[-1] < 1 or len(kept) > 1:
            pull = objective.pull(self.plan.matrix(pull.shape), is_rough)
        self.cost = (
            objective.constant + float(self._shares @ self._linear) + self.plan.pays(pull) / 2
        )
        pull += objective.linear
        self.gradient = pull

    def refined(self) -> _Mixture:
        """The same plan, with float64's digits."""
        other = _Mixture(self._objective)
        other.add(self.plan, False)
        return other


@kernel
def _least_on_simplex(products: Floats, linear: Floats, shares: Floats, slack: float) -> None:
    """Lower linear . s + s . products . s / 2, by moves between the two that differ most."""
    slopes = linear.copy()
    for s in range(len(shares)):
        for t in range(len(shares)):
            slopes[s] += products[s, t] * shares[t]
    for _ in range(100 * len(shares)):
        best = worst = int(np.argmin(slopes))
        for s in range(len(shares)):
            worst = s if shares[s] > 0 and slopes[s] > slopes[worst] else worst
        if not slopes[worst] - slopes[best] > slack:
            return
        bend = products[best, best] + products[worst, worst] - 2 * products[best, worst]
        amount = shares[worst]
        amount = min(amount, (slopes[worst] - slopes[best]) / bend) if bend > 0 else amount
        shares[best] += amount
        shares[worst] -= amount
        for s in range(len(shares)):
            slopes[s] += amount * (products[best, s] - products[worst, s])


def descend_exactly(
    objective: Distortion, starts: Iterable[Floats], options: Options, first: Any = None
) -> LocalOptimum:
    """Frank and Wolfe's steps, from the best start, or from the sparse plan `first`."""
    a, b = (own.weights for own in objective.spaces)
    is_rough = not objective.is_factored and min(len(a), len(b)) > 200

    def vertex(costs: Floats, earlier: Transport | None) -> tuple[_Atom, Transport]:
        found = solve(costs, a, b, init=earlier, n_jobs=options.n_jobs)
        flows = found._plans.flows.part(0)  # type: ignore[attr-defined]
        return _Atom(*flows.part(flows.amounts > 0)), found

    def begun(atom: _Atom, linear: Transport | None) -> tuple[_Mixture, Transport | None]:
        mixture = _Mixture(objective)
        mixture.add(atom, is_rough)
        return mixture, linear

    runners = (begun(*vertex(costs, None)) for costs in starts)
    mixture, linear = (
        min(runners, key=lambda own: own[0].cost)
        if first is None
        else begun(_Atom(first.row, first.col, first.data), None)
    )
    steps = 0
    while True:
        atom, linear = vertex(mixture.gradient, linear)
        steps += 1
        gap = max(mixture.plan.pays(mixture.gradient) - linear.cost - _ROUNDING * objective.size, 0)
        error = gap / (abs(mixture.cost) + _ROUGH * objective.size or 1)
        tell_error(error, options.tol)
        is_last = error <= options.tol or steps >= min(options.budget, MOST_STEPS)
        if is_rough and (is_last or error < _ROUGH):
            mixture, is_rough = mixture.refined(), False
        elif is_last:
            plan = mixture.plan.matrix((len(a), len(b))).tocsr()
            return LocalOptimum(plan, mixture.cost, mixture.cost, linear, error, steps)
        else:
            mixture.add(atom, is_rough)
