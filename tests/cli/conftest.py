from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from wassermap.cli import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command line in a temporary folder. `error` is the message of a failure."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(error=stop.value.code or None, out=out, err=err)

    return run


@pytest.fixture
def lots(tmp_path):
    """Simulated spectra of 40 lots from two origins, saved as lots.csv."""
    rng = np.random.default_rng(0)
    axis = np.arange(1100, 2500, 20)
    peaks = np.repeat([1500, 2000], 20)[:, None]
    values = np.exp(-(((axis - peaks) / 150) ** 2)) + rng.normal(0, 0.02, (40, len(axis)))
    table = pd.DataFrame(values.round(5), columns=axis)
    table.insert(0, "lot", [f"{k:03d}" for k in range(40)])
    table.insert(1, "origin", np.repeat(["NA", "云南"], 20))
    table.insert(2, "year", rng.integers(2000, 9000, 40))
    table.to_csv(tmp_path / "lots.csv", index=False)
    return table
