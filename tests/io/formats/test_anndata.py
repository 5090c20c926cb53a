"""AnnData files and objects, on simulated counts."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import wassermap as wm
from wassermap.io.formats import h5ad

anndata = pytest.importorskip("anndata")


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    kind = np.arange(60) % 3
    counts = rng.poisson(6 * rng.random((3, 80))[kind] ** 4).astype(np.float32)
    obs = pd.DataFrame(
        {"kind": pd.Categorical.from_codes(kind, ["B", "NA", "T"]), "depth": counts.sum(axis=1)},
        index=[f"{row:03d}" for row in range(60)],
    )
    genes = pd.DataFrame(index=[*(f"G{k}" for k in range(78)), "MT-1", "MT-2"])
    return anndata.AnnData(counts, obs, genes, layers={"doubled": 2 * counts})


@pytest.fixture
def read(cells, tmp_path):
    def read(**options):
        cells.write_h5ad(tmp_path / "cells.h5ad")
        return wm.read_samples(tmp_path / "cells.h5ad", **options)

    return read


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_x_gives_the_features_and_obs_the_metadata(cells, read, form):
    counts, cells.X = cells.X, form(cells.X)
    samples = read(label="kind")
    np.testing.assert_array_equal(samples.values, counts)
    assert (samples.ids[7], samples.features[-1]) == ("007", "MT-2")
    assert samples.classes[:3].tolist() == ["B", "NA", "T"]
    assert list(samples.map_table(np.zeros((60, 1)))) == ["id", "kind", "depth", "map_1"]


def test_principal_components_come_first_and_any_matrix_can_be_chosen(cells, read):
    cells.obsm["X_pca"] = cells.X[:, :5] + 1
    cells.obsm["scores"] = pd.DataFrame({"a": 1.0, "b": range(60)}, index=cells.obs_names)
    np.testing.assert_array_equal(read().values, cells.obsm["X_pca"])
    np.testing.assert_array_equal(read(array="X").values, cells.X)
    np.testing.assert_array_equal(read(array="doubled").values, 2 * cells.X)
    np.testing.assert_array_equal(read(drop="MT-*").values, cells.X[:, :78])
    assert read(array="scores").features == ("a", "b")
    assert read(features="G2,G1").features == ("G1", "G2")
    with pytest.raises(wm.InputError, match="Did you mean 'X_pca'"):
        read(array="Xpca")


def test_dropping_a_column_of_obs_leaves_the_features_alone(cells, read):
    cells.obsm["X_pca"] = cells.X[:, :5] + 1
    cells.obs.index.name = "barcode"
    samples = read(drop="kind,barcode")
    np.testing.assert_array_equal(samples.values, cells.obsm["X_pca"])
    assert (list(samples.meta), samples.ids[7]) == (["depth"], "8")


def test_a_large_sparse_matrix_stays_sparse(cells, read, monkeypatch):
    dense = read(standardize=True).values
    monkeypatch.setattr(h5ad, "_MOST_DENSIFIED", 100)
    cells.X = sparse.csc_matrix(cells.X)
    samples = read(standardize=True)
    assert sparse.issparse(samples.values)
    scaled = samples.dense_values()
    np.testing.assert_allclose(scaled - scaled.mean(axis=0), dense, atol=1e-4)
    cells.X[5, cells.X[5].nonzero()[1][0]] = np.nan
    with pytest.raises(wm.InputError, match=r"row 6 \(sample '005'\)"):
        read()


def test_a_damaged_file_is_named(read, tmp_path):
    path = tmp_path / read().source
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(wm.InputError, match=r"cells\.h5ad: the file is damaged"):
        wm.read_samples(path)


def test_without_the_extra_the_error_gives_the_command(read, monkeypatch):
    path = read().source
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(wm.MissingExtraError, match=r'pip install "\.\[anndata\]"'):
        wm.read_samples(path)


def test_a_map_is_stored_as_scanpy_stores_its_own(cells, tmp_path):
    cells.obsm["X_pca"] = cells.X[:, :9] + 1
    assert wm.embed_anndata(cells, n_pcs=6) is None
    cells.write_h5ad(tmp_path / "mapped.h5ad")
    saved = anndata.read_h5ad(tmp_path / "mapped.h5ad")
    expected = wm.WtSNE().fit_transform(cells.obsm["X_pca"][:, :6])
    np.testing.assert_array_equal(saved.obsm["X_wtsne"], expected)
    settings = saved.uns["wtsne"]["params"]
    assert (settings["use_rep"], settings["perplexity"]) == ("X_pca", 20)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("backed", [None, "r"])
def test_a_copy_leaves_the_original_alone(cells, tmp_path, backed, form):
    counts, cells.X = cells.X, form(cells.X)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    original = anndata.read_h5ad(tmp_path / "cells.h5ad", backed=backed)
    copy = wm.embed_anndata(original, wm.TSNE(perplexity=5), key_added="mine", copy=True)
    assert (list(original.obsm), list(copy.obsm), list(copy.uns)) == ([], ["mine"], ["mine"])
    np.testing.assert_array_equal(copy.obsm["mine"], wm.TSNE(perplexity=5).fit_transform(counts))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"n_pcs": 5}, "no representation named 'X_pca'"), ({"estimator": "wmap"}, "as WMap")],
)
def test_mistakes_are_named(cells, options, message):
    with pytest.raises(wm.InputError, match=message):
        wm.embed_anndata(cells, **options)
