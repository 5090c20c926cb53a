"""Steps that change the values: absorbance, derivatives and scatter corrections."""

from numbers import Integral

import numpy as np
from numpy.polynomial import legendre

from wassermap.errors import InputError
from wassermap.spectra.axis import VALUES_IN_CACHE, segments
from wassermap.spectra.combine import to_absorbance
from wassermap.spectra.preprocessing.axis_steps import even_axis
from wassermap.spectra.preprocessing.step import ShortRows, Step
from wassermap.spectra.spectra import Spectra, frozen
from wassermap.spectra.units import span, stated_quantity, with_scale


def _processed(spectra: Spectra, values: np.ndarray, name: str) -> Spectra:
    """New values, which no later step may take for transmittance or the like."""
    quantity = f"{name} of {spectra.quantity or 'the signal'}"
    return spectra.replace(values=frozen(values), quantity=quantity)


def _refuse_any(failing: np.ndarray, spectra: Spectra, problem: str) -> None:
    if failing.any() and not isinstance(spectra, ShortRows):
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
        return to_absorbance(
            spectra if spectra.quantity else spectra.replace(quantity=self.source_)
        )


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
            if len(points := self.axis_[part]) < self.window and not isinstance(spectra, ShortRows):
                raise InputError(
                    f"The window of {self.window} points is longer than the {len(points)} points "
                    f"of {span(points, spectra.unit)}. Narrow the window or widen the band."
                )

    def _apply(self, spectra: Spectra) -> Spectra:
        if (n := len(spectra.axis)) < self.window:  # one polynomial through a whole short row
            weights = (
                self._weights(n)
                / (np.ptp(spectra.axis) / (n - 1) if n > 1 else 1) ** self.derivative
            )
            return spectra.replace(values=spectra.values @ weights.T)
        weights = self._weights(self.window)
        half = self.window // 2
        values = np.empty(spectra.shape)
        step = max(1, VALUES_IN_CACHE // len(spectra.axis))
        for start in range(0, len(values), step):
            # Rows are filtered end to end. Windows that straddle an end are replaced below.
            rows = spectra.values[start : start + step].ravel()
            values[start : start + step].reshape(-1)[:] = np.correlate(rows, weights[half], "same")
        for part in segments(spectra.axis):
            points = spectra.axis[part]
            given = spectra.values[:, part]
            own = values[:, part]
            own[:, :half] = given[:, : self.window] @ weights[:half].T
            own[:, len(points) - half :] = given[:, -self.window :] @ weights[half + 1 :].T
            own /= ((points[-1] - points[0]) / (len(points) - 1)) ** self.derivative
        if self.derivative == 0:
            return spectra.replace(values=frozen(values))
        return _processed(spectra, values, self._result_name())

    def _weights(self, window: int) -> np.ndarray:
        """Row i turns a window's values into the fitted polynomial's derivative at its point i."""
        places = np.linspace(-1, 1, window)
        fit = np.linalg.pinv(legendre.legvander(places, min(self.order, window - 1)))
        derivatives = legendre.legder(fit, self.derivative, scl=2 / max(window - 1, 1))
        return legendre.legvander(places, len(derivatives) - 1) @ derivatives


class SNV(Step):
    """Standard normal variate: each spectrum to mean 0 and standard deviation 1 (over n - 1)."""

    def describe(self) -> str:
        return "SNV"

    def _apply(self, spectra: Spectra) -> Spectra:
        values, deviations = _centred(spectra, "SNV")
        values /= deviations[:, None]
        return _processed(spectra, values, "SNV")


def _centred(spectra: Spectra, step: str) -> tuple[np.ndarray, np.ndarray]:
    """Each spectrum less its mean, and its standard deviation. A flat one is an error."""
    means = spectra.values.mean(axis=1)
    centred = spectra.values - means[:, None]
    deviations = np.sqrt(np.vecdot(centred, centred) / max(len(spectra.axis) - 1, 1))
    # A derivative turns a flat spectrum into rounding noise, which only the others show up.
    floor = 1e-12 * np.abs(means) + 1e-10 * np.median(deviations)
    _refuse_any(deviations <= floor, spectra, f"is flat, so {step} cannot scale it")
    return centred, np.where(deviations > floor, deviations, np.inf)


class MSC(Step):
    """Multiplicative scatter correction: fit x = a + b * reference and return (x - a) / b.

    The reference, `reference_`, is the mean of the spectra given to `fit`.
    """

    def describe(self) -> str:
        return "MSC"

    def _fit(self, spectra: Spectra) -> Spectra:
        self.reference_ = spectra.values.mean(axis=0)
        return self._apply(spectra)  # which refuses spectra that would spoil the reference

    def _apply(self, spectra: Spectra) -> Spectra:
        values, _ = _centred(spectra, "MSC")
        reference = self.reference_ - self.reference_.mean()
        covariances = np.vecdot(values, reference)
        _refuse_any(covariances <= 0, spectra, "does not resemble the mean spectrum, as MSC needs")
        values *= (reference @ reference / np.where(covariances, covariances, np.inf))[:, None]
        values += self.reference_.mean()
        return _processed(spectra, values, "MSC")


class Detrend(Step):
    """Subtract each spectrum's least-squares polynomial in the axis."""

    def __init__(self, degree: int = 2) -> None:
        self.degree = degree

    def describe(self) -> str:
        return f"detrending of degree {self.degree}"

    def _fit(self, spectra: Spectra) -> None:
        limit = np.inf if isinstance(spectra, ShortRows) else len(spectra.axis) - 1
        if not isinstance(self.degree, Integral) or not 0 <= self.degree < limit:
            raise InputError(
                f"The degree of detrending must be a whole number from 0 to "
                f"{len(spectra.axis) - 2}, not {self.degree}."
            )

    def _apply(self, spectra: Spectra) -> Spectra:
        scaled = np.interp(spectra.axis, spectra.axis[[0, -1]], [-1, 1])
        basis, _ = np.linalg.qr(legendre.legvander(scaled, self.degree))
        return _processed(spectra, spectra.values - spectra.values @ basis @ basis.T, "detrending")
