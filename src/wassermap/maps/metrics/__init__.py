"""From the user's matrix to `points`, with distances by `tiles`. It imports `transport.pairwise`.

`by_name` picks among `vectors`, `absolute`, `function`, `wasserstein`, `precomputed` and
`given_graph`. `duplicates` finds equal rows.
"""
