"""What no output may hold, and what none may replace."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wassermap as wm
from wassermap.library.simulated import simulated_scans

SECRET = "Quillfarm"


@pytest.fixture
def files(run):
    """Simulated lots, with their supplier in a table, a sheet, arrays and a table of columns."""
    scans = simulated_scans(12, 1, 24)
    secrets = [f"{SECRET} {k % 2}" for k in range(12)]
    table = scans.replace(meta=scans.meta.assign(Supplier=secrets))
    wm.write_spectra(table, "table.csv")
    wm.write_table(pd.DataFrame({"lot": scans.ids, "supplier": secrets, "bin": "B"}), "sheet.csv")
    np.savez("arrays.npz", X=scans.values, axis=scans.axis, ids=list(scans.ids), supplier=secrets)
    columns = pd.DataFrame(scans.values.T, scans.axis, scans.ids)
    columns = pd.concat([pd.DataFrame([secrets], ["supplier"], scans.ids), columns])
    columns.to_csv("columns.csv", index_label="Wavenumber")
    Path("scans/old").mkdir(parents=True)
    for scan in scans:
        points = {"cm-1": scan.axis, "absorbance": scan.values[0]}
        pd.DataFrame(points).to_csv(f"scans/{scan.ids[0]}.csv", index=False)
    wm.Library.build(table, label="Supplier", space="euclidean").save("lots.wml")


@pytest.mark.parametrize(
    "source",
    [
        "table.csv",
        "arrays.npz",
        "columns.csv --layout columns",
        "scans --meta sheet.csv",
        "table.csv --meta sheet.csv",
    ],
)
@pytest.mark.parametrize("command", ["convert", "embed --method pca"])
def test_a_dropped_column_is_in_no_table(run, files, command, source):
    words = f"{command} {source}".split()
    assert SECRET in run(*words).out
    done = run(*words, "--drop", "suppl*")
    assert "L012" in done.out
    assert SECRET not in done.out + done.err
    assert "no column named 'suplier'" in run(*words, "--drop", "suplier").error


@pytest.mark.parametrize(
    "command",
    [
        "embed table.csv --method pca --report page.html",
        "substitute lots.wml L001 --report page.html",
        "substitute lots.wml scans --report page.html",
    ],
)
def test_a_dropped_column_is_in_no_page(run, files, command):
    done = run(*command.split(), "--drop", "supplier")
    assert done.error is None
    assert SECRET not in done.out + done.err + Path("page.html").read_text("utf-8")


def test_a_dropped_column_enters_no_library_then_or_later(run, files):
    for command in (
        "library build table.csv --replicates {id} --meta sheet.csv -o new.wml --drop suppl*",
        "library add new.wml scans --replace --meta sheet.csv",
        "library update new.wml sheet.csv",
    ):
        assert run(*command.split()).error is None
        meta = wm.Library.load("new.wml").spectra.meta
        assert "bin" in meta
        assert SECRET not in meta.to_csv()
    done = run("substitute", "new.wml", "table.csv", "--report", "page.html")
    assert SECRET not in done.out + done.err + Path("page.html").read_text("utf-8")


def test_a_column_that_a_reader_adds_can_be_dropped(run, files):
    assert "L001.csv" in run("convert", "scans").out
    assert "L001.csv" not in run("convert", "scans", "--drop", "file").out


@pytest.mark.parametrize(
    "command",
    [
        "embed table.csv --label supplier",
        "embed table.csv --id supplier",
        "embed table.csv --meta sheet.csv --meta-id supplier",
        "library build table.csv -o new.wml --label supplier",
        "library build table.csv -o new.wml --properties sugar,supplier",
        "substitute lots.wml L001 --where supplier=x",
    ],
)
def test_a_column_cannot_be_both_used_and_dropped(run, files, command):
    assert "cannot be dropped" in run(*command.split(), "--drop", "supplier").error


def test_no_output_replaces_a_scan_a_sheet_or_a_library(run, files):
    Path("elsewhere").mkdir()
    for name in "scans/old/A.csv", "elsewhere/B.csv", "C.csv":
        shutil.copy("scans/L001.csv", name)
    Path("scans/linked").symlink_to("../elsewhere")
    Path("scans/loop").symlink_to(".")
    Path("scans/C.csv").symlink_to("../C.csv")
    Path("link.csv").symlink_to("scans/old/A.csv")
    shutil.copy("lots.wml", "library.csv")
    for name in "scans/old/A.csv", "elsewhere/B.csv", "C.csv", "link.csv", "sheet.csv":
        for command in "convert scans", "substitute lots.wml scans":
            words = f"{command} --exclude old --exclude C.csv --meta sheet.csv -o {name}"
            assert "never overwritten" in run(*words.split()).error
    assert "is a library" in run("convert", "scans", "-o", "library.csv").error
    with pytest.raises(wm.InputError, match="is a library"):
        wm.write_table(pd.DataFrame({"a": [1]}), "library.csv")
    Path("scans/plot.svg").write_text("an older output")
    assert run("convert", "scans", "--plot", "scans/plot.svg").error is None
