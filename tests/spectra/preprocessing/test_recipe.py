import json
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import wassermap as wm

NM = np.arange(1100.0, 2500, 2)


def wave(axis):
    return np.sin(axis / 80)


def wave_derivative(axis):
    return np.cos(axis / 80) / 80


@pytest.fixture
def spectra():
    rng = np.random.default_rng(0)
    values = rng.uniform(1, 2, (12, 1)) * (2 + wave(NM)) + rng.normal(0, 0.01, (12, len(NM)))
    return wm.Spectra(values, NM, unit="nm")


def test_the_default_is_the_nine_point_first_derivative_per_unit_of_the_axis(spectra):
    weights = np.arange(-4, 5) / 60 / 2  # Savitzky and Golay's table, over the spacing
    expected = np.correlate(spectra.values[0], weights)
    np.testing.assert_allclose(
        wm.Recipe().fit_transform(spectra).values[0, 4:-4], expected, atol=1e-12
    )


AXES = {
    "ascending": NM,
    "descending": NM[::-1],
    "uneven": 1e7 / np.arange(4000.0, 9000, 4),
    "with a gap": NM[(NM < 1800) | (NM > 2000)],
}


@pytest.mark.parametrize("axis", AXES.values(), ids=AXES)
def test_the_derivative_is_the_true_one_on_any_axis(axis):
    result = wm.SavitzkyGolay().fit_transform(wm.Spectra(wave(axis), axis))
    assert axis.min() <= result.axis[0] and result.axis[-1] <= axis.max()
    np.testing.assert_allclose(result.values[0], wave_derivative(result.axis), atol=1e-4)


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_rounded_headers_count_as_even(decimals):
    true = 4000.13 + 3.857 * np.arange(500)
    result = wm.SavitzkyGolay().fit_transform(wm.Spectra(wave(true), true.round(decimals)))
    np.testing.assert_array_equal(result.axis, true.round(decimals))
    np.testing.assert_allclose(result.values[0, 4:-4], wave_derivative(true)[4:-4], atol=1e-4)


def test_second_derivative_of_a_parabola():
    result = wm.SavitzkyGolay(11, 3, derivative=2).fit_transform(wm.Spectra(3 * NM**2, NM))
    np.testing.assert_allclose(result.values, 6, rtol=1e-5)


def test_the_papers_band_is_converted_to_nm(spectra):
    result = wm.Recipe.preset("wtsne-paper").fit_transform(spectra)
    assert result.axis[[0, -1]].tolist() == [1334, 2414]  # 7500 and 4140 cm-1, rounded inwards


@pytest.mark.parametrize(
    ("axis", "unit", "message"),
    [
        (
            np.arange(850.0, 1050),
            "nm",
            "4140 to 7500 cm-1 lies mostly outside the axis, 850 to 1049",
        ),
        (np.arange(7398.0, 10500, 8), "cm-1", "4140 to 7500 cm-1 .* 7398 to 10494 cm-1"),
        (NM, None, "4140 to 7500 cm-1 .* 1100 to 2498.*--unit"),
    ],
)
def test_a_band_off_the_axis_names_both_ranges(axis, unit, message):
    with pytest.raises(wm.InputError, match=message):
        wm.Recipe.preset("wtsne-paper").fit(wm.Spectra(wave(axis), axis, unit=unit))


def test_resampling_and_units(spectra):
    smooth = wm.Spectra(wave(NM), NM, unit="nm")
    result = wm.Recipe([wm.ConvertAxis("cm-1"), wm.Resample(8)]).fit_transform(smooth)
    assert (result.unit, result.axis[0], result.axis[-1]) == ("cm-1", 4008, 9088)
    np.testing.assert_allclose(result.values[0], wave(1e7 / result.axis), atol=1e-6)
    with pytest.raises(wm.InputError, match="has no unit"):
        wm.ConvertAxis("cm-1").fit_transform(smooth.replace(unit=None))


@pytest.mark.parametrize(
    ("quantity", "values"),
    [("%T", [100, 10, 1]), ("reflectance", [1, 0.1, 0.01]), ("absorbance", [0, 1, 2])],
)
def test_absorbance(quantity, values):
    result = wm.Absorbance().fit_transform(wm.Spectra(values, [1, 2, 3], quantity=quantity))
    assert (result.values.tolist(), result.quantity) == ([[0, 1, 2]], "absorbance")


@pytest.mark.parametrize(("source", "message"), [(None, "--quantity"), ("%T", "'L1' .* at 2")])
def test_absorbance_is_not_guessed_or_clipped(source, message):
    with pytest.raises(wm.InputError, match=message):
        wm.Absorbance(source).fit_transform(wm.Spectra([50, 0, 20], [1, 2, 3], ids=["L1"]))


def test_snv_msc_and_detrending_against_their_definitions(spectra):
    x, mean = spectra.values[3], spectra.values.mean(axis=0)
    b, a = np.polyfit(mean, x, 1)
    expected = {
        wm.SNV(): (x - x.mean()) / x.std(ddof=1),
        wm.MSC(): (x - a) / b,
        wm.Detrend(2): x - np.polyval(np.polyfit(NM, x, 2), NM),
    }
    for step, values in expected.items():
        np.testing.assert_allclose(
            step.fit(spectra).transform(spectra[3]).values[0], values, atol=1e-9
        )


@pytest.mark.parametrize("steps", [[wm.SNV()], [wm.MSC()], [wm.SavitzkyGolay(), wm.SNV()]])
def test_a_flat_spectrum_is_named(steps):
    spectra = wm.Spectra([wave(NM), 2 * wave(NM), 0.1 + 0 * NM], NM, ids=["a", "b", "blank"])
    with pytest.raises(wm.InputError, match="'blank' is flat"):
        wm.Recipe(steps).fit_transform(spectra)


def test_a_fitted_recipe_survives_json_and_pickle(spectra):
    recipe = wm.Recipe.build(
        bands=["1200-1800", "2000-2400"], resample=4, msc=True, detrend=1, derivative=2
    ).fit(spectra)
    stored = json.loads(json.dumps(recipe.to_dict()))
    for again in (wm.Recipe.from_dict(stored), pickle.loads(pickle.dumps(recipe))):
        np.testing.assert_array_equal(again.transform(spectra[:2]), recipe.transform(spectra[:2]))
        assert again.describe() == clone(recipe).describe()
    with pytest.raises(wm.InputError, match="not a recipe"):
        wm.Recipe.from_dict({"kind": "os.system"})


def test_new_scans_are_brought_to_the_fitted_axis(spectra):
    recipe = wm.Recipe.preset("wtsne-paper").fit(spectra)
    wavenumbers = np.arange(4100.0, 7600, 4)
    result = recipe.transform(wm.Spectra(wave(1e7 / wavenumbers), wavenumbers, unit="cm-1"))
    assert (result.unit, result.axis[0]) == ("nm", 1334)
    np.testing.assert_allclose(result.values[0], wave_derivative(result.axis), atol=1e-4)
    with pytest.raises(wm.InputError, match="never extrapolated"):
        recipe.transform(wm.Spectra(wave(NM[:300]), NM[:300], unit="nm"))


@pytest.mark.parametrize(
    "steps", [[wm.SNV()], [wm.Absorbance(), wm.SNV()], [wm.Bands((1200, 2000)), wm.Absorbance()]]
)
def test_new_scans_of_another_quantity_are_converted_or_refused(spectra, steps):
    absorbance = spectra.replace(quantity="absorbance")
    percent = spectra.replace(values=100 * 10**-spectra.values, quantity="%T")
    recipe = wm.Recipe(steps).fit(absorbance)
    if len(steps) == 1:
        with pytest.raises(wm.InputError, match="fitted to absorbance"):
            recipe.transform(percent)
    else:
        np.testing.assert_allclose(recipe.transform(percent), recipe.transform(absorbance))


@pytest.mark.parametrize("form", ["spectra", "array", "frame"])
def test_steps_work_in_a_grid_search(spectra, form):
    forms = {"spectra": spectra, "array": spectra.values, "frame": spectra.to_frame()}
    pipeline = make_pipeline(wm.Detrend(1), wm.SavitzkyGolay(), Ridge(1e-6))
    search = GridSearchCV(pipeline, {"savitzkygolay__window": [9, 21]}, cv=3, error_score="raise")
    assert search.fit(forms[form], spectra.values.mean(axis=1)).best_score_ > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"window": 8},
        {"derivative": 3},
        {"window": 9999},
        {"resample": 0},
        {"resample": 1e-9},
        {"resample": 1e6},
        {"detrend": -1},
        {"bands": ["1200"]},
        {"bands": ["1200-1201"]},
        {"bands": ["1200-1400 furlongs"]},
        {"snv": True, "msc": True},
    ],
    ids=str,
)
def test_bad_settings_are_input_errors(spectra, options):
    with pytest.raises(wm.InputError):
        wm.Recipe.build(**options).fit(spectra)
