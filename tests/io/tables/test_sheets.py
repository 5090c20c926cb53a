"""Which rows of a sheet are lots, which column names them, and what a workbook hides."""

import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

import wassermap as wm

VALUES = np.random.default_rng(1).uniform(0.2, 0.8, (8, 10)).round(4)
LOTS = [f"L{k}" for k in range(1, 9)]
AXIS = list(range(1000, 1100, 10))


def text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def table(ids=LOTS, corner="lot"):
    return [[corner, *AXIS], *([name, *row] for name, row in zip(ids, VALUES, strict=True))]


def joined(write, ids, sheet, **options):
    meta = write(pd.DataFrame(sheet).to_csv(index=False), "sheet.csv")
    return wm.read_spectra(write(text(table(ids))), meta=meta, **options).meta


SHUFFLED = [3, 8, 1, 5, 7, 2, 6, 4]


@pytest.mark.parametrize(
    ("ids", "columns"),
    [
        (SHUFFLED, {"No.": range(1, 9), "Ballen": SHUFFLED}),
        (SHUFFLED, {"ID": range(1, 9), "Lot": SHUFFLED}),
        (range(1, 9), {"Lot": range(1, 9), "rank": SHUFFLED}),
        (LOTS, {"name": list("abcdefgh"), "Charge": LOTS}),
        (LOTS, {"replaces": LOTS[::-1], "lot": LOTS}),
    ],
)
def test_a_sheet_is_joined_by_the_column_that_holds_the_lots(write, ids, columns):
    stock = list(range(100, 900, 100))
    assert list(joined(write, ids, {**columns, "stock": stock})["stock"]) == stock


@pytest.mark.parametrize(
    ("ids", "columns"),
    [
        (SHUFFLED, {"ID": range(1, 9), "shelf": SHUFFLED}),
        (range(4, 12), {"No.": range(1, 9), "Ballen": range(104, 112)}),
        (SHUFFLED, {"Lot": range(101, 109), "shelf": SHUFFLED}),
    ],
)
def test_a_doubtful_join_asks_for_the_column(write, ids, columns):
    with pytest.raises(wm.InputError, match="--meta-id"):
        joined(write, ids, columns)


def test_row_numbers_on_both_sides_are_not_joined(write):
    rows = [[k or "ID", *row] for k, row in enumerate(table())]
    meta = write(
        text([["ID", "lot", "stock"], *zip(range(1, 9), LOTS[::-1], range(20, 28), strict=True)]),
        "m.csv",
    )
    with pytest.raises(wm.InputError, match="--id 'lot' --meta-id 'lot'"):
        wm.read_spectra(write(text(rows)), meta=meta)


def test_a_constant_column_is_no_id_but_for_the_scans_of_one_lot(write):
    rows = [["Batch" if k == 0 else "B7", *row] for k, row in enumerate(table(corner="Kennung"))]
    assert list(wm.read_spectra(write(text(rows))).ids) == LOTS
    assert list(wm.read_spectra(write(text(table(["L1"] * 8)))).ids) == ["L1"] * 8


@pytest.mark.parametrize("ids", [LOTS, list("abcdefgh"), list(map(str, range(11, 19)))])
@pytest.mark.parametrize(
    "footer",
    [
        {"Keskiarvo": VALUES.mean(0), "Hajonta": VALUES.std(0, ddof=1)},
        {"Pienin": VALUES.min(0), "Suurin": VALUES.max(0), "Mediaani": np.median(VALUES, 0)},
        {"Mean (n=8)": VALUES.mean(0)},
        {"": VALUES.sum(0)},
        {"Total": VALUES[1:].sum(0)},
        {"Grand total": VALUES.sum(0) + AXIS},
    ],
    ids=lambda footer: next(iter(footer)),
)
def test_summary_rows_are_known_by_their_values(write, ids, footer):
    rows = table(ids) + [[name, *values.round(4)] for name, values in footer.items()]
    assert list(wm.read_spectra(write(text(rows))).ids) == ids


def test_subtotals_and_a_mean_on_top_are_skipped(write):
    header, *rows = table()
    sums = [["Välisumma", *part.sum(0).round(4)] for part in (VALUES[:4], VALUES[4:], VALUES)]
    rows = [header, ["Mean", *VALUES.mean(0)], *rows[:4], sums[0], *rows[4:], *sums[1:]]
    assert list(wm.read_spectra(write(text(rows))).ids) == LOTS


@pytest.mark.parametrize("name", ["AVG", "SD", "Total", "Max"])
def test_a_lot_may_have_the_name_of_a_statistic(write, name):
    ids = [*LOTS[:-1], name]
    assert list(wm.read_spectra(write(text(table(ids)))).ids) == ids


def test_a_few_numbers_that_happen_to_add_up_are_lots(write):
    sheet = wm.read_metadata(write("lot,stock\noak,10\nash,20\nelm,30\nfir,60\n"))
    assert len(sheet) == 4
    sheet = wm.read_metadata(write("lot,stock\noak,10\nash,20\nelm,30\nSumme,60\n"))
    assert len(sheet) == 3


def test_a_column_of_means_is_no_spectrum(write):
    rows = zip(*table(corner="nm"), ["Mean", *VALUES.mean(0).round(4)], strict=True)
    assert list(wm.read_spectra(write(text(rows))).ids) == LOTS


def test_merged_cells_hold_for_their_rows_and_a_merged_title_is_no_header(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Stock list"], ["lot", "origin", "kg"], ["a", "Henan", 1], ["b", None, 2]]:
        book.active.append(row)
    book.active.append(["c", None, 4])
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "lots.xlsx")
    origins = wm.read_metadata(tmp_path / "lots.xlsx")["origin"]
    assert list(origins.fillna("")) == ["Henan", "Henan", ""]


@pytest.mark.parametrize("stored", [b"", b"<v>0</v>"])
def test_a_formula_without_a_value_is_refused_unless_dropped(workbook, tmp_path, stored):
    made = workbook(lots=[["lot", "kg", "year"], ["a", 5, 1], ["b", "=2+3", 2]])
    with zipfile.ZipFile(made) as old, zipfile.ZipFile(path := tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</f>", b"</f>" + stored))
    with pytest.raises(wm.InputError, match="row 3, column 2: its formula has no stored value"):
        wm.read_metadata(path)
    assert list(wm.read_metadata(path, drop="kg")["year"]) == [1, 2]


def test_a_stray_far_cell_takes_no_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ1000000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(wm.InputError, match="reach to ZZ1000000"):
        wm.read_metadata(tmp_path / "far.xlsx")


def test_xls_keeps_padded_ids_dates_and_merged_cells(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("lots")
    for column, name in enumerate(["lot", "origin", "expires"]):
        sheet.write(0, column, name)
    sheet.write_merge(1, 2, 1, 1, "云南")
    for row in 1, 2:
        sheet.write(row, 0, 6 + row, xlwt.easyxf(num_format_str="000"))
        sheet.write(row, 2, datetime.date(2030, 1, row), xlwt.easyxf(num_format_str="D.M.YY"))
    book.save(tmp_path / "lots.xls")
    assert wm.read_metadata(tmp_path / "lots.xls").to_dict("split") == {
        "index": ["007", "008"],
        "columns": ["origin", "expires"],
        "data": [["云南", "2030-01-01"], ["云南", "2030-01-02"]],
    }


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xls", "a.export", "a.001", "a"])
def test_the_same_table_in_other_files(tmp_path, name):
    content, path = text(table()).encode(), tmp_path / name
    path.write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    if name.endswith("parquet"):
        pd.read_csv(path, index_col="lot").to_parquet(path)
    spectra = wm.read_spectra(path)
    assert (list(spectra.ids), list(spectra.axis)) == (LOTS, AXIS)
    np.testing.assert_array_equal(spectra.values, VALUES)
