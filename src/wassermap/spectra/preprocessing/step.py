"""What every preprocessing step shares: its inputs, its axis and its stored form."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from wassermap.errors import InputError
from wassermap.spectra.spectra import Spectra


class Step(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A scikit-learn transformer of spectra.

    Spectra give Spectra. A DataFrame with numeric column names gives a DataFrame, and an array
    gives an array; its axis is 0, 1, 2... Spectra on another axis than the fitted one are
    resampled to it, so that the output always has the same columns.
    """

    kinds: ClassVar[dict[str, type[Step]]] = {}
    axis_: np.ndarray
    unit_: str | None

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **settings)
        Step.kinds[cls.__name__] = cls

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the axis of X, and whatever else the step needs. `y` is ignored."""
        self._learn(_as_spectra(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and then `transform`, without doing any work twice."""
        spectra = _as_spectra(X)
        return _like(X, self._learn(spectra) or self._apply(self._aligned(spectra)))

    def transform(self, X: Any) -> Any:
        """Process Spectra, a DataFrame or an array, and return the same kind."""
        check_is_fitted(self)
        spectra = _as_spectra(X)
        if not isinstance(X, Spectra | pd.DataFrame) and len(spectra.axis) != self.n_features_in_:
            raise InputError(
                f"X has {len(spectra.axis)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return _like(X, self._apply(self._aligned(spectra)))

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
            setattr(step, name, np.array(value, dtype=float) if is_array else value)
        return step

    def _learn(self, spectra: Spectra) -> Spectra | None:
        self.n_features_in_ = len(spectra.axis)
        self.axis_ = spectra.axis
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


def _as_spectra(X: Any) -> Spectra:
    if isinstance(X, Spectra):
        return X
    if isinstance(X, pd.DataFrame):
        return Spectra.from_frame(X)
    if np.ndim(X) != 2:
        raise InputError("Give Spectra, a DataFrame, or a 2-D array with one spectrum a row.")
    return Spectra(X, np.arange(np.shape(X)[1]))


def _like(X: Any, result: Spectra) -> Any:
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame(result.values, index=X.index, columns=result.axis, copy=True)
    return result if isinstance(X, Spectra) else result.values.copy()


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
