"""`sliced_wasserstein`: transport on a line, averaged over random directions."""

from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import as_numpy, has_tensor, is_tracked, item_index
from wassermap.transport.costs.clouds import check_same_space, checked_points
from wassermap.transport.problem.marginals import check_marginals
from wassermap.transport.quantiles import sort_rows, sorted_distances

MOST_PROJECTIONS = 10**6
_AT_ONCE = 2**17  # projected points of one task
_LEAST_DIRECTIONS = 8  # of a task in many dimensions: its product reads all points


def sliced_wasserstein(
    x: Any,
    y: Any,
    a: Any = None,
    b: Any = None,
    *,
    p: float = 2,
    n_projections: int = 128,
    random_state: Any = 0,
    projections: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """The sliced p-Wasserstein distance: the p-th root of the mean of W_p^p over directions.

    x, y, a and b are as in `solve_sample`, and p as in `wasserstein_1d`. It is an estimate, which
    is at most W_p. With tensors, it is differentiable in the points and the weights.

    Parameters
    ----------
    n_projections : int
        How many directions are drawn, in sets that are orthogonal.
    random_state : int, NumPy generator or None
        Seeds them. While training, give a generator or None, so that each step has new ones.
    projections : array of shape (n_projections, d), optional
        Directions to use instead. They are brought to length one.
    """
    p = np.inf if p == np.inf else as_number("p", p, 1)
    given = x, y, a, b
    first, second = checked_points(as_numpy(x), "x"), checked_points(as_numpy(y), "y")
    check_same_space(first, second)
    directions = _directions(first.shape[-1], n_projections, random_state, as_numpy(projections))
    if not has_tensor(*given, projections):
        return _between_arrays(first, second, a, b, directions, p, Workers(n_jobs))
    from wassermap.transport.tensors.sliced_autograd import sliced_tensors

    def on_cpu(threads: int) -> Any:
        workers = Workers(threads if n_jobs is None else n_jobs)
        return _between_arrays(first, second, as_numpy(a), as_numpy(b), directions, p, workers)

    own = projections if is_tracked(projections) else directions
    return sliced_tensors(x, y, a, b, own, p, on_cpu)


def _directions(dims: int, count: Any, random_state: Any, given: Any) -> Floats:
    if given is not None:
        directions = checked_points(given, "projections", "cosine").astype(np.float64)
        if directions.ndim != 2 or directions.shape[1] != dims or not len(directions):
            raise InputError(
                f"projections must have the shape (n_projections, {dims}), not {directions.shape}."
            )
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)
    count = as_number("n_projections", count, 1, MOST_PROJECTIONS, whole=True)
    try:
        rng = np.random.default_rng(random_state)
    except TypeError, ValueError:
        raise InputError(
            f"random_state must be a whole number, a generator or None, not {random_state!r}."
        ) from None
    if dims == 1:
        return np.ones((1, 1))
    size = min(dims, count, 32)
    with single_blas_thread():
        sets = np.linalg.qr(rng.normal(size=(-(-count // size), dims, size)))[0]
    return sets.transpose(0, 2, 1).reshape(-1, dims)[:count]


def _between_arrays(
    x: Floats, y: Floats, a: Any, b: Any, directions: Floats, p: float, workers: Workers
) -> Any:
    dtype = np.float64 if max(x.itemsize, y.itemsize) == 8 else np.float32
    (n, dims), m = x.shape[-2:], y.shape[-2]
    marginals, batch = check_marginals(a, b, n, m, {"x": x.shape[:-2], "y": y.shape[:-2]})
    stacks = [own.reshape(-1, *own.shape[-2:]) for own in (x, y)]
    of_x, of_y = (item_index(own.shape[:-2], batch) for own in (x, y))
    distances = np.empty((len(of_x), len(directions)))
    size = max(_AT_ONCE // (n + m), min(dims // 2, _LEAST_DIRECTIONS), 1)
    directions = directions.astype(dtype)

    def item(t: int, workers: Workers) -> None:
        # Far from the origin, float32 projections would lose the digits that differ.
        origin = stacks[0][of_x[t], 0].astype(dtype)
        clouds = [(stacks[0][of_x[t]] - origin).T, (stacks[1][of_y[t]] - origin).T]
        shares = marginals.a[marginals.of_a[t], None], marginals.b[marginals.of_b[t], None]

        def some(start: int, stop: int) -> None:
            rows, first = np.arange(stop - start), np.zeros(stop - start, np.int64)
            sides: list[Any] = []
            for cloud, own, weights in zip(clouds, shares, (a, b), strict=True):
                sides += [
                    *sort_rows(directions[start:stop] @ cloud, weights is not None),
                    rows,
                    own,
                    first,
                ]
            out = distances[t, start:stop]
            sorted_distances(0, stop - start, *sides, float(p), marginals.rounding, out)

        workers.over(len(directions), size, some)

    with single_blas_thread():
        inner = workers if len(of_x) < 4 * workers.count else Workers(1)
        (Workers(1) if inner is workers else workers).map(
            lambda t: item(t, inner), range(len(of_x))
        )
    widest = distances.max(axis=1)
    if p < np.inf:
        powers = (distances / np.where(widest > 0, widest, 1)[:, None]) ** p
        widest *= (powers.mean(axis=1) * marginals.mass) ** (1 / p)
    return widest.astype(dtype).reshape(batch)[()]
