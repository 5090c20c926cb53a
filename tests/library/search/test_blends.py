"""Blends, against independent answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from wassermap.library.search.blends import best_blend
from wassermap.library.search.findings import whole_percents


def anything(sets, shares):
    return np.ones(len(sets), bool)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_a_mixture_of_three_lots_is_recovered(seed):
    rng = np.random.default_rng(seed)
    lots, parts = rng.normal(size=(30, 12)), rng.choice(30, 3, replace=False)
    truth = 0.1 + 0.7 * rng.dirichlet(np.ones(3))
    rows, shares = best_blend(lots - truth @ lots[parts], 3, anything)
    assert dict(zip(rows, shares, strict=True)) == pytest.approx(
        dict(zip(parts, truth, strict=True)), abs=1e-6
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 6))
def test_shares_are_the_constrained_optimum_and_never_worse_than_one_lot(seed, dims):
    offsets = np.random.default_rng(seed).normal(0.5, 1, (8, dims))
    rows, shares = best_blend(offsets, 3, anything)
    optimum = minimize(
        lambda w: np.sum((w @ offsets[rows]) ** 2),
        np.full(len(rows), 1 / len(rows)),
        bounds=[(0, 1)] * len(rows),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    squared = np.sum((shares @ offsets[rows]) ** 2)
    assert shares.min() >= 0.05
    assert shares.sum() == pytest.approx(1)
    assert squared <= min(optimum.fun, (offsets**2).sum(axis=1).min()) + 1e-6


def test_the_largest_share_comes_first():
    rows, shares = best_blend(np.array([[3.0, 1], [-1, 1]]), 3, anything)
    assert rows.tolist() == [1, 0]
    np.testing.assert_allclose(shares, [0.75, 0.25])


@pytest.mark.parametrize(("height", "n_lots"), [(0.94, 2), (0.96, 1)])
def test_a_second_lot_must_cut_the_distance_by_a_twentieth(height, n_lots):
    side = (1 - height**2) ** 0.5  # each lot is 1 away, and their even mixture `height`
    rows, _ = best_blend(np.array([[side, height], [-side, height]]), 3, anything)
    assert len(rows) == n_lots


def test_whole_percents_add_up_to_100():
    assert sorted(whole_percents(np.full(3, 1 / 3))) == [33, 33, 34]
