"""The file, and changes to it."""

import errno
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import wassermap as wm


@pytest.fixture
def path(built, tmp_path):
    built.save(tmp_path / "lots.wml")
    return tmp_path / "lots.wml"


def test_a_file_holds_json_and_plain_arrays_and_loses_nothing(built, path):
    with np.load(path, allow_pickle=False) as archive:
        assert json.loads(archive["library.json"])["version"] == 2
        assert all(archive[n].dtype.kind in "biuf" for n in archive if n != "library.json")
    loaded = wm.Library.load(path)
    pd.testing.assert_frame_equal(loaded.spectra.to_frame(), built.spectra.to_frame())
    assert (loaded.summary(), str(loaded.backtest)) == (built.summary(), str(built.backtest))


def test_a_library_without_metadata_or_backtest_is_stored(scans, tmp_path):
    library = wm.Library.build(scans[::3].replace(meta=None))
    library.save(tmp_path / "bare")
    loaded = wm.Library.load(tmp_path / "bare")
    pd.testing.assert_frame_equal(loaded.search("L001").hits(), library.search("L001").hits())


def test_a_file_is_overwritten_only_on_request(library, path):
    library.remove("L001")
    with pytest.raises(wm.InputError, match="exists"):
        library.save(path)
    assert len(wm.Library.load(path)) == 80
    library.save(path, overwrite=True)
    assert len(wm.Library.load(path)) == 79


def test_damage_anywhere_is_reported_or_harmless(built, path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for cut in 10, len(whole) // 2, len(whole) - 5:
        path.write_bytes(whole[:cut])
        with pytest.raises(wm.InputError, match=r"lots\.wml is damaged"):
            wm.Library.load(path)
    n_reported = 0
    for place in rng.integers(len(whole), size=40):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            hits = wm.Library.load(path).search("L001").hits()
        except wm.InputError:
            n_reported += 1
        else:
            pd.testing.assert_frame_equal(hits, built.search("L001").hits())
    assert n_reported > 30


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.wml", "w") as archive:
        archive.writestr("library.json", json.dumps({"version": 99}))
    with pytest.raises(wm.InputError, match=r"newer wassermap \(format 99"):
        wm.Library.load(tmp_path / "new.wml")


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(wm.InputError, match="No space left"), wm.Library.edit(path) as library:
        library.remove("L001")
    assert path.read_bytes() == before
    assert not list(path.parent.glob("*.part"))


def test_writers_at_the_same_time_lose_nothing(path, new_scans):
    def add(name):
        with wm.Library.edit(path) as library:
            library.add(new_scans[name])

    names = [f"N00{k}" for k in range(1, 7)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, names))
    assert sorted(wm.Library.load(path).spectra.ids[80:]) == names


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


def test_a_strange_addition_is_named_until_it_is_removed(library, new_scans):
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
