"""Hits, filters, the honest no, blends and classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

import wassermap as wm
from wassermap.library.models.spaces import SPACES
from wassermap.library.simulated import PROPERTIES, simulated_scans


def with_foreign_band(spectra, height=0.05):
    band = height * np.exp(-(((spectra.axis - 4300) / 20) ** 2))
    return spectra.replace(values=spectra.values + band)


def test_hits_percentiles_and_noise_match_brute_force(scans):
    hits = wm.Library.build(scans, space="euclidean").substitutes("L001", k=7)
    single = wm.Recipe().fit_transform(scans).values.reshape(80, 3, -1)
    features = single.mean(axis=1)
    distances = cdist(features[:1], features)[0]
    order = distances.argsort()[1:8]
    assert hits["id"].tolist() == [f"L{row + 1:03d}" for row in order]
    assert hits["rank"].tolist() == list(range(1, 8))
    np.testing.assert_allclose(hits["distance"], distances[order])
    shares = 100 * (pdist(features) < distances[order, None]).mean(axis=1)
    np.testing.assert_allclose(hits["percentile"], shares, atol=0.1)
    noise = np.median([pdist(lot) for lot in single])
    np.testing.assert_allclose(hits["noise multiple"], distances[order] / noise)


@pytest.mark.parametrize("space", SPACES)
def test_every_space_finds_a_rescanned_lot_and_survives_its_file(scans, space, tmp_path):
    library = wm.Library.build(scans[:120], properties=["sugar"], space=space)
    rescans = library.spectra[::4].replace(meta=None, ids=[f"new {k}" for k in range(10)])
    rescans = rescans.replace(values=rescans.values * 1.00001)
    before = library.search(rescans, k=3, blend=3)
    found = before.hits().groupby("target", sort=False)["id"].agg(list)
    assert all(own in hits for own, hits in zip(scans.ids[:120:12], found, strict=True))
    library.save(tmp_path / "a.wml")
    after = wm.Library.load(tmp_path / "a.wml").search(rescans, k=3, blend=3)
    pd.testing.assert_frame_equal(after.hits(), before.hits())
    pd.testing.assert_frame_equal(after.blends(), before.blends())


def test_a_target_and_its_own_scans_are_never_hits(scans):
    library = wm.Library.build(scans, replicates="{id}_*")
    own = scans["L005"]
    rescan = own[0].replace(values=own.values[0] * 1.001)
    targets = ["L005", "l005", own, own[1].replace(ids=["renamed"]), rescan]
    for target in [*targets, rescan.replace(ids=["L005_4"]), own.average().replace(ids=["x"])]:
        search = library.search(target, k=100, blend=3)
        assert len(search.hits()) == 79
        assert "L005" not in {*search.hits()["id"], *search.blends()["id"]}


def test_differences_are_hit_minus_target_and_predictions_are_marked(built):
    meta = built.spectra.meta.set_axis(built.spectra.ids)[PROPERTIES]
    target = meta.dropna().index[0]
    hits = built.search(target, k=79).hits().set_index("id")
    measured = meta.loc[hits.index, "sugar"]
    assert hits["predicted"].str.contains("sugar").tolist() == measured.isna().tolist()
    expected = (measured - meta.loc[target, "sugar"]).dropna()
    np.testing.assert_allclose(hits.loc[expected.index, "sugar difference"], expected)


def test_a_targets_own_chemistry_is_used_where_it_has_some(built, new_scans):
    hit = built.search(new_scans[0].replace(meta={"Sugar": [20.0]})).hits().iloc[0]
    assert hit["sugar"] - hit["sugar difference"] == pytest.approx(20)
    assert hit["target predicted"] == "nicotine, nitrogen"


def test_filters_and_tolerances_explain_every_nearer_lot(built):
    everyone = built.search("L001", k=79).hits()
    where = ["origin = henan, Yunnan", "stock_kg>=300"]
    search = built.search("L001", k=3, where=where, within={"nicotine": 0.3})
    by_origin, by_stock = everyone["origin"].isin(["Henan", "Yunnan"]), everyone["stock_kg"] >= 300
    allowed = by_origin & by_stock & (everyone["nicotine difference"].abs() <= 0.3)
    assert search.hits()["id"].tolist() == everyone["id"][allowed][:3].tolist()
    nearer = ~allowed & (everyone.index < everyone.index[allowed][2])
    causes = np.select([~by_origin, ~by_stock], ["origin", "stock_kg"], "nicotine")[nearer]
    assert search.left_out()["id"].tolist() == everyone["id"][nearer].tolist()
    assert search.left_out()["reason"].str.split().str[0].tolist() == causes.tolist()


def test_dates_gaps_and_names_with_commas_filter_rightly(scans):
    meta = {
        "expires": pd.to_datetime(["2030-01-05", "2020-01-01", None] * 4),
        "farm": ["Li, Wang", "Li", None] * 4,
        "rank": range(12),
    }
    library = wm.Library.build(scans.average()[:12].replace(meta=meta))
    for where in "expires>=2030-01-05", "farm=Li, Wang", "farm!=Li", "id=L004,L007,L010":
        hits = library.search("L001", where=where).hits()
        assert sorted(hits["rank (2)"]) == [3, 6, 9]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "L0O1"}, "no lot named 'L0O1'. Did you mean 'L0"),
        ({"target": 7}, "as text"),
        ({"where": "stock_kg>5000"}, "'stock_kg>5000' leaves no lot"),
        ({"where": "origin=Yunan"}, "'Yunan'. Did you mean 'Yunnan'"),
        ({"where": "origin!=Henan,Yunan"}, "Did you mean 'Yunnan'"),
        ({"where": "stock"}, "is not a filter"),
        ({"where": "stock_kg>lots"}, "needs a number"),
        ({"within": {"fat": 1}}, "no property named 'fat'"),
        ({"within": ["sugar"]}, "is not a tolerance"),
        ({"k": 0}, "at least 1"),
        ({"blend": 4}, "from 1 to 3"),
    ],
)
def test_mistakes_in_a_search_are_named(built, options, message):
    with pytest.raises(wm.InputError, match=message):
        built.search(**{"target": "L001"} | options)


def test_a_query_on_another_axis_is_converted_or_refused(built, new_scans):
    lot = new_scans[:3]
    pd.testing.assert_frame_equal(built.search(lot.in_unit("nm")).hits(), built.search(lot).hits())
    with pytest.raises(wm.InputError, match=r"4000 to 4632 cm-1.*5000 to 5632"):
        built.search(lot.replace(axis=lot.axis + 1000))


def test_ordinary_lots_are_inside_even_from_one_scan(built, new_scans):
    for targets in new_scans, new_scans[::3]:
        assert built.search(targets).targets.are_outside.mean() <= 0.1


def test_an_outlier_gets_a_no_and_no_blend(built, new_scans):
    outlier = with_foreign_band(new_scans[:3])
    for answer in built.substitutes, built.blend:
        with pytest.warns(wm.NoSubstituteWarning, match="N001 is outside the library"):
            table = answer(outlier)
        assert set(table["verdict"]) == {"outside the library"}
    assert table["id"].isna().all()


def test_faulty_lots_are_named_and_do_not_widen_the_limits(scans, new_scans):
    values = scans.values.copy()
    values[:6] += np.random.default_rng(0).normal(0, 0.05, (6, 80))
    library = wm.Library.build(scans.replace(values=values))
    assert any("unlike the rest: L001, L002." in line for line in library.summary())
    assert library.search(with_foreign_band(new_scans)).targets.are_outside.all()


def test_far_lots_and_impossible_tolerances_get_a_no(built, new_scans):
    sweet = new_scans[0].replace(meta={"sugar": [60.0]})
    for within, verdict in ({}, "too far"), ({"sugar": "1%"}, "no lot qualifies"):
        with pytest.warns(wm.NoSubstituteWarning):
            hits = built.substitutes(sweet, within=within)
        assert set(hits["verdict"]) == {verdict}
    assert hits.drop(columns=["target", "verdict"]).isna().all(axis=None)


def test_a_blend_has_its_parts_chemistry_and_obeys_the_conditions(built):
    everyone = built.search("L001", k=79).hits().set_index("id")
    blend = built.blend("L001", where="stock_kg>=300", within={"sugar": 0.2})
    parts = everyone.loc[blend["id"]]
    assert blend["share"].sum() == pytest.approx(1)
    assert (parts["stock_kg"] >= 300).all()
    assert abs(blend["sugar difference"][0]) <= 0.2
    assert blend["distance"][0] < parts["distance"].min()
    expected = blend["share"].to_numpy() @ parts[PROPERTIES].to_numpy()
    np.testing.assert_allclose(blend[PROPERTIES].iloc[0], expected)


@pytest.mark.parametrize("method", ["knn", "svm", "plsda"])
def test_classes_are_found_as_often_as_stated(built, new_scans, method):
    classifier = built.classifier(method=method)
    right = classifier.predict(new_scans)["nearest class"] == new_scans.average().meta["origin"]
    assert right.mean() > 0.85
    assert classifier.accuracy == pytest.approx(right.mean(), abs=0.1)
    assert classifier.confusion.sum(axis=1).tolist() == [20] * 4
    assert np.trace(classifier.confusion) == round(80 * classifier.accuracy)


def test_an_unknown_origin_is_none_of_these(new_scans):
    scans = simulated_scans(200, 1, 80)
    library = wm.Library.build(scans[(scans.meta["origin"] != "Henan").to_numpy()], label="origin")
    refused = library.classify(new_scans)["class"] == "none of these"
    is_unknown = new_scans.average().meta["origin"] == "Henan"
    assert refused[is_unknown].mean() > 0.5
    assert refused[~is_unknown].mean() <= 0.1
    assert set(library.classify(with_foreign_band(new_scans))["class"]) == {"none of these"}


def test_a_single_noisy_scan_of_a_known_class_is_not_called_far():
    rng = np.random.default_rng(0)
    origin = np.arange(60).repeat(4) % 2
    values = 30 * np.outer(origin, np.hanning(20)) + rng.normal(size=(240, 20))
    scans = wm.Spectra(values, range(20), ids=np.arange(60).repeat(4), meta={"origin": origin})
    library = wm.Library.build(scans[:160], label="origin", recipe=wm.Recipe([]))
    reasons = library.classify(scans[160:].replace(ids=range(80)), method="knn")["reason"]
    assert reasons.str.startswith("far").mean() < 0.5


def test_classifying_needs_a_label(scans):
    with pytest.raises(wm.InputError, match="--label"):
        wm.Library.build(scans).classify(scans)
