"""The `Spectra` type and its `preprocessing`. It imports no other package.

`spectra` rests on `axis`, `units`, `headings`, `metadata` and `replicates`; `combine` stacks them.
"""
