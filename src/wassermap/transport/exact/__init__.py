"""The network simplex. It imports `problem`, and `entropic` for its starts.

`exact_batch` chooses where an item's arcs come from: `pricing` of a small matrix, a `dense_scan` of
a large one, `multiscale` walks between clouds without their `coincident` points, or `given_arcs`.
A line needs only its `staircase`. `network_simplex` begins at one of the `warm_starts` and pivots
the `basis`, a large one in `patches` and on `arc_lists`. The plans come back as `flows`.
"""
