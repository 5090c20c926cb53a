"""Entropic transport for costs with a structure, whose kernels skip most pairs.

`solving` chooses a kernel: `tree_kernel` and its `tree_tiles` for clouds of few dimensions, which
go through `cloud_levels`; `grid_kernel` for images and volumes; `arc_kernel` for a sparse matrix.
`any_kernel` is what all offer, `any_item` an attempt's steps on that, and `lazy_plans` the plans.
"""
