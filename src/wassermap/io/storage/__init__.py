"""Writing safely, and wassermap's own files. It imports `options` and `guard`.

A `schema` turns objects into an `archive`. `versions` locks a file and keeps its last state.
Every write is `atomic`, and keeps the `permissions`.
"""
