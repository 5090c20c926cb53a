"""A sheet's columns, as people type them, through to the filters."""

import re

import numpy as np
import pandas as pd
import pytest

import wassermap as wm
from wassermap.library.search.filters import refusals

DAYS = pd.to_datetime(["2029-12-05", "2030-01-31", "2030-02-01", "2030-11-13"])


@pytest.fixture(params=["csv", "xlsx"])
def column(request, write, workbook):
    def column(cells, name="value", **options):
        rows = [["lot", name], *([f"L{k}", cell] for k, cell in enumerate(cells))]
        text = "\n".join(map(";".join, rows))
        path = write(text) if request.param == "csv" else workbook(lots=rows)
        return wm.read_metadata(path, **options)[name]

    return column


def passing(cells, condition):
    meta = {"value": pd.Series(cells).to_numpy()}
    lots = wm.Spectra(np.ones((len(cells), 3)), [1, 2, 3], meta=meta)
    return np.flatnonzero(refusals(lots, ["value" + condition]) == "").tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["80", "1,200", "300", "12,500"],
        ["80", "1.200", "300", "12.500"],
        ["80", "1 200", "300", "12\u202f500"],
        ["80", "1'200", "300", "12'500"],
        ["80,0", "1.200,0", "300,0", "12.500,0"],
        ["80.00", "1,200.00", "300.00", "12,500.00"],
    ],
)
def test_thousands_marks(column, cells):
    assert list(column(cells)) == [80, 1200, 300, 12500]
    with_word = column([*cells, "缺货"])
    assert passing(with_word, ">=300") == passing(with_word, "!=80") == [1, 2, 3]
    assert passing(with_word, "=1200") == [1]
    assert passing(with_word, "=缺货") == [4]
    assert passing(cells, ">=300") == [1, 2, 3]  # as a DataFrame or an older library has them


def test_indian_grouping(column):
    assert list(column(["1,20,000", "12,34,567", "5"])) == [120_000, 1_234_567, 5]


def test_an_open_decimal_mark_is_asked_for_when_it_matters(column):
    cells = ["1,234", "2,345", "pending"]
    with pytest.raises(wm.InputError, match=r"'1,234' could be 1\.234 or 1234.*--decimal"):
        passing(column(cells), ">2")
    assert passing(column(cells, decimal=","), ">2") == [1]
    assert passing(column(cells, decimal="."), ">2") == [0, 1]


def test_one_unit_is_read_and_two_are_refused(column):
    assert passing(column(["80 kg", "1 200 kg", "300KG", "out"]), ">100") == [1, 2]
    with pytest.raises(wm.InputError, match="differ in their unit"):
        passing(column(["80 kg", "2 t"]), ">100")


@pytest.mark.parametrize(
    "spelling",
    [
        "{:%d.%m.%Y}", "{:%d.%m.%y}", "{:%d/%m/%Y}", "{:%m/%d/%Y}", "{:%m/%d/%y}", "{:%Y%m%d}",
        "{0.year}/{0.month}/{0.day}", "{:%Y.%m.%d}", "{:%d-%b-%y}", "{:%A, %B %d, %Y}",
        "{0.year}年{0.month}月{0.day}日", "{:%d/%m/%Y 14:05}", "{:%Y-%m-%dT09:00:00}",
        "{:%d %b %Y}",
    ],
)  # fmt: skip
def test_dates_are_compared_as_dates(column, spelling):
    expires = column([*map(spelling.format, DAYS), "unknown"])
    assert passing(expires, ">2030-01-31") == passing(expires, ">31.01.2030") == [2, 3]
    assert passing(expires, "<=2030-01") == [0, 1]
    assert passing(expires, "=2030-02-01") == [2]
    assert passing(expires, "!=2030-02-01") == [0, 1, 3]


def test_dates_in_other_languages(column):
    cells = ["5. März 2030", "1er août 2030", "3 de diciembre de 2030", "二〇三〇年十月二十一日"]
    assert list(column(cells)) == ["2030-03-05", "2030-08-01", "2030-12-03", "2030-10-21"]


def test_a_spreadsheets_count_of_days_is_a_date_to_a_filter(column):
    assert passing(column(["47514", "47515"]), ">2030-01-31") == [1]


def test_a_month_passes_only_if_all_its_days_do(column):
    assert passing(column(["01/2030", "02/2030", "Mar 2030"]), ">2030-02-10") == [2]


def test_an_open_order_is_asked_for(column):
    cells = ["01/02/2030", "03/01/2030"]
    assert list(column(cells)) == cells
    with pytest.raises(wm.InputError, match=r"2030-02-01 or 2030-01-02.*--dates dmy"):
        passing(column(cells), ">2030-01-31")
    assert passing(column(cells, dates="dmy"), ">2030-01-31") == [0]
    assert passing(column(cells, dates="mdy"), ">2030-01-31") == [1]


@pytest.mark.parametrize(
    ("cells", "condition", "message"),
    [
        (["31/01/2030", "01/31/2030"], ">2030-01-01", "differ in the order"),
        (["2030-01-02", "2030-03-04", "2030-05-12", "13/05/2030"], ">2030-01-01", "swapped"),
        (["2030-01-31", "2030-03-04"], ">01/02/2030", "order of day and month is open"),
        (["2030-01-31", "2030-03-04"], ">2030", "needs a date"),
        (["475", "476"], ">2030-01-01", "has a date, but"),
        (["Yunnan", "Henan"], "=Yunan,Henan", "'Yunan'. Did you mean 'Yunnan'"),
        (["2021", "2024"], "=2021,2023", "value 2023. The nearest is 2024"),
    ],
)
def test_a_filter_that_cannot_be_right_says_why(column, cells, condition, message):
    with pytest.raises(wm.InputError, match=re.escape(message)):
        passing(column(cells), condition)


@pytest.mark.parametrize(
    ("cells", "name"),
    [
        (["1.1", "1.2", "1.10"], "value"),
        (["2.9", "2.10", "2.9", "2.10"], "value"),
        (["1.10", "2.20"], "Grade"),
        (["1.2.10", "1.3.11"], "value"),
        (["007", "12"], "value"),
    ],
)
def test_codes_stay_as_typed(column, cells, name):
    assert list(column(cells, name)) == cells


def test_codes_are_filtered_as_text_and_measurements_stay_numbers(column):
    assert passing(column(["1.1", "1.2", "1.10"]), "=1.10") == [2]
    assert list(column(["12.50", "13.1", "9.75", ""]))[:3] == [12.5, 13.1, 9.75]


def test_spellings_of_a_label_are_one_class(write):
    origins = ["New York", "New  York", "NEW YORK", "New York.", "\uff28enan", "Henan"]
    rows = (f"L{k},{origin},{k}.5,{k * k}.25" for k, origin in enumerate(origins))
    samples = wm.read_samples(write("\n".join(["lot,origin,a,b", *rows])), label="origin")
    assert list(pd.factorize(samples.classes)[0]) == [0, 0, 0, 0, 1, 1]
    assert "'NEW YORK' as 'New York'" in " ".join(samples.notes)
    assert passing(origins, "=new york") == [0, 1, 2, 3]


def test_years_and_postcodes_are_left_out_and_other_whole_numbers_are_named(write):
    frame = pd.DataFrame(np.random.default_rng(0).random((6, 30))).add_prefix("peak_")
    frame = frame.assign(PLZ=[10115, 80331] * 3, Ernte=[2021, 2023] * 3, depot=[4711, 815] * 3)
    samples = wm.read_samples(write(frame.to_csv(index=False)))
    assert list(samples.meta) == ["PLZ", "Ernte"]
    assert "--drop them: depot." in " ".join(samples.notes)


def test_an_update_keeps_codes_and_settles_dates(write):
    lots = [f"L{k}" for k in range(12)]
    cells = {"Sorte": ["1.1", "1.10"] * 6, "kg": ["1.200", "300"] * 6, "MHD": ["01/02/2030"] * 12}
    sheet = write(pd.DataFrame(cells, pd.Index(lots, name="Charge")).to_csv(sep=";"))
    spectra = wm.Spectra(np.random.default_rng(0).random((12, 20)), range(20), ids=lots)
    library = wm.Library.build(spectra.join(wm.read_metadata(sheet)), space="euclidean")
    library.update(write("No.;Charge;Sorte;MHD\n1;L0;1.10;01/02/2030\n", "new.csv"), dates="dmy")
    assert list(library.spectra.meta.loc[0, list(cells)]) == ["1.10", 1200, "2030-02-01"]
