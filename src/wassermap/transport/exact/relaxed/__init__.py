"""Exact transport where the marginals are relaxed, on the one simplex and any source of arcs.

`forest` is unbalanced transport, `spare_bins` is partial, and `by_rule` chooses.
"""
