import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. They are not part of the project, so tests may skip."""
    beside_checkout = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("WASSERMAP_DATA", beside_checkout))
    if not folder.is_dir():
        pytest.skip("set WASSERMAP_DATA to the folder of real data")
    return folder
