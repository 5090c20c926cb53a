"""The library of lots. It imports `evaluate`, `io`, `spectra` and `maps`.

`fitting` takes `lots` through `models` and the `backtest` to the `contents`. `search` asks them,
`upkeep` changes them, `summary` describes them and `wml_file` stores them, all behind `library`.
"""
