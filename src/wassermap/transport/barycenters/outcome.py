"""What both kinds of barycentre share: the weights of their inputs, and the result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.display import summary
from wassermap.transport.arguments import Shape
from wassermap.transport.dispatch import report_unconverged
from wassermap.transport.problem.marginals import in_item, shares_of


@dataclass(frozen=True, eq=False)
class Barycenter:
    """A barycentre, or a batch of them, with how its solve went.

    Attributes
    ----------
    barycenter : the histogram, or the points.
    converged : whether the solver finished. It can be False only under a `max_iter`.
    error : for histograms, the L1 gap between it and what the plans deliver, over the mass. For a
        cloud, how far one more step would move its points, over their spread.
    n_iter : passes over the kernels, linear programmes, or steps of the cloud.
    """

    barycenter: Any
    converged: Any
    error: Any
    n_iter: Any

    def __repr__(self) -> str:
        return summary(self)


def input_weights(weights: Any, count: int, of_what: str) -> Floats:
    """Of sum one, in their batch's shape."""
    shares, _, batch, _ = shares_of(weights, "weights", count, of_what)
    return shares.reshape(*batch, count)


def gathered(items: list[Barycenter], batch: Shape, budget: int, tol: float) -> Barycenter:
    """The batch's result, after reporting an item that did not finish."""
    for t, item in enumerate(items):
        if not item.converged:
            state = f"{in_item(batch, t)} with an error of {item.error:.2g}"
            report_unconverged(
                budget, tol, state, "Raise tol, or give max_iter to take it as it is."
            )
            break
    fields = (np.array([getattr(own, name) for own in items]) for name in vars(items[0]))
    return Barycenter(*(own.reshape(batch + own.shape[1:])[()] for own in fields))
