"""Opening a saved map, and placing a file's samples in it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.io.options import StrPath
from wassermap.io.samples import Samples
from wassermap.maps import wmm_file
from wassermap.maps.baselines.sne import SNE
from wassermap.maps.estimator import NeighbourMap
from wassermap.maps.fitted import Given
from wassermap.maps.tsne import TSNE
from wassermap.maps.wmap import WMap
from wassermap.maps.wtsne import WtSNE
from wassermap.runtime.process import unnamed_columns
from wassermap.spectra.metadata import numbered, unused_name

UNLIKE_FROM = 0.99  # novelty
FITTED, NEW, UNLIKE = "fitted", "new", "new, unlike the fitted"
_METHODS = {kind.__name__: kind for kind in (WtSNE, WMap, TSNE, SNE)}


def load_map(path: StrPath, *, metric: Any = None) -> Any:
    """The fitted model that `save` or `wassermap embed --save` wrote.

    Its `samples_` are those that were saved with it, or None. A file holds no code, so a map whose
    metric was a function needs that function again, as `metric`.
    """
    path = Path(path).expanduser()
    saved = wmm_file.read(path)
    fitted, samples = saved.fitted, saved.samples
    if fitted.metric.startswith(wmm_file.FUNCTION) != callable(metric) or isinstance(metric, str):
        fix = "Give it again as the metric" if metric is None else "Leave out the metric"
        raise InputError(f"{path} was made with the metric {fitted.metric}. {fix}.")
    fitted.metric = metric or fitted.metric
    model = _METHODS[saved.method](**saved.parameters | fitted.settings)
    model._adopt(fitted, saved.history)
    if saved.columns is not None:
        model.feature_names_in_ = saved.columns
    if samples is not None:
        meta = samples.meta.reindex(range(len(samples.ids)))
        features = tuple(samples.features)
        model.samples_ = replace(samples, values=_rows(model), features=features, meta=meta)
    return model


def _rows(model: NeighbourMap) -> Any:
    source = model._fitted.source
    return np.empty((len(model.embedding_), 0)) if isinstance(source, Given) else source


def samples_of(model: NeighbourMap, source: str) -> Samples:
    """Those that were saved with the model, or else its rows, numbered."""
    n = len(model.embedding_)
    return model.samples_ or Samples(
        source=source,
        values=_rows(model),
        features=tuple(getattr(model, "feature_names_in_", ())),
        ids=numbered(n),
        has_ids=False,
        meta=pd.DataFrame(index=range(n)),
    )


class Placed(NamedTuple):
    """Fitted and new samples together. Their column `kind` says which are which."""

    model: NeighbourMap
    samples: Samples
    embedding: Floats
    kind: str

    def rows(self, kind: str) -> np.ndarray:
        return (self.samples.meta[self.kind] == kind).to_numpy()


def place_samples(model: NeighbourMap, old: Samples, new: Samples, *, extend: bool) -> Placed:
    """The new samples in the map as it is, or with `extend` in a model of both."""
    if extend and model.metric == "precomputed":
        raise InputError(
            "A map of given distances cannot be extended from a file, which lacks the distances "
            "among its new samples. Map the table of all samples with wassermap embed."
        )
    with unnamed_columns():
        novelty = model.novelty(new.values)  # which checks the columns
        both = old.followed_by(new)
        if extend:
            model = model.extend(new.values)
            model.samples_ = both
            embedding = model.embedding_
        else:
            embedding = np.vstack([model.embedding_, model.transform(new.values)])
    kind, score = (unused_name(name, both.meta.columns) for name in ("sample", "novelty"))
    n_old = len(old.ids)
    added = {
        kind: [FITTED] * n_old + [UNLIKE if share > UNLIKE_FROM else NEW for share in novelty],
        score: np.append(np.full(n_old, np.nan), novelty.round(4)),
    }
    return Placed(model, replace(both, meta=both.meta.assign(**added)), embedding, kind)
