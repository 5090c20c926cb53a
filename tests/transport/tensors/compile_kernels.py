"""Compile the Triton kernels to machine code, which needs no GPU, and print what each takes.

Arguments: compute capabilities, such as 80 90 120. With any, every kind of kernel is compiled.
"""

import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from wassermap.transport.tensors.device import kernels, masked_loop
from wassermap.transport.tensors.device.kernels import loops, tilings
from wassermap.transport.tensors.device.passes import Factors, Status
from wassermap.transport.tensors.device.placed import Placed
from wassermap.transport.tensors.tensor_inputs import Problem

CAPABILITIES = [int(own) for own in sys.argv[1:]] or [90]
driver = SimpleNamespace(get_current_stream=lambda device: 0)
driver.get_current_target = lambda: GPUTarget("cuda", driver.get_current_device(), 32)
triton.runtime.driver.set_active(driver)
seen = set()


def resources(compiled):
    """Registers of a thread, and bytes that spill from them."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = subprocess.check_output(command, text=True)
    return map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())


def compile_instead_of_running(kernel, programs, tiling, *arguments):
    for capability in CAPABILITIES:
        driver.get_current_device = lambda capability=capability: capability
        compiled = kernel.warmup(
            *arguments, tilings.Constants(tiling), grid=(1,), **tilings.options(tiling)
        )
        if compiled.hash not in seen:
            seen.add(compiled.hash)
            registers, spilled = resources(compiled)
            shared = compiled.metadata.shared
            print(
                compiled.name,
                capability,
                registers,
                spilled,
                shared,
                *tiling,
            )
    return lambda: None


def compile_for(count, n, m, dims=0, metric="sqeuclidean", dtype=torch.float32):
    a, b = torch.ones(count, n, dtype=dtype), torch.ones(count, m, dtype=dtype)
    shapes = [(count, n, dims), (count, m, dims)] if dims else [(count, n, m)]
    first, second, *_ = [torch.empty(shape, dtype=dtype) for shape in shapes] + [None]
    placed = Placed(Problem(first, second, a, b, metric, 0.1, 1e-4, 100, None), kernels, False)
    state = placed.attempt(False, 100)[0].state
    kernels.solve_hessian(placed.gibbs, masked_loop.Scaled(b, a, b, b, b), b, 0.1, 0.1, 100)
    placed.gibbs.by_rows(b)
    costs = placed.given if kernels.fits_one_tile(placed.given) else placed.costs
    if kernels.fits_one_tile(costs):
        kernels.gradients(costs, state, Factors(a[:, 0], a[:, 0], a, b), 0.1)


tilings.launch = compile_instead_of_running
loops.greatest = lambda values: Status.CONVERGED
compile_for(2, 20, 30)
compile_for(1, 20_000, 2000, 64)
for dtype in (torch.float32, torch.float64) if sys.argv[1:] else ():
    for shape in (1, 1, 1), (2000, 100, 100), (64, 900, 900), (1, 2000, 2000):
        compile_for(*shape, dtype=dtype)
    for dims, metric in (3, "sqeuclidean"), (1, "euclidean"), (12, "cityblock"), (200, "cosine"):
        for size in 100, 20_000:
            compile_for(1, size, size, dims, metric, dtype)
