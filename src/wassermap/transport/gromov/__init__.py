"""Gromov-Wasserstein transport, as a sequence of linear problems for the core.

`gromov_door` checks the input. `distortion` is the objective and its gradient, `first_costs` the
guesses that `exact_descent` and `smooth_descent` start from, and
`gromov_autograd` serves tensors.
"""
