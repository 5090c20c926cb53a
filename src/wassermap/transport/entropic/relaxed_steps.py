"""What the entropic loop does differently where the marginals are relaxed.

Each measure first sets the marginals that the rules call for at the present potentials, both of
mass one. No step can then be spent on the constant between f and g, which is what slows plain
unbalanced Sinkhorn when rho is far above reg (Séjourné, Vialard and Peyré 2022).
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from wassermap.arrays import Floats
from wassermap.runtime.compiler import compiled_methods, inlined, kernel
from wassermap.runtime.lanes import (
    LANES,
    exp,
    load,
    log,
    maximum,
    minimum,
    padded,
    store,
    where_less,
)
from wassermap.transport.entropic.gibbs import copy_into
from wassermap.transport.entropic.step_rule import LONGEST_STEP
from wassermap.transport.problem.constraint import Constraint
from wassermap.transport.problem.relaxation import (
    LIGHTEST,
    Rule,
    Rules,
    below_level,
    is_fixed,
    rules_of,
    soft_least,
)
from wassermap.transport.problem.start import Start

LIGHT = 1e-3  # of the tolerance: the total of the bins that the steps leave alone
_DORMANT = 1e-31  # stands for the weight of a column that wants and gets next to nothing
_NONE = -1e300  # stands for log(0)
_PRICED_OUT = 20  # times rho: a column whose potential is so high wants nothing
_LONGEST_FALL = 200.0  # of a scaling's logarithm

# A side's rows of `rows` or `columns`, and the entries of `state`.
_WEIGHTS, _LOG_WEIGHTS, _LOGS, _MARGINAL, _IS_LOOSE, _OWN, _ADDED = range(7)
_FIRM = _FACTORS = _OWN
_REG, _LIGHT, _ROW_LEVEL, _COLUMN_LEVEL = range(4)


@compiled_methods
class Curvature(NamedTuple):
    """Newton's matrix is diag(received + added) - P^T diag(firm / a^2) P."""

    firm: Floats  # of a row's weight, the part that does not follow the potentials
    added: Floats  # empty if it is all zero
    is_pooled: Floats  # the columns that must take one step together; empty if none

    def project(self, vector: Floats, inverse: Floats) -> None:
        """Change a residual so that the preconditioner `inverse` makes it an allowed step."""
        if len(self.is_pooled):
            _pool(self.is_pooled, inverse, vector)


@compiled_methods
class Relaxation(NamedTuple):
    """The rules of one item at a time, and the room that following them needs."""

    table: Floats  # of the rules, with one item
    rows: Floats
    columns: Floats
    zeros: Floats  # for each row
    g: Floats  # over reg, when the kernel was built
    state: Floats

    def begin(self, constraint: Constraint, tol: float) -> None:
        """Take the weights from the constraint."""
        _begin(self, constraint.a, constraint.b, tol)

    def enter(self, g: Floats, b: Floats, reg: float) -> None:
        """Begin a stage. g holds a term in the log of the weights, which follows reg."""
        _enter(self, g, b, reg)

    def rebase(self, g: Floats) -> None:
        np.divide(g, self.state[_REG], self.g)

    def has_fixed_rows(self) -> bool:
        return is_fixed(rules_of(self.table, 0)[0])

    def fit_rows(self, tops: Floats, sums: Floats, a: Floats) -> None:
        _fit_rows(self, tops, sums, a)

    def fit_columns(self, scaling: Floats, received: Floats, b: Floats) -> float:
        """Returns what it adds to the error, beyond b less what the columns receive."""
        return _fit_columns(self, scaling, received, b)

    def scale_columns(self, scaling: Floats) -> float:
        return multiply_scaling(scaling, self.columns[_FACTORS])

    def curvature(self, a: Floats) -> Curvature:
        is_capped = self.table[0, 1, 1] > 1
        is_pooled = self.columns[_IS_LOOSE, : len(self.g) * is_capped]
        return Curvature(self.rows[_FIRM, : len(a)], self.columns[_ADDED], is_pooled)

    def confine(self, scaling: Floats, step: Floats) -> None:
        if self.table[0, 1, 1] > 1:
            _keep_below_level(self, scaling, step)

    def dual(self, tops: Floats, sums: Floats, scaling: Floats, a: Floats) -> float:
        """Its value in units of reg, up to a constant."""
        _fit_rows(self, tops, sums, a)
        return _dual(self, scaling)

    def finish(self, b: Floats, constraint: Constraint) -> None:
        """Leave the marginals in the constraint."""
        copy_into(constraint.a, self.rows[_MARGINAL, : len(constraint.a)])
        copy_into(constraint.b, b[: len(constraint.b)])


def new_relaxation(rules: Rules | None, n: int, m: int) -> Any:
    if rules is None:
        return None
    rows, columns = np.zeros((7, padded(n))), np.zeros((7, padded(m)))
    return Relaxation(
        np.array([rules]), rows, columns, np.zeros(n), np.zeros(padded(m)), np.zeros(4)
    )


@register_jitable
def cold_start(rules: Rules, start: Start, has_forbidden: bool) -> Start:
    """From that of the balanced problem. A column that may stay empty need not chase the rows."""
    rows, columns = rules
    if not is_fixed(columns):
        start.g[:] = np.minimum(start.g, columns.rho if columns.capacity == 1 else 0)
    uncertainty = min(start.uncertainty, _PRICED_OUT * columns.rho)
    if has_forbidden:  # parts that share no pair may differ in their masses, and so in their prices
        for rho in rows.rho, columns.rho:
            uncertainty = max(uncertainty, _PRICED_OUT * rho if rho < np.inf else 0)
    return Start(start.f, start.g, uncertainty)


def relaxed_reply(rule: Rule, weights: Floats, reply: Floats, reg: float) -> Floats:
    """A side's potentials, from those that would give each bin its weight."""
    return below_level(rule, weights, reply) / (1 + reg / rule.rho)


@kernel
def _begin(own: Relaxation, a: Floats, b: Floats, tol: float) -> None:
    for side, weights in (own.rows, a), (own.columns, b):
        for i in range(len(weights)):
            side[_WEIGHTS, i] = side[_MARGINAL, i] = weights[i]
        _logarithms(side[_WEIGHTS], side[_LOG_WEIGHTS])
    for i in range(len(a)):
        own.rows[_FIRM, i] = a[i]
    own.state[:] = 0
    own.state[_LIGHT] = LIGHT * min(tol, 1)


@kernel
def _enter(own: Relaxation, g: Floats, b: Floats, reg: float) -> None:
    rho = own.table[0, 1, 0]
    before = own.state[_REG]
    change = reg / (1 + reg / rho) - before / (1 + before / rho)
    own.state[_REG] = reg
    for j in range(len(g)):
        weight = own.columns[_WEIGHTS, j]
        is_in = weight > 0 and g[j] < np.inf
        g[j] = g[j] + change * own.columns[_LOG_WEIGHTS, j] if is_in else -np.inf
        b[j] = max(b[j] if before else weight, _DORMANT) if is_in else 0


@inlined
def _light(own: Relaxation, j: int) -> float:
    """Less than this is nothing to column j."""
    return max(own.state[_LIGHT] * min(1 / len(own.g), own.columns[_WEIGHTS, j]), LIGHTEST)


@kernel
def _logarithms(values: Floats, out: Floats) -> None:
    for i in range(len(values)):
        out[i] = values[i]
    for i in range(0, len(out), LANES):
        own = load(out, i)
        store(out, i, where_less(0, own, log(maximum(own, 1e-307)), _NONE))


@kernel
def _softmax(exponents: Floats) -> None:
    top = -np.inf
    for i in range(len(exponents)):
        top = max(top, exponents[i])
    for i in range(0, len(exponents), LANES):
        store(exponents, i, exp(load(exponents, i) - top))
    inverse = 1 / exponents.sum()
    for i in range(len(exponents)):
        exponents[i] *= inverse


@kernel
def _fill_up(side: Floats, capacity: float, level: float) -> float:
    """Set the marginal to min(capacity * weights, exp(level + logs)), at the level that gives it
    mass one. Returns that level. Newton's steps from the one given, within a bracket.
    """
    logs, marginal, is_loose = side[_LOGS], side[_MARGINAL], side[_IS_LOOSE]
    weights, log_weights = side[_WEIGHTS], side[_LOG_WEIGHTS]
    low, high = np.inf, -np.inf
    for i in range(len(logs)):
        if weights[i] > 0 and logs[i] > _NONE / 2:
            low, high = min(low, -logs[i]), max(high, min(log_weights[i], 0) - logs[i])
    low -= np.log(len(logs))
    high += np.log(capacity)
    level = min(max(level, low), high)
    for attempt in range(200):
        for i in range(0, len(logs), LANES):
            store(marginal, i, exp(minimum(load(logs, i) + level, 1)))
        full = loose = 0.0
        for i in range(len(logs)):
            is_loose[i] = marginal[i] < capacity * weights[i]
            marginal[i] = min(marginal[i], capacity * weights[i])
            loose += marginal[i] * is_loose[i]
            full += marginal[i] * (1 - is_loose[i])
        low, high = (level, high) if full + loose < 1 else (low, level)
        step = np.log((1 - full) / loose)
        if abs(full + loose - 1) < 1e-14 or level + step == level or not high > low:
            break
        is_trusted = low < level + step < high and attempt % 4 < 3
        level = level + step if is_trusted else (low + high) / 2
    for i in range(len(logs)):
        marginal[i] /= full + loose
    return level


@kernel
def _fit_rows(own: Relaxation, tops: Floats, sums: Floats, a: Floats) -> None:
    rule, side, reg = rules_of(own.table, 0)[0], own.rows, own.state[_REG]
    logs, marginal = side[_LOGS], side[_MARGINAL]
    logs[len(a) :] = 0
    _logarithms(sums, logs)
    for i in range(len(a)):
        logs[i] = max(logs[i] + tops[i] / reg, _NONE) if sums[i] > 0 else _NONE
    if is_fixed(rule):
        return
    softness = reg / (rule.rho + reg)
    if rule.capacity > 1:
        own.state[_ROW_LEVEL] = _fill_up(side, rule.capacity, own.state[_ROW_LEVEL])
    else:
        for i in range(len(logs)):
            marginal[i] = (1 - softness) * side[_LOG_WEIGHTS, i] + softness * logs[i]
        _softmax(marginal)
    for i in range(len(a)):
        a[i] = marginal[i] if marginal[i] > LIGHTEST else 0  # products must not be subnormal
        side[_FIRM, i] = a[i] * (1 - (side[_IS_LOOSE, i] if rule.capacity > 1 else softness))


@kernel
def _set_potentials(own: Relaxation, scaling: Floats, out: Floats) -> None:
    """The columns', over reg. Zero for those that are out."""
    _logarithms(scaling, out)
    for j in range(len(out)):
        out[j] = out[j] + own.g[j] if own.g[j] > -np.inf else 0


@kernel
def _fit_columns(own: Relaxation, scaling: Floats, received: Floats, b: Floats) -> float:
    """Set b to what the columns want, and the factors of Sinkhorn's step."""
    rule, side = rules_of(own.table, 0)[1], own.columns
    logs, wanted, factors = side[_LOGS], side[_MARGINAL], side[_FACTORS]
    give = own.state[_REG] / rule.rho
    potentials = side[_ADDED]
    _set_potentials(own, scaling, potentials)
    if rule.capacity > 1:
        for j in range(len(b)):
            logs[j] = max(received[j], _light(own, j)) if b[j] else 0
        _logarithms(logs, logs)
        for j in range(len(b)):
            logs[j] -= potentials[j]
        own.state[_COLUMN_LEVEL] = _fill_up(side, rule.capacity, own.state[_COLUMN_LEVEL])
    elif give:
        for j in range(len(b)):
            wanted[j] = side[_LOG_WEIGHTS, j] - give * potentials[j] if b[j] else _NONE
        _softmax(wanted)
    for j in range(len(b)):
        light = _light(own, j)
        aim = rule.capacity * side[_WEIGHTS, j] if rule.capacity > 1 else wanted[j]
        factors[j] = max(aim, light) / max(received[j], light) if b[j] else 1
        is_dormant = received[j] <= light and wanted[j] <= 2 * light
        b[j] = (max(received[j], _DORMANT) if is_dormant else max(wanted[j], _DORMANT)) * (b[j] > 0)
    level = own.state[_COLUMN_LEVEL] if rule.capacity > 1 else np.inf
    unlevel = _unlevel(side, rule.capacity, potentials) if rule.capacity > 1 else 0.0
    for j in range(0, len(b), LANES):
        step = minimum(log(load(factors, j)) * (1 / (1 + give)), level - load(potentials, j))
        store(factors, j, where_less(0, load(b, j), exp(maximum(step, -_LONGEST_FALL)), 1))
        store(side[_ADDED], j, load(b, j) * give)
    return unlevel


@kernel
def _unlevel(side: Floats, capacity: float, potentials: Floats) -> float:
    """The duality gap of the loose bins below the greatest potential, even if they get nothing."""
    top = -np.inf
    for j, weight in enumerate(side[_WEIGHTS]):
        top = max(top, potentials[j]) if weight > 0 else top
    gap = 0.0
    for j, weight in enumerate(side[_WEIGHTS]):
        gap += min(capacity * weight, 1) * (top - potentials[j]) * side[_IS_LOOSE, j]
    return min(gap, 1)


@kernel
def multiply_scaling(scaling: Floats, factors: Floats) -> float:
    """Returns the greatest scaling over the least."""
    low = high = 1.0
    for j in range(len(scaling)):
        scaling[j] *= factors[j]
        low, high = min(low, scaling[j]), max(high, scaling[j])
    return high / low


@kernel
def _pool(is_pooled: Floats, inverse: Floats, vector: Floats) -> None:
    amount = stiffness = 0.0
    for j in range(len(vector)):
        if is_pooled[j] and inverse[j]:
            amount += vector[j]
            stiffness += 1 / inverse[j]
    for j in range(len(vector)):
        if is_pooled[j] and inverse[j]:
            vector[j] = amount / stiffness / inverse[j]


@kernel
def _keep_below_level(own: Relaxation, scaling: Floats, step: Floats) -> None:
    """The loose columns go to one level, and no other may pass it."""
    side = own.columns
    potentials = side[_LOGS]
    _set_potentials(own, scaling, potentials)
    mass = level = 0.0
    for j in range(len(step)):
        share = side[_MARGINAL, j] * side[_IS_LOOSE, j] * (step[j] != 0)
        mass += share
        level += share * (potentials[j] + min(max(step[j], -LONGEST_STEP), LONGEST_STEP))
    for j in range(len(step) if mass else 0):
        room = level / mass - potentials[j] if own.g[j] > -np.inf else 0.0
        step[j] = room if side[_IS_LOOSE, j] else min(step[j], room)


@kernel
def _dual(own: Relaxation, scaling: Floats) -> float:
    rows, columns = rules_of(own.table, 0)
    reg = own.state[_REG]
    side = own.rows
    logs = side[_LOGS]
    if rows.capacity > 1:
        value = 0.0
        for i, sent in enumerate(side[_MARGINAL]):
            value += sent * (np.log(sent) - logs[i]) if sent > 0 else 0
    else:
        value = soft_least(side[_WEIGHTS], side[_LOG_WEIGHTS] - logs, rows.rho / reg + 1)
    potentials = own.columns[_LOGS]
    _set_potentials(own, scaling, potentials)
    return value + _price_of(columns, own.columns[_WEIGHTS], potentials, reg)


@kernel
def _price_of(rule: Rule, weights: Floats, potentials: Floats, reg: float) -> float:
    if rule.capacity == 1:
        return soft_least(weights, potentials, rule.rho / reg)
    top = -np.inf
    for j, weight in enumerate(weights):
        top = max(top, potentials[j]) if weight > 0 else top
    value = top
    for j, weight in enumerate(weights):
        value += min(rule.capacity * weight, 1) * (potentials[j] - top)
    return value
