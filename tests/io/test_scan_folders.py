"""Folders as labs keep them: files that are nearly alike, links, and our own output."""

import numpy as np
import pytest

import wassermap as wm
from wassermap.cli import main
from wassermap.io import folder

AXIS = np.arange(1000, 1200, 10)
VALUES = np.random.default_rng(0).uniform(0.2, 0.8, (6, len(AXIS))).round(4)


def scan(values, head="nm,Absorbance", axis=AXIS, line="{},{}"):
    return "\n".join([head, *map(line.format, axis, values, strict=True), ""])


def scans(write, n=4, name="scans/L{}.csv", **options):
    for k in range(n):
        path = write(scan(VALUES[k], **options), name.format(k))
    return path.parent


@pytest.mark.parametrize(
    "spell",
    [
        lambda k, v: scan(v, f"Date:,1 May 10:0{k}\nUser:,{'abcdef'[k]}\nnm,A"),
        lambda k, v: (
            scan(v[::-1], "nm;A", AXIS[::-1], "{};{}").replace(".", ",").replace("\n", "\r\n")
        ),
        lambda k, v: scan(v, "", line="  {}   {}") + ">>>>>End of the data<<<<<\n",
        lambda k, v: scan(v, "nm\tDark\tAbsorbance", line="{}\t7\t{}"),
    ],
)
def test_a_shared_layout_is_found_once(write, tmp_path, monkeypatch, spell):
    for k, values in enumerate(VALUES):
        write(spell(k, values), f"L{k}.txt")
    examined, examine = [], folder.table_spectra
    monkeypatch.setattr(folder, "table_spectra", lambda *own: examined.append(1) or examine(*own))
    spectra = wm.read_spectra(tmp_path)
    np.testing.assert_array_equal(spectra.values, VALUES)
    assert (list(spectra.ids), len(examined)) == ([f"L{k}" for k in range(6)], 1)


@pytest.mark.parametrize(
    "other",
    [
        scan(10 ** -VALUES[4], "nm,R"),
        scan(100 * 10 ** -VALUES[4], "nm,Transmittance"),
        scan(VALUES[4, ::-1], axis=AXIS[::-1]),
        scan(VALUES[4], "um,Absorbance", AXIS / 1000),
    ],
)
def test_a_file_that_differs_is_read_for_itself(write, other):
    path = scans(write, 6)
    write(other, "scans/L4.csv")
    np.testing.assert_allclose(wm.read_spectra(path).values, VALUES)


def test_percentages_among_fractions_keep_their_scale(write):
    for k, scale in enumerate([1, 1, 100, 100, 1, 100]):
        path = write(scan(scale * 10 ** -VALUES[k], "nm,Reflectance"), f"L{k}.csv")
    np.testing.assert_allclose(wm.read_spectra(path.parent).values, VALUES)


@pytest.mark.parametrize("cell", ["", "nan", "true", "null", "0.5,0.5", "1e999"])
def test_a_bad_cell_in_a_later_file_is_named(write, cell):
    path = scans(write)
    write(scan([*VALUES[0, :5], cell, *VALUES[0, 6:]]), "scans/L2.csv")
    with pytest.raises(wm.InputError, match=r"L2\.csv, row 7"):
        wm.read_spectra(path)


def test_unknown_quantities_are_not_stacked(write):
    scans(write, 3, head="nm,Absorbanssi")
    path = scans(write, 2, "scans/M{}.csv", head="nm,Heijastus")
    with pytest.raises(wm.InputError, match="different quantities"):
        wm.read_spectra(path)
    assert len(wm.read_spectra(path, quantity="absorbance")) == 5


def test_text_is_read_whatever_its_ending_but_no_backup_or_note(write):
    path = scans(write, 2, "scans/L{}.tat")
    write(scan(VALUES[0]), "scans/L0.bak")
    write("Scanned on Monday.", "scans/notes.text")
    assert list(wm.read_spectra(path).ids) == ["L0", "L1"]
    write(scan(["x", *VALUES[0, 1:-1], "y"]), "scans/L2.tat")
    with pytest.raises(wm.InputError, match=r"L2\.tat"):
        wm.read_spectra(path)


def test_links_are_followed_once_and_never_upwards(write, tmp_path):
    path = scans(write, 2, "scans/own/L{}.csv").parent
    write(scan(VALUES[2]), "archive/L2.csv")
    write(scan(VALUES[3]), "unrelated.csv")
    links = {"old": tmp_path / "archive", "twice": tmp_path / "archive", "again": path / "own"}
    for name, target in (links | {"up": tmp_path}).items():
        (path / name).symlink_to(target, target_is_directory=True)
    assert list(wm.read_spectra(path).meta["file"]) == ["old/L2.csv", "own/L0.csv", "own/L1.csv"]


def test_our_own_output_is_no_scan_unless_its_scans_are_elsewhere(write, tmp_path):
    path = scans(write)
    (tmp_path / "gathered").mkdir()
    for command in (
        ["convert", "-o", path / "all.csv"],
        ["convert", "--snv", "--drop", "file", "-o", path / "snv.xlsx"],
        ["embed", "--method", "pca", "-o", path / "map.csv"],
        ["convert", "-o", tmp_path / "gathered" / "all.csv"],
    ):
        with pytest.raises(SystemExit, match="0"):
            main([command[0], str(path), *map(str, command[1:])])
    assert "own earlier output: all.csv, map.csv, snv.xlsx" in wm.read_spectra(path).notes[-1]
    np.testing.assert_array_equal(wm.read_spectra(tmp_path / "gathered").values, VALUES[:4])
