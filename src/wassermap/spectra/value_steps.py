"""Steps that change the values: absorbance, derivatives and scatter corrections."""

from numbers import Integral

import numpy as np

from wassermap.errors import InputError
from wassermap.spectra.axis import segments
from wassermap.spectra.axis_steps import even_axis
from wassermap.spectra.combine import to_absorbance
from wassermap.spectra.spectra import Spectra
from wassermap.spectra.step import Step
from wassermap.spectra.units import span, stated_quantity, with_scale


def _processed(spectra: Spectra, values: np.ndarray, name: str) -> Spectra:
    """New values, which no later step may take for transmittance or the like."""
    values.flags.writeable = False
    return spectra.replace(values=values, quantity=f"{name} of {spectra.quantity or 'the signal'}")


def _refuse_any(failing: np.ndarray, spectra: Spectra, problem: str) -> None:
    if failing.any():
        raise InputError(
            f"The spectrum '{spectra.ids[failing][0]}' {problem}. Scan it again or leave it out."
        )


class Absorbance(Step):
    """log10(1 / T) or log10(1 / R). `source` states the quantity if the spectra do not."""

    def __init__(self, source: str | None = None) -> None:
        self.source = source

    def describe(self) -> str:
        return "absorbance"

    def _fit(self, spectra: Spectra) -> None:
        self.source_ = with_scale(stated_quantity(self.source), spectra.values) or spectra.quantity

    def _aligned(self, spectra: Spectra) -> Spectra:
        return spectra

    def _apply(self, spectra: Spectra) -> Spectra:
        return to_absorbance(spectra.replace(quantity=spectra.quantity or self.source_))


class SavitzkyGolay(Step):
    """Smooth, or take a derivative per unit of the axis, by local polynomials.

    An uneven axis is resampled first. The window never reaches across a gap in the axis.

    Parameters
    ----------
    window : the odd number of points in each fit
    order : the degree of the polynomial
    derivative : 0 to smooth, 1 or 2 for a derivative
    """

    def __init__(self, window: int = 9, order: int = 2, *, derivative: int = 1) -> None:
        self.window = window
        self.order = order
        self.derivative = derivative

    def describe(self) -> str:
        return f"Savitzky-Golay ({self.window}, {self.order}) {self._result_name()}"

    def _result_name(self) -> str:
        names = {0: "smoothing", 1: "first derivative", 2: "second derivative"}
        return names.get(self.derivative, f"derivative {self.derivative}")

    def _fit(self, spectra: Spectra) -> None:
        whole = all(isinstance(n, Integral) for n in (self.window, self.order, self.derivative))
        if not (whole and self.window % 2 and self.window > self.order >= self.derivative >= 0):
            raise InputError(
                "Savitzky-Golay needs whole numbers with an odd window > order >= derivative, not "
                f"window {self.window}, order {self.order} and derivative {self.derivative}."
            )
        self.axis_ = even_axis(spectra.axis)
        for part in segments(self.axis_):
            if len(points := self.axis_[part]) < self.window:
                raise InputError(
                    f"The window of {self.window} points is longer than the {len(points)} points "
                    f"of {span(points, spectra.unit)}. Narrow the window or widen the band."
                )

    def _apply(self, spectra: Spectra) -> Spectra:
        from scipy.signal import savgol_filter

        values = np.empty(spectra.shape)
        for part in segments(spectra.axis):
            points = spectra.axis[part]
            spacing = (points[-1] - points[0]) / (len(points) - 1)
            values[:, part] = savgol_filter(
                spectra.values[:, part], self.window, self.order, self.derivative, spacing
            )
        if self.derivative == 0:
            return spectra.replace(values=values)
        return _processed(spectra, values, self._result_name())


class SNV(Step):
    """Standard normal variate: each spectrum to mean 0 and standard deviation 1 (over n - 1)."""

    def describe(self) -> str:
        return "SNV"

    def _apply(self, spectra: Spectra) -> Spectra:
        values = spectra.values - spectra.values.mean(axis=1, keepdims=True)
        values /= _deviations(spectra, "SNV")[:, None]
        return _processed(spectra, values, "SNV")


def _deviations(spectra: Spectra, step: str) -> np.ndarray:
    deviations = spectra.values.std(axis=1, ddof=1)
    # A derivative turns a flat spectrum into rounding noise, which only the others show up.
    floor = 1e-12 * np.abs(spectra.values).max(axis=1) + 1e-10 * np.median(deviations)
    _refuse_any(deviations <= floor, spectra, f"is flat, so {step} cannot scale it")
    return deviations


class MSC(Step):
    """Multiplicative scatter correction: fit x = a + b * reference and return (x - a) / b.

    The reference, `reference_`, is the mean of the spectra given to `fit`.
    """

    def describe(self) -> str:
        return "MSC"

    def _fit(self, spectra: Spectra) -> None:
        _deviations(spectra, "MSC")
        self.reference_ = spectra.values.mean(axis=0)

    def _apply(self, spectra: Spectra) -> Spectra:
        _deviations(spectra, "MSC")
        reference = self.reference_ - self.reference_.mean()
        centred = spectra.values - spectra.values.mean(axis=1, keepdims=True)
        agreement = centred @ reference
        _refuse_any(agreement <= 0, spectra, "does not resemble the mean spectrum, as MSC needs")
        slopes = agreement / (reference @ reference)
        return _processed(spectra, centred / slopes[:, None] + self.reference_.mean(), "MSC")


class Detrend(Step):
    """Subtract each spectrum's least-squares polynomial in the axis."""

    def __init__(self, degree: int = 2) -> None:
        self.degree = degree

    def describe(self) -> str:
        return f"detrending of degree {self.degree}"

    def _fit(self, spectra: Spectra) -> None:
        if not isinstance(self.degree, Integral) or not 0 <= self.degree < len(spectra.axis) - 1:
            raise InputError(
                f"The degree of detrending must be a whole number from 0 to "
                f"{len(spectra.axis) - 2}, not {self.degree}."
            )

    def _apply(self, spectra: Spectra) -> Spectra:
        scaled = np.interp(spectra.axis, spectra.axis[[0, -1]], [-1, 1])
        basis, _ = np.linalg.qr(np.polynomial.legendre.legvander(scaled, self.degree))
        return _processed(spectra, spectra.values - spectra.values @ basis @ basis.T, "detrending")
