"""The entropic solver for tensors that stay on their device. It imports `entropic.step_rule`.

A `placed` problem is solved by Triton `kernels`, or else by a `masked_attempt`, whose `masked_loop`
runs over `passes` in plain torch. `backward` serves both, and also CPU tensors by `products`.
"""
