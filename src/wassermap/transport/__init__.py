"""Optimal transport. It imports only `runtime` and the top-level modules.

`front_doors` turns arguments into `costs` and a `problem`. `dispatch` gives that to the `exact` or
the `entropic` solver, and a `result` comes back. `quantiles` is the closed form on a line.
`tensors` adds PyTorch, with `gradients`; `pairwise` solves all pairs of many histograms.
"""
