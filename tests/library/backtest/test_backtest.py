"""The backtest tells the truth."""

import numpy as np
import pandas as pd
import pytest

import wassermap as wm
from wassermap.library.backtest.fold import AVERAGE, RANDOM, Fold
from wassermap.library.backtest.selection import SpaceSelector
from wassermap.library.models.spaces import Choice, SpaceFitter
from wassermap.library.simulated import PROPERTIES, simulated_scans


def test_the_stated_error_is_that_of_new_lots():
    lots = simulated_scans(700, 1, 60)
    lots = lots[lots.meta[PROPERTIES].notna().all(axis=1).to_numpy()]
    library = wm.Library.build(lots[:200], properties=PROPERTIES)
    hits = library.search(lots[200:].replace(meta=None), k=1).hits()
    truth = lots[200:].meta[PROPERTIES]
    errors = ((hits[PROPERTIES] - truth) ** 2).mean() ** 0.5
    assert library.backtest.has_skill
    assert library.backtest.error == pytest.approx((errors / truth.std()).mean(), rel=0.2)
    assert library.backtest.property_errors == pytest.approx(errors.to_dict(), rel=0.3)


def test_the_table_has_every_space_and_a_random_lot(built):
    table = built.backtest.table.set_index("space")
    assert len(table) == 8
    assert "Wt-SNE (6-D), Mahalanobis" in table.index
    assert table.loc["A random lot", "error"] == pytest.approx(2**0.5, rel=0.05)
    assert ((table["low"] < table["error"]) & (table["error"] < table["high"])).all()
    assert table.index[table["chosen"]].str.startswith("Predicted chemistry").tolist() == [True]


@pytest.mark.parametrize("properties", [["sugar"], PROPERTIES])
@pytest.mark.parametrize("seed", range(2))
def test_shuffled_chemistry_has_no_skill_and_does_not_rank(scans, properties, seed):
    lots = scans.average()
    shuffled = lots.replace(meta=lots.meta.sample(frac=1, random_state=seed))
    library = wm.Library.build(shuffled, properties=properties)
    assert library.backtest.has_skill is False
    assert library.space == "correlation"
    assert "No skill" in str(library.backtest)
    assert "no better than chance" in library.search("L001").findings[0].explanation


@pytest.mark.parametrize("copies", ["scans of one lot", "one scan under two IDs"])
def test_siblings_never_find_each_other(copies):
    rng = np.random.default_rng(0)
    values, ids = np.repeat(rng.normal(size=(60, 40)), 2, axis=0), np.arange(120)
    if copies == "scans of one lot":
        values, ids = values + rng.normal(0, 0.01, values.shape), ids // 2
    meta = {"origin": np.repeat(rng.integers(0, 4, 60), 2)}
    library = wm.Library.build(wm.Spectra(values, range(40), ids=ids, meta=meta), label="origin")
    assert library.backtest.error > 0.55
    assert not library.backtest.has_skill
    assert library.classifier(method="knn").accuracy < 0.45


def folds_of(losses, hidden):
    baselines = dict.fromkeys([RANDOM, AVERAGE], 9 + 0 * next(iter(losses.values())))
    parts = np.split(np.arange(len(baselines[RANDOM])), 5)
    return [
        tuple({c: x[rows] for c, x in each.items()} for each in (losses | baselines, hidden))
        for rows in parts
    ]


def test_the_winners_error_comes_from_folds_that_did_not_choose_it():
    rng = np.random.default_rng(0)
    losses = {Choice("pca", k): rng.exponential(size=(100, 1)) for k in range(1, 300)}
    backtest = SpaceSelector(folds_of(losses, losses), {"a": 1}, None).decide("auto", None)[1]
    luckiest = min(each.mean() for each in losses.values()) ** 0.5
    assert luckiest < 0.89
    assert backtest.error == pytest.approx(1, abs=0.1)
    assert "checked on a alone" in backtest.notes[-1]


def test_the_interval_of_an_error_rate_is_the_binomial_one():
    losses = {Choice("euclidean"): np.arange(400.0)[:, None] % 2}
    backtest = SpaceSelector(folds_of(losses, losses), {}, "origin").decide("auto", None)[1]
    margin = 1.96 * (0.25 / 400) ** 0.5
    assert (backtest.low, backtest.high) == pytest.approx((0.5 - margin, 0.5 + margin), abs=0.006)


def test_a_hidden_property_takes_no_part_in_finding_its_hit():
    amounts = np.random.default_rng(0).normal(size=(160, 2))
    fitted, held = amounts[:100], amounts[100:]
    choice = Choice("chemistry", 0)  # no weight on the spectrum, which here is the chemistry
    losses, hidden = Fold(SpaceFitter(fitted, fitted), held, fitted, held).run([choice])
    assert losses[choice].mean() < 0.2
    assert hidden[choice].mean() == pytest.approx(2, rel=0.3)  # as between two random lots


def test_a_space_that_gives_up_hidden_properties_is_passed_over():
    errors = {Choice("euclidean"): (1, 1), Choice("chemistry", 0.1): (0.3, 1.15)}
    errors[Choice("chemistry", 1)] = (0.6, 1.05)
    losses, hidden = ({c: np.full((50, 2), e[k] ** 2) for c, e in errors.items()} for k in (0, 1))
    chosen, backtest = SpaceSelector(folds_of(losses, hidden), {"a": 1, "b": 2}, None).decide(
        "auto", None
    )
    assert chosen == Choice("chemistry", 1)
    assert backtest.property_errors == pytest.approx({"a": 0.6, "b": 1.2})


def test_labels_alone_choose_by_agreement(scans):
    backtest = wm.Library.build(scans, label="origin").backtest
    assert (backtest.basis, backtest.has_skill) == ("label", True)
    assert backtest.table["error"].iloc[-1] == pytest.approx(0.75, abs=0.03)
    assert backtest.error < 0.15


def test_without_chemistry_or_label_the_ranking_is_called_untested(scans):
    library = wm.Library.build(scans)
    assert (library.backtest.error, library.space) == (None, "correlation")
    assert "untested" in str(library.backtest)
    assert "--properties: stock_kg, sugar, nicotine, nitrogen" in library.summary()[1]


def test_ten_lots_with_ten_values_are_enough(scans):
    lots = scans.average()[:14]
    meta = pd.DataFrame({"a": [*range(10), *[None] * 4], "b": [*[None] * 4, *range(10)]})
    for given, names in (lots.replace(meta=meta), ["a", "b"]), (lots.replace(meta=meta)[:10], "a"):
        library = wm.Library.build(given, properties=names)
        assert np.isfinite(library.backtest.table["error"]).all()
        assert np.isfinite(library.search("L001", blend=3).hits()["a"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"properties": ["suger"]}, "Did you mean 'sugar'"),
        ({"properties": ["origin"]}, "origin of lot L001 is '.*', which is not a number"),
        ({"properties": ["same"]}, "same is the same for every lot"),
        ({"properties": ["rare"]}, "rare was measured for 3 lots"),
        ({"space": "pls"}, "needs chemistry"),
        ({"space": "umap"}, "no space 'umap'"),
        ({"covariance": "pooled"}, "needs classes"),
        ({"recipe": "snv"}, "must be a Recipe"),
    ],
)
def test_mistakes_in_a_build_are_named(scans, options, message):
    meta = scans.meta.assign(same=1.0, rare=pd.Series(range(9)))
    with pytest.raises(wm.InputError, match=message):
        wm.Library.build(scans.replace(meta=meta), **options)


def test_too_few_lots_are_refused(scans):
    with pytest.raises(wm.InputError, match="from 10 to 200,000 different lots, not 9"):
        wm.Library.build(scans[:27])


def test_another_instrument_is_outside_a_real_library(real_data):
    m5, mp5 = (wm.read_spectra(real_data / f"spectra/corn_{name}.csv") for name in ("m5", "mp5"))
    held = np.arange(80) % 4 == 0
    library = wm.Library.build(m5[~held])
    assert library.search(mp5[held]).targets.are_outside.all()
    assert library.search(m5[held]).targets.are_outside.mean() <= 0.1
