import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. They are not part of the project, so tests may skip."""
    beside_checkout = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("WASSERMAP_DATA") or beside_checkout)
    if not folder.is_dir():
        pytest.skip("set WASSERMAP_DATA to the folder of real data")
    return folder


@pytest.fixture(scope="session")
def thin_tails():
    """Squared distances on a line, and pairs of narrow and wide bells on it."""

    def make(count, size):
        rng = np.random.default_rng(0)
        bins = np.linspace(0, 1, size)
        means = rng.uniform(0.1, 0.9, (2, count, 1))
        widths = rng.uniform(0.02, 0.2, (2, count, 1))
        bells = np.exp(-0.5 * ((bins - means) / widths) ** 2)
        return (bins[:, None] - bins) ** 2, *(bells / bells.sum(axis=2, keepdims=True))

    return make
