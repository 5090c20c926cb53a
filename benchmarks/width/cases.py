"""The list of cases, and the simulated inputs that they share."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse


class Case(NamedTuple):
    names: tuple[str, str]  # the call, and the kind of input
    peer: str
    sizes: tuple[int, int]
    make: Callable  # from a size to our call, followed by those of the peers
    compiles: bool  # whether a first call must go untimed
    grows: bool  # whether it is in the tenfold run


CASES = []


def case(call, kind, peer, sizes, *arguments, compiles=False, grows=False):
    def register(make):
        CASES.append(Case((call, kind), peer, sizes, partial(make, *arguments), compiles, grows))
        return make

    return register


def table(kind, n, width=50):
    """Rows in twelve groups, each near a flat of eight dimensions, unless `kind` says otherwise."""
    rng, width = np.random.default_rng(n), 2000 if kind == "wide" else width
    groups = np.arange(n) % 12
    if kind == "no clusters":
        return rng.standard_normal((n, width), np.float32)
    if kind == "sparse":  # sixty words of 20,000, mostly from the group's own
        words = (
            rng.zipf(1.3, (n, 60)) + 1500 * groups[:, None] * (rng.random((n, 60)) < 0.7)
        ) % 20_000
        rows = np.repeat(np.arange(n, dtype=np.int32), 60)
        entries = np.ones(words.size, np.float32), (rows, np.int32(words.ravel()))
        return sparse.csr_matrix(entries, (n, 20_000)).log1p()
    draw = partial(rng.standard_t, 1.5) if kind == "heavy-tailed" else rng.standard_normal
    values = rng.standard_normal((n, width), np.float32)
    for group in range(12):
        inner = draw((len(values[group::12]), 8)) @ rng.standard_normal((8, width))
        values[group::12] += inner + 3 * rng.standard_normal(width)
    if kind == "DataFrame":
        return pd.DataFrame(values, dtype=float).add_prefix("feature_")
    return np.asfortranarray(values, float) if kind == "Fortran float64" else values


def weights(*shape, seed=0):
    """Heavy-tailed, and of sum one."""
    uneven = np.random.default_rng(seed).lognormal(size=shape)
    return uneven / uneven.sum(axis=-1, keepdims=True)
