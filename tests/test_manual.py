"""The manual's snippets and commands run, on simulated files of the names that they use.

A block that cannot run here, since it needs a cluster or a GPU, follows the line <!-- not run -->.
"""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits, load_iris
from sklearn.neighbors import kneighbors_graph

import wassermap as wm
from wassermap.cli import main
from wassermap.library.simulated import simulated_scans

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    pattern = r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```"
    found = re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [code for skipped, language, code in found if language in languages and not skipped]


def snippets(page):
    return "\n".join(blocks(page, "python"))


def commands(page):
    """All but the demo, which has its own test, and those that name another machine."""
    lines = "".join(blocks(page, "", "sh", "bash")).replace("\\\n", " ").splitlines()
    calls = [shlex.split(line, comments=True) for line in lines if line.startswith("wassermap ")]
    return [words[1:] for words in calls if not {"demo", "--scheduler"} & set(words)]


def write_tables():
    iris, rng = load_iris(as_frame=True), np.random.default_rng(0)
    for name in "flowers", "table", "new":
        iris.data.assign(species=iris.target_names[iris.target]).to_csv(f"{name}.csv", index=False)
    images, digits = load_digits(return_X_y=True)
    np.savez("mnist.npz", X=images[:200], y=digits[:200])
    for name in "before", "after", "a", "b":
        np.savetxt(f"{name}.csv", rng.dirichlet(np.ones(8)))
    for name in "first", "second":
        Image.fromarray(rng.integers(0, 256, (20, 30), np.uint8)).save(f"{name}.png")
    np.savetxt("costs.csv", rng.random((8, 8)), delimiter=",")
    for name in "shops", "depots":
        places = {"x": rng.random(5), "y": rng.random(5), "demand": rng.permutation(5) + 1}
        pd.DataFrame(places).to_csv(f"{name}.csv", index=False)


def write_scans(text):
    """A page that gives no pattern for repeated scans gets one scan of each lot."""
    n_scans = 2 if "replicates" in text else 1
    lots, new = simulated_scans(40, n_scans), simulated_scans(2, n_scans, seed=1, prefix="N")
    for folder, scans in ("scans", lots), ("new-scans", new):
        Path(folder).mkdir()
        for row, scan in enumerate(scans):
            name = scan.ids[0] + f"_{row % n_scans + 1}" * (n_scans > 1)
            points = np.column_stack([scan.axis, scan.values[0]])
            np.savetxt(f"{folder}/{name}.csv", points, "%.6f", ",", header="cm-1,A", comments="")
    lots = lots[::n_scans]
    sheet = lots.meta.rename(columns={"stock_kg": "stock"}).assign(id=lots.ids)
    wm.write_table(sheet.assign(protein=6.25 * sheet["nitrogen"].fillna(2)), "lots.xlsx")
    wm.write_spectra(lots.in_unit("nm"), "spectra.csv")


def write_cells():
    images, digits = load_digits(return_X_y=True)
    obs = pd.DataFrame({"cell_type": digits[:200].astype(str)}, index=map(str, range(200)))
    cells = pytest.importorskip("anndata").AnnData(images[:200], obs)
    cells.obsm["X_pca"] = wm.ProbabilisticPCA(40).fit_transform(cells.X)
    cells.uns["neighbors"] = {"distances_key": "distances"}
    cells.obsp["distances"] = kneighbors_graph(cells.X, 14, mode="distance")
    cells.write_h5ad("cells.h5ad")


@pytest.fixture
def files(page, tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    text = "".join(blocks(page, "", "sh", "bash", "python"))
    write_tables()
    if re.search(r"scans|spectra\.csv", text):
        write_scans(text)
    if "h5ad" in text:
        write_cells()


def for_pages_with(content):
    return pytest.mark.parametrize("page", list(filter(content, PAGES)), ids=lambda page: page.name)


@for_pages_with(snippets)
def test_the_snippets_run(page, files):
    exec(compile(snippets(page), page.name, "exec"), {"__name__": "__main__"})


@for_pages_with(commands)
def test_the_commands_run(page, files):
    for words in commands(page):
        fewer_kernels = ["--max-dims", "2"] * (words[0] == "compare")
        with pytest.raises(SystemExit) as stop:
            main(words + fewer_kernels)
        assert not stop.value.code, shlex.join(words)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_api_reference_is_current():
    pytest.importorskip("torch")
    script = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "run: make api"
