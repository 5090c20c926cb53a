import copy

import pytest

import wassermap as wm
from wassermap.library.simulated import PROPERTIES, simulated_scans


@pytest.fixture(scope="session")
def scans():
    return simulated_scans(80, 3, 80)


@pytest.fixture(scope="session")
def new_scans():
    return simulated_scans(60, 3, 80, seed=1, prefix="N")


@pytest.fixture(scope="session")
def built(scans):
    return wm.Library.build(scans, properties=PROPERTIES, label="origin", space="chemistry")


@pytest.fixture
def library(built):
    """A library that a test may change."""
    return copy.copy(built)
