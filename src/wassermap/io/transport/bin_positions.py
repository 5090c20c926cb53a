"""Samples from a file as histograms: where their bins lie."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wassermap.errors import InputError
from wassermap.io.samples import Samples
from wassermap.io.transport.cost_file import read_costs
from wassermap.transport.pairwise.bins import grid_positions
from wassermap.transport.problem.weights import is_mass, is_weight


class Ground(NamedTuple):
    """The keywords of `pairwise_wasserstein`, and a sentence that says what they mean."""

    keywords: dict[str, Any]
    description: str


def read_ground(samples: Samples, shape: str | None, cost: Path | None, p: float | None) -> Ground:
    """The bins are pixels of `shape`, or as far apart as `cost` says, or else on a line."""
    _check_weights(samples)
    size = len(samples.features)
    p = 1.0 if p is None else p
    if shape is not None and cost is not None:
        raise InputError("Give --shape or --cost, not both.")
    if cost is not None:
        given = {"cost": read_costs(cost, (size, size), (samples.features,) * 2)}
        where = f"as far apart as {cost} says"
    elif shape is not None:
        sides = _sides(shape, size, samples.source)
        given = {"positions": grid_positions(sides)}
        where = f"the pixels of {' x '.join(map(str, sides))} images"
    elif samples.axis is not None:
        given = {"positions": samples.axis}
        where = "the points of the axis"
    else:
        given = {}
        where = "on a line, one apart; for images, give --shape"
    return Ground(given | {"p": p}, f"Wasserstein distance with p = {p:g}. The bins are {where}.")


def _sides(shape: str, size: int, source: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\s*\d{1,9}(\s*[xX,\u00d7]\s*\d{1,9})*\s*", shape):
        raise InputError(
            f"--shape must be the rows and columns of an image, as 28x28, not '{shape}'."
        )
    sides = tuple(map(int, re.findall(r"\d+", shape)))
    if math.prod(sides) != size:
        raise InputError(
            f"--shape {shape} has {math.prod(sides):,} pixels, but {source} has {size:,} features. "
            "Correct it, or leave out the other columns with --drop."
        )
    return sides


def _check_weights(samples: Samples) -> None:
    """The solver checks this too, but knows neither IDs nor the features' names."""
    values = samples.values
    if not is_weight(values.min()):
        row, column = np.unravel_index(np.argmin(is_weight(values)), values.shape)
        raise InputError(
            f"{samples.source}: sample '{samples.ids[row]}' holds {values[row, column]:g} at "
            f"'{samples.features[column]}', but a histogram cannot be negative. Clip or shift the "
            "values, and do without steps that centre them, such as --snv or --derivative."
        )
    if not (has_mass := is_mass(values.sum(axis=1, dtype=float))).all():
        raise InputError(
            f"{samples.source}: sample '{samples.ids[np.argmin(has_mass)]}' is all zero, so it "
            "is no histogram. Leave it out."
        )
