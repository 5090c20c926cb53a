"""One solve for `large.py`. Prints its seconds, the process's peak memory in GB, and its error."""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
from harness import timed
from large_problems import clouds, photographs

import wassermap as wm

TOL = 1e-3


def by_geomloss(x, y, reg):
    """Its cost is half of ours. The error is that of the plan which its potentials give."""
    import torch
    from geomloss import SamplesLoss
    from loss_peers import cloud_error

    loss = SamplesLoss(blur=(reg / 2) ** 0.5, backend="multiscale", debias=False, potentials=True)
    x, y = (torch.tensor(own, dtype=torch.float32) for own in (x, y))
    (f, g), seconds = timed(lambda: loss(x, y), 1)
    even = torch.full((len(x),), 1 / len(x))
    return seconds, cloud_error(x, y, 2 * f, 2 * g, even, even, reg)


def solve(kind, size, dims, share):
    if kind == "images":
        images = photographs(size)
        result, seconds = timed(lambda: wm.solve_grid(*images), 1)
        return seconds, result.error
    x, y = clouds(size, dims)
    some = slice(None, None, size // 2000 + 1)
    reg = float(share * np.square(x[some, None] - y[some]).sum(axis=2).max())
    if kind == "geomloss":
        return by_geomloss(x, y, reg)
    result, seconds = timed(lambda: wm.solve_sample(x, y, reg=reg, tol=TOL), 1)
    return seconds, result.error


if __name__ == "__main__":
    kind, size, dims, share = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
    with contextlib.redirect_stdout(sys.stderr):  # KeOps talks
        solve(kind, 80 if kind == "images" else 1000 if kind == "geomloss" else 6000, dims, share)
        seconds, error = solve(kind, size, dims, share)
    # `getrusage` would count the parent's memory.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6
    print(json.dumps([seconds, peak, float(error)]))
