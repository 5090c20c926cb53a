"""The gradient of an outer loop's end, from one more of its steps."""

from collections.abc import Callable
from typing import Any

import torch
from scipy.sparse.linalg import LinearOperator, gmres
from torch import Tensor
from torch.autograd.function import once_differentiable

from wassermap.arrays import Floats
from wassermap.errors import ConvergenceError
from wassermap.transport.tensors.tensor_inputs import as_array

_MOST_KEPT = 2**26  # numbers, in the basis of GMRES
_MOST_STEPS = 2000


def at_fixed_point(step: Callable[[Tensor], Tensor], value: Tensor, tol: float) -> Tensor:
    """`step(value)`, with the gradient that the solution of value = step(value) has."""
    free = value.detach().requires_grad_()
    return _Adjoint.apply(step(free), free, tol)


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, moved: Tensor, free: Tensor, tol: float) -> Tensor:
        ctx.graph, ctx.tol = (moved, free), tol
        return moved.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        def shaped(vector: Floats) -> Tensor:
            return upstream.new_tensor(vector).view(upstream.shape)

        def product(vector: Floats) -> Floats:
            moved, free = ctx.graph
            pulled = torch.autograd.grad(moved, free, shaped(vector), retain_graph=True)[0]
            return vector - as_array(pulled).ravel()

        size = upstream.numel()
        kept = max(min(_MOST_KEPT // size, 200), 5)
        limits = {"rtol": 10 * ctx.tol, "restart": kept, "maxiter": _MOST_STEPS // kept}
        system = LinearOperator((size, size), product, dtype=float)
        adjoint, has_failed = gmres(system, as_array(upstream.double()).ravel(), **limits)
        if has_failed:
            raise ConvergenceError(
                "The solution is not isolated, so it has no gradient. A symmetry can cause that."
            )
        return shaped(adjoint), None, None
