"""Even and uneven axes, gaps, and interpolation that never extrapolates."""

from itertools import pairwise

import numpy as np

from wassermap.errors import InputError

MAX_POINTS = 2_000_000
MAX_VALUES = 1_000_000_000
VALUES_IN_CACHE = 2**16


def same_axis(first: np.ndarray, second: np.ndarray) -> bool:
    """Equal but for the digits that a text export drops."""
    if first.shape != second.shape:
        return False
    return bool(np.abs(first - second).max() <= _tolerance(first))


def _tolerance(axis: np.ndarray) -> float:
    return 0.01 * float(np.median(np.diff(axis))) if len(axis) > 1 else 0.0


def _last_digit(points: np.ndarray) -> float:
    """The size of the last decimal place that the points use."""
    places = (10.0**-n for n in range(7) if np.abs(points - points.round(n)).max() < 1e-9)
    return next(places, 0.0)


def is_even(axis: np.ndarray) -> bool:
    """Whether the axis is evenly spaced, up to the rounding of its headings."""
    even, step = np.linspace(axis[0], axis[-1], len(axis), retstep=True)
    rounding = max(_last_digit(axis[:20]), _last_digit(axis[-20:]))
    return bool(np.abs(axis - even).max() <= max(0.01 * step, min(rounding, 0.5 * step)))


def segments(axis: np.ndarray) -> list[slice]:
    """The stretches between gaps, such as those that cutting out a water band leaves."""
    if not len(steps := np.diff(axis)):
        return [slice(0, 1)]
    padded = np.concatenate([[0], steps, [0]])
    is_gap = (steps > 8 * np.median(steps)) & (steps > 4 * np.maximum(padded[:-2], padded[2:]))
    return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(is_gap) + 1), len(axis)])]


def covered(axis: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Which points lie inside a measured stretch of the axis."""
    tolerance = _tolerance(axis)
    inside = np.zeros(len(points), bool)
    for part in segments(axis):
        inside |= (points >= axis[part][0] - tolerance) & (points <= axis[part][-1] + tolerance)
    return inside


def check_size(n_spectra: float, n_points: float, subject: str) -> None:
    if not n_points <= MAX_POINTS or n_spectra * n_points > MAX_VALUES:
        raise InputError(
            f"{subject}: {n_spectra:,.0f} x {n_points:,.0f} values are above the limit of "
            f"{MAX_POINTS:,} in a row and {MAX_VALUES:,} in all. Use fewer samples or features."
        )


def interpolate(values: np.ndarray, axis: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The spectra at ascending `points`, all of which the axis must cover."""
    tolerance = _tolerance(axis)
    nearest = np.searchsorted(axis, points - tolerance).clip(max=len(axis) - 1)
    if np.abs(points - axis[nearest]).max() <= tolerance:
        return values.take(nearest, axis=1)
    from scipy.interpolate import make_interp_spline

    check_size(len(values), len(points), "Resampling")
    result = np.empty((len(values), len(points)))
    rows = max(16, VALUES_IN_CACHE // len(axis))
    for part in segments(axis):
        known = axis[part]
        if len(known) == 1:
            result[:, np.abs(points - known[0]) <= tolerance] = values[:, part]
            continue
        own_tolerance = _tolerance(known)
        first = np.searchsorted(points, known[0] - own_tolerance)
        wanted = slice(first, np.searchsorted(points, known[-1] + own_tolerance, "right"))
        inside = points[wanted].clip(known[0], known[-1])
        degree = min(3, len(known) - 1)  # straight lines would put steps into a derivative
        for start in range(0, len(values), rows):
            block = values[start : start + rows, part].T
            spline = make_interp_spline(known, block, degree, check_finite=False)
            result[start : start + rows, wanted] = spline(inside).T
    return result
