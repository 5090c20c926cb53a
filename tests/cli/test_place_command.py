"""embed with gaps, text and --save, and then place."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wassermap as wm

MAP = ["map_1", "map_2"]


@pytest.fixture
def wines(run):
    """A simulated table with gaps, text, unlike units and a secret, saved as wines.csv."""
    rng = np.random.default_rng(0)
    kind = np.arange(120) % 3
    table = pd.DataFrame(
        {
            "id": [f"W{k}" for k in range(120)],
            "acid": rng.normal(kind * 4).round(3),
            "price": 1000 * rng.normal(kind == 1, 0.2).round(4),
            "cask": rng.choice(["oak", "steel", "=橡木"], 120),
            "cellar": rng.integers(1, 3, 120),
            "grape": np.array(["a", "b", "c"])[kind],
            "buyer": "secret",
        }
    )
    table.loc[[3, 50], "acid"] = np.nan
    table.to_csv("wines.csv", index=False)
    return table


EMBED = "embed wines.csv --label grape --drop buyer --fill-gaps --encode cask,cellar --standardize"


def test_the_messages_name_the_options(run, wines):
    assert "--fill-gaps" in run("embed", "wines.csv").error
    assert "--encode adds it: cask, grape" in run("embed", "wines.csv", "--fill-gaps").err
    assert "--encode" in run("embed", "wines.csv", "--features", "price,cask").error
    wines[["id", "cask", "grape"]].to_csv("text.csv", index=False)
    assert "--encode" in run("embed", "text.csv").error
    assert "cask = oak" in run("embed", "text.csv", "--encode", "*", "--metric", "hamming").err
    assert "is the label" in run("embed", "text.csv", "--encode", "cask", "--label", "cask").error


def test_gaps_and_text_become_what_scikit_learn_makes_of_them(run, wines):
    options = {"label": "grape", "drop": "buyer", "fill_gaps": True}
    samples = wm.read_samples("wines.csv", encode="*", **options)
    expected = pd.get_dummies(wines.drop(columns=["id", "grape", "buyer"]), prefix_sep=" = ")
    assert list(samples.features) == list(expected.columns)
    np.testing.assert_allclose(samples.values, expected.fillna(expected.median()).astype(float))
    assert np.flatnonzero(samples.meta["filled gaps"]).tolist() == [3, 50]
    said = run(*EMBED.split()).err
    assert "Filled 2 gaps with the column's median, in: acid (2)" in said
    assert "cask (3), cellar (2)" in said


def test_a_value_in_several_cases_is_one_and_an_empty_sample_is_named(run, wines):
    wines.loc[:1, "cask"] = "OAK", "\uff4f\uff41\uff4b"
    wines.loc[3, "price"] = np.nan
    wines.to_csv("wines.csv", index=False)
    said = run(*EMBED.split()).err
    assert "cask (3)" in said
    assert "no number at all, so their places say little: W3." in said


def test_filling_hides_no_typing_error(run, wines):
    wines.astype({"price": object}).replace({"price": {wines["price"][7]: "12O"}}).to_csv(
        "wines.csv", index=False
    )
    assert "'12O' is not a finite number" in run(*EMBED.split()).error


def test_an_array_has_its_gaps_filled_too(run):
    np.save("x.npy", np.where(np.eye(9, 4), np.nan, np.arange(36).reshape(9, 4)))
    assert "--fill-gaps" in run("embed", "x.npy").error
    assert "Filled 4 gaps" in run("embed", "x.npy", "--fill-gaps").err


def test_a_new_file_is_treated_as_the_first_was(run, wines):
    assert not run(*EMBED.split(), "--save", "wines.wmm", "-o", "first.csv").error
    again = wines.iloc[[50, 7, 3], ::-1].rename(columns=str.upper).assign(remark=[1.5, None, 2])
    again.rename(columns={"CASK": "cask"}).to_csv("again.csv", index=False, sep=";", decimal=",")
    result = run("place", "wines.wmm", "again.csv", "-o", "placed.csv", "--report", "map.html")
    assert not result.error
    placed = pd.read_csv("placed.csv")
    np.testing.assert_array_equal(placed[MAP], pd.read_csv("first.csv").loc[[50, 7, 3], MAP])
    assert placed["id"].tolist() == ["W50", "W7", "W3"]
    assert placed["grape"].tolist() == ["c", "b", "a"]
    with zipfile.ZipFile("wines.wmm") as archive:
        stored = archive.read("map.json").decode()
    for text in stored, Path("placed.csv").read_text("utf-8"), Path("map.html").read_text("utf-8"):
        assert "secret" not in text
    assert str(Path.cwd()) not in stored


def test_unlike_samples_are_marked_and_can_get_room(run, wines):
    run(*EMBED.split(), "--save", "wines.wmm")
    new = wines[:30].assign(id=[f"N{k}" for k in range(30)], acid=wines["acid"] + 0.01)
    new.loc[10:, ["acid", "cask"]] = [[60 + k / 10, "clay"] for k in range(20)]
    new.to_csv("new.csv", index=False)
    result = run("place", "wines.wmm", "new.csv", "-o", "placed.csv")
    assert "20 of 30 new samples" in result.err
    assert "not seen these values of 'cask': clay" in result.err
    assert (
        pd.read_csv("placed.csv")["sample"].tolist()
        == ["new"] * 10 + ["new, unlike the fitted"] * 20
    )

    assert not run("place", "wines.wmm", "new.csv", "--extend", "more.wmm", "-o", "all.csv").error
    y = pd.read_csv("all.csv")[MAP].to_numpy()
    assert np.linalg.norm(y[130:, None] - y[:130], axis=2).min() > 5
    assert "0 of 30" in run("place", "more.wmm", "new.csv").err
    assert wm.load_map("more.wmm").samples_.ids[-1] == "N29"


def test_spectra_get_the_fitted_recipe_on_any_axis(run, lots):
    for recipe in ["--msc", "--derivative", "1"], ["--standardize"]:
        run("embed", "lots.csv", *recipe, "--save", "lots.wmm", "-o", "first.csv")
        wm.write_spectra(wm.read_spectra("lots.csv")[[30, 2]].replace(unit="nm"), "two.csv")
        assert not run("place", "lots.wmm", "two.csv", "-o", "placed.csv").error
        np.testing.assert_allclose(
            pd.read_csv("placed.csv")[MAP], pd.read_csv("first.csv").loc[[30, 2], MAP]
        )
        wm.write_spectra(wm.read_spectra("lots.csv")[:2].at(np.arange(1100, 2481, 10)), "fine.csv")
        assert not run("place", "lots.wmm", "fine.csv", "-o", "placed.csv").error
        np.testing.assert_allclose(
            pd.read_csv("placed.csv")[MAP], pd.read_csv("first.csv")[MAP][:2]
        )
        lots.iloc[:, :30].to_csv("short.csv", index=False)
        assert "do not cover" in run("place", "lots.wmm", "short.csv").error


def test_a_map_from_python_takes_a_file(run, wines):
    numbers = wines[["acid", "price"]].dropna()
    for rows, file in (numbers, numbers.iloc[:4, ::-1]), (numbers.to_numpy(), numbers[:4]):
        (model := wm.WtSNE().fit(rows)).save("own.wmm")
        file.to_csv("new.csv", index=False)
        assert not run(
            "place", "own.wmm", "new.csv", "-o", "placed.csv", "--report", "p.html"
        ).error
        np.testing.assert_allclose(pd.read_csv("placed.csv")[MAP], model.embedding_[:4], rtol=1e-6)


def test_a_function_comes_from_the_users_file(run, lots):
    Path("mine.py").write_text("import numpy as np\ndef gap(a, b): return np.abs(a - b).sum()\n")
    metric = "--metric", "mine.py:gap"
    assert not run("embed", "lots.csv", *metric, "--save", "a.wmm", "--report", "a.html").error
    assert "function gap" in run("place", "a.wmm", "lots.csv").error
    assert not run("place", "a.wmm", "lots.csv", *metric).error
    assert "'other'" in run("embed", "lots.csv", "--metric", "mine.py:other").error


def test_mistakes_are_named_and_nothing_is_lost(run, wines):
    run(*EMBED.split(), "--save", "wines.wmm")
    before = Path("wines.wmm").read_bytes(), Path("wines.csv").read_bytes()
    wines.drop(columns="price").to_csv("no-price.csv", index=False)
    wines.drop(columns="cask").to_csv("no-cask.csv", index=False)
    mistakes = {
        "place wines.wmm no-price.csv": "'price'",
        "place wines.wmm no-cask.csv": "'cask'",
        "place wines.csv wines.wmm": "Name the map first",
        "place wines.wmm wines.csv --extend wines.wmm": "is an input",
        "place wines.wmm wines.csv --drop byer": "Did you mean 'buyer'",
        "embed wines.csv --fill-gaps --save wines.csv": "is an input",
        "embed wines.csv --fill-gaps --method pca --save a.wmm": "cannot be saved",
    }
    for words, message in mistakes.items():
        assert message in run(*words.split()).error, words
    assert (Path("wines.wmm").read_bytes(), Path("wines.csv").read_bytes()) == before
