"""`solve` and `solve_sample`."""

from typing import Any

import numpy as np

from wassermap.arrays import read_only
from wassermap.transport.costs.clouds import Costs, MatrixCosts, PointCosts
from wassermap.transport.dispatch import checked_options, find_solution
from wassermap.transport.problem.marginals import has_tensor
from wassermap.transport.result import Transport


def solve(
    M: Any,
    a: Any = None,
    b: Any = None,
    *,
    reg: float | None = 0.0,
    tol: float | None = None,
    max_iter: float | None = None,
    n_jobs: int | None = None,
) -> Transport:
    """Move the weights a onto the weights b at the least cost.

    Minimises `<P, M> + reg * sum(P log P)` over plans `P >= 0` whose rows sum to a and whose
    columns sum to b. If any input is a PyTorch tensor, the results are tensors on its device, and
    `cost`, `objective` and an entropic `plan` are differentiable in M, a and b.

    Parameters
    ----------
    M : array of shape (..., n, m)
        The cost of moving a unit from each source to each target; `inf` forbids the pair. Results
        are float32 if M is, and else float64.
    a, b : arrays of shape (..., n) and (..., m), optional
        Weights of equal sum; by default uniform. Leading dimensions are a batch, and broadcast
        with M's.
    reg : float
        The entropic regulariser, in the units of M. Zero or None gives the exact plan.
    tol : float, optional
        With `reg > 0`, the greatest L1 error of the marginals, over the total mass: by default
        1e-6, or 1e-4 in float32. An exact plan is right to rounding.
    max_iter : int, optional
        Stop after this many passes or pivots, with a `ConvergenceWarning` if that is too early.
        Without it, the solver reaches `tol` or raises `ConvergenceError`.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.
    """
    if has_tensor(M, a, b):
        from wassermap.transport.tensors.tensor_results import solve_tensors

        return solve_tensors({"M": M}, a, b, "", reg, tol, max_iter, n_jobs)
    return solve_costs(MatrixCosts(M), a, b, reg, tol, max_iter, n_jobs)


def solve_sample(
    x: Any,
    y: Any,
    a: Any = None,
    b: Any = None,
    *,
    metric: str = "sqeuclidean",
    reg: float | None = 0.0,
    tol: float | None = None,
    max_iter: float | None = None,
    n_jobs: int | None = None,
) -> Transport:
    """`solve` between two clouds of points, with their distances as the costs.

    x has the shape (..., n, d) and y (..., m, d); a 1-D array is points on a line. `metric` is
    "sqeuclidean", "euclidean", "cityblock" or "cosine". Above 2^25 pairs, about 5,800 x 5,800, the
    matrix is never held: costs are recomputed as needed, and `plan` is sparse or an operator.
    """
    if has_tensor(x, y, a, b):
        from wassermap.transport.tensors.tensor_results import solve_tensors

        return solve_tensors({"x": x, "y": y}, a, b, metric, reg, tol, max_iter, n_jobs)
    return solve_costs(PointCosts(x, y, metric), a, b, reg, tol, max_iter, n_jobs)


def solve_costs(
    costs: Costs, a: Any, b: Any, reg: Any, tol: float | None, max_iter: Any,
    n_jobs: int | None,
) -> Transport:  # fmt: skip
    options = checked_options(reg, tol, max_iter, n_jobs, costs.dtype == np.float64)
    solved, answers, converged, plans = find_solution(costs, a, b, options)
    batch = solved.marginals.batch

    def shaped(values: Any, dtype: Any = costs.dtype) -> Any:
        if not batch and values.ndim == 1:
            return dtype(values[0])
        return read_only(values.astype(dtype, copy=False).reshape(batch + values.shape[1:]))

    return Transport(
        cost=shaped(answers.cost),
        objective=shaped(answers.objective),
        potentials=(shaped(answers.f), shaped(answers.g)),
        converged=shaped(converged, bool),
        error=shaped(answers.error),
        n_iter=shaped(answers.n_iter, int),
        _plans=plans,
    )
