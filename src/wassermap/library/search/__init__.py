"""Questions to a library. It imports `contents`.

`ranking` takes `targets` through `filters` and `blends` to `findings`. `lot_classifier` names the
class of a scan.
"""
