"""Entropic transport on the tensors' own device.

Input that looks wrong, and a problem that stalls, go to the CPU solver: that one knows how to
name the fault, to tell an infeasible problem from a slow one, and to finish in float64. CPU
tensors come here only for gradients that suit `products`.
"""

import math
import os
import shutil
from functools import cache
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

from wassermap.transport.costs.clouds import MOST_PAIRS
from wassermap.transport.costs.distances import METRICS
from wassermap.transport.dispatch import report_unconverged
from wassermap.transport.tensors import on_cpu
from wassermap.transport.tensors.device import backward, passes
from wassermap.transport.tensors.device.passes import Status
from wassermap.transport.tensors.device.placed import Placed
from wassermap.transport.tensors.tensor_inputs import Gradients, Outputs, Problem, Upstream


def serves(device: torch.device) -> bool:
    return device.type != "cpu"


@cache
def kernels_for(device: torch.device) -> ModuleType | None:
    """The Triton kernels, where they can run. Triton builds their launchers with a C compiler."""
    if device.type != "cuda" or torch.version.hip:
        return None
    has_compiler = any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    if not has_compiler or torch.cuda.get_device_capability(device) < (8, 0):
        return None
    try:
        import_module("triton").runtime.driver.active.get_current_target()
    except Exception:  # no Triton, or no headers or driver library for it: each in its own way
        return None
    return import_module("wassermap.transport.tensors.device.kernels")


def _placed(problem: Problem) -> Placed:
    device = problem.first.device
    return Placed(problem, kernels_for(device), by_products=not serves(device))


def solve(problem: Problem) -> Outputs:
    if not _is_well_formed(problem):
        return on_cpu.solve(problem)
    placed = _placed(problem)
    outputs, status = placed.attempt(False, problem.budget)
    if status == Status.STALLED:  # again with care, as on the CPU
        spent = outputs.n_iter
        outputs, status = placed.attempt(True, max(problem.budget - int(spent.max()), 1))
        outputs.n_iter.add_(spent)
    if status == Status.STOPPED:
        state = f" with a marginal error of {outputs.error.max():.2g}"
        report_unconverged(problem.budget, problem.tol, state)
    return outputs if status in (Status.CONVERGED, Status.STOPPED) else on_cpu.solve(problem)


def _is_well_formed(problem: Problem) -> bool:
    first, second = problem[:2]
    sides = [side for side in (first, second) if side is not None]
    if any(side.ndim < 2 or not side.numel() for side in sides):
        return False
    if second is not None and (
        first.shape[-1] != second.shape[-1]
        or problem.metric not in METRICS
        or math.prod(problem.shape) > MOST_PAIRS
    ):
        return False
    return problem.has_matching_shapes()


def plan(problem: Problem, state: Tensor) -> Tensor:
    plans = problem.first.new_empty(problem.batch + problem.shape)
    if plans.numel():
        placed = _placed(problem)
        shift = placed.restore(state)[1]
        stack = plans.view(placed.given.shape)
        for part, rows in passes.blocks(placed.given):
            stack[:, part] = placed.plan_rows(part, placed.logits(part, rows), shift)
    return plans


def gradients(problem: Problem, state: Tensor, upstream: Upstream) -> Gradients:
    return backward.gradients(_placed(problem), state, upstream)
