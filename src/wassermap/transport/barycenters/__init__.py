"""Barycentres, on the solvers of the core.

`fixed_support` is the front door for histograms, whose bins make a `support`. The entropic loop
takes them as `stacked_kernels` under the rule of `agreement`, and `linear_programme` is exact.
`free_support` moves the points of a cloud. `barycenter_gradients` serves tensors.
"""
