"""What every preprocessing step shares: its inputs, its axis and its stored form."""

from functools import lru_cache, wraps
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from wassermap.errors import InputError
from wassermap.spectra.headings import find_axis, float_or_nan, names_axis
from wassermap.spectra.spectra import Spectra

_SHORT = 10


class ShortRows(Spectra):
    """A plain array of a few columns. It holds no scans, so no row is refused as a failed one."""

    _fewest_points = 1


class Step(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer of spectra.

    Spectra give Spectra, a DataFrame gives a DataFrame, and an array gives an array. Without
    numeric column names the axis is the fitted one, or at first 0, 1, 2... Spectra on another axis
    are resampled to the fitted one, so that the output always has the same columns.
    """

    kinds: ClassVar[dict[str, type[Step]]] = {}
    axis_: np.ndarray
    unit_: str | None

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        Step.kinds[cls.__name__] = cls

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the axis of X, and whatever else the step needs. `y` is ignored."""
        self._learn(self._given(X, is_first=True))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and then `transform`, without doing any work twice."""
        spectra = self._given(X, is_first=True)
        return self._like(X, self._learn(spectra) or self._apply(self._aligned(spectra)))

    def transform(self, X: Any) -> Any:
        """Process Spectra, a DataFrame or an array, and return the same kind."""
        check_is_fitted(self)
        return self._like(X, self._apply(self._aligned(self._given(X, is_first=False))))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The points of the output's axis as text, or the input's names if it had no axis."""
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        axis = self._output_axis()
        if not np.array_equal(self._input_axis(), np.arange(len(names))) or (axis % 1).any():
            return np.array([np.format_float_positional(x, trim="-") for x in axis], object)
        return names[axis.astype(int)]

    def _given(self, X: Any, *, is_first: bool) -> Spectra:
        points = _points_in(tuple(X.columns) if isinstance(X, pd.DataFrame) else ())
        if is_first:
            self.__dict__.pop("feature_names_in_", None)
            # Spectra ascend. The plain array of the same DataFrame may not.
            self.is_descending_ = len(points) > 0 and bool(points[0] > points[-1])
        if isinstance(X, Spectra):
            return X
        if len(points) or (isinstance(X, pd.DataFrame) and names_axis(str(X.index.name))):
            return Spectra.from_frame(X)
        try:
            values = validate_data(self, X, reset=is_first, dtype=float)
        except ValueError as error:
            raise InputError(f"Give a 2-D array with one spectrum a row. {error}") from None
        axis = np.arange(values.shape[1]) if is_first else self._input_axis()
        if not is_first and getattr(self, "is_descending_", False):
            axis = axis[::-1]
        return (ShortRows if len(axis) <= _SHORT else Spectra)(values, axis)

    def _like(self, X: Any, result: Spectra) -> Any:
        if isinstance(X, Spectra):
            return result
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (
            isinstance(X, pd.DataFrame)
            and (wanted or get_config()["transform_output"]) == "default"
        ):
            has_axis = len(_points_in(tuple(X.columns)))
            columns = result.axis if has_axis else self.get_feature_names_out()
            return pd.DataFrame(result.values, index=X.index, columns=columns, copy=True)
        return result.values.copy()

    def _input_axis(self) -> np.ndarray:
        return getattr(self, "input_axis_", np.arange(self.n_features_in_))

    def _output_axis(self) -> np.ndarray:
        return self.axis_

    def describe(self) -> str:
        """The step in words."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The step and what it has learned, as data that JSON can hold."""
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        parameters = self.get_params(deep=False)
        return {"kind": type(self).__name__, **_plain(parameters), **_plain(fitted)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Any:
        """The step that `to_dict` described."""
        try:
            entries = {name: _restored(value) for name, value in data.items() if name != "kind"}
            fitted = {name: entries.pop(name) for name in list(entries) if name.endswith("_")}
            step = cls.kinds[data["kind"]](**entries)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"This is not a recipe that this version knows: {error}.") from None
        for name, value in fitted.items():
            is_array = isinstance(value, list) and name != "steps_"
            kind = object if name == "feature_names_in_" else float
            setattr(step, name, np.array(value, kind) if is_array else value)
        return step

    def _learn(self, spectra: Spectra) -> Spectra | None:
        self.n_features_in_ = len(spectra.axis)
        self.axis_ = self.input_axis_ = spectra.axis
        self.unit_ = spectra.unit
        return self._fit(spectra)

    def _fit(self, spectra: Spectra) -> Spectra | None:
        """Check the parameters against the spectra, and learn what `_apply` needs.

        A step that has to process the spectra on the way returns the result.
        """
        return None

    def _aligned(self, spectra: Spectra) -> Spectra:
        return spectra.at(self.axis_, self.unit_)

    def _apply(self, spectra: Spectra) -> Spectra:
        return spectra  # on the fitted axis, they are cut or resampled already


def _sparing_spectra(wrapped: Any) -> Any:
    """scikit-learn's `set_config` would make a DataFrame of Spectra, inside a library too."""

    @wraps(wrapped)
    def method(step: Step, X: Any, *others: Any, **named: Any) -> Any:
        own = wrapped.__wrapped__ if isinstance(X, Spectra) else wrapped
        return own(step, X, *others, **named)

    return method


for _name in "transform", "fit_transform":
    setattr(Step, _name, _sparing_spectra(getattr(Step, _name)))


@lru_cache(maxsize=4)
def _points_in(names: tuple[Any, ...]) -> np.ndarray:
    """The axis in a DataFrame's column names, if it has one."""
    run = find_axis(list(map(str, names)), float_or_nan, "The DataFrame") if names else None
    return run.points if run else np.empty(0)


def _plain(value: Any) -> Any:
    if isinstance(value, Step):
        return value.to_dict()
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _restored(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [Step.from_dict(inner) for inner in value]
    return value
