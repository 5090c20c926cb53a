"""Changing a library between refits. It imports `search`, `fitting` and `contents`.

`edits` bring in lots, and the cells of `sheets`. `differences` says what changed.
"""
