"""Showing results."""

import pytest

import wassermap as wm
from wassermap.library.simulated import simulated_scans

TEXT, ESCAPED = "<b>$x$", "&lt;b&gt;$x$"


@pytest.fixture(scope="module")
def results():
    scans = simulated_scans(30, 2, 40, prefix=TEXT)
    meta = scans.meta.rename(columns={"sugar": TEXT}).replace("Henan", TEXT)
    scans = scans.replace(meta=meta).with_notes(TEXT)
    library = wm.Library.build(scans, properties=[TEXT], label="origin", space="pca")
    return {
        "spectra": scans,
        "samples": wm.Samples.from_spectra(scans, TEXT),
        "library": library,
        "backtest": library.backtest,
        "search": library.search(f"{TEXT}001", blend=2),
        "classifier": library.classifier(method="knn"),
        "comparison": wm.compare(scans.values, methods={TEXT: "pca"}),
    }


@pytest.mark.parametrize(
    "name", ["spectra", "samples", "library", "backtest", "search", "classifier", "comparison"]
)
def test_a_result_is_a_short_table_in_which_text_stays_text(results, name):
    html = results[name]._repr_html_()
    assert ESCAPED in html
    assert TEXT not in html
    assert 1 < html.count("<tr") <= 22
    assert len(repr(results[name]).splitlines()) < 20


@pytest.mark.parametrize(
    "call",
    [
        lambda table, path: wm.plot_spectra(table),
        lambda table, path: wm.write_spectra(table, path),
        lambda table, path: wm.write_panel_page(path, table),
        lambda table, path: wm.write_comparison_page(path, table),
    ],
)
def test_a_table_in_place_of_a_result_names_the_call_that_makes_one(results, tmp_path, call):
    with pytest.raises(wm.InputError, match=r"Give the \w+ that \S+ returns, not DataFrame"):
        call(results["search"].hits(), tmp_path / "out.csv")
