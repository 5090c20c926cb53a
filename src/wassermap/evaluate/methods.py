"""The methods that can be named, on the command line and in a comparison."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from wassermap.errors import InputError


class Method(NamedTuple):
    title: str
    estimator: str  # its module and class, imported when it is used
    options: Mapping[str, Any] = {}

    def make(self, general: Mapping[str, Any], **chosen: Any) -> Any:
        """The estimator, with those `general` settings that it has. It must have the `chosen`."""
        module, _, name = self.estimator.rpartition(".")
        estimator = getattr(import_module(module), name)(**self.options)
        known = estimator.get_params()
        chosen = {key: value for key, value in chosen.items() if value is not None}
        for key in chosen.keys() - known.keys():
            raise InputError(f"{self.title} has no option --{key.replace('_', '-')}.")
        shared = {key: general[key] for key in general.keys() & known}
        return estimator.set_params(**shared, **chosen)


_AS_IN_THE_PAPER = {
    "ground": "euclidean",
    "transport_weight": 0,
    "balance_map": True,
    "ties": False,
}
METHODS = {
    "pca": Method("PCA", "sklearn.decomposition.PCA"),
    "ppca": Method("Probabilistic PCA", "wassermap.maps.baselines.ppca.ProbabilisticPCA"),
    "lpp": Method("LPP", "wassermap.maps.baselines.lpp.LPP"),
    "charting": Method("Charting", "wassermap.maps.baselines.charting.Charting"),
    "sne": Method("SNE", "wassermap.maps.baselines.sne.SNE"),
    "tsne": Method("t-SNE", "wassermap.maps.tsne.TSNE"),
    "wtsne": Method("Wt-SNE", "wassermap.maps.wtsne.WtSNE"),
    "wtsne-pure": Method("Wt-SNE, pure", "wassermap.maps.wtsne.WtSNE", {"kl_weight": 0}),
    "wmap": Method("W-map", "wassermap.maps.wmap.WMap"),
    "wmap-paper": Method("W-map, as in the paper", "wassermap.maps.wmap.WMap", _AS_IN_THE_PAPER),
}
DEFAULT_METHODS = ("pca", "lpp", "tsne", "wtsne", "wmap")


def find_method(name: str) -> Method:
    if (method := METHODS.get(name.strip().lower())) is None:
        raise InputError(f"There is no method '{name}'. Use one of: {', '.join(METHODS)}.")
    return method


def named_methods(
    methods: Sequence[Any] | Mapping[str, Any], general: Mapping[str, Any]
) -> dict[str, Any]:
    """Estimators by title, from transformers, and from names with the `general` settings."""
    methods = methods.split(",") if isinstance(methods, str) else methods
    titled = methods.items() if isinstance(methods, Mapping) else ((None, m) for m in methods)
    named = {}
    for title, method in titled:
        if isinstance(method, str):
            title = title or find_method(method).title
            method = find_method(method).make(general)
        elif isinstance(method, type) or not hasattr(method, "fit_transform"):
            raise InputError(
                f"{method!r} is neither a method's name nor a transformer, as PCA() is."
            )
        named[str(title or " ".join(repr(method).split()))] = method
    if not named:
        raise InputError("Name at least one method.")
    return named


def with_dimensions(estimator: Any, dims: int) -> Any:
    """A copy that maps to `dims` dimensions, or None if it has no `n_components` to set."""
    from sklearn.base import clone

    keys = [key for key in estimator.get_params() if key.rpartition("__")[2] == "n_components"]
    return clone(estimator).set_params(**{keys[-1]: dims}) if keys else None
