import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import wassermap as wm


def read(source):
    return pd.read_csv(source, dtype={"lot": str}, keep_default_na=False)


def test_embed_keeps_ids_and_metadata_and_maps_the_spectra_alone(run, lots):
    result = run("embed", "lots.csv", "-o", "map.csv")
    assert (result.error, result.out) == (None, "")
    assert "40 samples with 70 features: 1100 to 2480" in result.err
    assert "not as features: origin, year" in result.err
    written = read("map.csv")
    assert list(written) == ["lot", "origin", "year", "map_1", "map_2"]
    assert written.iloc[:, :3].to_numpy().tolist() == lots.iloc[:, :3].to_numpy().tolist()
    expected = wm.WtSNE().fit_transform(lots.iloc[:, 3:].to_numpy())
    np.testing.assert_allclose(written.iloc[:, 3:], expected, rtol=1e-6)


def test_options_reach_the_recipe_and_the_estimator(run, lots):
    options = "--method tsne --dims 3 --perplexity 5 --seed 4 --metric cosine --snv"
    result = run("embed", "lots.csv", *options.split(), "--unit=nm", "--recipe=wtsne-paper")
    recipe = wm.Recipe([wm.Bands((4140, 7500), unit="cm-1"), wm.SNV(), wm.SavitzkyGolay()])
    features = recipe.fit_transform(wm.read_spectra("lots.csv", unit="nm")).values
    expected = wm.TSNE(3, perplexity=5, random_state=4, metric="cosine").fit_transform(features)
    np.testing.assert_allclose(read(io.StringIO(result.out)).iloc[:, 3:], expected, rtol=1e-6)


def test_every_table_format_gives_the_same_map(run, lots):
    lots.to_csv("lots.tsv", sep="\t", index=False)
    lots.to_excel("lots.xlsx", index=False)
    values = lots.iloc[:, 3:].to_numpy()
    np.save("lots.npy", values)
    np.savez("lots.npz", X=values)
    outputs = [
        run("embed", f"lots.{ending}").out for ending in ("csv", "tsv", "xlsx", "npy", "npz")
    ]
    first, *others = (read(io.StringIO(out))[["map_1", "map_2"]] for out in outputs)
    for other in others:
        pd.testing.assert_frame_equal(other, first)


def test_a_folder_of_scans_with_a_sheet_gives_a_table_a_page_and_a_figure(run, lots, tmp_path):
    (tmp_path / "scans").mkdir()
    for _, lot in lots[::4].iterrows():
        for k in (1, 2):
            lot.iloc[3:].to_csv(f"scans/{lot['lot']}_{k}.csv", header=False)
    lots.iloc[:, :3].to_csv("sheet.csv", index=False)
    reading = "scans --replicates {id}_* --average --meta sheet.csv --label origin"
    result = run("embed", *reading.split(), "-o", "m.xlsx", "--report", "m.html", "--plot", "m.png")
    assert result.error is None
    assert "30 IDs only in the sheet: 001, 002" in result.err
    assert wm.read_metadata("m.xlsx")["origin"]["020"] == "云南"
    page = (tmp_path / "m.html").read_text("utf-8")
    assert "Vote accuracy" in page
    assert str(tmp_path) not in page
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lots.csv -o lots.csv", "never overwritten"),
        ("lots.csv -o link.csv", "never overwritten"),
        (". -o lots.csv", "never overwritten"),
        ("other.csv --meta lots.csv -o lots.csv", "never overwritten"),
        ("lots.csv -o out --report out", "two outputs"),
        ("lots.csv -o missing/map.csv", "folder does not exist"),
        ("lots.csv --report lots.csv/map.html", "cannot be written"),
        ("lots.csv -o .", "cannot be written"),
        ("lots.csv -o map.doc", "must end in .csv"),
        ("missing.csv", "no such file"),
        ("lots.csv --label orign", "Did you mean 'origin'"),
        ("lots.csv --band 4140-7500", "4140 to 7500 lies mostly outside the axis, 1100 to 2480"),
        ("lots.csv --method tsne --kl-weight 0", "t-SNE has no option --kl-weight"),
    ],
)
def test_mistakes_are_found_before_the_fit(run, lots, tmp_path, monkeypatch, words, message):
    monkeypatch.setattr(wm.WtSNE, "fit_transform", lambda *_: pytest.fail("the fit began"))
    (tmp_path / "link.csv").hardlink_to(tmp_path / "lots.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run("embed", *words.split()).error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_fit_names_the_file_and_keeps_the_old_output(run, lots, tmp_path):
    (tmp_path / "map.csv").write_text("old")
    assert (
        "lots.csv cannot be mapped" in run("embed", "lots.csv", "--dims=0", "-o", "map.csv").error
    )
    assert (tmp_path / "map.csv").read_text() == "old"


def test_convert_writes_the_processed_spectra_and_their_plot(run, lots, tmp_path):
    assert run("convert", "lots.csv", "--snv", "-o", "snv.csv", "--plot", "snv.svg").error is None
    np.testing.assert_allclose(wm.read_spectra("snv.csv").values.std(axis=1, ddof=1), 1)
    assert "After" in (tmp_path / "snv.svg").read_text("utf-8")


def test_demo_maps_the_digits(run, tmp_path):
    assert run("demo").error is None
    table = read("wassermap-demo/digits-map.csv")
    points = table[["map_1", "map_2"]].to_numpy()
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag([np.inf] * 1797)
    digits = table["digit"].to_numpy()
    assert (digits[distances.argmin(axis=1)] == digits).mean() > 0.95
    assert "1,797 samples" in (tmp_path / "wassermap-demo/digits-map.html").read_text("utf-8")


def test_demo_leaves_a_users_file_alone(run, tmp_path):
    (tmp_path / "digits.csv").write_text("mine")
    assert "is not the demo's" in run("demo", ".").error
    assert (tmp_path / "digits.csv").read_text() == "mine"


def python(*words, folder):
    return subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)


def test_a_mistake_is_one_line_without_a_traceback(tmp_path):
    (tmp_path / "bad.csv").write_text("id,a,b\nL1,1.5,2\nL2,x,4\nL3,2.5,7\n")
    result = python("-m", "wassermap", "embed", "bad.csv", folder=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith("Error: bad.csv, row 3 (sample 'L2'), column 'a'")


def test_a_plain_map_imports_no_library_that_it_does_not_use(lots, tmp_path):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from wassermap.cli import main; main(['embed', 'lots.csv', '-o', 'map.csv'])"
    )
    loaded = set(python("-c", script, folder=tmp_path).stdout.split())
    assert "wassermap.maps.wtsne" in loaded
    assert not loaded & {"matplotlib", "jinja2", "openpyxl", "scipy.signal", "requests"}


def test_chinese_text_does_not_crash_a_western_console(run, lots):
    lots.rename(columns={"origin": "产地"}).to_csv("lots.csv", index=False)
    assert not run("library", "build", "lots.csv", "--label", "产地", "-o", "lots.wml").error
    command = sys.executable, "-m", "wassermap", "library", "info", "lots.wml"
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u4ea7\u5730" in shown
