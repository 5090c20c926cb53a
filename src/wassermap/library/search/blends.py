"""The mixture of a few lots that comes nearest to a target."""

from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np

MOST_PARTS = 3
CANDIDATES = 30
_LEAST_SHARE = 0.05  # less is not worth weighing out
_GAIN = 0.95  # a further lot must cut the distance by a twentieth


@cache
def _sets(n: int, size: int) -> np.ndarray:
    return np.array(list(combinations(range(n), size)))


def best_blend(
    offsets: np.ndarray, most: int, is_allowed: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `offsets`, each a lot minus the target, and their shares, the largest first.

    Every set of up to `most` rows is tried. For a set with Gram matrix G, the shares w of sum 1
    that minimise w G w are s G^-1 1, where s = 1 / (1 G^-1 1) is that minimum.
    `is_allowed(sets, shares)` may veto them.
    """
    gram = offsets @ offsets.T
    gram += np.eye(len(gram)) * (1e-10 * gram.max() or 1)  # for lots that lie on one line
    least = np.inf
    rows = np.empty(0, int)
    shares = np.empty(0)
    for size in range(1, min(most, len(gram)) + 1):
        sets = _sets(len(gram), size)
        grams = gram[sets[:, :, None], sets[:, None, :]]
        weights = np.linalg.solve(grams, np.ones((len(sets), size, 1)))[..., 0]
        squared = 1 / (weights @ np.ones(size))
        weights *= squared[:, None]
        squared[(weights < _LEAST_SHARE).any(axis=1) | ~is_allowed(sets, weights)] = np.inf
        if squared[best := squared.argmin()] < _GAIN**2 * least:
            least = squared[best]
            rows = sets[best]
            shares = weights[best]
    order = np.argsort(-shares)
    return rows[order], shares[order]
