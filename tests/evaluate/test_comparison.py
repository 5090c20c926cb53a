import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.manifold import SpectralEmbedding, trustworthiness
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wassermap as wm

RNG = np.random.default_rng(0)


def test_any_transformer_can_be_compared():
    x = RNG.normal(size=(80, 4)) * [5, 4, 1, 0.1]
    methods = {"a": PCA(), "b": make_pipeline(StandardScaler(), PCA()), "c": SpectralEmbedding()}
    result = wm.compare(x, x[:, 0] > 0, methods=methods, dims=[1, 2])
    expected = trustworthiness(x, PCA(2).fit_transform(x), n_neighbors=10)
    assert result.summary["trustworthiness"]["a"] == pytest.approx(expected)
    assert result.summary["accuracy"].isna().to_dict() == {"a": 0, "b": 0, "c": 1, "Raw data": 0}
    assert result.verdict[0].startswith("To look at this data, use a.")


def test_held_out_rows_never_reach_a_fit():
    class Strict(TransformerMixin, BaseEstimator):
        def __init__(self, n_components=2):
            self.n_components = n_components

        def fit_transform(self, x):
            self.seen_ = set(x[:, 0])
            return x[:, : self.n_components]

        def transform(self, x):
            assert not self.seen_ & set(x[:, 0])
            return x[:, : self.n_components]

    x = RNG.normal(size=(40, 3)).repeat(2, axis=0)
    result = wm.compare(x, np.arange(80) // 2 % 2, methods=[Strict()], dims=[1])
    assert len(result.accuracy) == 2 * 4 * 3


def test_sibling_scans_do_not_inflate_the_accuracy():
    lot = np.arange(60).repeat(3)
    x = RNG.normal(size=(60, 10))[lot] + RNG.normal(0, 0.01, (180, 10))
    result = wm.compare(x, RNG.integers(0, 2, 60)[lot], methods=["pca"], groups=lot, dims=[1])
    assert result.summary["accuracy"].max() < 0.7


def test_a_method_past_its_limit_is_skipped_with_the_reason():
    result = wm.compare(RNG.normal(size=(2100, 3)), methods=["pca", "wtsne-pure"])
    assert list(result.maps) == ["PCA"]
    assert "2,000" in result.skipped["Wt-SNE, pure"]
