"""Saved maps. Those in `stored/` hold simulated data, and must open in every later version."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsTransformer

import wassermap as wm

STORED = Path(__file__).with_name("stored")


def rows_and_new(form, x):
    if form == "table":
        return cdist(x[:150], x[:150]), cdist(x, x[:150])
    if form == "graph":
        graph = KNeighborsTransformer(n_neighbors=20).fit(x[:150])
        return graph.transform(x[:150]), graph.transform(x)
    x = {"sparse": sparse.csr_matrix, "frame": lambda x: pd.DataFrame(x).add_prefix("列")}.get(
        form, np.array
    )(x)
    return x[:150], x


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (
            wm.WtSNE(3, perplexity=np.int64(9), init=np.eye(150, 3), callback=lambda *_: None),
            "frame",
        ),
        (wm.WMap(metric="jaccard", random_state=np.random.default_rng(0)), "sparse"),
        (wm.TSNE(metric="precomputed", init="random"), "table"),
        (wm.WtSNE(metric="precomputed"), "graph"),
        (wm.SNE(metric="wasserstein", metric_params={"shape": (8, 8), "p": 2}), "array"),
    ],
)
def test_a_loaded_map_answers_as_the_live_one(model, form, digits, tmp_path):
    old, new = rows_and_new(form, digits[0][[0, *range(169)]])
    model.fit(old).save(tmp_path / "a.wmm")
    loaded = wm.load_map(tmp_path / "a.wmm")
    assert type(loaded) is type(model)
    assert (loaded.perplexity, loaded.n_iter_) == (model.perplexity, model.n_iter_)
    np.testing.assert_array_equal(loaded.embedding_, model.embedding_)
    np.testing.assert_array_equal(loaded.transform(new), model.transform(new))
    np.testing.assert_array_equal(loaded.novelty(new), model.novelty(new))


def test_a_new_process_places_many_rows_alike(clusters, tmp_path):
    x = clusters(9500)[0]
    model = wm.WtSNE(max_iter=20).fit(x[:9000])
    model.save(tmp_path / "a.wmm")
    np.save(tmp_path / "x.npy", x[9000:])
    code = "import numpy as np, wassermap as wm\n"
    code += "np.save('y.npy', wm.load_map('a.wmm').transform(np.load('x.npy')))"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), model.transform(x[9000:]))


def test_a_function_is_not_stored_and_is_asked_for(digits, tmp_path):
    def first_gap(a, b):
        return np.abs(a - b).sum()

    x = digits[0][:60]
    (model := wm.WtSNE(metric=first_gap).fit(x[:50])).save(path := tmp_path / "a.wmm")
    with pytest.raises(wm.InputError, match="function first_gap"):
        wm.load_map(path)
    np.testing.assert_array_equal(
        wm.load_map(path, metric=first_gap).transform(x), model.transform(x)
    )


@pytest.fixture
def saved(digits, tmp_path):
    wm.WtSNE().fit(digits[0][:40]).save(tmp_path / "cells.wmm")
    return tmp_path / "cells.wmm"


def test_damage_is_refused_by_name_or_does_no_harm(saved):
    whole, embedding = saved.read_bytes(), wm.load_map(saved).embedding_
    refused = 0
    for at in np.random.default_rng(0).integers(len(whole), size=150):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]:
            saved.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(wm.load_map(saved).embedding_, embedding)
            except wm.InputError as error:
                refused += "cells.wmm" in str(error)
    assert refused > 280


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 2', "newer wassermap"),
        (b"(40, 64)", b"(20, 64)", "do not fit together"),
        (b"'<f8'", b"'|O' ", "damaged"),
    ],
)
def test_a_file_with_other_contents_is_refused(saved, old, new, message):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(saved, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))
    with pytest.raises(wm.InputError, match=message):
        wm.load_map(saved)


def test_a_map_replaces_only_a_map_and_nothing_else_replaces_one(saved, tmp_path):
    model = wm.load_map(saved)
    model.save(saved)
    (notes := tmp_path / "notes.wmm").write_text("mine")
    for path, message in (notes, "replaces only a map"), (tmp_path / "a.csv", r"Name it a\.wmm"):
        with pytest.raises(wm.InputError, match=message):
            model.save(path)
    assert notes.read_text() == "mine"
    with pytest.raises(wm.InputError, match="is a map"):
        wm.write_map_page(saved, None, model.embedding_)
    with pytest.raises(wm.InputError, match="a library, not a saved map"):
        wm.load_map(next((STORED.parents[1] / "library" / "stored").glob("*.wml")))


@pytest.mark.parametrize("name", ["table", "spectra"])
def test_format_1_still_places_as_it_did(name):
    model = wm.load_map(STORED / f"{name}-1.wmm")
    new = wm.read_samples(STORED / f"{name}-new.csv", like=model.samples_)
    then = pd.read_csv(STORED / f"{name}-placed.csv")
    np.testing.assert_allclose(model.transform(new.values), then[["map_1", "map_2"]], atol=0.01)
    np.testing.assert_allclose(model.novelty(new.values), then["novelty"], atol=0.03)
    assert model.samples_.label == "kind"
    assert model.extend(new.values).embedding_.shape == (46, 2)
