"""The shapes of the kernels' tiles, and their launch.

The shapes were chosen by the registers and instructions that they compile to, not by timing.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import triton.language as tl

from wassermap.runtime.kernel_cache import source_digest
from wassermap.transport.tensors.device.passes import DeviceCosts, Matrices

HELD_AXES = 64  # of a product's operands; more are taken in turns
UNROLLED_AXES = 16
_MOST_STORED = 2**28  # entries
_LONGEST_ROW = 1024  # of one program
_SMALL = 2**16  # entries: one program passes over them in the time of a few launches
_FILLING = 128  # programs, which keep a device busy
# Triton's cache does not see a change in a constant that a kernel reads from another module.
_SOURCE = source_digest(str(Path(__file__).with_name("__init__.py")))


class Tiling(NamedTuple):
    """All that is fixed when a kernel is compiled."""

    kind: str  # "matrix", "products", or the metric of a cloud that goes by differences
    dims: int
    is_transposed: bool
    rows: int
    columns: int
    warps: int
    lanes: int = 1  # the columns of a layer
    stages: int = 1  # of the pipeline that loads tiles ahead
    branches: bool = False  # on the numbers that it computes

    @property
    def axes(self) -> int:
        """The coordinates of a tile of points."""
        return min(power_of_two(self.dims), HELD_AXES)


@cache
class Constants:
    """A tiling as kernels read it."""

    def __init__(self, tiling: Tiling) -> None:
        fields = tiling._asdict() | {"axes": tiling.axes}
        vars(self).update({name: tl.constexpr(value) for name, value in fields.items()})
        self._name = "_".join(map(str, (*tiling, _SOURCE)))

    def __repr__(self) -> str:
        return self._name


STEERING = Tiling("", 0, False, 0, 0, 16, branches=True)


def power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def form_of(costs: DeviceCosts) -> tuple[str, int, bool]:
    """The first fields of a `Tiling`."""
    if isinstance(costs, Matrices):
        return "matrix", 0, costs.is_transposed
    is_split = costs.by_products and costs.itemsize == 4
    return "products" if is_split else costs.metric, costs.x.shape[2], costs.is_transposed


def is_for_one_program(costs: DeviceCosts) -> bool:
    return isinstance(costs, Matrices) and _is_small(*costs.shape)


def _is_small(count: int, n: int, m: int) -> bool:
    is_filling = count >= _FILLING // 2 and n <= _LONGEST_ROW
    return m <= _LONGEST_ROW and (n * power_of_two(m) <= _SMALL or is_filling)


def is_worth_storing(costs: DeviceCosts) -> bool:
    """Whether a pass would read the costs faster than it computes them, and they fit."""
    kind, dims, _ = form_of(costs)
    is_dear = dims > (HELD_AXES if kind == "products" else UNROLLED_AXES // 2)
    is_worth = is_dear or _is_small(*costs.shape)
    return kind != "matrix" and is_worth and math.prod(costs.shape) <= _MOST_STORED


def fits_one_tile(clouds: DeviceCosts) -> bool:
    """Whether a point's gradient does."""
    kind, dims, _ = form_of(clouds)
    return dims <= (HELD_AXES if kind == "products" else UNROLLED_AXES)


def for_passes(costs: DeviceCosts) -> Tiling:
    count, n, m = costs.shape
    form = kind, dims, is_transposed = form_of(costs)
    is_filling = count * n >= 128 * _FILLING
    if kind == "products":
        stages = 3 if dims <= HELD_AXES else 2  # more would not fit smaller cards' memory
        return Tiling(*form, *((128, 64, 8) if is_filling else (64, 64, 4)), stages=stages)
    rows = 32 // costs.itemsize
    if kind == "matrix" and is_transposed:
        return Tiling(*form, 4 * rows, *((128, 8) if m > 64 else (64, 4)), stages=3)
    if m <= 256:
        return Tiling(*form, 2 * rows, min(max(power_of_two(m), 32), 128), 4)
    return _in_lanes(costs, 512)


def _in_lanes(costs: DeviceCosts, columns: int) -> Tiling:
    form = _, dims, _ = form_of(costs)
    held = power_of_two(dims) if 4 < dims <= UNROLLED_AXES else 4  # registers, for each row
    return Tiling(*form, 128 // (costs.itemsize * held), columns, 4, 128)


def for_gradients(costs: DeviceCosts) -> Tiling:
    form = kind, _, _ = form_of(costs)
    if kind == "products":
        return Tiling(*form, 64, 32, 4, stages=2)
    if kind == "matrix":
        return for_passes(costs)
    return _in_lanes(costs, 256 if costs.shape[2] > 128 else 128)


def for_one_program(costs: DeviceCosts) -> Tiling:
    """A tile holds whole rows. A large batch fills the device, so each item takes fewer warps."""
    count, n, m = costs.shape
    columns = max(power_of_two(m), 32)
    lanes = max(columns * costs.itemsize // 64, 4)
    warps = min(max(power_of_two(n) * lanes // 64, 1), 2 if count > 8 * _FILLING else 8)
    warps = max(warps, columns // 128, lanes // 32)
    return Tiling(*form_of(costs), 32 * warps // lanes, columns, warps, lanes, branches=True)


def for_start(costs: DeviceCosts) -> Tiling:
    """Of a large item. The tile is a sample of its costs."""
    form = form_of(costs)
    return Tiling(*form, 64 if form[0] == "products" else 16, 64, 8, branches=True)


def options(tiling: Tiling) -> dict[str, Any]:
    """Threads that hold copies of one number must round it alike, or they disagree at a branch."""
    fuses = not tiling.branches
    return {"num_warps": tiling.warps, "num_stages": tiling.stages, "enable_fp_fusion": fuses}


def launch(kernel: Any, programs: int, tiling: Tiling, *arguments: Any) -> Callable[[], Any]:
    """Run a kernel, whose last argument is its tiling. Returns a quick way to run it again."""
    grid = programs, 1, 1
    arguments += (Constants(tiling),)
    compiled = kernel[grid](*arguments, **options(tiling))
    return partial((compiled or kernel)[grid], *arguments)  # the interpreter compiles nothing
