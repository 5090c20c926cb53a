import pandas as pd
import pytest

from wassermap.evaluate.verdict import verdict


@pytest.mark.parametrize(("n_held", "advice"), [(90, "use the raw data"), (110, "PCA beats")])
def test_a_map_must_beat_the_raw_data_by_two_standard_errors(n_held, advice):
    # The variances are 0.09 / n and 0.16 / n, so the gap of 0.1 is two standard errors at n = 100.
    figures = {"recall": 1, "distance_correlation": 1, "accuracy": [0.9, 0.8], "at_dims": 2}
    assert advice in verdict(pd.DataFrame(figures, ["PCA", "raw"]), "raw", n_held)[-1]
