import pickle

import numpy as np
import pandas as pd
import pytest

import wassermap as wm


@pytest.fixture
def spectra():
    values = np.arange(12.0).reshape(4, 3)
    meta = {"origin": list("wxyz")}
    return wm.Spectra(values, [954, 952, 950], unit="nm", ids=["a", "b", "a", 7], meta=meta)


def test_the_axis_ascends_and_ids_are_text(spectra):
    assert spectra.axis.tolist() == [950, 952, 954]
    assert spectra.values[0].tolist() == [2, 1, 0]
    assert list(spectra.ids) == ["a", "b", "a", "7"]


def test_nothing_can_change_them(spectra):
    for same in (spectra, pickle.loads(pickle.dumps(spectra))):
        for array in (same.values, same.axis, same.ids):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
    with pytest.raises(AttributeError):
        spectra.unit = "cm-1"
    meta = spectra.meta
    meta.loc[0, "origin"] = "changed"
    assert spectra.meta["origin"][0] == "w"


def test_the_callers_array_is_neither_frozen_nor_shared():
    values = np.ones((1, 3))
    spectra = wm.Spectra(values, [1, 2, 3])
    values[0, 0] = 5
    assert spectra.values[0, 0] == 1


@pytest.mark.parametrize(
    ("key", "origins"),
    [
        (1, "x"),
        (-1, "z"),
        (slice(1, 3), "xy"),
        ([3, 0], "zw"),
        ("a", "wy"),
        (["7", "b"], "zx"),
        (pd.Series([True, False, False, True]), "wz"),
    ],
)
def test_indexing_keeps_rows_together(spectra, key, origins):
    part = spectra[key]
    assert "".join(part.meta["origin"]) == origins
    rows = ["wxyz".index(origin) for origin in origins]
    np.testing.assert_array_equal(part.values, spectra.values[rows])


def test_an_unknown_id_is_named(spectra):
    with pytest.raises(wm.InputError, match="no ID named 'c'"):
        spectra["c"]


def test_a_frame_gives_back_the_spectra(spectra):
    for frame in (spectra.to_frame(), spectra.to_frame().set_index("id")):
        again = wm.Spectra.from_frame(frame)
        np.testing.assert_array_equal(again.values, spectra.values)
        assert (list(again.ids), list(again.meta)) == (list(spectra.ids), ["origin"])


def test_a_frame_indexed_by_wavelength_is_turned():
    frame = pd.DataFrame({"a": [1, 2, 4]}, index=pd.Index([950, 952, 954], name="Wavelength (nm)"))
    spectra = wm.Spectra.from_frame(frame)
    assert (spectra.values.tolist(), spectra.unit, spectra.ids[0]) == ([[1, 2, 4]], "nm", "a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [[1, np.nan, 3]], "ids": ["L1"]}, "'L1' has no finite value at 2"),
        ({"axis": [1, 2, 2]}, "2 is repeated"),
        ({"axis": [1, 2]}, "do not fit"),
        ({"ids": ["a", "b"]}, "1 spectra but 2 IDs"),
        ({"values": [["x", 1, 2]]}, "real numbers"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(wm.InputError, match=message):
        wm.Spectra(**{"values": [[1, 2, 3]], "axis": [1, 2, 3]} | arguments)


def test_resampling_never_extrapolates_or_bridges_a_gap():
    axis = np.r_[1000:1050:2, 1400:1450:2]
    spectra = wm.Spectra(axis**2, axis)
    np.testing.assert_allclose(spectra.at([1001, 1047, 1401]).values, [[1001**2, 1047**2, 1401**2]])
    for outside in (999, 1200, 1449):
        with pytest.raises(wm.InputError, match="never extrapolated"):
            spectra.at([1010, 1020, outside])


def test_a_join_lists_both_sides_and_replaces_nothing(spectra):
    sheet = pd.DataFrame({"Lot": ["a", "B", "007"], "fat": [1, 2, 3], "origin": list("pqr")})
    joined = spectra.join(sheet)
    np.testing.assert_array_equal(joined.meta["fat"], [1, 2, 1, np.nan])
    assert list(joined.meta) == ["origin", "fat", "origin (2)"]
    assert (joined.unmatched.samples, joined.unmatched.sheet) == (("7",), ("007",))


def test_case_is_not_ignored_where_it_tells_ids_apart():
    spectra = wm.Spectra(np.eye(3)[:2], [1, 2, 3], ids=["a", "A"])
    assert spectra.join(pd.DataFrame({"id": ["a"], "fat": [1]})).unmatched.samples == ("A",)


@pytest.mark.parametrize(
    ("ids", "message"), [(["a", "a"], "different rows for the same ID: a"), (["x", "y"], "No ID")]
)
def test_a_sheet_that_cannot_be_joined(spectra, ids, message):
    with pytest.raises(wm.InputError, match=message):
        spectra.join(pd.DataFrame({"id": ids, "fat": [1, 2]}))


def test_scans_that_miss_the_sheet_get_the_pattern_that_would_match():
    scans = wm.Spectra(np.eye(2, 3), [1, 2, 3], ids=["L_1-a", "L_1-b"])
    with pytest.raises(wm.InputError, match=r'add --replicates "\{id\}-\*"'):
        scans.join(pd.DataFrame({"id": ["L_1"], "sugar": [1.5]}))
