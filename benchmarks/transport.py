"""Time `solve` beside the fastest peer that reaches the same error, recomputed from the plans.

Each solver runs in a process of its own, up to five times, and its best time counts. A peer is
stopped once it cannot be the fastest, or has taken `PATIENCE` times our time. Our time is for the
precision that the fastest peer used. Linux only.
"""

import multiprocessing
import statistics
import time
import timeit
import warnings
from functools import partial

import numpy as np
import transport_peers as peers
from harness import header, main, row
from transport_problems import FAMILIES, batch, problem

import wassermap as wm

TOL = 1e-4
PATIENCE = 20


def ours(cost, a, b, reg, tol):
    return lambda: wm.solve(cost, a, b, reg=reg, tol=tol).plan


def measured(plans, cost, a, b):
    """The worst marginal error and the total cost, in float64."""
    plans = np.asarray(plans, np.float64)
    errors = np.abs(plans.sum(-1) - a).sum(-1) + np.abs(plans.sum(-2) - b).sum(-1)
    return errors.max(), np.einsum("...ij,...ij->...", plans, cost)


def _run(pipe, set_up, dtype, cost, a, b, reg, tol):
    warnings.simplefilter("ignore")
    call = set_up(*(np.asarray(array, dtype) for array in (cost, a, b)), reg, tol)
    pipe.send("ready")
    times = []
    while len(times) < 5 and sum(times) < 1:
        plans = None
        start = time.perf_counter()
        plans = call()
        times.append(time.perf_counter() - start)
        pipe.send(None)
    pipe.send((min(times), *measured(plans, cost, a, b)))


def race(set_up, dtype, cost, a, b, reg, limit, tol=0.99 * TOL):
    """A peer's time, error and cost; None if its first call fails or passes the limit."""
    here, theirs = multiprocessing.Pipe()
    arguments = theirs, set_up, dtype, cost, a, b, reg, tol
    child = multiprocessing.get_context("fork").Process(target=_run, args=arguments)
    child.start()
    theirs.close()
    try:
        here.recv()
        if not here.poll(1.3 * limit + 0.3):  # room for a cold first call
            return None
        while (result := here.recv()) is None:
            pass
        return result
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def compare(names, cost, a, b, reg, rivals):
    """Print one case, and return the peer's time over ours."""
    our_times = {}
    for dtype in (np.float64, np.float32)[: 2 if reg else 1]:
        ours(*(np.asarray(array, dtype) for array in (cost, a, b)), reg, TOL)()  # compiles
        our_times[dtype], error, our_cost = race(ours, dtype, cost, a, b, reg, 600)
        assert error <= TOL

    best, best_name, best_dtype = PATIENCE * our_times[np.float64], None, np.float64
    best = best if reg else 600
    for name, dtype, set_up in rivals:
        result = race(set_up, dtype, cost, a, b, reg, best)
        if result and TOL < result[1] < 10 * TOL:  # its own test of the error was looser
            result = race(set_up, dtype, cost, a, b, reg, best, 0.8 * TOL**2 / result[1])
        if result and result[1] <= TOL:
            if not reg:
                np.testing.assert_allclose(our_cost, result[2], rtol=1e-9)
            if result[0] < best:
                best, best_name, best_dtype = result[0], f"{name}, {dtype.__name__}", dtype
    ratio = best / our_times[best_dtype]
    shown = (
        (best_name, best, f"{ratio:.1f}") if best_name else ("none in time", "", f"> {ratio:.0f}")
    )
    row(*names, reg, our_times[best_dtype], *shown)
    return ratio


def table(cases):
    header("problem", "size", "reg", "our seconds", "fastest peer", "its seconds", "times ours")
    ratios = [compare(*case) for case in cases]
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


def _entropic(data, regs):
    sets = ((f, n, problem(data, f, n)) for n in (1000, 4000) for f in FAMILIES)
    table(((f, len(p[1])), *p, reg, peers.entropic(False)) for f, _, p in sets for reg in regs)


def mild(data):
    """entropic, reg 1e-1 and 1e-2 of the largest cost"""
    _entropic(data, (1e-1, 1e-2))


def sharp(data):
    """entropic, reg 1e-3 and 1e-4 of the largest cost"""
    _entropic(data, (1e-3, 1e-4))


def exact(data):
    """exact; the costs agree to 1e-9"""

    def cases():
        for n in 1000, 4000:
            for family in FAMILIES:
                cost, a, b = problem(data, family, n)
                yield (family, len(a)), cost, a, b, 0, peers.exact(False, False)
                if family != "image grids":
                    even = np.full(n, 1 / n)
                    yield (f"{family}, uniform", n), cost, even, even, 0, peers.exact(False, True)

    table(cases())


def batches(data):
    """batches of small problems"""
    for regs in (1e-1, 1e-2, 1e-3), (0,):
        table(
            (
                (f"{count} on one cost" if shared else f"{count} clouds", n),
                *batch(count, n, shared),
                reg,
                peers.entropic(True) if reg else peers.exact(True, False),
            )
            for count, n, shared in ((1024, 32, False), (256, 100, False), (10_000, 100, True))
            for reg in regs
        )
        print()


def tiny(data):
    """one 20 x 20 problem, microseconds per call"""
    cost, a, b = (array[0] for array in batch(1, 20))
    header("reg", "ours", "POT")
    for reg in 0, 1e-1, 1e-2:
        theirs = (peers.pot_exact if reg == 0 else partial(peers.pot, "sinkhorn"))(
            cost, a, b, reg, TOL
        )
        calls = ours(cost, a, b, reg, TOL), theirs
        row(reg, *(1e3 * min(timeit.repeat(call, number=1000, repeat=5)) for call in calls))


if __name__ == "__main__":
    main(__doc__, (mild, sharp, exact, batches, tiny), ["POT", "regot", "ott-jax", "scipy"])
