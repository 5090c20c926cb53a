from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image


def write(**files):
    for name, text in files.items():
        Path(f"{name}.csv").write_text(text, encoding="utf-8")


def cost_of(done):
    assert done.error is None
    return float(done.out.splitlines()[1].split(",")[0])


@pytest.mark.parametrize(
    ("a", "b", "cost"),
    [
        ("0.5\n0.5\n0\n", "0\n0.5\n0.5\n", 1),
        ("0.5,0.5,0\n", "0,0.5,0.5\n", 1),
        ("1\n2\n3\n", "3\n2\n1\n", 4),
        ("1,2,3\n", "3,2,1\n", 4),
        ("bin;count\nlow;0,5\nmid;0,5\nhigh;0\n", "bin;count\nlow;0\nmid;0,5\nhigh;0,5\n", 1),
        ("x,weight\n10,1\n20,3\n", "x,weight\n12,4\n", 4 + 3 * 64),
        ("x,weight\n0,1\n1,3\n2,0\n", "x,weight\n2,1\n3,3\n4,0\n", 16),
        ("id,x,y\np,0,0\nq,5,1\n", "id,y,x\nr,3,0\ns,4,5\n", 9),
        ("x,y\n0,7\n1,7\n2,7\n", "x,y\n3,7\n4,7\n5,7\n", 9),
    ],
)
def test_histograms_and_points(run, a, b, cost):
    write(a=a, b=b)
    assert cost_of(run("transport", "a.csv", "b.csv")) == pytest.approx(cost)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("count\n1\n\n2\n5\n", "row 3 holds no number"),
        ("count\n\n1\n2\n5\n", "row 2 holds no number"),
        ("count\nn/a\n1\n2\n5\n", "row 2 holds no number"),
        ("id,x,weight\np,1,\nq,3,\n", "weight"),
    ],
)
def test_no_weight_is_lost_silently(run, text, message):
    write(a=text)
    assert message in run("transport", "a.csv", "a.csv").error


def test_a_lone_column_of_positions(run):
    write(a="height\n1.5\n-2\n", b="height\n2.5\n-1\n")
    assert "--points" in run("transport", "a.csv", "b.csv").error
    assert cost_of(run("transport", "a.csv", "b.csv", "--points", "--metric", "euclidean")) == 1


def test_unequal_totals_need_normalizing(run):
    write(a="4\n0\n", b="0\n7\n")
    assert "sum to 4 and those of b.csv to 7" in run("transport", "a.csv", "b.csv").error
    assert cost_of(run("transport", "a.csv", "b.csv", "--normalize")) == 1


@pytest.mark.parametrize(
    "costs",
    [
        "0,1,2\n1,inf,0.5\n",
        ",0,1,2\n0,0,1,2\n1,1,inf,0.5\n",
        "0,1,2\n0,1,2\n1,inf,0.5\n",
        "to,x,y,z\nfirst,0,1,2\nsecond,1,Inf,0.5\n",
        "x;y;z\r\n0;1;2\r\n1;inf;0,5\r\n",
    ],
)
def test_a_cost_file(run, costs):
    write(a="0.5\n0.5\n", b="0.25\n0.5\n0.25\n", m=costs)
    assert cost_of(run("transport", "a.csv", "b.csv", "--cost", "m.csv")) == 0.875


@pytest.mark.parametrize(
    ("costs", "message"),
    [("0,1\n1,0\n2,2\n7,7\n", "2 rows and 2 columns"), ("0,1\n1,\n", "row 2, column 2")],
)
def test_a_bad_cost_file(run, costs, message):
    write(a="0.5\n0.5\n", m=costs)
    assert message in run("transport", "a.csv", "a.csv", "--cost", "m.csv").error


@pytest.mark.parametrize("reg", [0, 0.01])
def test_the_plan_and_its_plot_are_written(run, reg):
    write(a="id,x,y\n007,0,0\n=1+1,5,5\n", b="id,x,y\nfar,5,6\nnear,0,1\n")
    np.save("m.npy", [[9.0, 0], [0, 9]])
    for costs in (), ("--cost", "m.npy"):
        done = run(
            "transport", "a.csv", "b.csv", *costs, "--reg", reg, "-o", "p.csv", "--plot", "p.png"
        )
        assert done.error is None
        plan = pd.read_csv("p.csv", dtype={"source": str}).to_numpy().tolist()
        assert plan == [["007", "near", 0.5], ["'=1+1", "far", 0.5]]
        assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_no_input_is_overwritten(run):
    write(a="0.5\n0.5\n", b="0.5\n0.5\n")
    assert "never overwritten" in run("transport", "a.csv", "b.csv", "-o", "b.csv").error


def test_the_plan_holds_no_traces_of_rounding(run):
    write(a="0.1\n0.2\n0.7\n1\n", b="0.3\n0.7\n0.6\n0.4\n")
    assert run("transport", "a.csv", "b.csv", "-o", "p.csv").error is None
    rows = Path("p.csv").read_text().split()[1:]
    assert rows == ["0,0,0.1", "1,0,0.2", "2,1,0.7", "3,2,0.6", "3,3,0.4"]


def square(left, width=40):
    pixels = np.zeros((30, width), np.uint8)
    pixels[5:12, left : left + 7] = 255
    return pixels


def _on_clear_ground(pixels):
    return Image.fromarray(np.dstack([np.full_like(pixels, 255), pixels]))


def _turned(pixels):
    image = Image.fromarray(np.rot90(pixels))
    image.getexif()[0x0112] = 6  # how a camera that was held upright saves it
    image.info["exif"] = image.getexif().tobytes()
    return image


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("grey.png", Image.fromarray),
        ("dim.BMP", lambda pixels: Image.fromarray(pixels // 3).convert("RGB")),
        ("palette.gif", lambda pixels: Image.fromarray(pixels).convert("P")),
        ("deep.tif", lambda pixels: Image.fromarray(pixels.astype(np.uint16) * 200)),
        ("clear.png", _on_clear_ground),
        ("turned.png", _turned),
        ("wider.png", lambda pixels: Image.fromarray(np.pad(pixels, [(0, 3), (0, 9)]))),
    ],
)
def test_two_images(run, name, make):
    Image.fromarray(square(3)).save("first.png")
    image = make(square(23))
    image.save(name, exif=image.info.get("exif", b""))
    assert cost_of(run("transport", "first.png", name, "-o", "plan.csv")) == pytest.approx(400)
    plan = pd.read_csv("plan.csv").set_index("source")
    assert plan.target["r5c3"] == "r5c23"


def test_dark_shapes_volumes_and_bad_images(run):
    for name, left in ("a", 3), ("b", 23):
        Image.fromarray(255 - square(left)).save(f"{name}.png")
        pages = [Image.fromarray(square(3) * (page == left % 3)) for page in range(3)]
        pages[0].save(f"{name}.tif", save_all=True, append_images=pages[1:])
    done = run(
        "transport", "a.png", "b.png", "--invert", "--metric", "euclidean", "--plot", "p.png"
    )
    assert cost_of(done) == pytest.approx(20)
    assert cost_of(run("transport", "a.tif", "b.tif")) == pytest.approx(4)

    Image.new("L", (4, 4)).save("black.png")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:60])
    assert "not all black" in run("transport", "a.png", "black.png").error
    assert "damaged" in run("transport", "a.png", "cut.png").error
    assert "coordinates" in run("transport", "a.png", "a.tif").error


@pytest.mark.parametrize(
    ("flags", "cost", "moved"),
    [
        (["--mass", "2"], 8, "moves 2, of 3 and 5"),
        (["--unbalanced", "inf,1"], 12, "moves 3, of 3 and 5"),
        (["--unbalanced", "2"], 4 * 15**0.5 / np.e, "moves 1.42479"),
    ],
)
def test_unequal_masses(run, flags, cost, moved):
    write(a="x,weight\n0,3\n", b="x,weight\n2,5\n")
    done = run("transport", "a.csv", "b.csv", *flags, "-o", "plan.csv", "--plot", "plan.png")
    assert cost_of(done) == pytest.approx(cost)
    assert moved in done.err
    assert pd.read_csv("plan.csv")["mass"].sum() == pytest.approx(cost / 4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--unbalanced or --mass"),
        (["--unbalanced", "much"], "takes a positive number"),
        (["--unbalanced", "1", "--mass", "1"], "not both"),
        (["--mass", "4"], "at most the lesser sum"),
    ],
)
def test_unequal_masses_are_refused_with_the_way_out(run, flags, message):
    write(a="x,weight\n0,3\n", b="x,weight\n2,5\n")
    assert message in run("transport", "a.csv", "b.csv", *flags).error


@pytest.mark.parametrize(
    ("a", "b", "cost"),
    [
        ("bin,mass\nlow,6\nmid,3\nhigh,1\n", "bin,mass\nHigh,1\nlow,6\nmid,3\n", 0),
        ("low,mid,high\n6,3,1\n", "high,low,mid\n1,6,3\n", 0),
        ("bin,mass\nmid,1\nhigh,1\n", "bin,mass\nlow,1\nmid,1\nhigh,0\n", 2),
        ("Lat,Lon\n48,11\n52,13\n", "lon,lat\n11,48\n13,52\n", 0),
    ],
)
def test_bins_and_coordinates_go_by_their_names(run, a, b, cost):
    write(a=a, b=b)
    assert cost_of(run("transport", "a.csv", "b.csv")) == pytest.approx(cost)


def test_names_that_agree_only_in_part_are_refused(run):
    write(a="lat,lon\n48,11\n52,13\n", b="lon,latitude\n11,48\n13,52\n")
    assert "share some names" in run("transport", "a.csv", "b.csv").error


@pytest.mark.parametrize(
    "costs",
    [
        "from,Derry,Cork\nBath,1,9\nAyr,4,1\n",
        ",Bath,Ayr\ncork,9,1\nderry,1,4\n",
        "Derry,Cork\n4,1\n1,9\n",
        "Derry,Cork,from\n1,inf,Bath\n4,1,Ayr\n",
        ",Ely,Derry,Cork\nBath,7,1,9\nEly,0,7,7\nAyr,7,4,1\n",
    ],
)
def test_costs_go_by_their_names(run, costs):
    write(a="name,mass\nAyr,3\nBath,1\n", b="name,mass\nCork,2\nDerry,2\n", costs=costs)
    assert cost_of(run("transport", "a.csv", "b.csv", "--cost", "costs.csv")) == 7
    write(b="name,mass\nCork,2\nDery,2\n")
    assert run("transport", "a.csv", "b.csv", "--cost", "costs.csv").error
