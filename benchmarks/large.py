"""Time transport at scale: large clouds and images, sparse costs, and warm starts.

The yardstick is POT's `emd2` on 8,192 points a side in 2-D. Clouds are simulated, a mixture against
a skewed cloud unless named. Each large solve runs in a process of its own, for its peak memory.
"""

import json
import subprocess
import sys
from functools import cache, partial

import numpy as np
import ot
from harness import header, main, python, row, timed
from large_problems import KINDS, clouds, photographs
from scipy import sparse
from scipy.spatial import cKDTree

import wassermap as wm

PATIENCE = 10  # a peer is stopped at this many times our time


@cache
def yardstick():
    x, y = clouds(8192, 2)
    cost = ot.dist(x, y)
    paid, seconds = timed(lambda: ot.emd2([], [], cost, numItermax=10**9), 1)
    assert abs(wm.solve_sample(x, y).cost / paid - 1) < 1e-9
    print(f"The yardstick is {seconds:.1f} s.\n")
    return seconds


def _alone(*arguments):
    return json.loads(python(__file__.replace("large.py", "large_solve.py"), *arguments))


def _in_yardsticks(name, *arguments):
    seconds, peak, error = _alone(*arguments)
    row(name, seconds, f"{seconds / yardstick():.2f}", f"{peak:.2f}", f"{error:.1e}")


def _table():
    yardstick()
    header("problem", "seconds", "yardsticks", "peak GB", "error")


def exact(data):
    """Clouds, and two photographs in grey."""
    _table()
    for side in 256, 512:
        _in_yardsticks(f"{side**2:,} points in 2-D", "clouds", side**2, 2, 0)
        _in_yardsticks(f"two {side} x {side} images", "images", side, 2, 0)
    _in_yardsticks("65,536 points in 3-D", "clouds", 65_536, 3, 0)


def million(data):
    """The same, larger."""
    _table()
    _in_yardsticks("1,000,000 points in 2-D", "clouds", 10**6, 2, 0)


def entropic(data):
    """100,000 points in 3-D, to an error of 0.001. reg is a share of the costs' range."""
    _table()
    for reg in 1e-3, 3e-4, 1e-4:
        _in_yardsticks(f"reg {reg:g}", "clouds", 100_000, 3, reg)


def geomloss(data):
    """GeomLoss's multiscale backend with KeOps, at its fastest, on the first of those."""
    header("points", "our seconds", "its seconds", "its error", "times ours")
    _alone("geomloss", 2000, 3, 1e-3)  # compiles
    for n in 20_000, 100_000:
        ours = _alone("clouds", n, 3, 1e-3)[0]
        command = [sys.executable, __file__.replace("large.py", "large_solve.py"), "geomloss"]
        try:
            limit = PATIENCE * ours + 30  # for its start, and for measuring its error
            printed = subprocess.check_output([*command, str(n), "3", "1e-3"], timeout=limit)
            seconds, _, error = json.loads(printed)
            row(n, ours, seconds, f"{error:.2f}", f"{seconds / ours:.0f}")
        except subprocess.TimeoutExpired:
            row(n, ours, "stopped", "", f"> {PATIENCE}")


def kinds(data):
    """Seconds for 30,000 points in 2-D, exact."""
    metrics = "sqeuclidean", "euclidean", "cityblock"
    wm.solve_sample(*clouds(2000, 2))
    header("clouds", *metrics)
    for kind in KINDS:
        solve = partial(wm.solve_sample, *clouds(30_000, 2, kind))
        row(kind, *(f"{timed(partial(solve, metric=name), 1)[1]:.2f}" for name in metrics))


def separable_loop(A, B, reg, tol, limit):
    """Sinkhorn's loop as one would write it for images. Returns its steps, or None."""
    kernel = np.exp(-np.square(np.arange(len(A))[:, None] - np.arange(len(A))) / reg)
    v = np.ones_like(B)
    with np.errstate(all="ignore"):
        for step in range(limit):
            u = A / (kernel @ v @ kernel)
            arriving = kernel @ u @ kernel
            if step % 10 == 0 and not (error := np.abs(v * arriving - B).sum()) > tol:
                return step if error <= tol else None
            v = B / arriving
    return None


def _ott_seconds(A, B, reg, tol, lse_mode, limit):
    """None unless it converges in the steps that `limit` seconds allow."""
    import jax
    from ott.geometry.grid import Grid
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.sinkhorn import Sinkhorn

    jax.config.update("jax_enable_x64", True)
    grid = Grid(x=[np.arange(float(len(A)))] * 2, epsilon=reg)

    def run(steps):
        solver = Sinkhorn(lse_mode=lse_mode, threshold=tol, max_iterations=steps)
        solve = jax.jit(lambda a, b: solver(LinearProblem(grid, a, b)).converged)
        compiled = solve.lower(A.ravel(), B.ravel()).compile()
        return timed(lambda: bool(compiled(A.ravel(), B.ravel())), 1)

    has_converged, seconds = run(10 * int(limit / run(10)[1] + 1))
    return seconds if has_converged else None


def grids(data):
    """Two photographs, entropic, to an error of 1e-4. reg is a share of the costs' range."""
    wm.solve_grid(*photographs(32), reg=1.0)  # compiles
    header("side", "reg", "our seconds", "NumPy loop", "OTT-JAX", "times ours")
    for side in 128, 256:
        # The peers fail on empty pixels.
        A, B = ((own + 0.01 / own.size) / 1.01 for own in photographs(side))
        for share in 1e-2, 1e-3, 1e-4, 1e-5:
            reg = share * 2 * side**2
            ours = timed(partial(wm.solve_grid, A, B, reg=reg, tol=1e-4), 5)[1]
            steps, loop = timed(partial(separable_loop, A, B, reg, 1e-4, 50_000))
            limit = 2 * PATIENCE * ours
            ott = [_ott_seconds(A, B, reg, 1e-4, mode, limit) for mode in (False, True)]
            peers = [loop if steps is not None else None, min(filter(None, ott), default=None)]
            best = min(filter(None, peers), default=None)
            gain = f"{best / ours:.1f}" if best else f"> {2 * PATIENCE}"
            row(side, share, ours, peers[0] or "underflows", peers[1] or "none in time", gain)


def _graph(rng, n, degree, is_geometric):
    """Arcs, among them a perfect matching."""
    if is_geometric:
        x = rng.random((n, 2))
        y = x + 0.01 * rng.normal(size=x.shape)
        ends = np.c_[cKDTree(y).query(x, degree)[1], np.arange(n)]
        costs = np.square(x[:, None] - y[ends]).sum(axis=2)
    else:
        ends = np.c_[rng.integers(n, size=(n, degree)), rng.permutation(n)]
        costs = rng.random(ends.shape)
    graph = sparse.coo_array((costs.ravel(), (np.arange(n).repeat(degree + 1), ends.ravel())))
    graph.sum_duplicates()
    return graph


def graphs(data):
    """Sparse costs, exact, beside POT's sparse solver."""
    rng = np.random.default_rng(1)
    header("graph", "rows", "arcs a row", "weights", "our seconds", "POT", "times ours")
    for n, degree, kind in (
        (2000, 10, "random"),
        (30_000, 10, "random"),
        (5000, 100, "random"),
        (30_000, 15, "geometric"),
    ):
        graph = _graph(rng, n, degree, kind == "geometric")
        some_plan = sparse.coo_array((rng.dirichlet(np.ones(graph.nnz)), graph.coords))
        weights = {"even": [np.full(n, 1 / n)] * 2, "uneven": (some_plan.sum(1), some_plan.sum(0))}
        for name, (a, b) in weights.items():
            result, ours = timed(partial(wm.solve, graph, a, b))
            paid, theirs = timed(partial(ot.emd2, a, b, graph, numItermax=10**9))
            assert abs(result.cost / paid - 1) < 1e-9
            row(kind, n, degree, name, ours, theirs, f"{theirs / ours:.1f}")


def warm(data):
    """The gain of `init=` after x moved by 1% of its deviation: along a field, or as noise."""
    rng = np.random.default_rng(1)
    header("points", "reg", "cold seconds", "field", "noise")
    for n, dims, share in (
        (200, 2, 0),
        (1000, 2, 0),
        (2000, 20, 0),
        (4000, 3, 0),
        (30_000, 2, 0),
        (2000, 2, 1e-3),
        (2000, 20, 1e-3),
        (10_000, 3, 1e-3),
    ):
        x, y = clouds(n, dims, seed=1)
        reg = share * ot.dist(x[:1000], y[:1000]).max()
        before = wm.solve_sample(x, y, reg=reg)
        gains = []
        for move in np.sin(x[:, ::-1]) * 2**0.5, rng.normal(size=x.shape):
            solve = partial(wm.solve_sample, x + 0.01 * x.std() * move, y, reg=reg)
            cold = timed(solve)[1]
            gains.append(f"{cold / timed(partial(solve, init=before))[1]:.1f}x")
        row(f"{n:,} in {dims}-D", share, cold, *gains)


def cliffs(data):
    """Shapes that suit no general solver."""
    rng = np.random.default_rng(0)
    wide = rng.random((10, 100_000))
    tall = wide.T.copy()
    calls = {
        "6,000 points on a line, euclidean": partial(
            wm.solve_sample, *rng.random((2, 6000)), metric="euclidean"
        ),
        "10 x 100,000, exact": partial(wm.solve, wide),
        "its transpose": partial(wm.solve, tall),
        "10 x 100,000, reg 0.01": partial(wm.solve, wide, reg=0.01),
        "its transpose, reg 0.01": partial(wm.solve, tall, reg=0.01),
    }
    header("problem", "seconds")
    for name, call in calls.items():
        row(name, timed(call)[1])


if __name__ == "__main__":
    parts = [exact, entropic, grids, graphs, warm, cliffs, kinds, geomloss, million]
    main(__doc__, parts, ["POT", "ott-jax", "geomloss"])
