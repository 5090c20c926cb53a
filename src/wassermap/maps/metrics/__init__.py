"""From the user's matrix to `points` with distances. It imports `transport.pairwise`.

`by_name` picks among `vectors`, `precomputed` and `wasserstein`. `duplicates` finds equal rows.
"""
