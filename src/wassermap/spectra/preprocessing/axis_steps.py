"""Steps that change the axis: bands, resampling and units."""

from typing import Any

import numpy as np

from wassermap.errors import InputError
from wassermap.spectra.axis import check_size, covered, is_even, segments
from wassermap.spectra.headings import MIN_POINTS
from wassermap.spectra.preprocessing.step import Step
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.units import convert_axis, span, stated_unit


class Bands(Step):
    """Keep the points inside one or more bands.

    Parameters
    ----------
    limits : (low, high), or a list of such pairs. Both ends are included.
    unit : the unit of the limits, if it may differ from that of the axis.
    """

    def __init__(self, limits: Any, *, unit: str | None = None) -> None:
        self.limits = limits
        self.unit = unit

    def describe(self) -> str:
        return " and ".join(span(band, self.unit) for band in self._bands())

    def _bands(self) -> np.ndarray:
        try:
            return np.sort(np.array(self.limits, dtype=float).reshape(-1, 2))
        except TypeError, ValueError:
            raise InputError(f"A band is a pair (low, high), not {self.limits!r}.") from None

    def _fit(self, spectra: Spectra) -> None:
        axis = spectra.axis
        unit = stated_unit(self.unit)
        kept = np.zeros(len(axis), bool)
        for band in self._bands():
            converts = unit and spectra.unit
            low, high = np.sort(convert_axis(band, unit, spectra.unit)) if converts else band
            inside = (axis >= low - 1e-9 * abs(low)) & (axis <= high + 1e-9 * abs(high))
            overlap = min(high, axis[-1]) - max(low, axis[0])
            if inside.sum() < min(MIN_POINTS, len(axis)) or overlap < (high - low) / 2:
                raise _misplaced(band, unit, spectra, is_narrow=overlap >= (high - low) / 2)
            kept |= inside
        self.axis_ = axis[kept]


def _misplaced(band: np.ndarray, unit: str | None, spectra: Spectra, is_narrow: bool) -> InputError:
    problem = f"holds fewer than {MIN_POINTS} points of" if is_narrow else "lies mostly outside"
    axis = span(spectra.axis, spectra.unit)
    fix = "Choose a band inside it"
    if unit and spectra.unit is None:
        fix += ", or state its unit with --unit so that the band can be converted"
    return InputError(f"The band {span(band, unit)} {problem} the axis, {axis}. {fix}.")


def even_axis(axis: np.ndarray, step: float | None = None) -> np.ndarray:
    """Evenly spaced points on each measured stretch of the axis."""
    if step is not None:
        check_size(1, (axis[-1] - axis[0]) / step, f"A step of {step:g}")
        points = step * np.arange(np.floor(axis[0] / step), np.ceil(axis[-1] / step) + 1)
        return points[covered(axis, points)]
    parts = [axis[part] for part in segments(axis)]
    return np.concatenate(
        [p if len(p) < 3 or is_even(p) else np.linspace(p[0], p[-1], len(p)) for p in parts]
    )


class Resample(Step):
    """Interpolate onto the multiples of `step`, or onto as many even points as there were."""

    def __init__(self, step: float | None = None) -> None:
        self.step = step

    def describe(self) -> str:
        return "even spacing" if self.step is None else f"a point every {self.step:g}"

    def _fit(self, spectra: Spectra) -> None:
        if self.step is not None and not self.step > 0:
            raise InputError(f"The step of resampling must be above 0, not {self.step}.")
        self.axis_ = even_axis(spectra.axis, self.step)
        if len(self.axis_) < min(MIN_POINTS, len(spectra.axis)):
            raise InputError(
                f"A step of {self.step} is too wide for {span(spectra.axis, spectra.unit)}."
            )


class ConvertAxis(Step):
    """Give the axis in "nm", "um" or "cm-1". The values stay as they are."""

    def __init__(self, unit: str) -> None:
        self.unit = unit

    def describe(self) -> str:
        return f"axis in {self.unit}"

    def _output_axis(self) -> np.ndarray:
        return np.sort(convert_axis(self.axis_, self.unit_, stated_unit(self.unit)))

    def _aligned(self, spectra: Spectra) -> Spectra:
        return spectra if spectra.unit else spectra.replace(unit=self.unit_)

    def _apply(self, spectra: Spectra) -> Spectra:
        return spectra.in_unit(stated_unit(self.unit))
