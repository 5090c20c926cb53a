"""From a `Graph` to positions. It imports `graph`.

`coarse_to_fine` runs the `optimiser` on `kl`, on `ties`, `local_shape` and `anchors`, and on
`cell_forces`, which holds the `transport_term`. `placement` puts new samples into a finished map.
"""
