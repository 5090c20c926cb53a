"""Files as instruments wrote them, against what they say of themselves and other readers."""

import csv
import re

import numpy as np
import pandas as pd
import pytest

import wassermap as wm

REFUSED = {
    "jcamp/TESTFID.DX": "NMR",
    "jcamp/ISAS_MS1.DX": "mass spectrum",
    "omnic/interfero.SPA": "interferogram",
    "opus/background.0": "only a background",
}
# Their headers contradict their data: FIRSTY is the last value, or YFACTOR is mistyped.
WRONG_FIRST_Y = {"blckpac1.jdx", "jtpolysd.jdx"}


@pytest.fixture
def files(real_data):
    def files(folder, pattern="*"):
        paths = sorted((real_data / "files" / folder).glob(pattern))
        assert paths
        return [path for path in paths if f"{folder}/{path.name}" not in REFUSED]

    return files


@pytest.mark.parametrize(("name", "reason"), REFUSED.items())
def test_what_is_no_spectrum_is_refused_with_the_reason(real_data, name, reason):
    with pytest.raises(wm.InputError, match=reason):
        wm.read_spectra(real_data / "files" / name)


def test_exports_give_the_expected_values(real_data):
    folder = real_data / "files" / "exports"
    for row in pd.read_csv(folder / "expected.csv").itertuples():
        spectra = wm.read_spectra(folder / row.file)
        assert spectra.shape == (row.samples, row.points), row.file
        found = [*spectra.axis[[0, -1]], *spectra.values[0, [0, -1]]]
        expected = row.first_x, row.last_x, row.first_value, row.last_value
        np.testing.assert_allclose(found, expected, rtol=1e-9, err_msg=row.file)


def test_jcamp_agrees_with_its_headers(files):
    for path in files("jcamp"):
        spectra, text = wm.read_spectra(path), path.read_text("latin-1")
        n, first, last, first_y = (
            [float(value) for value in re.findall(rf"##{label}= *(\S+)", text)]
            for label in ("NPOINTS", "FIRSTX", "LASTX", "FIRSTY")
        )
        assert spectra.shape == (len(n), n[0]), path.name
        np.testing.assert_allclose(spectra.axis[[0, -1]], sorted([first[0], last[0]]), rtol=1e-6)
        if path.name in WRONG_FIRST_Y:
            assert "FIRSTY" in spectra.notes[0]
        elif first_y != [0]:  # one program writes 0 whatever the data are
            found = spectra.values[:, 0 if first[0] < last[0] else -1]
            np.testing.assert_allclose(found, first_y, rtol=1e-4, atol=3e-4, err_msg=path.name)


def test_compressed_jcamp_equals_its_plain_twin(files):
    plain, compressed = map(wm.read_spectra, files("jcamp", "jtpolys*"))
    integers = compressed.values / 2.3884185791e-09  # each file's own YFACTOR
    np.testing.assert_allclose(integers, plain.values / 2.384185791e-09, rtol=1e-12)


def test_spc_agrees_with_an_independent_reader(files):
    spc_io = pytest.importorskip("spc_io")
    for path in files("spc", "[!D]*"):  # spc_io lacks the old format
        spectra = wm.read_spectra(path)
        with path.open("rb") as file:
            scans = list(spc_io.SPC.from_bytes_io(file))
        order = np.argsort(scans[0].xarray)
        np.testing.assert_allclose(spectra.axis, np.array(scans[0].xarray)[order], atol=1e-3)
        expected = [np.array(scan.yarray)[order] for scan in scans]
        np.testing.assert_allclose(spectra.values, expected, rtol=1e-6, err_msg=path.name)


def test_omnic_values_stand_in_the_file(files):
    for path in files("omnic"):
        spectra = wm.read_spectra(path)
        assert (spectra.unit, spectra.quantity) == ("cm-1", "absorbance")
        assert spectra.axis[0] == pytest.approx(649.9, abs=0.1)
        for values in spectra.values:
            assert values[::-1].astype("<f4").tobytes() in path.read_bytes()
    assert wm.read_spectra(files("omnic", "sample1.spa")[0]).shape == (1, 1738)


def test_opus_equals_its_text_export(files):
    binary, text = map(wm.read_spectra, files("opus", "peach_juice.*"))
    assert binary.quantity == "reflectance"
    np.testing.assert_allclose(binary.values, text.values, atol=1e-5)
    np.testing.assert_allclose(binary.axis, text.axis, atol=1e-4)


def test_opus_gives_the_absorbance_block(files):
    for path in files("opus", "[!p]*"):
        spectra = wm.read_spectra(path)
        assert (spectra.unit, spectra.quantity) == ("cm-1", "absorbance")
        assert spectra.values[0, ::-1].astype("<f4").tobytes() in path.read_bytes()


def test_tables_give_the_values_as_written(files):
    for path in files("tables"):
        spectra = wm.read_spectra(path)
        if len(spectra) == 1:
            pairs = re.findall(r"^(\d[\d.eE+-]*)[,\t](\S+)$", path.read_text("latin-1"), re.M)
            axis, values = np.array(pairs, dtype=float).T
        else:
            if path.suffix == ".xlsx":
                rows = pd.read_excel(path, header=None, engine="openpyxl").to_numpy().tolist()
            else:
                rows = [row for row in csv.reader(path.read_text().splitlines()) if len(row) > 1]
            points = [j for j, name in enumerate(rows[0]) if str(name)[0].isdigit()]
            axis, *values = np.array(rows, dtype=object)[:, points].astype(float)
            assert list(spectra.ids) == [row[0] for row in rows[1:]]
        np.testing.assert_allclose(spectra.axis, axis, rtol=1e-15, err_msg=path.name)
        np.testing.assert_allclose(spectra.values, np.atleast_2d(values), rtol=1e-15)


def test_cut_instrument_files_give_an_error_or_the_right_values(files, write):
    rng = np.random.default_rng(0)
    for path in files("spc") + files("omnic") + files("opus", "*[0-9]") + files("jcamp"):
        data, whole = path.read_bytes(), wm.read_spectra(path)
        for end in rng.integers(len(data), size=6):
            try:
                cut = wm.read_spectra(write(data[:end], path.name))
            except wm.InputError as error:
                assert path.name in str(error)
            else:
                np.testing.assert_array_equal(cut.values, whole.values)


def test_cassava_is_mapped_by_its_spectra_alone(real_data):
    samples = wm.read_samples(real_data / "spectra" / "cassava.csv")
    assert (samples.values.shape, list(samples.meta)) == ((280, 1050), ["year", "tbc"])


def test_a_workbook_can_be_its_own_sheet_of_metadata(files):
    (path,) = files("tables", "datspir.xlsx")
    assert wm.read_spectra(path, meta=path, meta_sheet="M").meta["Area"][1] == "Africa"
