import re

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

import wassermap as wm


def graph(n, degree):
    rng = np.random.default_rng(0)
    columns = np.c_[rng.integers(n, size=(n, degree)), rng.permutation(n)].ravel()
    return sparse.csr_array(
        (1 + rng.random(len(columns)), (np.arange(n).repeat(degree + 1), columns))
    )


def test_a_matching_costs_what_scipy_says():
    costs = graph(5000, 6)
    result = wm.solve(costs)
    assert result.cost == pytest.approx(costs[min_weight_full_bipartite_matching(costs)].mean())
    assert result.plan.multiply(costs).sum() == pytest.approx(result.cost)


@pytest.mark.parametrize("form", [sparse.coo_array, sparse.csc_matrix, sparse.dok_array])
@pytest.mark.parametrize("reg", [0, 0.05])
def test_absent_pairs_are_forbidden(form, reg):
    costs = graph(40, 4)
    expected = wm.solve(np.where(costs.toarray(), costs.toarray(), np.inf), reg=reg)
    result = wm.solve(form(costs), reg=reg)
    np.testing.assert_allclose(result.plan.toarray(), expected.plan, atol=2e-6)
    assert result.sparse_plan.nnz == result.plan.nnz <= costs.nnz
    assert result.objective == pytest.approx(expected.objective, rel=1e-5)


def test_a_stored_zero_is_free_and_a_stored_inf_forbidden():
    costs = sparse.coo_array(([0, 5, 5, 0, np.inf], ([0, 0, 1, 1, 1], [0, 1, 0, 1, 2])), (2, 3))
    result = wm.solve(costs, [[1, 1], [2, 0]], [1, 1, 0])
    np.testing.assert_array_equal(result.cost, [0, 5])
    assert costs.nnz == 5


@pytest.mark.parametrize("reg", [0, 0.1])
def test_rows_that_cannot_be_served_are_named(reg):
    costs = graph(300, 8).tolil()
    costs[[7, 20, 33]] = 0
    costs[np.ix_([7, 20, 33], [4, 5])] = 1
    message = "From rows 7, 20, 33, a sends 3 and may reach only columns 4, 5, where b takes 2."
    with pytest.raises(wm.InputError, match=re.escape(message)):
        wm.solve(costs, np.ones(300), reg=reg)
    with pytest.raises(wm.InputError, match="may reach no column"):
        wm.solve(sparse.csr_array((3, 4)), reg=reg)


def test_bad_input_is_named():
    with pytest.raises(wm.InputError, match=r"M\[1, 0\] is nan"):
        wm.solve(sparse.csr_array([[1, 0], [np.nan, 1]]))
    with pytest.raises(wm.InputError, match="past the limit"):
        wm.solve(sparse.coo_array((10**10, 5)))
