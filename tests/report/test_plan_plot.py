import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import wassermap as wm


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("shape", [(3, 5), (1003, 7)])
def test_the_figure_holds_the_plan_and_its_marginals(form, shape):
    plan = np.ones(shape) * np.arange(shape[1])
    main, left, top, _ = wm.plot_plan(form(plan), figure=Figure()).axes
    cells = main.collections[0].get_array()
    np.testing.assert_allclose(cells, np.tile(plan.sum(axis=0) / len(cells), (len(cells), 1)))
    np.testing.assert_allclose(top.patches[0].get_data().values, plan.sum(axis=0))
    np.testing.assert_allclose(left.patches[0].get_data().values, plan.sum() / min(shape[0], 400))


def test_a_result_that_requires_grad_is_drawn():
    torch = pytest.importorskip("torch")
    result = wm.solve((1 - torch.eye(3)).requires_grad_(), reg=0.5)
    cells = wm.plot_plan(result, figure=Figure()).axes[0].collections[0].get_array()
    np.testing.assert_allclose(cells, result.plan.detach(), rtol=1e-6)


def test_a_batch_is_refused():
    with pytest.raises(wm.InputError, match="one plan"):
        wm.plot_plan(wm.solve(np.ones((2, 3, 3))))


def test_bins_are_named_by_their_ids():
    ids = ["007", "$x$"], [f"L{k}" for k in range(300)]
    main, left, *_ = wm.plot_plan(np.ones((2, 300)), ids=ids, figure=Figure()).axes
    assert [label.get_text() for label in left.get_yticklabels()] == ids[0]
    assert not any(label.get_parse_math() for label in left.get_yticklabels())
    assert [label.get_text() for label in main.get_xticklabels()] == ["L0", "L100", "L200"]
