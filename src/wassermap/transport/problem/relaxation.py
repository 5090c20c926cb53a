"""Marginals that need not be met: unbalanced and partial transport.

Any plan is its mass times one of mass one. That one solves a problem in which the mass has no part,
and it is the balanced plan between its own marginals. So a solver finds those marginals and writes
them over the batch's, and all that follows, such as the plans, is as for a balanced problem.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.runtime.compiler import kernel
from wassermap.transport.arguments import Shape, batch_shape, item_index, real_array
from wassermap.transport.problem.constraint import EMPTY_BIN
from wassermap.transport.problem.marginals import Marginals, check_marginals, in_item, shares_of
from wassermap.transport.problem.weights import ROUNDING, were_float32

LIGHTEST = 1e-22  # the least marginal that a float32 kernel resolves
_LEVEL = 1e-4  # times reg: potentials this close are equal
_RHO_RANGE = 1e-150, 1e150
_FULL = 1 + 1e-14  # a side of no greater capacity is held to its weights


class Rule(NamedTuple):
    """What holds one side's marginal, of mass one, to its weights, of mass one."""

    rho: float  # times the KL divergence is paid, unless that is inf
    capacity: float  # above one, the marginal may be anything up to that many times the weights


Rules = tuple[Rule, Rule]


@register_jitable
def is_fixed(rule: Rule) -> bool:
    return rule.rho == np.inf and rule.capacity == 1


@register_jitable
def rules_of(table: Floats, t: int) -> Rules:
    return Rule(table[t, 0, 0], table[t, 0, 1]), Rule(table[t, 1, 0], table[t, 1, 1])


def below_level(rule: Rule, weights: Floats, potentials: Floats) -> Floats:
    """The bins of least potential fill up first. Those beyond share the last one's."""
    if rule.capacity == 1:
        return potentials
    order = np.argsort(potentials[: len(weights)])
    last = int(np.searchsorted(np.cumsum(weights[order]), 1 / rule.capacity))
    return np.minimum(potentials, potentials[order[min(last, len(order) - 1)]])


def checked_rhos(unbalanced: Any) -> tuple[float, float]:
    is_pair = isinstance(unbalanced, (tuple, list)) or getattr(unbalanced, "ndim", 0) == 1
    if is_pair and len(unbalanced) != 2:
        raise InputError(f"unbalanced must be rho or (rho_a, rho_b), not {len(unbalanced)} values.")
    first, second = (
        np.inf if own == np.inf else as_number("unbalanced", own, *_RHO_RANGE)
        for own in (unbalanced if is_pair else [unbalanced] * 2)
    )
    return first, second


def terms_of(unbalanced: Any, mass: Any) -> Floats | None:
    """Of shape (..., 3): rho_a, rho_b, and the mass to move or -1. None for a balanced problem."""
    if unbalanced is not None and mass is not None:
        raise InputError("Give unbalanced or mass, not both.")
    if mass is None:
        return None if unbalanced is None else np.array([*checked_rhos(unbalanced), -1])
    if getattr(mass, "requires_grad", False):
        raise InputError("A gradient in mass needs the costs or the weights as tensors.")
    masses = real_array(mass, "mass")
    if isinstance(mass, bool) or not (masses >= 0).all():
        raise InputError(f"mass must be a number of at least 0, or an array of them, not {mass!r}.")
    return np.stack(np.broadcast_arrays(np.inf, np.inf, masses), axis=-1)


class RelaxedMarginals:
    """The given weights, a row for each item, beside the `marginals` that solvers overwrite."""

    def __init__(
        self, a: Any, b: Any, n: int, m: int, batches: dict[str, Shape], terms: Floats
    ) -> None:
        self.is_partial = bool((terms[..., 2] >= 0).any())
        self.is_unbalanced = bool((terms[..., :2] < np.inf).any())
        if not (n and m) or not (self.is_partial or self.is_unbalanced):
            check_marginals(a, b, n, m, batches)
        sides = shares_of(a, "a", n, "source"), shares_of(b, "b", m, "target")
        self.shape = batch_shape(**batches, a=sides[0][2], b=sides[1][2], mass=terms.shape[:-1])
        indices = [item_index(side[2], self.shape) for side in sides]
        self.weights = [side[0][index] for side, index in zip(sides, indices, strict=True)]
        self.totals = np.empty((len(indices[0]), 2))
        self.totals[:, 0], self.totals[:, 1] = sides[0][1][indices[0]], sides[1][1][indices[1]]
        if a is None or b is None:
            self.totals[:] = self.totals[:, [int(a is None)]]
        terms = terms.reshape(-1, 3)[item_index(terms.shape[:-1], self.shape)]
        rounding, allowed = ROUNDING[min(sides[0][3], sides[1][3])]
        self.table = np.ones((len(terms), 2, 2))
        self.table[..., 0] = terms[:, :2]
        mass = self._fit(terms[:, 2], allowed, a, b) if self.is_partial else np.ones(len(terms))
        items = np.arange(len(terms))
        sent, received = (own.copy() for own in self.weights)
        self.marginals = Marginals(sent, received, items, items, mass, rounding)
        self._stranded: list[tuple[int, int, Any, float]] = []

    def _fit(self, wanted: Floats, allowed: float, a: Any, b: Any) -> Floats:
        """Set the capacities, and return the masses to move."""
        most = self.totals.min(axis=1)
        if (wanted > most * (1 + allowed)).any():
            if any(own is not None and were_float32(own) for own in (a, b)):
                allowed = max(allowed, ROUNDING[4][1])
            if (is_over := wanted > most * (1 + allowed)).any():
                t = int(np.argmax(is_over))
                raise InputError(
                    f"mass is {wanted[t]:.12g}{in_item(self.shape, t)}, but a sums to "
                    f"{self.totals[t, 0]:.12g} and b to {self.totals[t, 1]:.12g}. It is an amount, "
                    "and at most the lesser sum."
                )
        mass = np.minimum(wanted, most)
        capacities = self.totals / np.maximum(mass, 1e-300 * self.totals.max(axis=1))[:, None]
        self.table[..., 1] = np.where(capacities > _FULL, capacities, 1)
        return mass

    def rules(self, t: int) -> Rules:
        return rules_of(self.table, t)

    def restore(self, items: Ints) -> None:
        """Solvers read the weights where they will write the marginals."""
        self.marginals.a[items] = self.weights[0][items]
        self.marginals.b[items] = self.weights[1][items]

    def strand(self, t: int, allowed: sparse.csr_array) -> None:
        """Take out the bins of an unbalanced item that have no partner. They keep their mass."""
        pairs = allowed.astype(bool, copy=True)
        pairs.data[:] = True
        a, b = (own[t] for own in self.weights)
        for side, has_partner in enumerate((pairs @ (b > 0), (a > 0) @ pairs)):
            weights = self.weights[side][t]
            is_alone = ~has_partner & (weights > 0)
            if not weights[has_partner].any() or (is_alone.any() and is_fixed(self.rules(t)[side])):
                raise InputError(
                    f"No plan exists{in_item(self.shape, t)}: M forbids every pair of "
                    f"{('row', 'column')[side]} {np.argmax(is_alone)} that could carry its mass."
                )
            self._stranded.append((t, side, is_alone, self.totals[t, side] * (weights @ is_alone)))
            weights[is_alone] = 0
            self.totals[t, side] *= weights.sum()
            weights /= weights.sum()

    def measure(self, items: Ints, solutions: Any, reg: float) -> None:
        """Set the errors: how far the marginals are from those that the potentials call for."""
        _measure(items, *self.weights, self.table, self.marginals, solutions, reg)

    def scale_to_mass(self, solutions: Any, reg: float) -> None:
        """Go from unit mass to the user's, which an unbalanced item learns here."""
        arguments = *self.weights, self.table, self.totals, self.marginals.mass, solutions, reg
        _scale_to_mass(*arguments, self.is_partial)
        for t, side, is_alone, mass in self._stranded:
            if mass:
                rho = self.table[t, side, 0]
                solutions.objective[t] += rho * mass
                solutions[side][t, is_alone] = -EMPTY_BIN * rho
        if not np.isfinite(self.marginals.mass).all():
            raise InputError("The plan's mass overflows: the costs are too far below zero for rho.")


@kernel
def soft_least(weights: Floats, potentials: Floats, rho: float) -> float:
    """-rho * log(sum(weights * exp(-potentials / rho))), with all its digits at any rho."""
    peak = -np.inf
    base = mean = 0.0
    for i, weight in enumerate(weights):
        if weight > 0:
            mean += weight * potentials[i]
            if np.log(weight) - potentials[i] / rho > peak:
                peak, base = np.log(weight) - potentials[i] / rho, potentials[i]
    if rho == np.inf:
        return mean
    near = far = 0.0
    for i, weight in enumerate(weights):
        if weight > 0:
            exponent = (base - potentials[i]) / rho
            near += weight * np.expm1(exponent)
            far += np.exp(np.log(weight) + exponent - (peak + base / rho))
    return base - rho * (np.log1p(near) if abs(near) < 0.5 else np.log(far) + peak + base / rho)


@kernel
def _greatest(weights: Floats, potentials: Floats) -> float:
    top = -np.inf
    for i, weight in enumerate(weights):
        top = max(top, potentials[i]) if weight > 0 else top
    return top


@kernel
def rule_error(
    weights: Floats, rule: Rule, marginal: Floats, potentials: Floats, reg: float
) -> float:
    """Also gives its own potential to a bin whose marginal underflowed, in place of a stand-in."""
    error = float(abs(1 - marginal.sum()))
    if rule.rho < np.inf:
        return error + _priced_error(weights, rule.rho, marginal, potentials, reg)
    if reg and rule.capacity > 1:
        return error + _capped_error(weights * rule.capacity, marginal, potentials, reg)
    for i, weight in enumerate(weights):
        excess = marginal[i] - weight * rule.capacity
        error += abs(excess) if rule.capacity == 1 else max(excess, 0)
    return error


@kernel
def _priced_error(
    weights: Floats, rho: float, marginal: Floats, potentials: Floats, reg: float
) -> float:
    level = soft_least(weights, np.where((marginal > 0) | (reg == 0), potentials, np.inf), rho)
    error = 0.0
    for i, weight in enumerate(weights):
        if reg and weight and marginal[i] == 0:
            raised = potentials[i] + reg * (np.log(weight) - EMPTY_BIN + level / rho)
            potentials[i] = raised / (1 + reg / rho)
        wanted = np.exp(np.log(weight) + (level - potentials[i]) / rho) if weight else 0.0
        error += abs(marginal[i] - wanted)
    return error


@kernel
def _capped_error(rooms: Floats, marginal: Floats, potentials: Floats, reg: float) -> float:
    """A bin that is not full must have the greatest potential, the level."""
    level = _level(rooms, marginal, potentials, reg)
    error = 0.0
    for i, room in enumerate(rooms):
        if room and marginal[i] == 0:
            potentials[i] += reg * (np.log(room) - EMPTY_BIN)
        if marginal[i] <= LIGHTEST:
            potentials[i] = min(potentials[i], level)
        depth = (level - potentials[i]) / reg
        wanted = min(room, marginal[i] * np.exp(min(depth, 700)))
        error += abs(marginal[i] - wanted) + min(room - wanted, 1) * (depth > _LEVEL)
    return error


@kernel
def _level(rooms: Floats, marginal: Floats, potentials: Floats, reg: float) -> float:
    """The mean of the bins at the top, whose potentials differ by the kernel's rounding."""
    top = _greatest(marginal - LIGHTEST, potentials)
    mass = moment = 0.0
    for i, room in enumerate(rooms):
        depth = (top - potentials[i]) / reg
        if marginal[i] > LIGHTEST and (depth == 0 or marginal[i] * np.exp(depth) < room):
            mass += marginal[i]
            moment += marginal[i] * depth
    return top - reg * moment / mass


@kernel
def _measure(
    items: Ints, a: Floats, b: Floats, table: Floats, marginals: Marginals, solutions: Any,
    reg: float,
) -> None:  # fmt: skip
    for t in items:
        rows, columns = rules_of(table, t)
        solutions.error[t] += rule_error(a[t], rows, marginals.a[t], solutions.f[t], reg)
        solutions.error[t] += rule_error(b[t], columns, marginals.b[t], solutions.g[t], reg)


@kernel
def _scale_to_mass(
    a: Floats, b: Floats, table: Floats, totals: Floats, mass: Floats, solutions: Any, reg: float,
    is_partial: bool,
) -> None:  # fmt: skip
    for t in range(len(mass)):
        f, g = solutions.f[t], solutions.g[t]
        rows, columns = rules_of(table, t)
        if is_partial:
            lift = reg * (np.log(mass[t]) if mass[t] else EMPTY_BIN)
            solutions.objective[t] = mass[t] * (solutions.objective[t] + lift)
            of_f, of_g = _greatest(a[t], f), _greatest(b[t], g)
            to_f = to_g = (of_f + of_g + lift) / 2
            np.minimum(f, of_f, f)  # for empty bins
            np.minimum(g, of_g, g)
        else:
            of_f, of_g = soft_least(a[t], f, rows.rho), soft_least(b[t], g, columns.rho)
            # The mass is each side's total times exp(-level / rho), and lifts f + g by reg * log.
            p, q = 1 / rows.rho, 1 / columns.rho
            logs = np.log(totals[t, 0]), np.log(totals[t, 1])
            to_f = to_g = (of_f + of_g + reg * logs[0]) / 2
            if p or q:
                scale = p + q + reg * p * q
                to_f = (q * (of_f + of_g + reg * logs[0]) + (logs[0] - logs[1])) / scale
                to_g = (p * (of_f + of_g + reg * logs[1]) + (logs[1] - logs[0])) / scale
            mass[t] = np.exp(logs[0] - p * to_f if p <= q else logs[1] - q * to_g)
            solutions.objective[t] = (
                totals[t, 0] * (-np.expm1(-p * to_f) / p if p else to_f)
                + totals[t, 1] * (-np.expm1(-q * to_g) / q if q else to_g)
                - reg * mass[t]
            )
        solutions.cost[t] *= mass[t]
        for i in range(len(f)):
            f[i] += to_f - of_f
        for j in range(len(g)):
            g[j] += to_g - of_g
