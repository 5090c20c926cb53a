"""Finding the spectra in a table: the axis, the orientation, IDs and metadata."""

import numpy as np
import pytest

import wassermap as wm

AXIS = [950, 952, 954, 956]
VALUES = [[0.1, 0.4, 0.3, 0.2], [0.5, 0.7, 0.6, 0.9]]
ROWS = "id,950,952,954,956\nA,0.1,0.4,0.3,0.2\nB,0.5,0.7,0.6,0.9\n"
POINTS = "950,0.1,0.5\n952,0.4,0.7\n954,0.3,0.6\n956,0.2,0.9\n"
PAIRS = "950,0.1\n952,0.4\n954,0.3\n956,0.2\n"

LAYOUTS = {
    "rows": (ROWS, "rows"),
    "rows, empty corner": (ROWS.removeprefix("id"), "rows"),
    "rows, descending": ("id,956,954,952,950\nA,0.2,0.3,0.4,0.1\nB,0.9,0.6,0.7,0.5\n", "rows"),
    "columns": ("nm,A,B\n" + POINTS, "columns"),
    "columns, empty corner": (",A,B\n" + POINTS, "columns"),
    "columns, title": ("Barley, 2024\n\nWavelength,A,B\n" + POINTS, "columns"),
    "columns, descending": ("x,A,B\n" + "\n".join(POINTS.split()[::-1]), "columns"),
    "columns, row numbers": (
        ",wavelength,A,B\n" + "".join(f"{k},{p}\n" for k, p in enumerate(POINTS.split())),
        "columns",
    ),
    "columns, names above the headings": (
        "A,,B,\nnm,Abs,nm,Abs\n950,.1,950,.5\n952,.4,952,.7\n954,.3,954,.6\n956,.2,956,.9\n",
        "columns",
    ),
    "columns, an axis for each": (
        "nm,A,nm,B\n950,0.1,950,0.5\n952,0.4,952,0.7\n954,0.3,954,0.6\n956,0.2,956,0.9\n",
        "columns",
    ),
}


@pytest.mark.parametrize(("text", "layout"), LAYOUTS.values(), ids=LAYOUTS)
def test_rows_and_columns_give_the_same_spectra_with_a_note(write, text, layout):
    spectra = wm.read_spectra(write(text))
    assert (spectra.axis.tolist(), spectra.values.tolist()) == (AXIS, VALUES)
    assert list(spectra.ids) == ["A", "B"]
    assert any(f"lie in {layout}" in note for note in spectra.notes)


@pytest.mark.parametrize("text", [POINTS, "950,952,954,956\n0.1,0.4,0.3,0.2\n0.5,0.7,0.6,0.9\n"])
def test_spectra_without_ids_are_named_after_the_file(write, text):
    spectra = wm.read_spectra(write(text, "run.csv"))
    assert (spectra.axis.tolist(), spectra.values.tolist()) == (AXIS, VALUES)
    assert list(spectra.ids) == ["run #1", "run #2"]


@pytest.mark.parametrize(
    ("text", "unit", "quantity"),
    [
        (PAIRS, None, None),
        ("V1,V2\n" + PAIRS, None, None),
        ("Wavelength (nm),Absorbance\n" + PAIRS, "nm", "absorbance"),
        ("Absorbance,Wavelength (nm)\n0.1,950\n0.4,952\n0.3,954\n0.2,956\n", "nm", "absorbance"),
        ("New dataset,Sample 1\ncm-1,%T\n" + PAIRS, "cm-1", "percent transmittance"),
        ("波长(nm),吸光度\n" + PAIRS, "nm", "absorbance"),
        ("#Laser=\t532nm\n#Time=\t1\n" + PAIRS.replace(",", "\t"), None, None),
        ("Scans to average: 10\n>>>Begin<<<\n" + PAIRS.replace(",", " ") + ">>>End<<<", None, None),
        (
            "TITLE,x\nXUNITS,NANOMETERS\nYUNITS,ABSORBANCE\nNPOINTS,4\nXYDATA\n"
            + PAIRS
            + "\n##### More\n[Comments]\nGain,2\n",
            "nm",
            "absorbance",
        ),
        (
            "Wavelength (nm),Absorbance (AU),Reference Signal\n" + POINTS,
            "nm",
            "absorbance",
        ),
    ],
)
def test_exports_of_one_scan(write, text, unit, quantity):
    spectra = wm.read_spectra(write(text, "L7.txt"))
    assert (spectra.axis.tolist(), spectra.values.tolist()) == (AXIS, VALUES[:1])
    assert (list(spectra.ids), spectra.unit, spectra.quantity) == (["L7"], unit, quantity)


def test_rows_above_the_first_point_are_metadata(write):
    spectra = wm.read_spectra(write("id,A,B\norigin,Yunnan,Henan\nfat,3.5,4\n" + POINTS))
    assert spectra.values.tolist() == VALUES
    assert spectra.meta.to_dict("list") == {"origin": ["Yunnan", "Henan"], "fat": [3.5, 4]}


def test_where_both_readings_fit_the_message_says_so(write):
    path = write(",1001,1002,1003\n950,0.1,0.5,0.2\n952,0.4,0.7,0.1\n954,0.3,0.6,0.8\n")
    with pytest.raises(wm.InputError, match=r"both the header .* could be the axis.*--layout"):
        wm.read_spectra(path)
    assert list(wm.read_spectra(path, layout="rows").ids) == ["950", "952", "954"]
    assert list(wm.read_spectra(path, layout="columns").ids) == ["1001", "1002", "1003"]


@pytest.mark.parametrize(
    ("corner", "across", "down"),
    [
        ("ID", "950,952,954", (1001, 1002, 1003)),
        ("", "950,952,954", (1, 2, 3)),
        ("Wavelength", "1001,1002,1003", (950, 952, 954)),
        ("", "1,2,3", (950, 952, 954)),
        ("nm", "7,7,8", (950, 952, 954)),
    ],
)
def test_numeric_ids_are_told_from_the_axis(write, corner, across, down):
    text = f"{corner},{across}\n" + "".join(f"{first},0.1,0.5,0.2\n" for first in down)
    assert wm.read_spectra(write(text)).axis.tolist() == [950, 952, 954]


def test_sorted_lot_numbers_are_no_axis(write):
    with pytest.raises(wm.InputError, match="no axis was found"):
        wm.read_spectra(write("id,fat,protein\n101,3.5,10\n102,4.5,11\n105,2.5,9\n"))


def test_ids_and_origins_stay_text(write):
    text = "id,origin,950,952,954\n007,NA,1,2,3\n07,NA,2,3,5\n1E3,NA,3,1,2\n1000,NA,1,1,2\n"
    spectra = wm.read_spectra(write(text))
    assert list(spectra.ids) == ["007", "07", "1E3", "1000"]
    assert list(spectra.meta["origin"]) == ["NA"] * 4


def test_an_id_that_excel_shows_with_zeros_keeps_them(workbook):
    import openpyxl

    path = workbook(Scans=[["id", 950, 952, 954], [7, 0.1, 0.2, 0.4]])
    book = openpyxl.load_workbook(path)
    book.active["A2"].number_format = "000"
    book.save(path)
    assert list(wm.read_spectra(path).ids) == ["007"]


def test_year_and_moisture_are_metadata(write):
    text = "ID,Year,Moisture,950,952,954,Fat\n1,1999,10.4,0.1,0.2,0.4,3\n2,2001,9.6,0.3,0.2,0.1,4\n"
    spectra = wm.read_spectra(write(text))
    assert spectra.axis.tolist() == [950, 952, 954]
    assert spectra.meta.to_dict("list") == {
        "Year": [1999, 2001],
        "Moisture": [10.4, 9.6],
        "Fat": [3, 4],
    }


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("id,3996,3998,4000,4000,4002", "4000 is repeated"),
        ("id,3996,3998,4000,4000.1,4002", "4000 is repeated"),
        ("id,950,95x,954,956,958", "'95x' interrupts"),
        ("id,2019,950,952,954,956", "'2019' stands next to 950"),
        ("id,,952,954,956,958", "column 2 holds numbers next to the point 952"),
        ("id,950,952,954,956,958x", "'958x'"),
        ("id,a,b,c,d,e", "no axis was found"),
    ],
)
def test_a_flawed_header_is_an_error(write, header, message):
    with pytest.raises(wm.InputError, match=message):
        wm.read_spectra(write(header + "\nA,0.1,0.4,0.3,0.2,0.6\nB,0.5,0.7,0.6,0.9,0.1\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS.replace("0.7", ""), r"row 3 \(sample 'B'\), column '952': the cell is empty"),
        ("nm,A,B\n" + POINTS.replace("0.7", ""), "row 3, column 'B': the cell is empty"),
        (PAIRS.replace("0.1", "") + "958,0.5\n", "row 1, column 2: the cell is empty"),
        (PAIRS + "958", "row 5, column 2: the cell is empty"),
        (PAIRS + "95x,0.5", "row 5, column 1"),
        ("nm,A\n" + PAIRS.replace("950", "about 950"), "row 2, column 'nm'"),
        (PAIRS.replace("954", "952"), "row 3: the point 952 of the axis is repeated"),
    ],
)
def test_a_flawed_cell_is_named(write, text, message):
    with pytest.raises(wm.InputError, match=message):
        wm.read_spectra(write(text))


@pytest.mark.parametrize("read", [wm.read_spectra, wm.read_samples])
def test_percentages_among_absorbances_are_refused(write, read):
    path = write(ROWS + "C,79.4,39.8,50.1,63.1\n")
    with pytest.raises(wm.InputError, match="'C' looks like a percentage"):
        read(path)
    assert len(read(path, quantity="intensity").ids) == 3


def test_columns_of_two_quantities_are_refused(write):
    with pytest.raises(wm.InputError, match="mix absorbance and percent transmittance"):
        wm.read_spectra(write("nm,A (Abs),B (%T)\n" + POINTS))


def test_a_map_turns_a_table_only_if_it_names_its_axis(write):
    assert wm.read_samples(write("Wavelength,A,B\n" + POINTS)).values.tolist() == VALUES
    assert wm.read_samples(write("altitude,A,B\n" + POINTS)).values.shape == (4, 3)


@pytest.mark.parametrize("seed", range(60))
def test_random_layouts_give_back_the_spectra(write, seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 80), rng.integers(6, 90)
    axis = (rng.uniform(400, 9000) + np.arange(p) * rng.uniform(0.5, 8)).round(rng.integers(1, 5))
    values = ((rng.normal(size=(n, p)).cumsum(axis=1) + 40) * rng.choice([0.01, 50])).round(5)
    ids = [f"Lot{k}" for k in range(n)]
    order = slice(None, None, rng.choice([1, -1]))
    cells = np.array([[rng.choice(["", "name", "x"]), *axis[order]]], dtype=object)
    cells = np.vstack([cells, np.column_stack([ids, values[:, order]])])
    separator, mark = [(",", "."), (";", "."), (";", ","), ("\t", ",")][rng.integers(4)]
    rows = cells.T if rng.random() < 0.5 else cells
    lines = [separator.join(map(str, row)).replace(".", mark) for row in rows]
    lines.insert(rng.integers(len(lines)), "")
    title = rng.choice(["", "Export of 3 March 2024\n", f"Scans:{separator}32\nLamp on\n"])
    spectra = wm.read_spectra(write(title + "\n".join(lines)))
    assert list(spectra.ids) == ids
    np.testing.assert_array_equal(spectra.axis, axis)
    np.testing.assert_array_equal(spectra.values, values)


@pytest.mark.parametrize("read", [wm.read_spectra, wm.read_samples])
@pytest.mark.parametrize("name", ["rows.csv", "columns.csv", "arrays.npz"])
def test_a_stated_unit_never_overrules_the_files_own(tmp_path, read, name):
    (tmp_path / "rows.csv").write_text("id,950 nm,952 nm,954 nm\na,1,2,4\nb,2,3,7\n")
    (tmp_path / "columns.csv").write_text("Wavelength (nm),a\n950,0.1\n952,0.2\n954,0.4\n")
    np.savez(tmp_path / "arrays.npz", X=np.eye(2, 3), axis=[950, 952, 954], unit="nm")
    assert read(tmp_path / name, unit="nm").unit == "nm"
    with pytest.raises(wm.InputError, match="states that its axis is in nm, not cm-1"):
        read(tmp_path / name, unit="cm-1")


@pytest.mark.parametrize("read", [wm.read_spectra, wm.read_samples])
@pytest.mark.parametrize("name", ["rows.csv", "columns.csv", "arrays.npz"])
def test_a_stated_quantity_never_overrules_the_files_own(tmp_path, read, name):
    rows = "id (values: reflectance),950,952,954\na,1,1,0.5\nb,0.2,0.3,0.7\n"
    (tmp_path / "rows.csv").write_text(rows)
    (tmp_path / "columns.csv").write_text("nm,Reflectance\n950,0.1\n952,0.2\n954,0.4\n")
    np.savez(tmp_path / "arrays.npz", X=np.eye(2, 3), axis=[950, 952, 954], quantity="reflectance")
    assert read(tmp_path / name, quantity="reflectance").quantity == "reflectance"
    assert read(tmp_path / name, quantity="%R").quantity == "percent reflectance"
    with pytest.raises(wm.InputError, match="values are reflectance, not absorbance"):
        read(tmp_path / name, quantity="absorbance")
