import io
from pathlib import Path

import pandas as pd
import pytest


def test_the_command_writes_a_table_and_a_page(run, lots):
    Path("lots.csv").rename("<b>x.csv")
    words = "--label", "origin", "--methods", "pca,WtSNE", "--max-dims", 2, "--report", "c.html"
    done = run("compare", "<b>x.csv", *words)
    table = pd.read_csv(io.StringIO(done.out), index_col="method")
    assert list(table.index) == ["PCA", "Wt-SNE", "Raw data"]
    assert (table["accuracy"] == 1).all()
    page = Path("c.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 3
    assert "To look at this data, use" in page
    assert "&lt;b&gt;x.csv" in page
    assert "<b>" not in page


def test_an_unknown_method_is_named(run, lots):
    assert "no method 'umap'" in run("compare", "lots.csv", "--methods", "pca,umap").error


@pytest.mark.parametrize("name", ["wmap", "wmap-paper", "sne", "lpp", "pca", "ppca", "charting"])
def test_embed_takes_every_method(run, lots, name):
    done = run("embed", "lots.csv", "--method", name, "--report", "map.html")
    assert pd.read_csv(io.StringIO(done.out))[["map_1", "map_2"]].notna().all(axis=None)


def test_embed_refuses_an_option_that_its_method_lacks(run, lots):
    assert "--perplexity" in run("embed", "lots.csv", "--method", "pca", "--perplexity", 5).error
