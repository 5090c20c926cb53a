"""Transformers of spectra. It imports the rest of `spectra`.

A `recipe` chains `axis_steps` and `value_steps`, which derive from `step`.
"""
