"""The network simplex. It imports `problem`, and `entropic` for its starts.

`network_simplex` begins at one of the `warm_starts`, and pivots the `basis` on arcs that `pricing`
finds. The plans come back as `flows`.
"""
