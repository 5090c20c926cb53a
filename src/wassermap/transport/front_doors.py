"""`solve`, `solve_sample`, `solve_grid` and `wasserstein_1d`, for arrays and for tensors."""

from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import read_only
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.progress import showing_progress
from wassermap.transport.arguments import has_tensor, real_array
from wassermap.transport.costs.clouds import PointCosts
from wassermap.transport.costs.dense import MatrixCosts
from wassermap.transport.costs.grids import GridCosts, grid_axes, grid_name, grid_points, grid_shape
from wassermap.transport.costs.protocols import Costs
from wassermap.transport.costs.sparse_pairs import SparseCosts
from wassermap.transport.dispatch import solve_batch
from wassermap.transport.earlier_results import starts_from
from wassermap.transport.problem.relaxation import terms_of
from wassermap.transport.problem.solver_options import Settings, checked_options
from wassermap.transport.problem.weights import grid_weights
from wassermap.transport.quantiles import line_distance
from wassermap.transport.result import Origin, Transport


def solve(
    M: Any,
    a: Any = None,
    b: Any = None,
    *,
    reg: float | None = 0.0,
    unbalanced: Any = None,
    mass: Any = None,
    tol: float | None = None,
    max_iter: float | None = None,
    init: Transport | None = None,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> Transport:
    """Move the weights a onto the weights b at the least cost.

    Minimises `<P, M> + reg * sum(P log P)` over plans `P >= 0` whose rows sum to a and whose
    columns sum to b. If any input is a PyTorch tensor, the results are tensors on its device, and
    `cost`, `objective` and an entropic `plan` are differentiable in M, a and b.

    Parameters
    ----------
    M : array of shape (..., n, m), or a SciPy sparse matrix
        The cost of moving a unit from each source to each target. `inf` forbids a pair, and so
        does a sparse M that does not store it. Results are float32 if M is, and else float64.
    a, b : arrays of shape (..., n) and (..., m), optional
        Weights, of equal sum unless `unbalanced` or `mass` is given; by default uniform. Leading
        dimensions are a batch, and broadcast with M's.
    reg : float
        The entropic regulariser, in the units of M. Zero or None gives the exact plan.
    unbalanced : float or (float, float), optional
        `rho`, or one for each side, in the units of M. The marginals may then differ from a and b,
        at the price `rho * KL(P 1, a) + rho * KL(P' 1, b)`; `inf` holds a side fixed. The
        regulariser becomes `reg * sum(P log P - P)`.
    mass : float or array of the batch's shape, optional
        Move exactly this much, with rows of at most a and columns of at most b.
    tol : float, optional
        With `reg > 0`, the greatest L1 error of the marginals, over the total mass: by default
        1e-6, or 1e-4 in float32. An exact plan is right to rounding.
    max_iter : int, optional
        Stop after this many passes or pivots, with a `ConvergenceWarning` if that is too early.
        Without it, the solver reaches `tol` or raises `ConvergenceError`.
    init : Transport, optional
        The result of a similar problem of this size, exact or entropic, to start from. It changes
        the time, and not the answer.
    verbose : bool
        Whether to draw a progress bar on standard error.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.
    """
    settings = Settings(reg, tol, max_iter, n_jobs, init, verbose, unbalanced, mass)
    if sparse.issparse(M):
        if has_tensor(a, b):
            raise InputError(
                "A SciPy sparse M takes NumPy weights. For tensors, give a dense M with inf."
            )
        return _solve_arrays(SparseCosts(M), a, b, settings)
    if has_tensor(M, a, b):
        return _solve_tensors({"M": M}, a, b, "", settings)
    return _solve_arrays(MatrixCosts(M), a, b, settings)


def solve_sample(
    x: Any,
    y: Any,
    a: Any = None,
    b: Any = None,
    *,
    metric: str = "sqeuclidean",
    reg: float | None = 0.0,
    unbalanced: Any = None,
    mass: Any = None,
    tol: float | None = None,
    max_iter: float | None = None,
    init: Transport | None = None,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> Transport:
    """`solve` between two clouds of points, with their distances as the costs.

    x has the shape (..., n, d) and y (..., m, d); a 1-D array is points on a line. `metric` is
    "sqeuclidean", "euclidean", "cityblock" or "cosine". Above 2^25 pairs, about 5,800 x 5,800, the
    matrix is never held, and `plan` is sparse or an operator. Large clouds of up to 8 coordinates
    are solved from coarse to fine, to the same optimum or the same `tol`.
    """
    settings = Settings(reg, tol, max_iter, n_jobs, init, verbose, unbalanced, mass)
    if has_tensor(x, y, a, b):
        return _solve_tensors({"x": x, "y": y}, a, b, metric, settings)
    return _solve_arrays(PointCosts(x, y, metric), a, b, settings)


def solve_grid(
    A: Any,
    B: Any,
    *,
    ndim: int | None = None,
    spacing: Any = 1.0,
    reg: float | None = 0.0,
    unbalanced: Any = None,
    mass: Any = None,
    tol: float | None = None,
    max_iter: float | None = None,
    init: Transport | None = None,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> Transport:
    """`solve` between two images or volumes, with the squared distance between bins as the cost.

    In `plan` and `potentials`, the bins are numbered as in `A.ravel()`. With tensors, the results
    are differentiable in A and B. The other options are those of `solve`.

    Parameters
    ----------
    A, B : arrays of one shape, after any batch dimensions
        The mass in each bin, zero allowed. Their sums must be equal, unless `unbalanced` or
        `mass` is given.
    ndim : int, optional
        How many of the last axes are the grid; those before are a batch. By default, all axes of
        the one that has fewer.
    spacing : float, or a sequence with an entry for each axis
        The distance between neighbouring bins. An entry is a number, or the positions of that
        axis's bins.
    """
    settings = Settings(reg, tol, max_iter, n_jobs, init, verbose, unbalanced, mass)
    A, B = (
        side if has_tensor(side) else real_array(side, name) for side, name in ((A, "A"), (B, "B"))
    )
    axes = grid_axes(grid_shape(A, B, ndim), spacing)
    a, b = (grid_weights(side, name, len(axes)) for side, name in ((A, "A"), (B, "B")))
    if has_tensor(a, b):
        points = grid_points(axes)
        return _solve_tensors({"x": points, "y": points}, a, b, grid_name(axes), settings)
    dtype = np.float64 if max(a.itemsize, b.itemsize) == 8 else np.float32
    return _solve_arrays(GridCosts(axes, dtype), a, b, settings)


def _solve_tensors(
    costs: dict[str, Any], a: Any, b: Any, metric: str, settings: Settings
) -> Transport:
    from wassermap.transport.tensors.tensor_results import solve_tensors

    if not settings.verbose:  # `torch.compile` could not trace the bar
        return solve_tensors(costs, a, b, metric, settings)
    with showing_progress():
        return solve_tensors(costs, a, b, metric, settings)


def _solve_arrays(costs: Costs, a: Any, b: Any, settings: Settings) -> Transport:
    if settings.verbose:
        with showing_progress():
            return _solve_arrays(costs, a, b, settings._replace(verbose=False))
    options = checked_options(*settings[:4], costs.dtype == np.float64)
    starts = None if settings.init is None else starts_from(settings.init, costs.shape)
    terms = terms_of(settings.unbalanced, settings.mass)
    solved, solutions, converged, plans, _ = solve_batch(costs, a, b, options, starts, True, terms)
    batch = solved.shape

    def shaped(values: Any, dtype: Any = costs.dtype) -> Any:
        if not batch and values.ndim == 1:
            return dtype(values[0])
        return read_only(values.astype(dtype, copy=False).reshape(batch + values.shape[1:]))

    return Transport(
        cost=shaped(solutions.cost),
        objective=shaped(solutions.objective),
        potentials=(shaped(solutions.f), shaped(solutions.g)),
        converged=shaped(converged, bool),
        error=shaped(solutions.error),
        n_iter=shaped(solutions.n_iter, int),
        _plans=plans,
        _origin=Origin(options.reg, solved.marginals, costs.targets),
    )


def wasserstein_1d(
    x: Any, y: Any, a: Any = None, b: Any = None, *, p: float = 1, n_jobs: int | None = None
) -> Any:
    """The p-Wasserstein distance between points on a line: W_p itself, not its p-th power.

    x has the shape (..., n) and y (..., m), in any order. The weights a and b, of the same
    lengths, are uniform by default and must have equal sums. Leading dimensions are a batch, and
    broadcast. Two columns, of shapes (..., n, 1) and (..., m, 1), are n and m points. p is at
    least 1, and may be `inf`. PyTorch tensors give a tensor, differentiable in the positions and
    the weights.
    """
    p = np.inf if p == np.inf else as_number("p", p, 1)
    x, y, a, b = _without_column_axis(x, y, a, b)
    if has_tensor(x, y, a, b):
        from wassermap.transport.tensors.line_autograd import tensor_distance

        return tensor_distance(x, y, a, b, p, n_jobs)
    return line_distance(x, y, a, b, p, n_jobs)


def _without_column_axis(x: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any, Any, Any]:
    """A column is one sample of values, not a batch of samples of one value each."""

    def shaped(given: Any, name: str) -> Any:
        return given if given is None or has_tensor(given) else real_array(given, name)

    def is_column(values: Any) -> bool:
        return values is not None and values.ndim > 1 and values.shape[-1] == 1 < values.shape[-2]

    x, y, a, b = map(shaped, (x, y, a, b), "xyab", strict=True)
    if not (is_column(x) or is_column(y)) or x is None or y is None:
        return x, y, a, b
    if all(side.ndim > 1 and side.shape[-1] == 1 for side in (x, y)):
        a, b = (side[..., 0] if is_column(side) else side for side in (a, b))
        return x[..., 0], y[..., 0], a, b
    name, column, other = ("x", x, y) if is_column(x) else ("y", y, x)
    if other.ndim < column.ndim:
        raise InputError(
            f"{name} is a column, of shape {tuple(column.shape)}, and the other side is not. For "
            f"one sample of {column.shape[-2]} values pass {name}[..., 0]. For a batch of single "
            "points, give the other side as many dimensions, by [None]."
        )
    return x, y, a, b
