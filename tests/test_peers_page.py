"""Each row of docs/from-pot-and-geomloss.md gives the same numbers on both sides."""

import re
from pathlib import Path

import numpy as np
import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "from-pot-and-geomloss.md").read_text("utf-8")
ROWS = re.findall(r"^\| `(.*?)` \| `(.*?)` \|", PAGE, re.MULTILINE)


@pytest.fixture(scope="module")
def inputs():
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names := {})
    return names


def test_every_row_is_read():
    assert len(ROWS) == PAGE.count("\n|") - 4


@pytest.mark.filterwarnings("ignore:If reg_type")
@pytest.mark.parametrize(("theirs", "ours"), ROWS)
def test_both_calls_agree(theirs, ours, inputs):
    expected, found = (np.asarray(eval(call, inputs)) for call in (theirs, ours))
    assert found.shape == expected.shape
    assert np.abs(found - expected).sum() <= 1e-3 * np.abs(expected).sum()
