import numpy as np
import pytest
from scipy.spatial.distance import pdist

import wassermap as wm


def simulated_scans(n_lots, seed=0):
    rng = np.random.default_rng(seed)
    values = np.repeat(rng.random((n_lots, 50)), 3, axis=0) + rng.normal(0, 0.01, (3 * n_lots, 50))
    return values, np.repeat([f"L{k}" for k in range(n_lots)], 3)


def test_mean_spread_and_metadata():
    values = [[1, 2, 3], [9, 9, 8], [3, 6, 3]]
    meta = {"origin": ["x", "y", None], "fat": [1, 5, 2], "day": ["Mon", "Mon", "Tue"]}
    lots = wm.Spectra(values, [1, 2, 3], ids=["b", "a", "b"], meta=meta).average()
    assert (list(lots.ids), lots.values.tolist()) == (["b", "a"], [[2, 4, 3], [9, 9, 8]])
    np.testing.assert_allclose(lots.spread, [[2**0.5, 8**0.5, 0], [np.nan] * 3])
    assert lots.meta.iloc[0].tolist() == ["x", 1.5, "Mon / Tue", 2, 0]
    assert "Scans of one lot differ in: fat, day." in lots.notes


@pytest.mark.parametrize("n_lots", [1, 4, 60])
def test_only_the_bad_scan_is_flagged(n_lots):
    values, ids = simulated_scans(n_lots)
    assert not wm.Spectra(values, range(50), ids=ids).average().meta["flagged scans"].any()
    values[1] += 0.2
    scans = wm.Spectra(values, range(50), ids=ids)
    assert np.flatnonzero(scans.disagreement() > 5).tolist() == [1]
    assert "scan 2 of L0" in scans.average().notes[1]
    np.testing.assert_allclose(scans.average().values[0], values[:3].mean(axis=0))
    np.testing.assert_allclose(scans.average(drop_flagged=True).values[0], values[[0, 2]].mean(0))


def test_disagreement_is_the_nearer_sibling_over_the_median_distance():
    values, ids = simulated_scans(60)
    pairs = np.array([pdist(lot) for lot in values.reshape(60, 3, -1)])
    nearer = np.minimum(pairs[:, [0, 0, 1]], pairs[:, [1, 2, 2]]).ravel()
    found = wm.Spectra(values, range(50), ids=ids).disagreement()
    np.testing.assert_allclose(found, nearer / np.median(pairs))


@pytest.mark.parametrize(
    ("pattern", "name", "lot"),
    [
        ("{id}_*", "lot_A_2", "lot_A"),
        ("{id}-rep?", "007-REP1", "007"),
        ("*_{id}_*", "2024_L1_b", "L1"),
        ("{id} (*)", "L.1 (3)", "L.1"),
    ],
)
def test_patterns(pattern, name, lot):
    assert wm.Spectra([1, 2, 3], [1, 2, 3], ids=[name]).group(pattern).ids[0] == lot


@pytest.mark.parametrize(("pattern", "message"), [("{id}_*", "does not fit L1"), ("*", "hold")])
def test_a_pattern_that_does_not_fit(pattern, message):
    with pytest.raises(wm.InputError, match=message):
        wm.Spectra([1, 2, 3], [1, 2, 3], ids=["L1"]).group(pattern)


def test_olive_oils_have_two_scans_each(real_data):
    oils = wm.read_spectra(real_data / "spectra" / "olive_oil.csv", average=True)
    assert (len(oils), set(oils.meta["scans"])) == (60, {2})
