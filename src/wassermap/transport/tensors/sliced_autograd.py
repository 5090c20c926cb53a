"""`sliced_wasserstein` for tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from wassermap.transport.arguments import is_tracked
from wassermap.transport.tensors import on_device
from wassermap.transport.tensors.line_autograd import tensor_distance
from wassermap.transport.tensors.tensor_inputs import as_clouds, as_tensors, weights_match

_AT_ONCE = 2**22  # projected points. More are recomputed for the gradient, and not kept


def sliced_tensors(
    x: Any, y: Any, a: Any, b: Any, directions: Any, p: float, on_cpu: Callable[[int], Any]
) -> Tensor:
    """`on_cpu` takes the thread count. It is faster without a gradient, and it names a fault."""
    given = {"x": x, "y": y, "projections": directions}
    (x, y, directions, a, b), dtype = as_tensors(given, a, b, ("x", "y"))
    x, y = as_clouds(x, y)
    is_formed = weights_match(a, b, (x.shape[-2], y.shape[-2]), x.shape[:-2], y.shape[:-2])
    is_needed = is_tracked(x, y, a, b, directions) or on_device.serves(x.device)
    if not (is_formed and is_needed and x.numel() and y.numel()):
        return torch.as_tensor(on_cpu(torch.get_num_threads())).to(x.device, dtype)
    origin = x.detach()[..., :1, :]
    x, y = x - origin, y - origin
    a, b = (None if own is None else own[..., None, :] for own in (a, b))

    def along(some: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return tensor_distance(some @ x.mT, some @ y.mT, a, b, p, None)

    size = max(_AT_ONCE * x.shape[-1] // (x.numel() + y.numel()), 1)
    parts = (directions / directions.norm(dim=1, keepdim=True)).split(size)
    if len(parts) == 1:
        distances = along(parts[0])
    else:
        distances = torch.cat([checkpoint(along, own, use_reentrant=False) for own in parts], -1)
    return (torch.linalg.vector_norm(distances, p, -1) / len(directions) ** (1 / p)).to(dtype)
