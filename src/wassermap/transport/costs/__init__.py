"""Where costs come from. It imports only `transport.arguments`.

`protocols` says what solvers may ask of them, and `dense`, `sparse_pairs`, `clouds` and `grids`
answer. `row_blocks` passes over a large matrix on threads, and `cost_range` is the first such pass.
Clouds of few dimensions have `levels`, each with a `point_tree` for `tree_walks`.
"""
