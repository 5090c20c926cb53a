"""A recipe: preprocessing steps in order, as one transformer."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from wassermap.errors import InputError
from wassermap.spectra.preprocessing.axis_steps import Bands, ConvertAxis, Resample
from wassermap.spectra.preprocessing.step import Step
from wassermap.spectra.preprocessing.value_steps import MSC, SNV, Absorbance, Detrend, SavitzkyGolay
from wassermap.spectra.spectra import Spectra

# Each preset is a set of arguments for Recipe.build.
PRESETS: dict[str, dict] = {
    "default": {"derivative": 1},
    "wtsne-paper": {"bands": ["4140-7500 cm-1"], "derivative": 1},
}
_BAND = re.compile(r"\s*(\d+\.?\d*)\s*(?:-|:|\.\.|to|\u2013)\s*(\d+\.?\d*)\s*([^\d\s.].*)?")


class Recipe(Step):
    """Apply steps in order. Without steps: the Savitzky-Golay (9, 2) first derivative.

    >>> recipe = Recipe([Bands((1100, 2400), unit="nm"), SNV(), SavitzkyGolay(11, 2)])
    >>> processed = recipe.fit_transform(spectra)
    >>> same = Recipe.from_dict(recipe.to_dict())
    """

    def __init__(self, steps: Sequence[Step] | None = None) -> None:
        self.steps = steps

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Recipe:
        """A named recipe. "wtsne-paper" keeps 4140 to 7500 cm-1 and takes the first derivative."""
        if name not in PRESETS:
            raise InputError(f"There is no recipe '{name}'. Use one of: {', '.join(PRESETS)}.")
        return cls.build(**PRESETS[name] | changes)

    @classmethod
    def build(
        cls,
        *,
        bands: Sequence[str] = (),
        absorbance: bool = False,
        to_unit: str | None = None,
        resample: float | None = None,
        snv: bool = False,
        msc: bool = False,
        detrend: int | None = None,
        derivative: int | None = None,
        window: int | None = None,
        order: int | None = None,
    ) -> Recipe:
        """The steps that the command line's options stand for, in the order of these arguments.

        A band is text such as "4140-7500 cm-1". A window or an order alone smooths.
        """
        if snv and msc:
            raise InputError("SNV and MSC correct the same thing. Choose one.")
        filters = (derivative, window, order) != (None, None, None)
        window = 9 if window is None else window
        order = 2 if order is None else order
        steps = [
            _parse_bands(bands) if bands else None,
            Absorbance() if absorbance else None,
            None if to_unit is None else ConvertAxis(to_unit),
            None if resample is None else Resample(resample),
            SNV() if snv else None,
            MSC() if msc else None,
            None if detrend is None else Detrend(detrend),
            SavitzkyGolay(window, order, derivative=derivative or 0) if filters else None,
        ]
        return cls([step for step in steps if step is not None])

    def describe(self) -> str:
        return ", then ".join(step.describe() for step in self._steps()) or "no preprocessing"

    def _steps(self) -> Sequence[Step]:
        return [SavitzkyGolay()] if self.steps is None else self.steps

    def _fit(self, spectra: Spectra) -> Spectra:
        self.quantity_ = spectra.quantity
        self.steps_ = [clone(step) for step in self._steps()]
        for step in self.steps_:
            spectra = step.fit_transform(spectra)
        self.output_axis_ = spectra.axis
        self.output_unit_ = spectra.unit
        return spectra

    def _output_axis(self) -> np.ndarray:
        return self.output_axis_

    def _aligned(self, spectra: Spectra) -> Spectra:
        """The steps bring the axis into line; a band needs only its own part of it."""
        converts = any(isinstance(step, Absorbance) for step in self.steps_)
        if converts or len({spectra.quantity, self.quantity_} - {None}) < 2:
            return spectra
        raise InputError(
            f"The recipe was fitted to {self.quantity_}, but these spectra are {spectra.quantity}. "
            "Convert them, or add an Absorbance step."
        )

    def _apply(self, spectra: Spectra) -> Spectra:
        for step in self.steps_:
            spectra = step.transform(spectra)
        return spectra.at(self.output_axis_, self.output_unit_)


def _parse_bands(texts: Sequence[str]) -> Bands:
    limits = []
    units = set()
    for text in [texts] if isinstance(texts, str) else texts:
        if not (match := _BAND.fullmatch(text)):
            raise InputError(f"'{text}' is not a band. Write it like 1100-2400 or 4140-7500cm-1.")
        limits.append((float(match[1]), float(match[2])))
        units.add(match[3])
    if len(units) > 1:
        raise InputError("Give all bands in the same unit.")
    return Bands(limits, unit=units.pop())
