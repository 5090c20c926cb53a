"""Explicit SIMD for Numba kernels: sixteen floats that compute as one.

Numba vectorises only plain loops. With this type a kernel is written like its scalar formula
and still runs on whole vector registers; LLVM splits them to suit the processor.

A value may be several vectors deep. Sixteen points in 3-D are one value of depth 3, so that
`gap = y - other` and `force += w * gap` need no loop over axes. Numbers and values of depth 1
broadcast. A depth is given as a tuple of that length, which makes it part of the compiled type.

A value has the float type of the array that it came from. Numbers take the value's type, and
float32 meeting float64 becomes float64. Arrays must be C-contiguous and are addressed by flat
offset, without bounds checks.
"""

from wassermap.runtime.lanes.arithmetic import (
    absolute,
    dot,
    exp,
    first_lane,
    greatest,
    is_less,
    lane_numbers,
    lanes_at_most,
    least,
    log,
    maximum,
    minimum,
    sqrt,
    total,
    where_less,
)
from wassermap.runtime.lanes.core import LANES, Depth, Vector, busy_depth, depth_of, padded
from wassermap.runtime.lanes.memory import (
    entries,
    full,
    full_like,
    gather,
    load,
    load_some,
    point,
    store,
    store_sum,
)

__all__ = [
    "LANES", "Depth", "Vector", "absolute", "busy_depth", "depth_of", "dot", "entries", "exp",
    "first_lane", "full", "full_like", "gather", "greatest", "is_less", "lane_numbers",
    "lanes_at_most", "least", "load", "load_some", "log", "maximum", "minimum", "padded", "point",
    "sqrt", "store", "store_sum", "total", "where_less",
]  # fmt: skip
