"""The objective of one problem at unit mass, and its gradient in the plan.

With both matrices centred under their weights, and for plans with the right marginals, it is

    constant + <linear, P> - factor / 2 * <A P B^T, P>.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats
from wassermap.runtime.threads import Workers

_SKETCH = 24  # columns
_LEAST_FACTORED = 4 * _SKETCH  # bins
_ROUNDING = 1e-13  # of a matrix's norm
_ROWS_AT_ONCE = 256
_LEAST_SHARED = 2**22  # multiplications: fewer are not worth a thread


def times(left: Floats, right: Floats, workers: Workers) -> Floats:
    """On our threads, in blocks that do not depend on their number."""
    if left.size * right.shape[1] < _LEAST_SHARED:
        return left @ right
    out = np.empty((len(left), right.shape[1]), left.dtype)
    blocks = 2 * -(-len(left) // (2 * _ROWS_AT_ONCE))
    workers.over(
        len(left), -(-len(left) // blocks), lambda i, j: np.matmul(left[i:j], right, out[i:j])
    )
    return out


class Space:
    """One side: its matrix is `centred` plus a term for each row and each column, and the mean."""

    def __init__(self, matrix: Floats, weights: Floats, workers: Workers) -> None:
        self.matrix = matrix
        self.weights = weights
        self.workers = workers
        rows, columns = matrix @ weights, weights @ matrix
        self.mean = float(weights @ rows)
        self.terms = np.column_stack([rows, columns]) - self.mean
        self.centred = matrix - rows[:, None]
        self.centred -= columns - self.mean
        self.squares = np.einsum("ik,ik,k->i", matrix, matrix, weights)  # each row's mean
        probe = np.cos(np.arange(len(matrix)))
        asymmetry = np.abs(matrix @ probe - probe @ matrix).max()
        self.is_symmetric = bool(asymmetry <= _ROUNDING * np.sqrt(len(matrix) * self.squares.max()))

    @cached_property
    def sketch(self) -> tuple[Floats, Floats]:
        """An orthonormal basis of about the leading columns, and the matrix's coordinates in it."""
        size = len(self.centred)
        draws = np.random.default_rng(0).normal(size=(size, min(_SKETCH, size)))
        basis = np.linalg.qr(times(self.centred, draws, self.workers))[0]
        return basis, times(self.centred.T, basis, self.workers)

    @cached_property
    def factors(self) -> tuple[Floats, Floats] | None:
        """U and V of few columns whose U V^T is `centred`, as for squared distances of few axes."""
        if len(self.centred) < _LEAST_FACTORED:
            return None
        basis, coordinates = self.sketch
        right, sizes, turn = np.linalg.svd(coordinates, full_matrices=False)
        rank = max(int(np.count_nonzero(sizes > _ROUNDING * sizes[0])), 1)
        if rank > _SKETCH - 4:
            return None
        return basis @ turn[:rank].T, right[:, :rank] * sizes[:rank]

    @cached_property
    def single(self) -> tuple[Floats, float]:
        """`centred` in float32, and its unit."""
        unit = float(np.sqrt(self.squares.max())) or 1.0
        return np.multiply(self.centred, 1 / unit, dtype=np.float32, casting="same_kind"), unit


class Distortion:
    def __init__(self, first: Space, second: Space, costs: Floats | None, alpha: float) -> None:
        """`costs` already has its factor."""
        self.spaces = first, second
        self.alpha = alpha
        self.costs = costs
        self.factor = 4 * alpha
        self.size = alpha * sum(float(own.weights @ own.squares) for own in self.spaces)
        self.constant = self.size - 2 * alpha * first.mean * second.mean
        self.linear = (-2 * alpha * first.terms) @ second.terms.T
        if costs is not None:
            self.linear += costs

    @property
    def is_factored(self) -> bool:
        return any(own.factors for own in self.spaces)

    def pull(self, plan: Any, is_rough: bool = False) -> Floats:
        """The gradient of the quadratic term. The plan may be sparse."""
        first, second = self.spaces
        if first.is_symmetric and second.is_symmetric:
            return self._product(plan, -self.factor, False, is_rough)
        return np.add(
            *(self._product(plan, -self.factor / 2, turn, is_rough) for turn in (False, True))
        )

    def _product(self, plan: Any, factor: float, is_turned: bool, is_rough: bool) -> Floats:
        """factor * A P B^T, or the same with both matrices transposed."""
        workers = self.spaces[0].workers
        of_a, of_b = (own.factors and own.factors[:: 1 - 2 * is_turned] for own in self.spaces)
        forms = (
            own.single if is_rough and not (of_a or of_b) else (own.centred, 1)
            for own in self.spaces
        )
        (A, unit_a), (B, unit_b) = forms
        A, B = (A.T, B.T) if is_turned else (A, B)
        if of_b:
            inner = factor * (plan @ of_b[1])
            return times(of_a[0] @ (of_a[1].T @ inner) if of_a else A @ inner, of_b[0].T, workers)
        if of_a:
            return times(of_a[0], factor * (B @ (plan.T @ of_a[1])).T, workers)
        plan = plan.astype(A.dtype, copy=False)
        if sparse.issparse(plan):
            inner = plan @ (B if self.spaces[1].is_symmetric else B.T)
        else:
            inner = times(plan, B.T, workers)
        return np.multiply(times(A, inner, workers), factor * unit_a * unit_b, dtype=float)

    def omitted(self, plan: Any) -> list[Floats]:
        """What the whole gradient has beyond `linear` and `pull`, for each row and each column."""
        first, second = self.spaces
        terms = []
        for own, other, moves in (first, second, plan), (second, first, plan.T):
            rows, columns = (moves @ (other.terms + other.mean)).T
            squares = own.squares + np.einsum("ki,ki,k->i", own.matrix, own.matrix, own.weights)
            terms.append(self.alpha * (squares - 2 * (own.matrix @ columns + rows @ own.matrix)))
        twice_counted = first.weights @ terms[0] - 2 * self.alpha * first.weights @ first.squares
        return [terms[0] - twice_counted, terms[1]]
