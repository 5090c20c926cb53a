import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

import wassermap as wm

STEPS = [wm.SNV(), wm.MSC(), wm.Detrend(), wm.SavitzkyGolay(), wm.Resample(), wm.Recipe()]
VALUES = np.random.default_rng(0).uniform(0.2, 0.8, (5, 30))


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.SkipTestWarning", "ignore:X .* feature names"
)
@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_scikit_learn_checks(step):
    checks.check_estimator(step)
    checks.check_set_output_transform_pandas("step", step)
    checks.check_global_output_transform_pandas("step", step)
    checks.check_transformer_get_feature_names_out_pandas("step", step)
    checks.check_dataframe_column_names_consistency("step", step)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "step", [wm.SavitzkyGolay(), wm.Bands((1.05, 1.2)), wm.Absorbance("reflectance"), wm.Recipe()]
)
def test_a_frames_plain_array_lies_on_the_fitted_axis(step, order):
    frame = pd.DataFrame(VALUES, columns=np.linspace(1, 1.29, 30)[::order])
    np.testing.assert_array_equal(step.fit(frame).transform(VALUES), step.transform(frame))


def test_frames_pass_through_a_pipeline_with_their_axis():
    frame = pd.DataFrame(VALUES, list("abcde"), range(1000, 1300, 10))
    steps = wm.Bands((1050, 1200)), wm.SavitzkyGolay()
    expected = wm.Recipe(steps).fit_transform(frame)
    found = make_pipeline(*steps).set_output(transform="pandas").fit_transform(frame)
    assert list(found.columns) == list(map(str, range(1050, 1210, 10)))
    pd.testing.assert_frame_equal(found, expected.set_axis(found.columns, axis=1))


def test_spectra_stay_spectra_where_all_output_is_set_to_frames():
    with config_context(transform_output="pandas"):
        assert isinstance(wm.Recipe().fit_transform(wm.Spectra(VALUES, range(30))), wm.Spectra)
