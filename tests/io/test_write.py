import numpy as np
import openpyxl
import pandas as pd
import pytest

import wassermap as wm
from wassermap.io.storage.atomic import atomic_write

IDS = ["=1+1", "<b>x", "007", "NA", "云南", "-x", "@a", 'a,"b"']


@pytest.mark.parametrize("name", ["s.csv", "s.tsv", "s.xlsx"])
@pytest.mark.parametrize("quantity", [None, "reflectance", "first derivative of absorbance"])
def test_written_spectra_read_back_the_same(tmp_path, name, quantity):
    values = np.random.default_rng(0).random((len(IDS), 5))
    meta = {"origin": IDS[::-1], "fat": [1.5, np.nan, -2, 3, 4, 5, 6, 7]}
    axis = np.linspace(4000, 4013, 5) / 3
    spectra = wm.Spectra(values, axis, unit="cm-1", quantity=quantity, ids=IDS, meta=meta)
    wm.write_spectra(spectra, tmp_path / name)
    again = wm.read_spectra(tmp_path / name)
    np.testing.assert_allclose(again.values, values, rtol=0, atol=1e-15)
    np.testing.assert_array_equal(again.axis, axis)
    pd.testing.assert_frame_equal(again.meta, spectra.meta)
    assert (list(again.ids), again.unit, again.quantity) == (IDS, "cm-1", quantity)


def test_no_text_becomes_a_formula(tmp_path):
    table = pd.DataFrame({"=id": ["=1+1", "云南"], "x": [-1.5, 2]})
    wm.write_table(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().decode() == "\ufeff'=id,x\n'=1+1,-1.5\n云南,2.0\n"
    wm.write_table(table, tmp_path / "t.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_behind(write):
    path = write("old")
    with pytest.raises(wm.InputError, match="No space left"), atomic_write(path) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(p, p.read_text()) for p in path.parent.iterdir()] == [(path, "old")]


def test_a_private_file_stays_private_when_replaced(write):
    path = write("old")
    path.chmod(0o600)
    mode = path.stat().st_mode
    wm.write_table(pd.DataFrame({"a": [1]}), path)
    assert (path.stat().st_mode, path.read_text()) == (mode, "a\n1\n")


@pytest.mark.parametrize("dtype", [np.float64, np.float32, "Float64"])
def test_floats_come_back_exactly_beside_other_columns(tmp_path, dtype):
    floats = np.float32([0.1, -1e-7, 3e30, np.nan, np.inf, -np.inf, 2])
    table = pd.DataFrame({"x": pd.Series(floats.astype(float)).astype(dtype), "name": "a,b"})
    table["count"] = pd.array([2**60 + 1, None, *range(5)], "Int64")
    wm.write_table(table, tmp_path / "table.csv")
    back = pd.read_csv(tmp_path / "table.csv", dtype=str)
    np.testing.assert_array_equal(back["x"].map(float).to_numpy(np.float32), floats)
    assert list(back["name"]) == ["a,b"] * 7
    assert list(back["count"].fillna(""))[:2] == [str(2**60 + 1), ""]
