"""The page, in a real browser."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba_array
from matplotlib.path import Path as Outline
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import cdist

import wassermap as wm
from wassermap.report.colours import class_colour
from wassermap.report.page_features import page_features

AWKWARD = ["<b>x", "</script><script>document.title='broken'</script>", "=1+1", "007", "NA", "云南"]


@pytest.fixture
def show(browser, tmp_path):
    """Open the page of a map. Afterwards it must have had no error and fetched nothing."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], has_touch=True)
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request))

    def show(points, ids=None, meta=None, quality=None, values=None, size=(1366, 768), **more):
        ids = np.array(ids or [f"L{k}" for k in range(len(points))], dtype=object)
        meta = pd.DataFrame(meta, index=range(len(points)))
        values = points if values is None else values
        names = tuple(f"f{j}" for j in range(values.shape[1]))
        samples = wm.Samples(
            source="<i>.csv", values=values, features=names, ids=ids, meta=meta, **more
        )
        wm.write_map_page(tmp_path / "map.html", samples, points, quality)
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        page.goto((tmp_path / "map.html").as_uri())
        settle(page)
        return page

    yield show
    context.close()
    assert problems == []


def settle(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    page.wait_for_selector("#map[data-state=drawn]")


def on_screen(page):
    """Where each sample is drawn in the window."""
    page.locator("#map").scroll_into_view_if_needed()
    settle(page)
    box = page.locator("#map").bounding_box()
    return np.transpose(page.evaluate("[[...view.x], [...view.y]]")) + np.array(
        [box["x"], box["y"]]
    )


def colours_in(image):
    """Those of the classes' palette that some pixels have, nearly."""
    pixels = np.unique(np.asarray(Image.open(image).convert("RGB")).reshape(-1, 3), axis=0)
    palette = 255 * to_rgba_array([class_colour(k) for k in range(40)])[:, :3]
    return set(np.flatnonzero(cdist(palette, pixels, "chebyshev").min(axis=1) < 1))


def point_at(page, row):
    """Move the mouse to a sample, and return the lines of the tooltip."""
    page.mouse.move(0, 0)
    page.mouse.move(*on_screen(page)[row])
    page.wait_for_selector("#tooltip")
    return page.locator("#tooltip > *").all_text_contents()


def drag(page, tool, corners):
    page.click(f"button[data-tool={tool}]")
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner)
    page.mouse.up()
    settle(page)


def saved(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def selected(page):
    return pd.read_csv(saved(page, "#save"), dtype=str, keep_default_na=False)


def differences(page):
    rows = page.locator("#differences tr").all()
    return [row.locator("> *").all_text_contents() for row in rows]


def test_users_text_stays_text_in_hover_labels_and_the_legend(show):
    points = np.column_stack([np.arange(6.0), np.arange(6.0) % 2])
    page = show(points, ids=AWKWARD, meta={"<u>origin": AWKWARD[::-1]})
    page.select_option("#colour", label="<u>origin")
    settle(page)
    assert page.title() == "Map of <i>.csv"
    assert sorted(page.locator("#legend .name").all_text_contents()) == sorted(AWKWARD)
    for row, name in enumerate(AWKWARD):
        assert point_at(page, row) == [name, f"<u>origin: {AWKWARD[-1 - row]}"]


def test_a_selection_is_saved_and_copied_with_its_text_as_text(show):
    notes = ['say "hi", twice', "a\nb", None, "-5", "@home", "x\ty"]
    meta = {"note": notes, "fat": [1.5, np.nan, 3, -4, 5, 1e-7]}
    page = show(np.arange(12.0).reshape(6, 2), ids=AWKWARD, meta=meta, id_name="lot")
    places = on_screen(page)
    drag(page, "box", [places.min(axis=0) - 9, places.max(axis=0) + 9])
    table = selected(page)
    assert table["lot"].tolist() == [name.replace("=1", "'=1") for name in AWKWARD]
    assert table["note"].tolist() == ['say "hi", twice', "a\nb", "", "-5", "'@home", "x\ty"]
    np.testing.assert_array_equal(pd.to_numeric(table["fat"]), meta["fat"])
    page.click("#copy")
    page.wait_for_selector("#copy:has-text('Copied')")
    copied = io.StringIO(page.evaluate("navigator.clipboard.readText()"))
    assert pd.read_csv(copied, sep="\t", dtype=str, keep_default_na=False).equals(table)


@pytest.mark.parametrize("dims", [2, 3])
def test_a_lasso_takes_the_shown_samples_inside_it(show, dims):
    points = np.random.default_rng(0).normal(size=(600, dims))
    page = show(points, meta={"kind": np.arange(600) % 3})
    page.locator("#legend .toggle").first.click()
    page.click("#zoom-in")
    middle = on_screen(page).mean(axis=0).round()
    drag(page, "move", [middle, middle + 30])
    corners = middle + np.array([[-150, -120], [160, -90], [0, 0], [140, 150], [-120, 110]])
    drag(page, "lasso", corners)
    rows = {int(name[1:]) for name in selected(page)["id"]}
    sure, possible = sorted(
        (
            {row for row in np.flatnonzero(inside) if row % 3}
            for inside in (
                Outline(corners).contains_points(on_screen(page), radius=r) for r in (-3, 3)
            )
        ),
        key=len,
    )
    assert len(sure) > 40
    assert sure <= rows <= possible


def test_classes_and_search_results_are_selected_and_added_up(show):
    page = show(np.arange(60.0).reshape(30, 2), meta={"origin": ["a", "a", "b"] * 10})
    page.locator("#legend .count").last.click()
    assert selected(page)["origin"].tolist() == ["b"] * 10
    page.fill("#search", "l1")
    assert page.text_content("#found") == "1 found."
    page.click("#select-found", modifiers=["Shift"])
    assert page.text_content("#selected") == "11 of 30 selected"
    page.click("#clear")
    assert page.text_content("#selected") == "Nothing is selected"


def test_what_sets_a_selection_apart_is_ranked_by_cohens_d(show):
    rng, inside = np.random.default_rng(0), np.arange(400) < 100
    values = 1000 + rng.normal(size=(400, 30)) + inside[:, None] * np.r_[0, 3, -5, [0] * 27]
    meta = {
        "kind": np.where(inside, "a", "b"),
        "fat": np.r_[np.nan, (rng.normal(size=400) + 2 * inside)[1:]],
    }
    page = show(rng.normal(size=(400, 2)), meta=meta, values=values)
    page.locator("#legend .count").first.click()
    first, second, third, fourth, *_ = differences(page)
    assert first[:3] == ["kind: a", "100%", "0%"]
    assert [second[0], third[0], fourth[0]] == ["f2", "f1", "fat"]
    own, rest = values[inside, 1], values[~inside, 1]
    pooled = np.sqrt((100 * own.var() + 300 * rest.var()) / 398)
    expected = own.mean(), rest.mean(), (own.mean() - rest.mean()) / pooled
    assert [*map(float, third[1:])] == pytest.approx(expected, abs=0.06)
    page.click("#differences button:has-text('f2')")
    assert point_at(page, 7)[-1] == f"f2: {values[7, 2]:.4g}"


@pytest.mark.parametrize("points", [300, 6000])
def test_spectra_show_both_means_on_their_axis(show, points):
    axis, inside = np.linspace(1000, 2500, points), np.arange(40) < 10
    values = inside[:, None] * np.exp(-(((axis - 2000) / 30) ** 2))
    values += np.random.default_rng(0).normal(0, 0.02, values.shape)
    page = show(
        np.arange(80.0).reshape(40, 2), meta={"kind": inside}, values=values, axis=axis, unit="nm"
    )
    page.locator("#legend .count").last.click()
    own, rest = (
        np.loadtxt(page.get_attribute(line, "points").split(), delimiter=",")
        for line in ("#mean-inside", "#mean-outside")
    )
    assert own[own[:, 1].argmin(), 0] == pytest.approx(100 * 1000 / 1500, abs=1)
    assert rest[:, 1].min() > 90
    assert page.locator("#axis span").nth(1).text_content() == "1750 nm"
    assert abs(float(differences(page)[2][3][1:])) < 3  # the peak is listed once


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_wide_data_keeps_the_page_small_and_a_rare_kinds_marker_in_it(show, tmp_path, form):
    rng, is_rare = np.random.default_rng(0), np.arange(12_000) < 25
    values = (rng.random((12_000, 1500), np.float32) < 0.03).astype(np.float32)
    values[is_rare, 1234] = 1
    points = (
        rng.normal(size=(12_000, 2)) * np.where(is_rare, 0.1, 1)[:, None] + 7 * is_rare[:, None]
    )
    page = show(points, meta={"kind": is_rare}, values=form(values))
    assert (tmp_path / "map.html").stat().st_size < 17e6
    page.locator("#legend .count").last.click()
    assert differences(page)[1][0] == "f1234"
    assert "500 of 1,500 features" in page.text_content("#contrast")


def test_features_are_shown_in_their_own_units_or_not_at_all(tmp_path):
    samples = wm.Samples(
        source="a",
        values=np.array([[10.0], [20], [60]]),
        features=("acid",),
        ids=np.array([*"xyz"], object),
        meta=pd.DataFrame(index=range(3)),
    ).standardized()
    held = page_features(samples, np.eye(3, 2))
    assert (held["low"][0], 65535 * held["step"][0]) == pytest.approx((10, 50))
    wm.write_map_page(tmp_path / "map.html", samples, np.eye(3, 2), features=False)
    assert '"features":null' in (tmp_path / "map.html").read_text("utf-8")


def test_equal_samples_are_counted_and_selected_together(show):
    page = show(np.vstack([np.eye(2), np.zeros((300, 2))]), meta={"kind": np.arange(302) % 2})
    assert point_at(page, 9) == ["300 equal samples: L2, L3, L4, …", "kind: 0, 1"]
    page.touchscreen.tap(*on_screen(page)[9])
    assert len(selected(page)) == 300


def test_scores_and_trustworthiness(show):
    X = np.random.default_rng(0).normal(size=(30, 4))
    quality = wm.map_quality(X, X[:, :2])
    page = show(X[:, :2], meta={"fat": np.r_[np.nan, X[1:, 3]]}, quality=quality)
    assert page.locator(".score strong").first.text_content() == f"{quality.trustworthiness:.3f}"
    for column, remark in ("fat", "Grey samples"), ("trustworthiness", "Red samples"):
        page.select_option("#colour", label=column)
        assert remark in page.text_content("#legend")
    assert point_at(page, 0)[1:] == [
        "fat: (missing)",
        f"trustworthiness: {quality.sample_trustworthiness[0]:.3g}",
    ]


@pytest.mark.parametrize(
    ("size", "dims"), [((1366, 768), 3), ((375, 667), 2)], ids=["laptop", "phone"]
)
def test_search_key_and_picture_hold_after_zooming_and_hiding(show, size, dims):
    rng, kind = np.random.default_rng(0), np.arange(2000) % 40
    names = [
        f"{k:02d} " + ["云南省烤烟中部叶" * 4, "a very long name, " * 5, "x" * 60][k % 3]
        for k in kind
    ]
    points = 9 * rng.normal(size=(40, dims))[kind] + rng.normal(size=(2000, dims))
    page = show(points, meta={"kind": names}, size=size, label="kind")
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    assert page.locator("#legend .name").count() == 40
    page.locator("#legend .toggle").nth(39).click()
    page.locator("#legend .toggle").nth(1).click()
    for _ in range(4):
        page.click("#zoom-in")
    far = max(range(0, 2000, 40), key=lambda row: np.linalg.norm(points[row]))
    page.fill("#search", f"L{far}")
    assert point_at(page, far)[0] == f"L{far}"
    page.fill("#search", "L41")
    assert page.text_content("#found") == "1 found, 1 in hidden classes."
    assert colours_in(saved(page, "#picture")) >= set(range(39)) - {1}
    page.locator("#legend .count").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]


def test_hidden_classes_leave_the_picture_and_its_key(show):
    page = show(np.arange(60.0).reshape(30, 2), meta={"origin": ["a", "b", "c"] * 10})
    page.locator("#legend .toggle").first.click()
    assert colours_in(saved(page, "#picture")) & {0, 1, 2} == {1, 2}


def test_any_dimensions_can_be_viewed_flat_or_in_depth(show):
    points = np.random.default_rng(0).normal(size=(50, 6))
    page = show(points)
    page.select_option("#up", label="5")
    assert np.corrcoef(on_screen(page)[:, 1], points[:, 4])[0, 1] < -0.9999
    page.select_option("#depth", label="6")
    places = on_screen(page)
    basis = np.column_stack([points[:, [0, 4, 5]], np.ones(50)])
    weights, residuals, *_ = np.linalg.lstsq(basis, places)
    across, up = weights[:3].T
    assert residuals.max() < 1
    assert abs(across @ up) < 1e-3 * (up @ up) < 1e-2 * across[2] ** 2


@pytest.mark.parametrize(
    "points",
    [np.arange(5.0)[:, None], np.zeros((5, 2)), np.ones((1, 3))],
    ids=["1-D", "equal", "one"],
)
def test_degenerate_maps_are_drawn(show, points):
    assert "L0" in point_at(show(points), 0)[0]


def test_a_hundred_thousand_points_answer_the_mouse(show):
    points = np.random.default_rng(0).normal(size=(100_000, 2))
    points[123] = 8
    page = show(points, meta={"digit": np.arange(100_000) % 10})
    assert point_at(page, 123) == ["L123", "digit: 3"]
    page.locator("#legend .count").first.click()
    assert page.text_content("#selected") == "10,000 of 100,000 selected"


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
