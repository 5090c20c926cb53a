"""`barycenter_sample`: points of equal mass, each moved to the mean of where its plans send it."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.progress import progress_bar
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import as_numpy, batch_shape, has_tensor, is_tracked
from wassermap.transport.barycenters.outcome import Barycenter, gathered, input_weights
from wassermap.transport.costs.clouds import MOST_POINTS, checked_points
from wassermap.transport.costs.point_tree import tree_order
from wassermap.transport.front_doors import solve_sample
from wassermap.transport.momentum import Momentum
from wassermap.transport.problem.marginals import shares_of
from wassermap.transport.problem.solver_options import TOL_FOR_DIFFERENCES, Options, checked_options
from wassermap.transport.result import Transport

_TOL = 1e-3
_PATIENCE = 200  # steps without a shorter one
_SWING = 0.7  # of a step: if the next one goes that far back, all get that much shorter
_THREADS_FROM = 2**14  # pairs


class _Clouds(NamedTuple):
    """One item, in arrays or in tensors."""

    points: list[Any]
    masses: list[Any]
    weights: Any


def barycenter_sample(
    clouds: Any,
    *,
    size: int | None = None,
    weights: Any = None,
    masses: Any = None,
    reg: float | None = 0.0,
    debiased: bool = True,
    init: Any = None,
    tol: float | None = None,
    max_iter: float | None = None,
    full_output: bool = False,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """The cloud that is nearest to several others, under the squared distance: (..., size, d).

    Its points have equal masses. The problem is not convex, so they are a local optimum. With
    tensors, they are differentiable in the clouds and `weights`, and in `masses` if `reg > 0`.

    Parameters
    ----------
    clouds : sequence of k arrays of shape (..., n, d)
        Their sizes may differ. Leading dimensions are a batch, and broadcast.
    size : int, optional
        How many points the barycentre has; by default as many as the largest cloud.
    weights : array of shape (..., k), optional
        How much each cloud counts; by default all alike.
    masses : sequence of k arrays of shape (..., n), optional
        Those of each cloud's points. Each is divided by its sum.
    reg, debiased
        The entropic regulariser, and whether to undo the shrinking that it causes.
    init : array of shape (..., size, d), optional
        The first points; by default some from all over the cloud that counts most.
    tol : float, optional
        It ends when a step would move the points by this share of their spread: 0.001.
    full_output : bool
        Whether to return a `Barycenter`, which also has the error, instead of the points.
    max_iter, verbose, n_jobs
        As in `solve`.
    """
    if not hasattr(clouds, "__len__") or not len(clouds):
        raise InputError("clouds must be a sequence of arrays of points, with one at least.")
    masses = [None] * len(clouds) if masses is None else masses
    if len(masses) != len(clouds):
        raise InputError(f"masses must have an entry for each of the {len(clouds)} clouds.")
    given = [*clouds, *masses, weights]
    points = [checked_points(as_numpy(own), f"clouds[{at}]") for at, own in enumerate(clouds)]
    first = None if init is None else checked_points(as_numpy(init), "init")
    shapes = [own.shape for own in (*points, first) if own is not None]
    if len({shape[-1] for shape in shapes}) > 1 or not all(shape[-2] for shape in shapes):
        raise InputError(
            f"All clouds need points of equally many coordinates, but they are {shapes}."
        )
    shares = [
        _shares(own, cloud, at) for at, (own, cloud) in enumerate(zip(masses, points, strict=True))
    ]
    fractions = input_weights(as_numpy(weights), len(points), "cloud")
    batches = {f"clouds[{at}]": own.shape[:-2] for at, own in enumerate(points)}
    batches |= {f"masses[{at}]": own.shape[:-1] for at, own in enumerate(shares)}
    batch = batch_shape(
        **batches, weights=fractions.shape[:-1], init=() if first is None else first.shape[:-2]
    )
    usual = max(own.shape[-2] for own in points) if first is None else first.shape[-2]
    size = as_number("size", usual if size is None else size, 1, MOST_POINTS, whole=True)
    if first is not None and size != usual:
        raise InputError(f"size is {size}, but init has {usual} points.")
    if 0 in batch:
        raise InputError(f"The batch of shape {batch} is empty.")
    is_double = max(own.itemsize for own in points) == 8
    if tol is None:
        tol = TOL_FOR_DIFFERENCES if is_double and is_tracked(*given) else _TOL
        accepted = _TOL
    else:
        accepted = tol
    options = checked_options(reg, tol, max_iter, n_jobs, True)

    items = []
    with progress_bar(verbose) if verbose else nullcontext() as report:
        for at in np.ndindex(batch):
            item = _item(_Clouds(points, shares, fractions), batch, at, _float64)
            start = _spread_over(item, size) if first is None else _float64(first, batch, 2)[at]
            items.append(_descend(item, start, options, debiased, accepted, report))
    found = gathered([own[0] for own in items], batch, options.budget, accepted)
    if has_tensor(*given):
        value = _tracked(clouds, masses, weights, batch, items, options, debiased)
    else:
        value = found.barycenter.astype(float if is_double else np.float32)
    value = value[..., 0] if all(np.ndim(as_numpy(own)) == 1 for own in clouds) else value
    return replace(found, barycenter=value) if full_output else value


def _shares(masses: Any, points: Floats, at: int) -> Floats:
    shares, _, batch, _ = shares_of(as_numpy(masses), f"masses[{at}]", points.shape[-2], "point")
    return shares.reshape(*batch, -1)


def _float64(values: Floats, batch: tuple[int, ...], axes: int) -> Floats:
    return np.broadcast_to(values.astype(float, copy=False), batch + values.shape[-axes:])


def _item(whole: _Clouds, batch: tuple[int, ...], at: Any, expand: Callable[..., Any]) -> _Clouds:
    points = [expand(own, batch, 2)[at] for own in whole.points]
    masses = [expand(own, batch, 1)[at] for own in whole.masses]
    return _Clouds(points, masses, expand(whole.weights, batch, 1)[at])


def _spread_over(item: _Clouds, size: int) -> Floats:
    """Points at even steps of mass through the tree of the cloud that counts most."""
    chosen = max(range(len(item.points)), key=lambda at: (item.weights[at], len(item.points[at])))
    points = np.array(item.points[chosen], order="C")
    order = tree_order(points)
    places = np.searchsorted(item.masses[chosen][order].cumsum(), (np.arange(size) + 0.5) / size)
    start = points[order[places.clip(max=len(order) - 1)]]
    # Equal points would stay equal under a blur.
    width = max(own.std(axis=0).max() for own in item.points)
    is_repeat = np.append(False, (start[1:] == start[:-1]).all(axis=1))[:, None]
    return start + 1e-2 * width * is_repeat * np.random.default_rng(0).normal(size=start.shape)


def _step(
    item: _Clouds, points: Any, earlier: list[Any], reg: float, tol: float, is_debiased: bool,
    workers: Workers,
) -> tuple[Any, list[Transport]]:  # fmt: skip
    """The next points, and the solves that gave them."""
    targets = [
        *zip(item.points, item.masses, strict=True),
        *[(points, None)] * bool(reg and is_debiased),
    ]
    pairs = len(points) * min(map(len, item.points))
    is_shared = pairs >= _THREADS_FROM and len(targets) >= workers.count and not has_tensor(points)

    def one(at: int) -> tuple[Any, Transport]:
        cloud, masses = targets[at]
        options: dict[str, Any] = {
            "reg": reg,
            "tol": tol,
            "n_jobs": 1 if is_shared else workers.count,
        }
        found = solve_sample(points, cloud, None, masses, init=earlier[at], **options)
        return len(points) * found.apply(cloud), found

    means, solves = zip(
        *(workers if is_shared else Workers(1)).map(one, range(len(targets))), strict=True
    )
    moved = sum(weight * mean for weight, mean in zip(item.weights, means, strict=False))
    return (moved + points - means[-1] if len(means) > len(item.points) else moved), list(solves)


def _inner_tol(error: float) -> float:
    return max(min(error / 30, 1e-3), 1e-12)


def _descend(
    item: _Clouds, points: Floats, options: Options, is_debiased: bool, accepted: float, report: Any
) -> tuple[Barycenter, Floats, list[Any]]:
    """Also returns the points that the last step began at, and its solves."""
    # Far from the origin, a plan's error in its rows would throw a mean off by that distance.
    means = [masses @ own for own, masses in zip(item.points, item.masses, strict=True)]
    item = item._replace(points=[own - mean for own, mean in zip(item.points, means, strict=True)])
    centre = item.weights @ np.array(means)
    variances = [
        masses @ np.square(own).sum(1) for own, masses in zip(item.points, item.masses, strict=True)
    ]
    spread = float(item.weights @ np.sqrt(variances)) or 1.0
    points = points - points.mean(axis=0)
    workers, momentum = Workers(options.n_jobs), Momentum()
    solves: list[Any] = [None] * (len(item.points) + 1)
    error = best = np.inf
    steps = idle = 0
    step, length = np.zeros(points.shape), 1.0
    while True:
        moved, solves = _step(
            item, points, solves, options.reg, _inner_tol(error), is_debiased, workers
        )
        error = float(np.sqrt(np.square(moved - points).sum(1).mean())) / spread
        steps += 1
        best, idle = (error, 0) if error < 0.9 * best else (best, idle + 1)
        if report:
            report(
                f"The step is {error:.0e}",
                np.log(min(error + options.tol, 1)) / np.log(options.tol),
            )
        is_stalled = idle > (_PATIENCE // 20 if error <= accepted else _PATIENCE)
        if error <= options.tol or steps >= options.budget or is_stalled:
            return Barycenter(moved + centre, error <= accepted, error, steps), points, solves
        step, last = moved - points, step
        if options.reg and np.vdot(step, last) < -_SWING * np.vdot(last, last):
            length *= _SWING
            momentum.restart()
        points = momentum.ahead(points + length * step, step) if options.reg else moved


def _tracked(
    clouds: Any, masses: Any, weights: Any, batch: tuple[int, ...], items: list[Any],
    options: Options, is_debiased: bool,
) -> Any:  # fmt: skip
    import torch

    from wassermap.transport.tensors.fixed_points import at_fixed_point
    from wassermap.transport.tensors.tensor_inputs import as_tensors

    count = len(clouds)
    given = {f"clouds[{at}]": own for at, own in enumerate(clouds)}
    for at, (own, cloud) in enumerate(zip(masses, clouds, strict=True)):
        given[f"masses[{at}]"] = (
            np.ones(np.shape(cloud)[-min(np.ndim(cloud), 2)]) if own is None else own
        )
    given["weights"] = np.ones(count) if weights is None else weights
    tensors, dtype = as_tensors(given, None, None, "clouds")
    device = tensors[0].device
    tensors = [own.to("cpu", torch.float64) for own in tensors[:-2]]
    points = [own[:, None] if own.ndim == 1 else own for own in tensors[:count]]
    *shares, fractions = (own / own.sum(-1, keepdim=True) for own in tensors[count:])
    whole = _Clouds(points, shares, fractions)

    def one(at: Any, found: Barycenter, last: Floats, solves: list[Any]) -> Any:
        value = torch.from_numpy(found.barycenter)
        if not is_tracked(*tensors):
            return value
        item = _item(
            whole, batch, at, lambda own, batch, axes: own.expand(batch + own.shape[-axes:])
        )
        means = [masses @ own for own, masses in zip(item.points, item.masses, strict=True)]
        centred = item._replace(
            points=[own - mean for own, mean in zip(item.points, means, strict=True)]
        )
        tol = max(found.error, options.tol)

        def step(points: Any) -> Any:
            rest = solves, options.reg, _inner_tol(tol), is_debiased, Workers(options.n_jobs)
            return _step(centred, points, *rest)[0]

        start = torch.from_numpy(last)
        moved = at_fixed_point(step, start, tol) if options.reg else step(start)
        moved = moved + item.weights @ torch.stack(means)
        return value + (moved - moved.detach())

    each = torch.stack([one(at, *own) for at, own in zip(np.ndindex(batch), items, strict=True)])
    return each.reshape(batch + each.shape[1:]).to(device, dtype)
