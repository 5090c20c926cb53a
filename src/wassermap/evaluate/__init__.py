"""Judging maps and classifiers. It imports `maps`.

A `comparison` of `methods` ends in a `verdict`. The library shares the `classifiers` and the
grouped `cross_validation`.
"""
