"""The page, in a real browser."""

import numpy as np
import pandas as pd
import pytest

import wassermap as wm

AWKWARD = ["<b>x", "</script><script>document.title='broken'</script>", "=1+1", "007", "NA", "云南"]


@pytest.fixture
def show(browser, tmp_path):
    """Open the page of a map. Afterwards it must have had no error and fetched nothing."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request))

    def show(points, ids=None, meta=None, quality=None):
        ids = np.array(ids or [f"L{k}" for k in range(len(points))], dtype=object)
        meta = pd.DataFrame(meta, index=range(len(points)))
        samples = wm.Samples(source="<i>.csv", values=points, features=("a",), ids=ids, meta=meta)
        wm.write_map_page(tmp_path / "map.html", samples, points, quality)
        page.goto((tmp_path / "map.html").as_uri())
        settle(page)
        return page

    yield show
    page.close()
    assert problems == []


def settle(page):
    page.wait_for_selector("#map[data-state=drawn]")


def traces(page, expression):
    return page.evaluate(f"document.getElementById('map').data.map(trace => {expression})")


def point_at(page, row):
    """Move the mouse to a sample, and return the lines of the tooltip."""
    x, y = page.evaluate(
        """row => {
            const box = map.getBoundingClientRect(), {xaxis, yaxis} = map._fullLayout;
            return [box.x + xaxis._offset + xaxis.l2p(data.coordinates[0][row]),
                    box.y + yaxis._offset + yaxis.l2p(data.coordinates[1][row])];
        }""",
        row,
    )
    page.mouse.move(0, 0)
    page.mouse.move(x, y)
    page.wait_for_selector("#tooltip")
    return page.locator("#tooltip > *").all_text_contents()


def test_users_text_stays_text_in_hover_labels_and_the_legend(show):
    points = np.column_stack([np.arange(6.0), np.arange(6.0) % 2])
    page = show(points, ids=AWKWARD, meta={"<u>origin": AWKWARD[::-1]})
    page.select_option("#colour", label="<u>origin")
    settle(page)
    assert page.title() == "Map of <i>.csv"
    assert sorted(page.locator("#legend .name").all_text_contents()) == sorted(AWKWARD)
    for row, name in enumerate(AWKWARD):
        assert point_at(page, row) == [name, f"<u>origin: {AWKWARD[-1 - row]}"]


def test_colouring_hiding_finding_and_scores(show):
    X = np.random.default_rng(0).normal(size=(30, 4))
    quality = wm.map_quality(X, X[:, :2])
    meta = {"origin": ["a", "a", "b"] * 10, "fat": np.r_[np.nan, X[1:, 3]]}
    page = show(X[:, :2], meta=meta, quality=quality)
    assert page.locator(".score strong").first.text_content() == f"{quality.trustworthiness:.3f}"
    assert traces(page, "trace.x.length") == [20, 10]
    page.locator("#legend button").first.click()
    settle(page)
    assert traces(page, "trace.x.length") == [10]
    page.select_option("#colour", label="fat")
    settle(page)
    assert traces(page, "trace.x.length") == [1, 29]
    page.select_option("#colour", label="trustworthiness")
    settle(page)
    (drawn,) = traces(page, "Array.from(trace.marker.color)")
    np.testing.assert_allclose(sorted(drawn), np.sort(quality.sample_trustworthiness), atol=6e-4)
    page.fill("#search", "l2")
    page.wait_for_selector("#found:has-text('1 found')")
    assert traces(page, "trace.x.length") == [30, 1]


def test_any_dimensions_can_be_viewed_flat_or_in_depth(show):
    points = np.random.default_rng(0).normal(size=(50, 6))
    page = show(points)
    page.select_option("#up", label="5")
    settle(page)
    assert np.corrcoef(traces(page, "Array.from(trace.y)")[0], points[:, 4])[0, 1] > 0.9999
    page.select_option("#depth", label="6")
    settle(page)
    assert np.corrcoef(traces(page, "Array.from(trace.z)")[0], points[:, 5])[0, 1] > 0.9999


@pytest.mark.parametrize(
    "points", [np.arange(5.0)[:, None], np.zeros((5, 2))], ids=["1-D", "equal"]
)
def test_degenerate_maps_are_drawn(show, points):
    assert show(points).locator("#map .point").count() == 5


def test_seventy_thousand_points_use_webgl_and_still_answer_the_mouse(show):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(70_000, 2))
    points[123] = 8
    page = show(points, meta={"digit": np.arange(70_000) % 10})
    assert traces(page, "[trace.type, trace.x.length]") == [["scattergl", 7000]] * 10
    assert point_at(page, 123) == ["L123", "digit: 3"]


@pytest.mark.parametrize(
    ("columns", "lines"),
    [
        (None, ["1"]),
        (np.array(["a", "b", "a"]), ["1", "label: b"]),
        (pd.DataFrame({"kind": ["a", "b", "a"]}, index=["x", "y", "z"]), ["y", "kind: b"]),
    ],
)
def test_a_map_of_an_array_needs_no_file(browser, tmp_path, columns, lines):
    wm.write_map_page(tmp_path / "map.html", columns, np.eye(3, 2))
    with browser.new_page() as page:
        page.goto((tmp_path / "map.html").as_uri())
        settle(page)
        assert point_at(page, 1) == lines
