"""Entropic transport for costs with a structure, whose kernels skip most pairs.

`tree_kernel` and its `tree_tiles` serve clouds of few dimensions, `grid_kernel` images and volumes,
and `arc_kernel` a sparse matrix. `any_kernel` is what they offer, and all that follows from that
alone. `solving` chooses among them, and `lazy_plans` gives their plans.
"""
