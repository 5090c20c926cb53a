"""Compile the Triton kernels to machine code, which needs no GPU.

Arguments: compute capabilities, such as 80 90 120. With any, every kind of kernel is compiled.
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from wassermap.transport.tensors.device import kernels, masked_loop, passes


def compile_instead_of_running(
    kernel, *arguments, grid, warmup, num_warps, num_stages=3, **constants
):
    signature = dict.fromkeys(kernel.arg_names, "constexpr")
    for parameter, value in zip(kernel.params, arguments, strict=False):
        if type(value) is int and value == 1:  # as a launch does
            constants[parameter.name] = value
        else:
            signature[parameter.name] = parameter.annotation_type or mangle_type(value)
    for capability in map(int, sys.argv[1:] or [90]):
        source, target = ASTSource(kernel, signature, constants), GPUTarget("cuda", capability, 32)
        compiled = triton.compile(
            source, target, {"num_warps": num_warps, "num_stages": num_stages}
        )
        assert compiled.metadata.shared <= 99 * 1024  # what the smallest supported card has
        print(compiled.name, capability, compiled.metadata.shared)


def small(n, m, dtype):
    a, b = torch.ones(2, n, dtype=dtype), torch.ones(2, m, dtype=dtype)
    gibbs = masked_loop.Gibbs(passes.Matrices(a[:, :, None] * b[:, None]), None, a, b, 0.1)
    kernels.anneal(gibbs, 1e-4, False, 100)
    kernels.solve_hessian(gibbs, masked_loop.Scaled(b, a, b, b, b), b, a[:, 0], a[:, 0], 100)


def tiled(metric, dims, dtype):
    x, own = torch.ones(2, 300, dims, dtype=dtype), torch.ones(2, 300, dtype=dtype)
    costs = passes.Clouds(x, x, metric) if metric else passes.Matrices(x @ x.mT)
    kernels.row_means(costs, own, own, own, 0.1, own, True)


JITFunction.run = compile_instead_of_running
small(20, 30, torch.float32)
tiled("sqeuclidean", 64, torch.float32)
for dtype in (torch.float32, torch.float64) if sys.argv[1:] else ():
    small(1, 1, dtype)
    small(100, 400 // dtype.itemsize, dtype)
    for metric, dims in (None, 2), ("sqeuclidean", 200), ("euclidean", 1), ("cityblock", 3):
        tiled(metric, dims, dtype)
