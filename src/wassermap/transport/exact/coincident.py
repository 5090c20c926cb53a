"""Points in one place, such as the pixels of one colour, as one point of their total weight."""

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.runtime.compiler import kernel


class Places:
    """Those that hold mass."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        filled = np.flatnonzero(weights)
        # Equal points have equal keys. Others seldom do, and at worst keep equal ones apart.
        keys = sum(points[filled, axis] * np.e ** (axis / 3) for axis in range(points.shape[1]))
        self._members = filled[np.argsort(keys)]
        ordered = points[self._members]
        is_new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
        self._starts = np.append(np.flatnonzero(is_new), len(filled))
        self._shares = weights[self._members]
        self._size = len(points)
        self.first = self._members[is_new]
        self.points = ordered[is_new]
        self.weights = np.add.reduceat(self._shares, self._starts[:-1])

    def spread(self, values: Floats) -> Floats:
        """To the points, with NaN for those without mass."""
        of_points = np.full(self._size, np.nan)
        of_points[self._members] = values.repeat(np.diff(self._starts))
        return of_points

    def numbers(self, order: Ints) -> Ints:
        """Where each point's place stands in this order; -1 for a point without mass."""
        return np.nan_to_num(self.spread(np.argsort(order).astype(float)), nan=-1).astype(np.int64)

    def share_out(self, places: Ints, amounts: Floats) -> tuple[Ints, Ints, Floats]:
        """Split arcs among their places' points. Returns each piece's point, arc and amount."""
        most = len(places) + len(self._members) - len(self.first)
        members, arcs = np.empty((2, most), np.int64)
        pieces = np.empty(most)
        used = np.bincount(places, amounts, len(self.weights)) / self.weights
        used[np.abs(used - 1) < 1e-12] = 1  # rounding would only make slivers
        left = self._shares * used.repeat(np.diff(self._starts))
        count = _share_out(places, amounts, self._starts, left, members, arcs, pieces)
        return self._members[members[:count]], arcs[:count], pieces[:count]


@kernel
def _share_out(
    places: Ints, amounts: Floats, starts: Ints, left: Floats, members: Ints, arcs: Ints,
    pieces: Floats,
) -> int:  # fmt: skip
    """Each place fills its points in turn, and the last takes whatever rounding leaves."""
    turn = starts[:-1].copy()
    count = 0
    for arc, place in enumerate(places):
        amount = amounts[arc]
        while True:
            member = turn[place]
            fits = amount <= left[member] or member == starts[place + 1] - 1
            members[count], arcs[count] = member, arc
            pieces[count] = amount if fits else left[member]
            amount -= pieces[count]
            left[member] -= pieces[count]
            count += 1
            if fits:
                break
            turn[place] += 1
    return count
