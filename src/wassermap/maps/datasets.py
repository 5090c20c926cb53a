"""Simulated data whose right map is known."""

from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.checks import seeded_generator
from wassermap.parameters import check_number


class SwissRoll(NamedTuple):
    points: Floats  # (n, 3)
    unrolled: Floats  # (n, 2): the length along the spiral, and the height
    piece: Ints  # 0 for the inner piece and 1 for the outer


def broken_swiss_roll(
    n_samples: int = 5000, *, noise: float = 0.05, random_state: Any = 0
) -> SwissRoll:
    """A sheet 30 high, rolled along the spiral r = t for t from 1.5 pi to 4.5 pi.

    The middle fifth of t is missing. `noise` is the deviation of Gaussian noise on each coordinate.
    """
    check_number("n_samples", n_samples, 1, whole=True)
    check_number("noise", noise, 0)
    rng = seeded_generator(random_state)
    piece = np.arange(n_samples) % 2
    t = np.pi * (1.5 + 3 * (0.4 * rng.random(n_samples) + 0.6 * piece))
    height = 30 * rng.random(n_samples)
    points = np.column_stack([t * np.cos(t), height, t * np.sin(t)])
    root = np.sqrt(1 + t * t)
    length = (t * root + np.log(t + root)) / 2
    return SwissRoll(
        points + noise * rng.standard_normal(points.shape), np.column_stack([length, height]), piece
    )
