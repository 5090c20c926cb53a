"""A table as people save it gives the same result as the clean one."""

import numpy as np
import pytest

import wassermap as wm

CLEAN = """\
ID,origin,Moisture,950,952,954,956
L1,Yunnan,10.5,0.125,0.25,1.312,0.42
L2,Henan,11.25,0.135,0.27,1.334,0.44
L3,Yunnan,9.5,0.145,-0.29,1.356,0.47
"""
VALUES = [[0.125, 0.25, 1.312, 0.42], [0.135, 0.27, 1.334, 0.44], [0.145, -0.29, 1.356, 0.47]]
HEADER = CLEAN.splitlines()[0]


def each_cell(change, separator=","):
    rows = [separator.join(map(change, line.split(","))) for line in CLEAN.splitlines()]
    return "\n".join(rows) + "\n"


DIALECTS = {
    "clean": CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by spaces": each_cell(lambda cell: cell.rjust(10), ""),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": each_cell(lambda cell: f'"{cell.replace(".", ",")}"'),
    "all quoted": each_cell(lambda cell: f'"{cell}"'),
    "R's headings": CLEAN.replace(",95", ",X95"),
    "units in headings": CLEAN.replace(HEADER, "ID,origin,Moisture,950 nm,952 nm,954 nm,956 nm"),
    "lower case": CLEAN.replace("ID", "id"),
    "title": "NIR export, March 2024\n\n" + CLEAN,
    "banner": "#" * 60 + " export\n" + CLEAN,
    "padded title": "NIR export,,,,,,\n,,,,,,\n" + CLEAN,
    "instrument header": "Instrument:,XDS\nScans:,32\n# lamp 2\n" + CLEAN,
    "group names": "Sample,,Chemistry,Spectrum,,,\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "row of units": CLEAN.replace(HEADER, HEADER + "\n,,%,AU,AU,AU,AU"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "repeated header": CLEAN.replace("L3", HEADER + "\nL3"),
    "totals": CLEAN + "Mean,,10.4,0.135,0.08,1.334,0.443\n",
    "footnote": CLEAN + "Source: the lab's own scans\n",
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("0.125", "1.25E-01"),
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
@pytest.mark.parametrize("read", [wm.read_spectra, wm.read_samples])
def test_same_result_as_the_clean_table(write, text, read):
    result = read(write(text, "Table.CSV"))
    assert result.values.tolist() == VALUES
    assert result.axis.tolist() == [950, 952, 954, 956]
    assert list(result.ids) == ["L1", "L2", "L3"]
    assert result.meta.to_dict("list") == {
        "origin": ["Yunnan", "Henan", "Yunnan"],
        "Moisture": [10.5, 11.25, 9.5],
    }


@pytest.mark.parametrize(
    ("encoding", "origin"),
    [
        ("utf-8", "云南"),
        ("utf-8", "Vaë Tégô"),
        ("utf-8-sig", "云南"),
        ("utf-16", "云南"),
        ("gbk", "云南"),
        ("cp1252", "Côte d'Ivoire"),
        ("cp1252", "Größe Süd"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_encodings(write, encoding, origin, line_end):
    text = CLEAN.replace("Yunnan", origin).replace("\n", line_end)
    spectra = wm.read_spectra(write(text, encoding=encoding))
    assert list(spectra.meta["origin"]) == [origin, "Henan", origin]
    assert spectra.values.tolist() == VALUES


def test_a_stated_encoding_is_used_and_a_wrong_one_is_named(write):
    path = write(CLEAN.replace("Yunnan", "Рязань"), encoding="cp1251")
    assert wm.read_spectra(path, encoding="cp1251").meta["origin"][0] == "Рязань"
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(wm.InputError, match=f"cannot be read as {wrong}.*--encoding"):
            wm.read_spectra(path, encoding=wrong)


def test_a_pair_with_decimal_commas_is_one_point(write):
    spectra = wm.read_spectra(write("649,8934;93,2791\n650,8576;93,1012\n651,8218;92,9\n"))
    assert (spectra.axis[0], spectra.values[0, 0]) == (649.8934, 93.2791)
    assert spectra.shape == (1, 3)


@pytest.mark.parametrize(
    "text",
    [
        'a,b\n"1,234",0.5\n"12,345.5",2.5\n',
        "a;b\n1.234;0,5\n12.345,5;2,5\n",
        "a;b\n1\xa0234;0,5\n12\xa0345,5;2,5\n",
    ],
)
def test_thousands_follow_the_decimal_mark(write, text):
    assert wm.read_samples(write(text)).values.tolist() == [[1234, 0.5], [12345.5, 2.5]]


def test_a_comma_that_could_be_either_is_asked_about(write):
    path = write("a;b\n1,234;7\n2,500;9\n")
    with pytest.raises(wm.InputError, match=r"row 2, column 'a': '1,234' could be 1\.234 or 1234"):
        wm.read_samples(path)
    assert wm.read_samples(path, decimal=",").values[0, 0] == 1.234
    assert wm.read_samples(path, decimal=".").values[0, 0] == 1234


def test_quoted_cells_keep_separators_quotes_and_line_breaks(write):
    text = 'id,note,a,b\n"L,1","two\nlines",1.5,2\nL2,"say ""hi""",3,4\nL3,5" disc,5,oops\n'
    with pytest.raises(wm.InputError, match="row 5"):
        wm.read_samples(write(text))
    samples = wm.read_samples(write(text.replace("oops", "6")))
    assert list(samples.ids) == ["L,1", "L2", "L3"]
    assert list(samples.meta["note"]) == ["two\nlines", 'say "hi"', '5" disc']


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("id,a,b\n", "no rows of data"),
        (CLEAN.replace("Henan", "Henan, north"), "row 3: it has more cells"),
        (CLEAN.replace("Henan", '"Henan'), "row 3: a quotation mark"),
        (CLEAN[:-12], r"row 4 \(sample 'L3'\), column '954': the cell is empty"),
        (CLEAN + "L4\n", r"row 5 \(sample 'L4'\)"),
        ("id,a,b\nL1,1,5,2,5\nL2,3,5,4,5\n", "more cells"),
    ],
)
def test_broken_tables_are_refused_with_the_place(write, text, message):
    with pytest.raises(wm.InputError, match=message):
        wm.read_samples(write(text))


def test_workbook_with_title_text_numbers_and_a_sheet_of_notes(workbook):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    typed = [[*row[:2], *map(float, row[2:])] for row in rows[1:]]
    typed[1][3] = "0,135"
    path = workbook(Notes=[["Exported by hand"]], Scans=[["Title"], [], rows[0], *typed])
    spectra = wm.read_spectra(path)
    assert spectra.values.tolist() == VALUES
    assert "Read the sheet 'Scans', and not Notes." in spectra.notes


def test_two_sheets_of_data_need_a_choice(workbook):
    path = workbook(A=[["x", "y"], [1.5, 2], [3, 4]], B=[["x", "y"], [5.5, 6], [7, 8]])
    with pytest.raises(wm.InputError, match=r"A, B.*--sheet"):
        wm.read_samples(path)
    assert wm.read_samples(path, sheet="b").values.tolist() == [[5.5, 6], [7, 8]]


def test_a_large_table_is_read_exactly_across_blocks_and_threads(write, monkeypatch):
    monkeypatch.setattr("wassermap.io.tables.table._CELLS_AT_ONCE", 3000)
    values = np.random.default_rng(0).normal(size=(700, 300)).round(8)
    lines = [",".join(["id", *map(str, range(1000, 1300))])]
    lines += [",".join([f"L{k}", *map(str, row)]) for k, row in enumerate(values)]
    np.testing.assert_array_equal(wm.read_spectra(write("\n".join(lines))).values, values)
    for row in (650, 680):
        lines[row] = lines[row].rpartition(",")[0] + ",x"
    with pytest.raises(wm.InputError, match=r"row 651 \(sample 'L649'\), column '1299'"):
        wm.read_spectra(write("\n".join(lines)))


@pytest.mark.parametrize(("large", "open_cell"), [("1.234.567", "2.500"), ("1,234,567", "2,500")])
def test_a_mark_that_stands_twice_in_a_cell_separates_thousands(write, large, open_cell):
    samples = wm.read_samples(write(f"a;b\n{large};7\n{open_cell};9\n"))
    assert samples.values.tolist() == [[1234567, 7], [2500, 9]]
