"""A library's file."""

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
