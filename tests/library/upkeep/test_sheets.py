"""Bringing in a sheet, with `update` or with new scans."""

import numpy as np
import pandas as pd
import pytest

import wassermap as wm


def table(library):
    return library.spectra.meta.set_axis(library.spectra.ids)


def sheet(ids, **columns):
    return pd.DataFrame({"id": ids.split(), **columns})


@pytest.fixture(params=["update", "add"])
def bring(request, library, scans):
    """Both ways treat cells alike."""

    def add(cells, **options):
        rescans = scans[list(cells["id"])].replace(meta=None).join(cells)
        return library.add(rescans, replace=True, **options)

    return add if request.param == "add" else library.update


def test_only_filled_cells_change_anything(library, bring):
    expected = table(library)
    old_stock = expected.loc["L001", "stock_kg"]
    changes = bring(sheet("L001 L002", Stock_KG=[7, None], origin=[" ", "Peru"], bin=[None, "B"]))
    expected.loc["L001", "stock_kg"] = 7
    expected.loc["L002", "origin"] = "Peru"
    expected["bin"] = pd.Series(
        np.where(expected.index == "L002", "B", None), expected.index, object
    )
    pd.testing.assert_frame_equal(table(library).sort_index(), expected)
    assert changes.new_columns == ["bin"]
    assert len(changes.cells) == 3
    assert f"Changed stock_kg for 1 lot: L001 from {old_stock} to 7." in str(changes)
    assert library.refit_advice is None


def test_a_lot_that_the_sheet_lacks_keeps_its_values_with_new_scans(library, new_scans):
    before = table(library).loc["L001"]
    rescans = new_scans[:2].replace(ids=["L001", "L002"], meta=None)
    changes = library.add(rescans.join(sheet("L002", sugar=[1.5], origin=["Peru"])), replace=True)
    names = ["origin", "sugar", "nicotine", "stock_kg"]
    assert table(library).loc["L001", names].equals(before[names])
    assert changes.rescanned == ["L001", "L002"]
    assert set(changes.cells["id"]) == {"L002"}


def test_a_value_is_cleared_on_request_and_then_predicted(library, bring):
    before = table(library)["sugar"].dropna()
    first, second, third = before.index[:3]
    changes = bring(sheet(f"{first} {second}", sugar=[None, before[second]]), clear="Sugar")
    assert changes.cells[["id", "column"]].to_numpy().tolist() == [[first, "sugar"]]
    assert table(library)["sugar"].dropna().sort_index().equals(before[1:])
    hit = library.search(third, k=80).hits().set_index("id").loc[first]
    assert "sugar" in hit["predicted"]
    assert hit["sugar"] == pytest.approx(before[first], abs=2)


def test_searches_use_new_chemistry_and_a_refit_is_due(library, bring, tmp_path):
    nearest = library.search("L001").hits()["id"][0]
    bring(sheet(nearest, sugar=[60]))
    library.save(tmp_path / "lots.wml")
    library = wm.Library.load(tmp_path / "lots.wml")
    last = library.search("L001", k=80).hits().iloc[-1]
    assert (last["id"], last["sugar"]) == (nearest, 60)
    assert f"chemistry of 1 lot changed since the fit ({nearest})" in library.refit_advice
    library.refit()
    assert library.refit_advice is None


def test_a_new_class_calls_for_a_refit_where_the_backtest_rests_on_classes(scans):
    library = wm.Library.build(scans[:60], label="origin", space="euclidean")
    library.update(sheet("L001", origin=["Peru"]))
    assert "the origin of 1 lot changed" in library.refit_advice
    assert "Peru (1)" in " ".join(library.summary())


def test_a_word_among_numbers_spoils_no_filter_and_can_go_again(library, bring):
    bring(sheet("L001 L002 L003", stock_kg=["out", "2000,5", "n/a"]))
    assert table(library).loc["L001", "stock_kg"] == "out"
    assert library.search("L009", where="stock_kg>=2000").hits()["id"].tolist() == ["L002"]
    bring(sheet("L001", stock_kg=[5]))
    assert table(library)["stock_kg"].dtype == float
    assert table(library)["stock_kg"].notna().all()


def test_codes_and_dates_keep_their_spelling(library, tmp_path):
    days = pd.to_datetime(["2030-01-31", "2031-05-01"])
    cells = sheet("L001 L002", grade=["007", "1.10"], expires=days)
    library.update(cells)
    assert table(library).loc["L001", ["grade", "expires"]].tolist() == ["007", "2030-01-31"]
    assert library.search("L009", where="expires>2030-06-01").hits()["id"].tolist() == ["L002"]
    wm.write_table(cells[1:], tmp_path / "same.xlsx")
    assert str(library.update(tmp_path / "same.xlsx")) == "Nothing changed."


def test_ids_are_text_and_unknown_ones_are_named(scans, tmp_path):
    lots = scans[:36:3]
    library = wm.Library.build(lots.replace(ids=[name[1:] for name in lots.ids]))
    (tmp_path / "stock.csv").write_text("lot,stock_kg\n007,1\n8,2\n007,1\n")
    changes = library.update(tmp_path / "stock.csv")
    assert (changes.cells["id"].tolist(), changes.unknown) == (["007"], ["8"])


def test_the_table_of_scans_serves_as_a_sheet(scans, tmp_path):
    named = scans[:36].replace(ids=[f"{i}_{k % 3}" for k, i in enumerate(scans.ids[:36])])
    library = wm.Library.build(named.group("{id}_*"), replicates="{id}_*")
    wm.write_spectra(named[:3].replace(meta={"stock_kg": [1, 1, 1]}), tmp_path / "scans.csv")
    changes = library.update(tmp_path / "scans.csv")
    assert changes.cells[["id", "column", "new"]].to_numpy().tolist() == [["L001", "stock_kg", "1"]]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (sheet("L001 L002", stock_kg=[1, 2], sugar=[3, "<0.1"]), {}, "sugar of lot L002 is '<0.1'"),
        (sheet("L001", sugar=[np.inf]), {}, "not a number"),
        (sheet("L001 L001", stock_kg=[1, 2]), {}, "different rows for the same ID: L001"),
        (sheet("X1", stock_kg=[1]), {}, r"No ID of the sheet \(X1\)"),
        (sheet("", stock_kg=[]), {}, "No ID of the sheet"),
        (sheet("L001", Sugar=[1], SUGAR=[2]), {}, "Two columns"),
        (sheet("L001", stock_kg=[1]), {"clear": "suger"}, "Did you mean 'sugar'"),
        (sheet("L001", stock_kg=[1]), {"drop": "stock"}, "Did you mean 'stock_kg'"),
        (pd.DataFrame({"sugar": [1]}), {}, "no ID column"),
        ({"id": ["L001"]}, {}, "Give a DataFrame"),
    ],
)
def test_a_bad_sheet_changes_nothing(library, cells, options, message):
    before = library.search("L003", k=80).hits()
    with pytest.raises(wm.InputError, match=message):
        library.update(cells, **options)
    pd.testing.assert_frame_equal(library.search("L003", k=80).hits(), before)
