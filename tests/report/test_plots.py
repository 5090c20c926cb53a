import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import wassermap as wm

POINTS = np.random.default_rng(0).normal(size=(30, 3))


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_each_point_has_the_colour_of_its_legend_entry():
    origins = pd.Series(["L10", "L2", None] * 10, name="origin")
    ax = wm.plot_map(POINTS, origins, dims=(0, 2))
    legend, (dots,) = ax.get_legend(), ax.collections
    names = [text.get_text() for text in legend.get_texts()]
    assert (legend.get_title().get_text(), names) == ("origin", ["L2", "L10", "(missing)"])
    keys = dict(zip(names, legend.legend_handles, strict=True))
    for (x, y), colour in zip(dots.get_offsets(), dots.get_facecolors(), strict=True):
        (row,) = np.flatnonzero((POINTS[:, 0] == x) & (POINTS[:, 2] == y))
        key = keys[origins.fillna("(missing)")[row]]
        assert plt.matplotlib.colors.to_hex(colour) == key.get_color()


def test_measurements_get_a_colour_bar_and_missing_ones_are_still_drawn():
    ax = wm.plot_map(POINTS, np.r_[np.nan, POINTS[1:, 0]], legend_title="fat")
    assert ax.figure.axes[1].get_ylabel() == "fat"
    assert not np.ma.is_masked(ax.collections[0].get_offsets())


def test_dollars_and_underscores_stay_text():
    names = ["$5 or $6", r"$\notacommand$", "_hidden"]
    ax = wm.plot_map(POINTS, names * 10, title=names[1], legend_title=names[1])
    image = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image, format="svg")
    assert all(f">{name}<" in image.getvalue() for name in names)


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_finds_a_font():
    if not any("Noto Sans CJK" in f.name for f in plt.matplotlib.font_manager.fontManager.ttflist):
        pytest.skip("no Chinese font is installed")
    ax = wm.plot_map(POINTS, ["云南", "河南"] * 15, title="产地")
    ax.figure.canvas.draw()
    assert ax.get_title() == "产地"


def test_colours_of_the_wrong_length_are_refused():
    with pytest.raises(wm.InputError, match="each of the 30 samples"):
        wm.plot_map(POINTS, ["a", "b"])


def test_spectra_before_and_after_are_not_drawn_across_a_gap():
    axis = np.arange(4000.0, 5000, 4)
    before = wm.Spectra(np.sin(axis / 50) + POINTS[:, :1], axis, unit="cm-1", quantity="absorbance")
    after = wm.Recipe.build(bands=["4000-4200", "4600-4900"], derivative=1).fit_transform(before)
    top, bottom = wm.plot_spectra(before, after).axes
    assert (top.get_ylabel(), bottom.get_ylabel()) == (
        "Absorbance",
        "First derivative of absorbance",
    )
    np.testing.assert_array_equal(top.collections[0].get_segments()[3][:, 1], before.values[3])
    assert [lines.get_segments()[0][-1, 0] for lines in bottom.collections] == [4200, 4900]
