"""The entropic solver in Triton, for CUDA.

`steps` is the loop, as a machine that takes one pass's result and poses the next pass. It works on
the vectors of `work`, between the two `ends`. `small_items` and `large_items` give it its passes,
and `loops` launches them. `row_means` and `plan_gradients` serve the backward pass. All take their
costs from `cost_tiles`, in the shapes that `tilings` chooses.
"""

from wassermap.transport.tensors.device.kernels.cost_tiles import Clouds
from wassermap.transport.tensors.device.kernels.loops import attempt, solve_hessian
from wassermap.transport.tensors.device.kernels.plan_gradients import gradients
from wassermap.transport.tensors.device.kernels.row_means import row_means
from wassermap.transport.tensors.device.kernels.tilings import fits_one_tile, is_worth_storing

__all__ = [
    "Clouds",
    "attempt",
    "fits_one_tile",
    "gradients",
    "is_worth_storing",
    "row_means",
    "solve_hessian",
]
