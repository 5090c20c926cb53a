"""`barycenter`, for arrays and for tensors."""

import math
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.parameters import as_number
from wassermap.progress import showing_progress
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import (
    Shape,
    as_numpy,
    batch_shape,
    has_tensor,
    is_tracked,
    place,
    real_array,
)
from wassermap.transport.barycenters import linear_programme
from wassermap.transport.barycenters.agreement import Aim, solve_agreement
from wassermap.transport.barycenters.barycenter_adjoint import (
    BarycenterGradients,
    differentiate_agreement,
)
from wassermap.transport.barycenters.outcome import Barycenter, gathered, input_weights
from wassermap.transport.barycenters.support import Support
from wassermap.transport.problem.marginals import shares_of
from wassermap.transport.problem.solver_options import TOL_FOR_DIFFERENCES, checked_options
from wassermap.transport.problem.weights import (
    ROUNDING,
    are_equal_masses,
    grid_weights,
    were_float32,
)


def barycenter(
    H: Any,
    *,
    cost: Any = None,
    positions: Any = None,
    shape: Any = None,
    spacing: Any = 1.0,
    weights: Any = None,
    reg: float | None = None,
    debiased: bool = True,
    tol: float | None = None,
    max_iter: float | None = None,
    full_output: bool = False,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """The histogram that is nearest, in transport cost, to several on the same bins.

    The bins lie on a line, one apart, unless `cost`, `positions` or `shape` is given. With tensors,
    the result is differentiable in H, `weights`, `cost` and `positions`.

    Parameters
    ----------
    H : array of shape (..., k, n)
        k histograms of equal sum, which the barycentre has too. Leading dimensions are a batch.
    cost : array of shape (n, n), optional
        The cost from a bin of H to a bin of the barycentre.
    positions : array of shape (n,) or (n, d), optional
        Where the bins lie. The cost is their squared distance.
    shape, spacing : as the grid of `solve_grid`
        For images and volumes. H may then also end in `shape`, and the result does likewise.
    weights : array of shape (..., k), optional
        How much each histogram counts; by default all alike.
    reg : float, optional
        The entropic regulariser, in the units of the cost. By default about the cost between
        neighbouring bins. Zero gives the exact barycentre.
    debiased : bool
        Whether to remove the blur of `reg`, so that copies of one histogram give it back.
    tol : float, optional
        The greatest `error`: 1e-6, or 1e-4 in float32. Without it, removing the blur may end
        where that turns slow, below 0.01. If `reg` blurs over many bins, going on makes spikes.
    full_output : bool
        Whether to return a `Barycenter`, which also has the error, instead of the histogram.
    max_iter, verbose, n_jobs
        As in `solve`.
    """
    if sum(own is not None for own in (cost, positions, shape)) > 1:
        raise InputError("Give only one of cost, positions and shape.")
    given = H, weights, cost, positions
    shape = None if shape is None else _checked_shape(shape)
    histograms, own_shape = _flat(real_array(as_numpy(H), "H"), shape)
    count, n = histograms.shape[-2:]
    shares, masses = _shares(histograms)
    fractions = input_weights(as_numpy(weights), count, "histogram")
    batch = batch_shape(H=masses.shape[:-1], weights=fractions.shape[:-1])
    support = Support(n, as_numpy(cost), as_numpy(positions), shape, spacing, Workers(n_jobs))

    is_double = histograms.itemsize == 8
    is_differenced = tol is None and is_double and is_tracked(*given)
    options = checked_options(
        support.default_reg() if reg is None else reg,
        TOL_FOR_DIFFERENCES if is_differenced else tol, max_iter, n_jobs, is_double,
    )  # fmt: skip
    aim = Aim(options.reg, bool(debiased), options.tol, options.budget, tol is None)
    if aim.reg and aim.is_debiased:
        support.check_symmetric()
    shares = np.broadcast_to(shares, (*batch, count, n))
    fractions = np.broadcast_to(fractions, (*batch, count))
    with showing_progress() if verbose else nullcontext(), single_blas_thread():
        items = [
            _solve(support, shares[at], fractions[at], aim, is_tracked(*given))
            for at in np.ndindex(batch)
        ]
    if items:
        found = gathered([item[0] for item in items], batch, aim.budget, aim.tol)
    else:
        found = Barycenter(
            np.empty((*batch, n)), *(np.empty(batch, kind) for kind in (bool, float, int))
        )
    if has_tensor(*given):
        from wassermap.transport.barycenters.histogram_autograd import tracked

        value = tracked(found.barycenter, [item[1] for item in items], count, *given)
    else:
        value = (found.barycenter * masses.mean(-1, keepdims=True)).astype(
            float if is_double else np.float32
        )
    value = value.reshape(batch + own_shape)
    return replace(found, barycenter=value) if full_output else value


def _checked_shape(shape: Any) -> Shape:
    sizes = shape if hasattr(shape, "__len__") else [shape]
    return tuple(as_number("shape", size, 1, whole=True) for size in sizes)


def _flat(histograms: Floats, shape: Shape | None) -> tuple[Floats, Shape]:
    """With the bins along the last axis; and the shape that one histogram had."""
    is_shaped = shape and histograms.shape[-len(shape) :] == shape
    own = shape if shape and is_shaped else histograms.shape[-1:]
    if histograms.ndim <= len(own) or not math.prod(histograms.shape[-len(own) - 1 :]):
        raise InputError(
            f"H must have the shape (..., k, n), k histograms of n bins, not {histograms.shape}."
        )
    return grid_weights(histograms, "H", len(own)), own


def _shares(histograms: Floats) -> tuple[Floats, Floats]:
    shares, masses, batch, size = shares_of(histograms, "H", histograms.shape[-1], "bin")
    masses = masses.reshape(batch)
    is_equal = are_equal_masses(masses[..., :1], masses, ROUNDING[size][1])
    if not is_equal.all() and were_float32(histograms):
        is_equal = are_equal_masses(masses[..., :1], masses, ROUNDING[min(size, 4)][1])
    if not is_equal.all():
        odd = int(np.argmin(is_equal))
        first = odd - odd % batch[-1]
        raise InputError(
            f"The histograms must have equal masses, but {place('H', batch, first)} sums to "
            f"{masses.flat[first]:.12g} and {place('H', batch, odd)} to {masses.flat[odd]:.12g}. "
            "Divide each by its sum."
        )
    return shares.reshape(histograms.shape), masses


def _solve(
    support: Support, shares: Floats, weights: Floats, aim: Aim, is_tracked: bool
) -> tuple[Barycenter, Any]:
    """One item at unit mass, and the function from a loss's gradient in it to its own gradients."""
    if not aim.reg:
        line = support.line
        vertex = (
            linear_programme.by_programme(support, shares, weights, aim.budget)
            if line is None
            else linear_programme.on_line(line, shares, weights)
        )

        def pull_back(upstream: Floats, needs_costs: bool) -> BarycenterGradients:
            in_shares = linear_programme.gradient_in_shares(vertex, len(shares), upstream)
            return BarycenterGradients(in_shares, np.zeros(len(shares)), None)

        return Barycenter(
            vertex.barycenter, vertex.converged, vertex.error, vertex.rounds
        ), pull_back
    counted = shares[weights > 0]
    # Steps would near this answer only slowly where the blur is wide.
    is_known = aim.is_debiased and np.abs(counted - counted[0]).sum(1).max() < 1e-14
    known = Barycenter(counted[0], True, 0.0, 0)
    if is_known and not is_tracked:
        return known, None
    solved = solve_agreement(support, shares, weights, aim)
    found = Barycenter(
        solved.agreement.barycenter, solved.converged, solved.agreement.error, solved.passes
    )
    return known if is_known else found, partial(
        differentiate_agreement, support, solved, aim
    ) if is_tracked else None
