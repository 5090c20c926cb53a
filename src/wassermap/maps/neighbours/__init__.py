"""From points to their nearest neighbours. It imports `metrics`.

A `sketch` sorts the points into `cells`. `nn_descent` then searches, or leaves few points to
`brute_force` and histograms to `rescoring`. A user's graph is `linked` already. `novelty` says how
isolated a sample is.
"""
