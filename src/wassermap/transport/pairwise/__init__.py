"""Wasserstein distances between many histograms on shared bins. It imports `front_doors`.

A `job` cuts the matrix into blocks, for threads or a `cluster`. `choice` picks its `pair_solver`:
the closed forms `on_line`, or one transport problem a pair under `any_cost`.
"""
