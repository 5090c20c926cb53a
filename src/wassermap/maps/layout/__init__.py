"""From a `Graph` to positions. It imports `graph`.

`coarse_to_fine` runs the `optimiser` on the terms `kl` and `transport_term`. `placement` puts new
samples into a finished map.
"""
