"""Principal axes: of rows, and of points that are known only by their distances."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import eigsh

from wassermap.arrays import Floats, Ints

_RESOLVED = 1e-9  # of the greatest variance


def principal_axes(
    rows: Any, count: int, *, power_steps: int = 0, seed: int = 0
) -> tuple[Floats, Floats]:
    """The deviations of centred rows along their first principal axes, and those axes as rows.

    Axes that hold only rounding are left out. With `power_steps`, all `count` are approximated
    instead, which is faster for many axes and also takes sparse rows.
    """
    if power_steps:
        from sklearn.utils.extmath import randomized_svd

        _, singular, axes = randomized_svd(rows, count, n_iter=power_steps, random_state=seed)
        return singular / np.sqrt(rows.shape[0]), axes
    is_tall = len(rows) > rows.shape[1]
    count = max(min(count, len(rows) - 1, rows.shape[1]), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        products = rows.T @ rows if is_tall else rows @ rows.T
    if 1e-200 < products.trace() < 1e200:
        squares, vectors = _leading(products, count)
        if squares[-1] > _RESOLVED * squares[0]:
            axes = vectors.T if is_tall else (vectors / np.sqrt(squares)).T @ rows
            return np.sqrt(squares / len(rows)), with_fixed_signs(axes)
    # Products have half the digits of this far slower way.
    _, singular, axes = np.linalg.svd(np.linalg.qr(rows, "r") if is_tall else rows, False)
    real = np.flatnonzero(singular[:count] > 1e-12 * singular[0])
    return singular[real] / np.sqrt(len(rows)), with_fixed_signs(axes[real])


def _leading(symmetric: Floats, count: int) -> tuple[Floats, Floats]:
    """The greatest eigenvalues, in descending order, and their vectors as columns."""
    if len(symmetric) > 40 * count + 100:
        start = np.random.default_rng(0).standard_normal(len(symmetric))
        values, vectors = eigsh(symmetric, count, which="LA", v0=start, tol=1e-12)
    else:
        values, vectors = np.linalg.eigh(symmetric)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def with_fixed_signs(axes: Floats) -> Floats:
    """Each row with its largest entry positive."""
    if not axes.size:
        return axes
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def classical_scaling(squared: Floats, weights: Floats | Ints, dims: int) -> Floats:
    """Coordinates on the weighted principal axes; zero on axes that the distances lack."""
    shares = weights / weights.sum()
    squared = (squared + squared.T) / 2
    means = squared @ shares
    roots = np.sqrt(shares)[:, None]
    inner = (means + means[:, None] - means @ shares - squared) / 2
    values, vectors = np.linalg.eigh(roots * inner * roots.T)
    axes = (vectors / roots * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :dims]
    return np.pad(axes, ((0, 0), (0, dims - axes.shape[1])))


def landmark_scaling(squared: Floats, dims: int) -> Floats:
    """The matrix that places a point by its squared distances to landmarks, up to an offset.

    `squared` holds those among the landmarks, whose classical scaling gives the axes.
    """
    landmarks = classical_scaling(squared, np.ones(len(squared)), dims)
    variances = np.square(landmarks).sum(axis=0)
    real = variances > 1e-6 * variances[0]
    return landmarks[:, real] / (-2 * variances[real])
