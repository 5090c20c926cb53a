"""Which columns become features, IDs and metadata."""

import numpy as np
import pytest

import wassermap as wm

FLOWERS = """\
sample_id,species,length,width,year
101,setosa,5.1,3.5,2019
205,virginica,6.3,2.9,2020
117,setosa,4.7,3.2,2020
"""


def test_numeric_columns_less_the_id_and_the_label_are_features(write):
    samples = wm.read_samples(write(FLOWERS), label="YEAR")
    assert samples.features == ("length", "width")
    assert samples.values.tolist() == [[5.1, 3.5], [6.3, 2.9], [4.7, 3.2]]
    assert (samples.id_name, list(samples.ids)) == ("sample_id", ["101", "205", "117"])
    assert list(samples.classes) == [2019, 2020, 2020]
    assert "3 samples with 2 features: length, width." in samples.summary()


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({}, ("length", "width")),
        ({"features": ["year", "length"]}, ("length", "year")),
        ({"features": "*th"}, ("length", "width")),
        ({"id_column": "year"}, ("length", "width")),
    ],
)
def test_options_choose_columns_and_none_is_lost(write, options, features):
    samples = wm.read_samples(write(FLOWERS), **options)
    assert samples.features == features
    kept = {samples.id_name, *samples.meta.columns, *features}
    assert kept == set(FLOWERS.splitlines()[0].split(","))


def test_a_dropped_column_is_neither_feature_nor_metadata(write):
    samples = wm.read_samples(write(FLOWERS), drop=["Year,width"])
    assert (samples.features, list(samples.meta)) == (("length",), ["species"])


def test_a_name_with_a_comma_drops_that_column_alone(write):
    samples = wm.read_samples(write("fat;fat, total;ash\n0.5;7;1\n0.1;9;4\n"), drop="Fat, total")
    assert samples.features == ("fat", "ash")


@pytest.mark.parametrize("heading", ["", "Unnamed: 0", "n", "No.", "patientID"])
def test_row_numbers_are_no_feature(write, heading):
    samples = wm.read_samples(write(f"{heading},a,b\n1,0.5,7\n2,0.1,9\n3,0.7,8\n"))
    assert samples.features == ("a", "b")
    assert list(samples.ids) == ["1", "2", "3"]


def test_words_that_only_end_in_id_are_features(write):
    samples = wm.read_samples(write("acid,humidity,class\n0.5,7,1\n0.1,9,1\n0.7,8,2\n"))
    assert (samples.features, samples.label) == (("acid", "humidity"), "class")


def test_a_measurement_with_a_name_like_an_id_is_a_feature(write):
    assert wm.read_samples(write("CO,NO\n0.5,7.1\n0.1,9.5\n0.7,8\n")).features == ("CO", "NO")


def test_numbered_names_are_no_axis(write):
    samples = wm.read_samples(write("x1,x2,x3,age\n0.5,7,1,30\n0.1,9,1,41\n0.7,8,2,25\n"))
    assert samples.features == ("x1", "x2", "x3", "age")


@pytest.mark.parametrize("seed", range(30))
def test_a_matrix_without_a_header_keeps_its_first_row(write, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 30), rng.integers(1, 9)
    values = (rng.normal(size=shape) * 10.0 ** rng.integers(-2, 4)).round(4)
    separator = rng.choice([",", "\t", " ", ";"])
    path = write("\n".join(separator.join(map(str, row)) for row in values))
    np.testing.assert_array_equal(wm.read_samples(path).values, values)


def test_smooth_curves_without_a_header_keep_their_first_row(write):
    values = np.outer([1.0, 1.3, 0.8, 1.1], np.linspace(0.2, 0.9, 12)).round(4)
    path = write("\n".join(",".join(map(str, row)) for row in values))
    np.testing.assert_array_equal(wm.read_samples(path).values, values)


@pytest.mark.parametrize("name", ["cassava", "corn_m5", "grapes", "soil", "tablets", "tecator"])
def test_real_spectra_are_told_from_their_axis_without_any_hint(write, real_data, name):
    spectra = wm.read_spectra(real_data / "spectra" / f"{name}.csv")
    axis, *rows = (",".join(map(str, row[:80])) for row in (spectra.axis, *spectra.values[:60]))
    for first in range(40):
        body = rows[first : first + 20]
        assert len(wm.read_samples(write("\n".join(body))).ids) == 20
        assert wm.read_spectra(write("\n".join([axis, *body]))).shape == (20, 80)


def test_years_as_headings(write):
    for china in ("China,1400,1410,1412\n", ""):
        text = f"country,2019,2020,2021\n{china}Peru,32,33,33.5\nFiji,0.9,0.9,0.91\n"
        assert wm.read_samples(write(text)).features == ("2019", "2020", "2021")


@pytest.mark.parametrize("bad", ["NaN,NaN,NaN", "oops,0.2,0.4", ",0.2,0.4", "inf,0.2,0.4"])
@pytest.mark.parametrize("row", [1, 4])
def test_a_bad_first_or_last_row_is_no_header_and_no_footer(write, bad, row):
    rows = ["0.2,0.1,0.5", "0.7,0.1,0.3", "0.3,0.3,0.1"]
    rows.insert(row - 1, bad)
    with pytest.raises(wm.InputError, match=f"row {row}, column 1"):
        wm.read_samples(write("\n".join(rows)))


@pytest.mark.parametrize(
    ("text", "id_name"),
    [
        ("id,name,a\n1,x,0.5\n2,y,0.2\n3,z,0.1\n", "id"),
        ("batch,name,a\nB1,x,0.5\nB1,y,0.2\nB2,z,0.1\n", "name"),
        ("No,Lot,a\n1,A,0.5\n2,A,0.2\n3,B,0.1\n", "Lot"),
        ("scan,Lot,a\n1,A,0.5\n2,A,0.2\n3,A,0.1\n1,B,0.3\n", "Lot"),
        ("origin,code,a\nx,K1,0.5\nx,K2,0.2\ny,K3,0.1\n", "code"),
    ],
)
def test_the_likeliest_column_gives_the_ids(write, text, id_name):
    assert wm.read_samples(write(text)).id_name == id_name


def test_the_default_header_of_pandas_is_a_header(write):
    samples = wm.read_samples(write("0,1,2\n0.5,0.1,0.9\n0.7,0.3,0.2\n0.4,0.8,0.6\n"))
    assert (samples.features, len(samples.ids)) == (("0", "1", "2"), 3)


def test_the_user_can_say_whether_there_is_a_header(write):
    path = write("5,3,9\n0.5,0.1,0.9\n0.7,0.3,0.2\n")
    assert len(wm.read_samples(path, header=True).ids) == 2
    assert len(wm.read_samples(path, header=False).ids) == 3


def test_row_names_as_r_writes_them(write):
    samples = wm.read_samples(write('"a" "b"\n"s 1" 0.5 7\n"s 2" 0.1 9\n"s 3" 0.2 4\n', "r.txt"))
    assert (samples.features, list(samples.ids)) == (("a", "b"), ["s 1", "s 2", "s 3"])


@pytest.mark.parametrize("cell", ["NaN", "inf", "", "n/a", "#DIV/0!", "about 5", "5 mm", "1e999"])
@pytest.mark.parametrize("row", [2, 4])
def test_a_bad_cell_is_named_by_row_and_column(write, cell, row):
    text = FLOWERS.replace("3.5" if row == 2 else "3.2", cell)
    with pytest.raises(wm.InputError, match=rf"table\.csv, row {row} .*column 'width'"):
        wm.read_samples(write(text))


def test_a_first_row_without_values_is_not_taken_for_a_title(write):
    with pytest.raises(wm.InputError, match=r"row 2 .*column 'a'"):
        wm.read_samples(write("id,a,b\nL1,,\nL2,0.5,7\nL3,0.1,9\nL4,0.3,2\n"))


def test_an_unknown_name_gets_a_suggestion(write):
    with pytest.raises(wm.InputError, match="Did you mean 'species'"):
        wm.read_samples(write(FLOWERS), label="speces")


def test_a_table_of_text_has_no_features(write):
    with pytest.raises(wm.InputError, match=r"no column of numbers.*id, origin"):
        wm.read_samples(write("id,origin\nL1,Yunnan\nL2,Henan\n"))


def test_standardising_leaves_a_constant_column_at_zero(write):
    samples = wm.read_samples(write("a,b\n10,0.1\n20,0.1\n60,0.1\n"), standardize=True)
    column = np.array([10, 20, 60])
    np.testing.assert_allclose(samples.values[:, 0], (column - column.mean()) / column.std())
    assert samples.values[:, 1].tolist() == [0, 0, 0]


def test_coordinates_never_replace_a_column_of_the_user(write):
    samples = wm.read_samples(write("id,map_1,a\nL1,x,0.5\nL2,y,0.7\n"))
    table = samples.map_table(np.array([[1.0], [2.0]]))
    assert table.to_dict("list") == {"id": ["L1", "L2"], "map_1 (2)": ["x", "y"], "map_1": [1, 2]}


SHEETS = {
    "plain": "Lot,origin,stock\n007,NA,\n07,Henan,3.5\n",
    "title": "Stock list 2024\nExported by:,lab\n\nLot,origin,stock\n007,NA,\n07,Henan,3.5\n",
    "ID last": "origin;stock;Lot\nNA;n/a;007\nHenan;3,5;07\n",
    "unnamed ID": "code,origin,stock\n007,NA,\n07,Henan,3.5\n",
}


@pytest.mark.parametrize("text", SHEETS.values(), ids=SHEETS)
def test_a_sheet_of_metadata_keeps_text_as_text(write, text):
    sheet = wm.read_metadata(write(text))
    assert list(sheet.index) == ["007", "07"]
    assert list(sheet["origin"]) == ["NA", "Henan"]
    np.testing.assert_array_equal(sheet["stock"], [np.nan, 3.5])


@pytest.mark.parametrize(
    "text",
    [
        "code,origin\nL 1 a,Yunnan\nL 2 b,Henan\n",
        "Lots, 2024\n\nid;origin\nL 1 a;Yunnan\nL 2 b;Henan\n",
    ],
)
def test_a_sheet_of_text_only(write, text):
    assert wm.read_metadata(write(text))["origin"].to_dict() == {
        "L 1 a": "Yunnan",
        "L 2 b": "Henan",
    }
