import re
import runpy
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Runs a script in a temporary folder, and returns what it prints."""
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out

    return run


def test_two_gaussians(run_example, tmp_path):
    printed = run_example("two_gaussians.py")
    for figure in "0.29249999", "0.29250030", "0.24632654":
        assert figure in printed
    assert (tmp_path / "two-gaussians.png").stat().st_size > 10_000


def test_the_wmap_papers_experiment(run_example, tmp_path):
    assert "W-map, as in the paper" in run_example("wmap_paper.py", "--seeds", 1, "--samples", 400)
    assert (tmp_path / "swiss-roll.html").exists()


def test_the_wtsne_papers_experiment(run_example, real_data):
    options = "--seeds", 1, "--sets", "olive_oil", "--dims", 2
    assert "the five nearest to L001" in run_example("wtsne_paper.py", real_data, *options)


def test_colour_transfer(run_example, tmp_path):
    dark = np.random.default_rng(0).integers(0, 200, (40, 50, 3), np.uint8)
    Image.fromarray(dark).save("dark.png")
    Image.fromarray(dark[::-1] + 30).save("light.png")
    assert f"{30 * 3**0.5:.1f}" in run_example("colour_transfer.py", "dark.png", "light.png")
    np.testing.assert_array_equal(np.asarray(Image.open("colours.png"))[:, 100:], dark + 30)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("outliers", "balanced: the outliers send 10%.*send 0%.*send 0%"),
        ("shapes", r"-0.35 +-0.1[78] +0. +0.1[78] +0.35"),
        ("gradient_flow", r"step 0: [23]\..*step 30: 0.000"),
        ("domain_adaptation", r"as it is: [4-7]\d%.*carried over: (9\d|100)%"),
        ("graphs", r"(9\d|100)% of the nodes"),
    ],
)
def test_the_gallery(run_example, tmp_path, name, shown):
    assert re.search(shown, run_example(f"gallery/{name}.py"), re.DOTALL)
    pictures = tmp_path / f"{name}.png", EXAMPLES.parent / f"docs/images/gallery/{name}.png"
    with Image.open(pictures[0]) as made, Image.open(pictures[1]) as kept:
        assert made.size == kept.size
