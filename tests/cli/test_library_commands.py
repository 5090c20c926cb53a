"""library, substitute and classify, as a chemist would type them."""

import io
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

import wassermap as wm
from wassermap.library.simulated import simulated_scans


def write_scans(folder, scans):
    folder.mkdir()
    for row, scan in enumerate(scans):
        table = pd.DataFrame({"cm-1": scan.axis, "absorbance": scan.values[0]})
        table.to_csv(folder / f"{scan.ids[0]}_{row % 2}.csv", index=False)


@pytest.fixture
def build(run, tmp_path):
    scans = simulated_scans(24, 2, 40)
    scans = scans.replace(ids=[{"L002": "=1+1", "L003": "云烟"}.get(i, i) for i in scans.ids])
    write_scans(tmp_path / "scans", scans)
    write_scans(tmp_path / "new", simulated_scans(2, 2, 40, seed=1, prefix="N"))
    wm.write_table(scans[::2].to_frame().iloc[:, :6], "lots.xlsx")
    words = "library build scans --replicates {id}_* --meta lots.xlsx -o lots.wml"
    return lambda *more: run(*words.split(), *more)


def test_a_week_with_a_library(run, build):
    built = build("--label", "origin", "--properties", "sugar,nicotine")
    assert "24 lots from 48 scans" in built.out
    assert "A random lot" in built.out
    assert run("library", "info", "lots.wml").out == built.out

    found = run("substitute", "lots.wml", "L001", "云烟", "-k", 2, "--blend-output", "blend.csv")
    hits = pd.read_csv(io.StringIO(found.out))
    assert hits["target"].tolist() == ["L001", "L001", "云烟", "云烟"]
    assert "substitute" in found.err
    assert pd.read_csv("blend.csv").groupby("target")["share"].sum().tolist() == pytest.approx(
        [1, 1]
    )

    classified = run("classify", "lots.wml", "new", "--confusion", "confusion.csv")
    assert pd.read_csv(io.StringIO(classified.out))["id"].tolist() == ["N001", "N002"]
    assert pd.read_csv("confusion.csv", index_col=0).to_numpy().sum() == 24

    assert "now holds 26 lots" in run("library", "add", "lots.wml", "new").err
    assert "refit is due" in run("library", "remove", "lots.wml", "L004", "L005", "L006").err
    assert "refit is due" not in run("library", "refit", "lots.wml").err


def test_sheets_rebuilds_and_undo_say_what_they_change(run, build, tmp_path):
    build("--properties", "sugar")
    assert "nothing to undo" in run("library", "undo", "lots.wml").error
    assert "Added 2 lots: N001, N002." in run("library", "add", "lots.wml", "new").err
    (tmp_path / "week.csv").write_text("lot;Stock_kg;sugar\nN001;40;21,5\nL001;;\nX9;1;2\n")
    told = run("library", "update", "lots.wml", "week.csv").err
    assert "Changed stock_kg for 1 lot: N001 from (empty) to 40." in told
    assert "Changed sugar for 1 lot: N001 from (empty) to 21.5." in told
    assert "does not have: X9." in told
    assert "A refit is due" in told
    assert "has no new value" in run("library", "update", "lots.wml", "week.csv").err
    assert "N001 from 40 to (empty)" in run("library", "undo", "lots.wml").err

    cleared = run("library", "update", "lots.wml", "week.csv", "--clear", "origin", "--refit").err
    assert "Changed origin for 1 lot: L001 from " in cleared
    assert "refit is due" not in cleared

    assert "Removed 2 lots: N001, N002." in build("--overwrite").err
    assert "Added 2 lots: N001, N002." in run("library", "undo", "lots.wml").err

    words = "library add lots.wml new --replace --meta week.csv --clear stock_kg --drop Stock_kg"
    assert "N001 from 40 to (empty)" in run(*words.split()).err
    assert "already" in run(*words.split()).err
    assert "N001 from (empty) to 40" in run("library", "undo", "lots.wml").err
    assert "Name the library first" in run("library", "update", "week.csv", "lots.wml").error


def test_a_terminal_gets_a_table_to_read(run, build, monkeypatch):
    build()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = run("substitute", "lots.wml", "L001", "--where", "origin!=Henan").out.splitlines()
    assert "L001" in lines[0]
    assert any(line.split()[:3] == ["lot", "verdict", "distance"] for line in lines)


def test_an_id_like_a_formula_stays_text(run, build):
    build()
    for name in "hits.csv", "hits.xlsx":
        run("substitute", "lots.wml", "=1+1", "-o", name)
    assert set(pd.read_csv("hits.csv")["target"]) == {"'=1+1"}
    cell = openpyxl.load_workbook("hits.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_a_single_scan_of_a_lot_does_not_find_that_lot(run, build):
    build()
    found = run("substitute", "lots.wml", "scans/L001_0.csv", "--left-out", "left.csv")
    assert "L001" not in pd.read_csv(io.StringIO(found.out))["id"].tolist()
    assert pd.read_csv("left.csv")["id"].tolist() == ["L001"]


def test_mistakes_give_one_message_and_lose_nothing(run, build, tmp_path):
    build()
    before = (tmp_path / "lots.wml").read_bytes()
    assert "--overwrite" in build().error
    mistakes = {
        "substitute lots.wml L0011": "Did you mean 'L011'",
        "substitute lots.wml missing.csv": "no such file",
        "substitute lots.wml L001 -o lots.wml": "is an input",
        "substitute lots.xlsx L001": "is not a wassermap library",
        "library remove lots.wml L001 L999": "no lot named 'L999'",
        "library add lots.wml scans": "already has",
        "library add none.wml new": "no such file",
        "classify lots.wml new": "--label",
    }
    for words, message in mistakes.items():
        assert message in run(*words.split()).error
    assert (tmp_path / "lots.wml").read_bytes() == before
    assert build("--overwrite").error is None


def test_substitute_imports_neither_the_maps_nor_the_plots(build, tmp_path):
    build("--properties", "sugar", "--space", "chemistry")
    words = [sys.executable, "-X", "importtime", "-m", "wassermap", "substitute", "lots.wml", "new"]
    log = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pandas" in imported
    assert not imported & {"numba", "matplotlib", "jinja2"}


def test_the_demo_runs_the_whole_flow(run, tmp_path):
    assert "280 lots from 840 scans" in run("demo").out
    folder = tmp_path / "wassermap-demo" / "simulated-lots"
    verdicts = pd.read_csv(folder / "new-hits.csv").groupby("target")["verdict"].first()
    assert verdicts.tolist() == ["close", "close", "outside the library"]
    assert "Best substitute for L007" in (folder / "panel.html").read_text("utf-8")
    (folder / "lots.csv").write_text("mine")
    assert "is not the demo's" in run("demo").error


def test_scans_are_never_taken_for_lots_unasked(run, build):
    assert '--replicates "{id}_*"' in run("library", "build", "scans", "-o", "a.wml").error
    assert "48 lots" in run("library", "build", "scans", "--replicates", "{id}", "-o", "a.wml").out


def test_a_newcomers_mistakes_get_their_fix(run, build):
    assert "Name it stock.wml" in build("-o", "stock.xlsx", "--overwrite").error
    assert build().error is None
    assert "a folder, not a library" in run("substitute", "scans", "L007").error
    assert "Did you mean 'L007'" in run("substitute", "lots.wml", "L7").error
    assert "library update" in run("substitute", "lots.wml", "L007", "--meta", "lots.xlsx").error
