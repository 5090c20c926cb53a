"""Triton kernels that stand in for the plain functions of the same names."""

from wassermap.transport.tensors.device.kernels.small import anneal, fits_one_program, solve_hessian
from wassermap.transport.tensors.device.kernels.tiled import row_means

__all__ = ["anneal", "fits_one_program", "row_means", "solve_hessian"]
