"""Where costs come from. It imports only `transport.arguments`.

`protocols` says what solvers may ask of them, and `dense` and `clouds` answer. `row_blocks` passes
over a large matrix on threads, and `cost_range` is the first such pass.
"""
