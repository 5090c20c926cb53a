"""`wasserstein_1d` for tensors: the closed form in operations that autograd follows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wassermap.transport.problem.weights import ROUNDING
from wassermap.transport.quantiles import SLIVER, line_distance, sort_rows
from wassermap.transport.tensors import on_device
from wassermap.transport.tensors.tensor_inputs import as_array, as_tensors, broadcast, weights_match
from wassermap.transport.tensors.unit_weights import are_valid, shares, total_mass


def tensor_distance(x: Any, y: Any, a: Any, b: Any, p: float, n_jobs: int | None) -> Tensor:
    tensors, dtype = as_tensors({"x": x, "y": y}, a, b)
    x, y, a, b = tensors
    is_tracked = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
    is_formed = min(x.ndim, y.ndim, x.numel(), y.numel()) > 0 and weights_match(
        a, b, (x.shape[-1], y.shape[-1]), x.shape[:-1], y.shape[:-1]
    )
    if is_formed and (is_tracked or on_device.serves(x.device)):
        # Sums of many weights need float64, which Apple's devices lack.
        precise = x.new_empty((), dtype=torch.float32 if x.is_mps else torch.float64)
        if are_valid(a, b, precise) & x.isfinite().all() & y.isfinite().all():
            sources = _ascending(x, None if a is None else shares(a, x.shape[-1], precise), precise)
            targets = _ascending(y, None if b is None else shares(b, y.shape[-1], precise), precise)
            size = min(side.dtype.itemsize for side in (a, b, precise) if side is not None)
            distance = _distance(*sources, *targets, p, ROUNDING[size][0])
            return (distance * total_mass(a, b, precise) ** (1 / p)).to(dtype)
    return _on_cpu(tensors, p, n_jobs).to(x.device, dtype)


@torch.compiler.disable
def _on_cpu(tensors: list[Any], p: float, n_jobs: int | None) -> Tensor:
    """The faster way when no gradient is needed, and the one that names a fault."""
    n_jobs = torch.get_num_threads() if n_jobs is None else n_jobs
    x, y, a, b = map(as_array, tensors)
    return torch.as_tensor(line_distance(x, y, a, b, p, n_jobs))


def _order(values: Tensor, has_runs: bool = False) -> Tensor:
    if values.device.type != "cpu" or torch.compiler.is_compiling():
        return values.argsort(stable=has_runs)
    # NumPy sorts several times faster, and merges two sorted runs in one pass.
    array = as_array(values)
    if has_runs:
        return torch.from_numpy(np.argsort(array, stable=True))
    return torch.from_numpy(
        sort_rows(array.reshape(-1, array.shape[-1]), True)[1].reshape(array.shape)
    )


def _taken(values: Tensor, index: Tensor) -> Tensor:
    batch = broadcast(values.shape[:-1], index.shape[:-1])
    return values.expand(*batch, -1).gather(-1, index.expand(*batch, -1))


def _ascending(points: Tensor, weights: Tensor | None, model: Tensor) -> tuple[Tensor, Tensor]:
    """The sorted points, and the distribution function before each and after the last."""
    order = _order(points)
    n = points.shape[-1]
    if weights is None:
        below = torch.arange(n + 1, dtype=model.dtype, device=model.device) / n
    else:
        below = torch.nn.functional.pad(_taken(weights, order).cumsum(-1), (1, 0))
        below = below / below[..., -1:]
    return points.gather(-1, order), below


def _distance(
    x: Tensor, below_x: Tensor, y: Tensor, below_y: Tensor, p: float, rounding: float
) -> Tensor:
    """As `quantile_distance`. Pieces without mass stay in, as the weights' gradient needs them."""
    batch = broadcast(below_x.shape[:-1], below_y.shape[:-1])
    n = x.shape[-1]
    steps = torch.cat([side[..., 1:-1].expand(*batch, -1) for side in (below_x, below_y)], -1)
    order = _order(steps, has_runs=True)
    pad = torch.nn.functional.pad
    i = pad((order < n - 1).cumsum(-1), (1, 0))
    j = torch.arange(i.shape[-1], device=i.device) - i
    levels = pad(pad(steps.gather(-1, order), (1, 0)), (0, 1), value=1.0)
    masses = levels.diff()
    with torch.no_grad():
        lighter = torch.minimum(_taken(below_x.diff(), i), _taken(below_y.diff(), j))
        is_real = masses > torch.minimum(rounding * levels[..., 1:], SLIVER * lighter)
    masses = masses - (masses * ~is_real).detach()
    if not batch and not masses.requires_grad:
        i = i[is_real]
        j = j[is_real]
        masses = masses[is_real]
        is_real = is_real[is_real]

    gaps = (_taken(x, i) - _taken(y, j)).abs()
    masses = masses.to(x.dtype)
    if p == 1:
        return (masses * gaps).sum(-1)
    widest = (gaps * is_real).amax(-1)
    if p == torch.inf:
        return widest
    # Powers of the gaps themselves could overflow, and the root has no gradient at zero.
    unit = torch.where(widest > 0, widest, 1).detach()
    power = (masses * (gaps / unit[..., None]).clamp(max=1e30 ** (1 / p)) ** p).sum(-1)
    return torch.where(widest > 0, unit * torch.where(widest > 0, power, 1) ** (1 / p), 0)
