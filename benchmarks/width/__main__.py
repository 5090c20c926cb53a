"""Time every public function and command beside its fastest peer, or a stated baseline.

    python benchmarks/width [PATTERN] [--tenfold]

All input is simulated. Each case runs at a small size and at its usual one. `--tenfold` runs ours
alone at ten times the usual size, each case in a new process, for its time and peak memory.
"""

import argparse
import contextlib
import re
import resource
import subprocess
import sys
import tempfile
import time
import warnings

import of_commands  # noqa: F401
import of_maps  # noqa: F401
import of_spectra  # noqa: F401
import of_transport  # noqa: F401
from cases import CASES

import wassermap as wm

NOT_CALLED = {"Barycenter", "Comparison", "MapQuality", "Samples", "Transport"}  # results


def seconds(*calls):
    """Each call's best time. They take turns, so that a busy moment hits them alike."""
    times = [[] for _ in calls]
    for _ in range(40):
        for call, own in zip(calls, times, strict=True):
            if sum(own) < 0.4 or (len(own) == 1 and own[0] < 2.5):
                start = time.perf_counter()
                call()
                own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def row(*cells):
    print(
        "|", " | ".join(f"{c:.3g}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def beside_peers(cases):
    row("call", "input", "peer", "sizes", "our ms", "small gain", "usual gain")
    row(*["---"] * 7)
    for case in cases:
        ours, gains = [], []
        for size in case.sizes:
            calls = case.make(size)
            if case.compiles:
                for call in calls:
                    call()
            own, *others = seconds(*calls)
            ours, gains = (
                [*ours, f"{1e3 * own:.3g}" if own < 1 else f"{1e3 * own:.0f}"],
                [*gains, min(others) / own],
            )
        row(*case.names, case.peer, ", ".join(map(str, case.sizes)), ", ".join(ours), *gains)


def alone(case):
    """Prints the time at the usual size, then at ten times that, and the peak memory."""
    times = []
    for size in case.sizes[0], case.sizes[1], 10 * case.sizes[1]:
        call, start = case.make(size)[0], time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    who = (
        resource.RUSAGE_CHILDREN if case.names[0].startswith("wassermap ") else resource.RUSAGE_SELF
    )
    row(
        *case.names,
        str(size),
        times[2],
        times[2] / times[1],
        resource.getrusage(who).ru_maxrss / 1e6,
    )


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("pattern", nargs="?", default="", help="only the cases whose names match")
parser.add_argument("--tenfold", action="store_true")
parser.add_argument("--alone", type=int, help=argparse.SUPPRESS)
options = parser.parse_args()
covered = set(re.findall(r"\w+", " ".join(case.names[0] for case in CASES))) | NOT_CALLED
assert not {name for name in wm.__all__ if not name.endswith(("Error", "Warning"))} - covered
chosen = [case for case in CASES if re.search(options.pattern, ", ".join(case.names))]
warnings.simplefilter("ignore")

if options.tenfold:
    row("call", "input", "size", "seconds", "times the usual", "peak GB")
    row(*["---"] * 6)
    for case in filter(lambda case: case.grows, chosen):
        subprocess.run([sys.executable, sys.argv[0], f"--alone={CASES.index(case)}"], check=True)
else:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        beside_peers(chosen) if options.alone is None else alone(CASES[options.alone])
