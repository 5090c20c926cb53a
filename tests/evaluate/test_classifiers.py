import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from wassermap.evaluate.classifiers import CLASSIFIERS, PLSDA, fit_each, make_classifier
from wassermap.evaluate.cross_validation import grouped_folds


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 12), min_size=2).filter(lambda g: len(set(g)) > 1))
def test_folds_hold_each_row_out_once_and_never_divide_a_group(groups):
    groups = np.array(groups)
    folds = grouped_folds(groups, classes=groups % 2)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(groups)))
    for fitted, held in folds:
        assert len(fitted) + len(held) == len(groups)
        assert not set(groups[fitted]) & set(groups[held])


def test_folds_spread_each_class_evenly():
    classes = np.repeat(["a", "b"], [40, 8])
    for _, held in grouped_folds(np.arange(48), 4, classes=classes):
        assert np.unique(classes[held], return_counts=True)[1].tolist() == [10, 2]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_wines_are_told_apart_in_any_unit(name):
    X, y = load_wine(return_X_y=True)
    assert cross_val_score(make_classifier(name), 1e-6 * scale(X), y, cv=3).mean() > 0.92


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_three_samples_are_enough(name):
    classifier = make_classifier(name).fit([[0], [0.1], [5]], ["a", "a", "b"])
    assert classifier.predict([[0.05]]).tolist() == ["a"]


def test_a_near_neighbour_outvotes_several_far_ones():
    X = [[0], [10], [11], [12], [13]]
    classifier = make_classifier("knn").fit(X, ["a", "b", "b", "b", "b"], groups=[0] * 5)
    assert classifier.setting_ == 5
    assert classifier.predict([[2], [3]]).tolist() == ["a", "b"]  # 1/2 > 0.43, and 1/3 < 0.48


def test_plsda_is_pls_on_class_indicators():
    X, y = load_wine(return_X_y=True)
    classifier = PLSDA().fit(X[::2], y[::2])
    pls = PLSRegression(classifier.setting_, scale=False).fit(X[::2], np.eye(3)[y[::2]])
    assert np.array_equal(classifier.predict(X[1::2]), pls.predict(X[1::2]).argmax(axis=1))


def test_threads_do_not_uncover_each_others_warnings():
    def warn_as_pls(_):
        warnings.warn_explicit(
            "late", UserWarning, "_pls.py", 1, "sklearn.cross_decomposition._pls"
        )

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        fit_each(warn_as_pls, [0, 1])
    assert not seen
