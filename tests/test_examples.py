import runpy
from pathlib import Path

import matplotlib as mpl

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_two_gaussians(tmp_path, monkeypatch, capsys):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "two_gaussians.py"))
    printed = capsys.readouterr().out
    for figure in "0.29249999", "0.29250030", "0.24632654":
        assert figure in printed
    assert (tmp_path / "two-gaussians.png").stat().st_size > 10_000
