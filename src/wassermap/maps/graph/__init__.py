"""From neighbours to the `Graph`, which is all that a layout sees. It imports `neighbours`.

`build` joins the `affinities` to the distances between cells, straight or `geodesic`.
"""
