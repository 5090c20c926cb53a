import numpy as np
import pytest
from sklearn.datasets import load_digits

import wassermap as wm


@pytest.fixture(scope="session")
def digits():
    return load_digits(return_X_y=True)


@pytest.fixture(params=["WtSNE", "TSNE", "WMap"])
def method(request):
    return getattr(wm, request.param)


@pytest.fixture(scope="session")
def clusters():
    """Simulated: n samples around 12 centres, on 6-D sheets in 30-D."""

    def make(n, seed=0):
        rng = np.random.default_rng(seed)
        labels = rng.integers(0, 12, n)
        centres, sheets = 3 * rng.normal(size=(12, 30)), rng.normal(size=(12, 6, 30)) / 2
        return centres[labels] + np.einsum(
            "is,isf->if", rng.normal(size=(n, 6)), sheets[labels]
        ), labels

    return make
