"""The squared distances between and within two clouds of many coordinates, on the CPU.

There they take longer than the solves. So they are made once, and one product takes all three
gradients back to a cloud.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers
from wassermap.transport.costs.clouds import PointCosts
from wassermap.transport.costs.distances import distances
from wassermap.transport.tensors.operators import waiting_operator
from wassermap.transport.tensors.tensor_inputs import as_array

_LEAST_DIMS = 128
_MOST_ENTRIES = 2**25


def are_wide(x: Tensor, y: Tensor) -> bool:
    entries = math.prod(x.shape[:-2]) * (x.shape[-2] + y.shape[-2]) ** 2
    is_alike = x.shape[:-2] == y.shape[:-2] and x.shape[-1] == y.shape[-1] >= _LEAST_DIMS
    return (
        x.device.type == "cpu"
        and is_alike
        and x.numel() * y.numel() > 0
        and entries <= _MOST_ENTRIES
    )


@waiting_operator("squared_distances")
def squared_distances(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From x to y, within x, and within y, in float64."""
    costs = PointCosts(as_array(x), as_array(y), "sqeuclidean")
    costs.arrange(x.shape[:-2])
    first, second = costs.clouds(np.arange(math.prod(x.shape[:-2])))
    pairs = (first, second), (first, first), (second, second)
    with single_blas_thread():
        found = Workers(torch.get_num_threads()).map(
            lambda pair: distances(pair[0], pair[1], costs.metric), pairs
        )
    between, of_x, of_y = (
        torch.from_numpy(own.reshape(x.shape[:-2] + own.shape[1:])) for own in found
    )
    return between, of_x, of_y


@squared_distances.register_fake
def _shapes(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    pairs = (x, y), (x, x), (y, y)
    return tuple(p.new_empty((*p.shape[:-1], q.shape[-2]), dtype=torch.float64) for p, q in pairs)


def _backward(ctx: Any, between: Tensor, of_x: Tensor, of_y: Tensor) -> tuple[Tensor | None, ...]:
    x, y = ctx.saved_tensors
    points = torch.cat([x, y], -2).sub_(x[..., :1, :])
    pulls = [of_x + of_x.mT, between], [between.mT, of_y + of_y.mT]
    gradients = []
    for own, start, is_needed in zip(pulls, (0, x.shape[-2]), ctx.needs_input_grad, strict=True):
        # A Laplacian, whose diagonal cancels before it is rounded.
        laplacian = -2 * torch.cat(own, -1)
        laplacian.diagonal(start, -2, -1).sub_(laplacian.sum(-1))
        gradients.append(laplacian.to(points.dtype) @ points if is_needed else None)
    return tuple(gradients)


squared_distances.register_autograd(
    _backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
)
