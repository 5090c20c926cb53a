"""A problem in tensors, and what the solvers of every device return for it."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wassermap.errors import InputError
from wassermap.transport.arguments import Shape, real_array


class Problem(NamedTuple):
    first: Tensor  # M, or the points x
    second: Tensor | None  # the points y
    a: Tensor | None
    b: Tensor | None
    metric: str
    reg: float
    tol: float
    budget: int
    n_jobs: int | None
    terms: Tensor | None = None  # as `terms_of` gives them, on the CPU
    start: Tensor | None = None  # from `init=`, on the CPU

    @property
    def shape(self) -> tuple[int, int]:
        first, second = self.first, self.second
        return first.shape[-2], first.shape[-1] if second is None else second.shape[-2]

    @property
    def batch(self) -> Shape:
        own = [side.shape[:-2] for side in (self.first, self.second) if side is not None]
        own += [side.shape[:-1] for side in (self.a, self.b, self.terms) if side is not None]
        return broadcast(*own)

    def has_matching_shapes(self) -> bool:
        own = [side.shape[:-2] for side in (self.first, self.second) if side is not None]
        return weights_match(self.a, self.b, self.shape, *own)

    def flat(self, tensor: Tensor, item_axes: int) -> Tensor:
        """One row per item; a view if all items share the tensor, or none do."""
        own = tensor.shape[tensor.ndim - item_axes :]
        batch = self.batch
        if len(batch) == 1 and tensor.shape == batch + own:
            return tensor
        return tensor.expand(batch + own).reshape(-1, *own)

    def blank_outputs(self, by_numba: bool) -> Outputs:
        batch = self.batch
        n, m = self.shape
        new = self.first.new_empty
        if self.reg and self.terms is None:
            state = new((math.prod(batch), 2, n + m))
        else:
            state = new((math.prod(batch), 3, n + m), dtype=torch.float64, device="cpu")
        return Outputs(
            new(batch), new(batch), new((*batch, n)), new((*batch, m)),
            new(batch, dtype=torch.bool), new(batch), new(batch, dtype=torch.int64), state,
            torch.full((), by_numba, device="cpu"),
        )  # fmt: skip


class Outputs(NamedTuple):
    cost: Tensor
    objective: Tensor
    f: Tensor
    g: Tensor
    converged: Tensor
    error: Tensor
    n_iter: Tensor
    # Of shape (items, layers, n + m): the bases and the shifts of `passes`, at unit mass; or an
    # exact plan's three `Flows`, in float64 on the CPU. There too, for a relaxed entropic item: its
    # potentials and its marginals at unit mass, and its mass.
    state: Tensor
    by_numba: Tensor  # a flag on the CPU. Such a state is finer than float32 passes can follow

    @property
    def solution(self) -> tuple[Tensor, ...]:
        """What the plan and the gradients are made from."""
        return self.state, self.by_numba, self.f, self.g


class Upstream(NamedTuple):
    """A loss's gradients in the outputs, one row per item, and the gradients that it needs."""

    direct: Tensor  # in the cost and the objective together
    on_cost: Tensor | None
    on_plan: Tensor | None
    needs_sides: list[bool]  # M or x, and y
    needs_mu: bool

    @property
    def needs_costs(self) -> bool:
        return any(self.needs_sides)

    @property
    def is_implicit(self) -> bool:
        return self.on_cost is not None or self.on_plan is not None


class Gradients(NamedTuple):
    """lam and mu as in `adjoint`; and the gradient in M, or each item's in its prepared points."""

    lam: Tensor | float
    mu: Tensor | float
    in_costs: tuple[Any, ...]  # one that is not needed may be None
    in_mass: Tensor | float = 0.0


def broadcast(*shapes: Shape) -> Shape:
    """`torch.broadcast_shapes`, whose first call imports SymPy and whose others are slow."""
    sizes = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis in range(-len(shape), 0):
            sizes[axis] = sizes[axis] if shape[axis] == 1 else shape[axis]
    return tuple(sizes)


def weights_match(a: Tensor | None, b: Tensor | None, sizes: Shape, *batches: Shape) -> bool:
    """Whether the weights have these sizes, and all batch shapes broadcast to some items."""
    given = [(side, size) for side, size in zip((a, b), sizes, strict=True) if side is not None]
    batches += tuple(side.shape[:-1] for side, _ in given)
    whole = broadcast(*batches)
    pairs = (pair for own in batches for pair in zip(own[::-1], whole[::-1], strict=False))
    is_sized = all(side.shape[-1:] == (size,) for side, size in given)
    return is_sized and 0 not in whole and all(size in (1, full) for size, full in pairs)


def as_tensors(
    costs: dict[str, Any], a: Any, b: Any, leading: str | tuple[str, ...] = ""
) -> tuple[list[Any], torch.dtype]:
    """The costs or points and the weights, in float32 or float64; and the dtype of the results.

    That is the dtype of those costs whose names begin with `leading`.
    """
    given = costs | {"a": a, "b": b}
    tensors = {name: value for name, value in given.items() if isinstance(value, Tensor)}
    device = next(iter(tensors.values())).device
    for name, tensor in tensors.items():
        if tensor.device != device:
            raise InputError(
                f"All tensors must be on one device, but {next(iter(tensors))} is on {device} "
                f"and {name} on {tensor.device}."
            )
        if tensor.is_complex() or tensor.layout != torch.strided:
            raise InputError(f"{name} must be a dense tensor of real numbers.")
    floats = {name: tensor.dtype for name, tensor in tensors.items() if tensor.is_floating_point()}
    dtypes = [floats[name] for name in costs if name in floats and name.startswith(leading)]
    dtypes = dtypes or list(floats.values())
    dtype = torch.promote_types(dtypes[0], dtypes[-1]) if dtypes else torch.get_default_dtype()
    working = torch.promote_types(dtype, torch.float32)

    def converted(name: str, value: Any) -> Tensor | None:
        if name not in costs and value is None:
            return None
        if name not in tensors:
            value = torch.from_numpy(np.array(real_array(value, name)))
        # Weights keep a lower precision, which says how far their totals may differ.
        is_rough = name not in costs and value.is_floating_point() and value.dtype.itemsize < 8
        return value.to(device, torch.float32 if is_rough else working)

    *sides, a, b = [converted(name, value) for name, value in given.items()]
    has_half = any(floats[name].itemsize < 4 for name in "ab" if name in floats)
    if has_half and a is not None and b is not None:
        b = _reconciled(a, b)
    return [*sides, a, b], result_dtype(dtype, device)


def result_dtype(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """Under autocast, losses are in float32 at least."""
    is_autocast = torch.is_autocast_enabled(device.type)
    return torch.promote_types(dtype, torch.float32) if is_autocast else dtype


def as_clouds(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """A vector holds points on a line."""
    return x[:, None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y


def _reconciled(a: Tensor, b: Tensor) -> Tensor:
    """b at the mass of a, where half precision explains the difference."""
    ratio = a.sum(-1, keepdim=True) / b.sum(-1, keepdim=True)
    return b * torch.where((ratio - 1).abs() < 0.01, ratio, 1)


def as_array(tensor: Tensor | None) -> Any:
    """A view of a CPU tensor's memory, or a copy of another's."""
    return None if tensor is None else tensor.numpy(force=True)
