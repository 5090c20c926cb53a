"""Filters and tolerances at their edges."""

import numpy as np
import pytest

import wassermap as wm
from wassermap.library.search.filters import refusals, tolerances


@pytest.mark.parametrize(
    ("sign", "passing"),
    [("<", [1]), ("<=", [1, 2]), ("=", [2]), (">=", [2, 3]), (">", [3]), ("!=", [1, 3])],
)
def test_each_comparison_passes_its_lots_and_none_without_a_value(sign, passing):
    lots = wm.Spectra(np.ones((4, 3)), [1, 2, 3], meta={"stock": [1, 2, 3, np.nan]})
    assert lots.meta["stock"][refusals(lots, [f"stock{sign}2"]) == ""].tolist() == passing


@pytest.mark.parametrize(
    ("amount", "target", "values"),
    [
        ("10%", 20, [17.9, 18, 22, 22.1]),
        ("10%", -20, [-22.1, -22, -18, -17.9]),
        (0.1, 8.7, [8.59, 8.6, 8.8, 8.81]),
    ],
)
def test_a_tolerance_includes_its_ends_and_nothing_beyond(amount, target, values):
    (tolerance,) = tolerances({"fat": amount}, ["fat"])
    is_broken = tolerance.is_broken(np.c_[values], np.array([target]))
    assert is_broken.tolist() == [True, False, False, True]
