"""The tasting panel's page, in a real browser."""

import re

import pytest

import wassermap as wm
from wassermap.library.simulated import simulated_scans

AWKWARD = ["<b>x", "</style><script>document.title='broken'</script>", "=1+1", "$a_{$", "云南一号"]


@pytest.fixture(scope="module")
def library():
    lots = simulated_scans(40, 1, 60)
    meta = lots.meta.rename(columns={"sugar": "<i>总糖"}).replace({"Henan": "<u>河南"})
    lots = lots.replace(ids=[*AWKWARD, *lots.ids[5:]], meta=meta)
    return wm.Library.build(lots, properties=["<i>总糖", "nicotine"], label="origin")


@pytest.fixture
def show(browser, tmp_path):
    """Open the page of a search. It must have fetched nothing."""
    page, fetched = browser.new_page(), []
    page.on("request", lambda request: fetched.append(request.url))

    def show(search):
        wm.write_panel_page(tmp_path / "panel.html", search, library_name="<s>lots")
        page.goto((tmp_path / "panel.html").as_uri())
        return page

    yield show
    page.close()
    assert set(fetched) == {(tmp_path / "panel.html").as_uri()}


def test_the_verdict_comes_first_and_the_rest_agrees_with_the_table(library, show):
    search = library.search("L010", blend=3)
    page, hits = show(search), search.hits()
    assert page.inner_text("body").startswith(f"Best substitute for L010: {hits['id'][0]}")
    assert page.locator("tr.hit .name b").all_text_contents() == hits["id"].tolist()
    bars = [bar.bounding_box()["width"] for bar in page.locator("tr.hit .bar span").all()]
    expected = hits["distance"] / hits["distance"].max()
    assert [bar / max(bars) for bar in bars] == pytest.approx(expected.tolist(), abs=0.02)
    assert page.locator("figure svg").nth(1).locator("text").all_text_contents() == list("12345")
    for text in "A random lot", "Wt-SNE (6-D)", "Savitzky-Golay (9, 2)", wm.__version__:
        assert text in page.inner_text("body")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 2


def test_users_text_stays_text(library, show):
    page = show(library.search(AWKWARD, k=39))
    assert page.locator("tr.target .name").all_text_contents() == AWKWARD
    assert page.locator("script, u, s, b b, th i").count() == 0
    assert page.title() == "Substitutes for 5 lots"
    assert "<i>总糖" in page.locator("th").all_text_contents()
    assert "<u>河南" in page.inner_text("figure >> nth=1")


def test_a_no_offers_nothing_to_taste(library, show):
    lot = simulated_scans(1, 1, 60, prefix="N").replace(meta=None)
    outlier = library.search(lot.replace(values=lot.values[:, ::-1]), blend=3)
    for search in outlier, library.search(lot, within={"nicotine": 0}):
        text = show(search).inner_text("body")
        assert text.startswith("No substitute")
        assert "Lots to taste" not in text
    assert "nicotine differs by more than 0" in text


@pytest.fixture
def bare_library():
    return wm.Library.build(simulated_scans(10, 1, 60).replace(meta=None))


def test_a_library_of_spectra_alone_says_that_it_is_untested(bare_library, show):
    assert "untested" in show(bare_library.search("L001")).inner_text("body")


def test_many_properties_fit_the_width_of_paper(show):
    lots, names = simulated_scans(12, 1, 60), [f"Constituent {k}" for k in range(16)]
    lots = lots.replace(meta=lots.meta.assign(**dict(zip(names, lots.values.T, strict=False))))
    page = show(wm.Library.build(lots, properties=names, space="pca").search("L001"))
    page.set_viewport_size({"width": 703, "height": 1000})  # A4, less its margins
    page.emulate_media(media="print")
    assert set(names) <= set(page.locator("th").all_text_contents())
    assert page.evaluate("document.documentElement.scrollWidth") <= 703
