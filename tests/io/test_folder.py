import numpy as np
import pytest

import wassermap as wm

AXIS = np.arange(1000.0, 1200, 2)


def band(axis):
    return 0.2 + np.exp(-(((axis - 1100) / 30) ** 2))


@pytest.fixture
def scan(write):
    def scan(name, values=None, axis=AXIS, header=""):
        pairs = zip(axis, band(axis) if values is None else values, strict=True)
        return write(header + "\n" + "".join(f"{x},{y}\n" for x, y in pairs), name)

    return scan


def test_scans_are_grouped_joined_and_averaged(tmp_path, scan, write):
    for lot, height in (("L2", 1), ("L10", 2), ("L3", 3)):
        for k in (1, 2, 3):
            scan(f"{lot}_{k}.csv", height + band(AXIS) + 0.01 * k)
    sheet = write("Lot;origin\nl2;云南\nL10;NA\nL99;Henan\n", "lots.csv")
    write("not a scan", "photo.jpg")
    write("not a scan", "._L2_1.csv")
    lots = wm.read_spectra(tmp_path, replicates="{id}_*", average=True, meta=sheet)
    assert list(lots.ids) == ["L2", "L3", "L10"]
    np.testing.assert_allclose(lots.values[2], 2.02 + band(AXIS))
    np.testing.assert_allclose(lots.spread, 0.01)
    assert lots.meta["origin"].fillna("").tolist() == ["云南", "", "NA"]
    assert (lots.unmatched.samples, lots.unmatched.sheet) == (("L3",), ("L99",))
    assert "Passed over files of other formats: photo.jpg." in lots.notes


def test_equal_names_in_different_folders_stay_apart(tmp_path, scan):
    scan("A/scan1.csv")
    scan("B/scan1.csv")
    spectra = wm.read_spectra(tmp_path)
    assert list(spectra.ids) == ["A/scan1", "B/scan1"]
    assert list(spectra.group("{id}/*").ids) == list(spectra.meta["folder"]) == ["A", "B"]


def test_different_axes_are_resampled_on_the_overlap(tmp_path, scan):
    scan("a.csv")
    scan("b.csv", axis=np.arange(1050.5, 1300, 1.5))
    spectra = wm.read_spectra(tmp_path)
    assert spectra.axis.tolist() == list(range(1052, 1200, 2))
    np.testing.assert_allclose(spectra.values, [band(spectra.axis)] * 2, atol=1e-6)
    assert any("'b' narrows it most" in note for note in spectra.notes)


def test_axes_without_overlap_are_refused(tmp_path, scan):
    scan("a.csv")
    scan("b.csv", axis=AXIS + 4000)
    with pytest.raises(wm.InputError, match=r"'b' \(5000 to 5198\).*1000 to 1198"):
        wm.read_spectra(tmp_path)


def test_stated_units_and_quantities_are_converted(tmp_path, scan):
    scan("a.csv", header="nm,Absorbance")
    wavenumbers = np.arange(8200.0, 10100, 8)
    scan("b.csv", 100 * 10 ** -band(1e7 / wavenumbers), wavenumbers, "cm-1,%T")
    spectra = wm.read_spectra(tmp_path)
    assert (spectra.unit, spectra.quantity) == ("nm", "absorbance")
    np.testing.assert_allclose(spectra.values, [band(AXIS)] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("header", "message"), [("", "looks like a percentage"), ("x,%T", "differ in their quantity")]
)
def test_unstated_quantities_are_never_mixed(tmp_path, scan, header, message):
    scan("a.csv")
    scan("b.csv", 100 * 10 ** -band(AXIS), header=header)
    with pytest.raises(wm.InputError, match=message):
        wm.read_spectra(tmp_path)


def test_a_stated_quantity_fills_in_only_where_files_are_silent(tmp_path, scan):
    scan("a.csv")
    scan("b.csv", 100 * 10 ** -band(AXIS), header="x,%T")
    spectra = wm.read_spectra(tmp_path, quantity="absorbance")
    np.testing.assert_allclose(spectra.values, [band(AXIS)] * 2)


def test_bad_files_are_all_named_and_can_be_excluded(tmp_path, scan, write):
    scan("a.csv")
    write("Scans of March\n", "README.txt")
    write("", "b.spc")
    with pytest.raises(wm.InputError, match=r"(?s)b\.spc.*README\.txt.*--exclude"):
        wm.read_spectra(tmp_path)
    assert list(wm.read_spectra(tmp_path, exclude=["readme*", "*.spc"]).ids) == ["a"]


def test_an_empty_folder_and_an_unknown_format(tmp_path, write):
    with pytest.raises(wm.InputError, match="no files of a known format"):
        wm.read_spectra(tmp_path)
    with pytest.raises(wm.InputError, match=r"\.doc are not read. Save it as CSV or xlsx"):
        wm.read_spectra(write(b"x\0", "old.doc"))
