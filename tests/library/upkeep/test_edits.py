"""Adding and removing lots between refits."""

import numpy as np
import pandas as pd
import pytest

import wassermap as wm


def test_adding_keeps_the_fit_until_a_refit_is_due(library, new_scans):
    before = library.search(new_scans[:3], k=80).hits()
    library.add(new_scans[:3])
    pd.testing.assert_frame_equal(library.search("N001", k=80).hits(), before)
    assert library.refit_advice is None
    library.add(new_scans[3:48])
    assert "refit is due" in library.refit_advice
    library.refit()
    assert library.refit_advice is None
    assert library.backtest.notes[0].startswith("96 lots")


def test_an_added_outlier_is_named_until_it_is_removed(library, new_scans):
    library.add(new_scans[:3].replace(values=new_scans.values[:3, ::-1]))
    assert "unlike the fitted ones: N001" in library.refit_advice
    library.remove("N001")
    assert library.refit_advice is None


def test_a_lot_is_replaced_only_on_request_and_keeps_its_other_columns(library, new_scans):
    rescan = new_scans[0].replace(ids=["L002"], meta={"Stock_kg": [1]})
    before = library.spectra["L002"].meta.iloc[0]
    with pytest.raises(wm.InputError, match="already has L002"):
        library.add(rescan)
    library.add(rescan, replace=True)
    after = library.spectra["L002"]
    assert len(library) == 80
    assert np.array_equal(after.values, rescan.values)
    assert after.meta.iloc[0][["origin", "stock_kg"]].tolist() == [before["origin"], 1]


def test_removing_a_lot_moves_the_others_up(library):
    before = library.search("L040", k=6).hits()
    library.remove([before["id"][0]])
    after = library.search("L040").hits()
    pd.testing.assert_frame_equal(
        after.drop(columns="rank"), before[1:].drop(columns="rank").reset_index(drop=True)
    )
    with pytest.raises(wm.InputError, match="from 10 to"):
        library.remove(library.spectra.ids[5:])
    assert len(library) == 79
