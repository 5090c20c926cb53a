"""The entropic loop for tensors that stay on their device. It imports `entropic.step_rule`.

`masked_loop` runs over `passes` in plain torch, over matrix `products`, or over Triton `kernels`.
"""
