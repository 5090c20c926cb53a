"""The loss of a map, and the one loop that lowers it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from wassermap.arrays import Floats
from wassermap.maps.layout.cell_forces import CellForces
from wassermap.maps.layout.gaussian_kl import GaussianKLTerm
from wassermap.maps.layout.kl import KLTerm
from wassermap.maps.layout.transport_term import TransportTerm
from wassermap.runtime.compiler import kernel

RECORD_EVERY = 8
_FIRST_SINKHORN_STEPS = 4
_LONGEST_MOVE = 5.0
_COOLING_STEPS = 10  # at the end, with little momentum, so that neighbours stop swinging


class NearTerm(Protocol):
    def add_gradient(
        self, step: int, steps: int, y: Floats, exaggeration: float, gradient: Floats
    ) -> None:
        """Add to KL's gradient, at one of so many steps."""


@dataclass(frozen=True)
class Loss:
    """KL, the forces that order the map at large, and those that mend it nearby.

    A term of weight zero is None.
    """

    kl: KLTerm | GaussianKLTerm | None
    kl_weight: float
    far: TransportTerm | CellForces | None
    far_weight: float
    near: tuple[NearTerm, ...] = ()


@dataclass(frozen=True)
class Schedule:
    """Per step, the factors on KL's attraction and on the far forces."""

    exaggeration: Floats
    far_boost: Floats
    momentum: float
    rate: float


class LossRecord(NamedTuple):
    """Each term per sample after `step` steps, unweighted; NaN if the loss lacks it."""

    step: int
    kl: float
    transport: float


def descend(y: Floats, loss: Loss, schedule: Schedule) -> Iterator[LossRecord]:
    """Move y in place, by gradient descent with momentum and a gain per coordinate.

    Yields a record every few steps, and one of the finished map.
    """
    velocity = np.zeros_like(y)
    gains = np.ones_like(y)
    # Only the weights' ratio should matter, and the default weights are the unit.
    unit = max(loss.kl_weight, loss.far_weight / 2)
    kl_gradient = far_gradient = np.zeros_like(y)
    kl = transport = np.nan
    interval = loss.far.interval if loss.far else 1
    steps = len(schedule.exaggeration)
    for step in range(steps + 1):
        finished = step == steps
        recorded = finished or step % RECORD_EVERY == 0
        exaggeration = 1.0 if finished else float(schedule.exaggeration[step])
        if loss.kl:
            kl_gradient, kl = loss.kl.evaluate(y, exaggeration, recorded)
        for term in () if finished else loss.near:
            term.add_gradient(step, steps, y, exaggeration, kl_gradient)
        if loss.far and (finished or step % interval == 0):
            # A force that is held for some steps lags, and would set whole clusters swinging.
            # So it is taken where the map is heading.
            ahead = y if finished else y + (interval - 1) * velocity
            sinkhorn_steps = _FIRST_SINKHORN_STEPS if step == 0 else 1
            far_gradient, transport = loss.far.evaluate(ahead, sinkhorn_steps, recorded)
        if recorded:
            yield LossRecord(step, kl, transport)
        if not finished:
            rate = schedule.rate / (4 * exaggeration * unit)
            momentum = schedule.momentum if step < steps - _COOLING_STEPS else 0.5
            _move(
                y.ravel(), velocity.ravel(), gains.ravel(), np.float32(momentum),
                kl_gradient.ravel(), np.float32(rate * loss.kl_weight),
                far_gradient.ravel(),
                np.float32(rate * loss.far_weight * schedule.far_boost[step]),
            )  # fmt: skip


@kernel
def _move(
    y: Floats, velocity: Floats, gains: Floats, momentum: float,
    kl_gradient: Floats, kl_rate: float, far_gradient: Floats, far_rate: float,
) -> None:  # fmt: skip
    """A gain grows while its coordinate keeps going downhill, and shrinks when it overshoots."""
    longest = np.float32(_LONGEST_MOVE)
    least_gain = np.float32(0.01)
    for i in range(len(y)):
        gradient = kl_rate * kl_gradient[i] + far_rate * far_gradient[i]
        downhill = gradient * velocity[i] < 0
        gain = (
            gains[i] + np.float32(0.2) if downhill else max(gains[i] * np.float32(0.9), least_gain)
        )
        move = min(max(momentum * velocity[i] - gain * gradient, -longest), longest)
        gains[i] = gain
        velocity[i] = move
        y[i] += move
