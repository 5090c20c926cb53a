"""The stored format. Release 0.1.0 wrote the simulated libraries stored/v1-*, and their answers.

Those files are never written again. A new format adds its own.
"""

import io
import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wassermap as wm
from wassermap.io.storage import schema
from wassermap.io.storage.schema import Record
from wassermap.library.models.spaces import SPACES
from wassermap.library.wml_file import FORMAT

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("space", SPACES)
def test_libraries_of_earlier_releases_give_their_old_answers(space):
    library = wm.Library.load(STORED / f"v1-{space}.wml")
    hits = library.search(wm.read_spectra(STORED / "new-scans.csv"), k=2).hits()
    expected = pd.read_csv(STORED / f"v1-{space}.csv")
    hits = pd.read_csv(io.StringIO(hits.to_csv(index=False)))
    pd.testing.assert_frame_equal(hits, expected, check_dtype=False, rtol=1e-3, atol=1e-6)
    told = (STORED / f"v1-{space}.txt").read_text("utf-8").splitlines()
    assert [*library.summary(), *library.backtest.notes] == told


def test_a_library_of_an_earlier_release_can_be_refitted():
    library = wm.Library.load(STORED / "v1-pls.wml")
    library.refit()
    assert library.backtest.notes[0].startswith("21 lots")


def stored_contents(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members.pop("library.json"))
    return document["version"], document["contents"], members


@pytest.mark.parametrize("space", SPACES)
def test_every_stored_name_and_value_is_written_back_as_it_was(space, tmp_path):
    wm.Library.load(STORED / f"v1-{space}.wml").save(tmp_path / "again.wml")
    _, contents, arrays = stored_contents(tmp_path / "again.wml")
    assert contents["Contents"].pop("revised") == []
    assert contents["Contents"]["settings"]["Settings"].pop("dropped") == []
    assert (1, contents, arrays) == stored_contents(STORED / f"v1-{space}.wml")


def test_format_2_holds_the_dropped_columns_and_the_revised_lots(tmp_path):
    library = wm.Library.load(STORED / "v2-pca.wml")
    assert "the chemistry of 1 lot changed since the fit (L002)" in library.refit_advice
    changes = library.update(pd.DataFrame({"id": ["L001"], "stock_kg": [5]}))
    assert changes.lines() == ["Passed over what the build dropped: stock_kg."]
    library.save(tmp_path / "again.wml")
    assert stored_contents(tmp_path / "again.wml") == stored_contents(STORED / "v2-pca.wml")


def test_the_stored_libraries_hold_every_record_and_step():
    text = "".join(json.dumps(stored_contents(path)[1]) for path in STORED.glob("*.wml"))
    assert [r.name for r in (*FORMAT.records, *schema.STEPS) if f'"{r.name}"' not in text] == []


def test_a_class_and_its_fields_can_be_renamed_without_changing_the_file(tmp_path, monkeypatch):
    @dataclass
    class Scale:
        percentiles: np.ndarray
        tolerance: float
        noise: float

    class Baseline(wm.Detrend):
        def __init__(self, power):
            self.power = power

    records = [
        *FORMAT.records,
        Record("Yardstick", Scale, "quantiles=percentiles reach=tolerance noise"),
    ]
    step = Record("Detrend", Baseline, "degree=power n_features_in_ axis_ unit_")
    monkeypatch.setattr(schema, "STEPS", [step, *schema.STEPS])
    renamed = replace(FORMAT, records=records)
    parts = renamed.read(STORED / "v1-pca.wml")
    assert isinstance(parts["contents"].fit.scale, Scale)
    assert parts["contents"].fit.recipe.steps_[1].power == 1
    with (tmp_path / "again.wml").open("wb") as file:
        renamed.write(file, parts)
    monkeypatch.undo()
    wm.Library.load(STORED / "v1-pca.wml").save(tmp_path / "plain.wml")
    assert stored_contents(tmp_path / "again.wml") == stored_contents(tmp_path / "plain.wml")


def test_each_migration_since_a_files_version_runs_once_and_in_order(tmp_path):
    def add_weights(document, arrays):
        arrays["weights.npy"] = np.ones(2)
        document["weights"] = {"array": "weights.npy"}

    def double_weights(document, arrays):
        arrays[document["weights"]["array"]] *= 2

    second = replace(FORMAT, migrations=[*FORMAT.migrations, add_weights])
    third = replace(FORMAT, migrations=[*second.migrations, double_weights])
    parts = third.read(STORED / "v1-pls.wml")
    assert parts["weights"].tolist() == [2, 2]
    assert len(parts["contents"].lots) == 21
    for writer, expected in (second, 10), (third, 5):
        with (tmp_path / "later.wml").open("wb") as file:
            writer.write(file, {"weights": np.array([5.0])})
        assert third.read(tmp_path / "later.wml")["weights"].tolist() == [expected]
    with pytest.raises(wm.InputError, match=f"format {third.version}; this one reads up to"):
        second.read(tmp_path / "later.wml")
