"""MNIST 70k beside umap-learn on lesser machines: without AVX-512, or with cores to share."""

import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from harness import header, main, row, timed

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+64bit,+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,"
    "+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe,+cx16",
}
ROUNDS = 5
PERIOD = 0.1  # seconds, as Linux's default for a quota


def serve(data):
    """In a child: time both methods whenever a line arrives."""
    from maps import ours, reduced, umap

    x = reduced(Path(data))[0]
    for _ in sys.stdin:
        print(*(timed(lambda fit=fit: fit(x), 1)[1] for fit in (ours, umap)), flush=True)


@contextmanager
def process(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(command, cwd=Path(__file__).parent, text=True, **options) as child:
        try:
            yield child
        finally:
            child.terminate()


def fitter(data, **environment):
    code = "import sys, map_machines; map_machines.serve(sys.argv[1])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return process(code, data.resolve(), env=os.environ | environment, **pipes)


def both_times(child):
    print(file=child.stdin, flush=True)
    return [*map(float, child.stdout.readline().split())]


def throttle(pid):
    """A quota of one core, as a container has: all threads run until a period's time is spent."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    def spent():
        ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    allowed = spent()
    while True:
        end = time.monotonic() + PERIOD
        allowed = min(allowed, spent()) + PERIOD
        while time.monotonic() < end and spent() < allowed:
            time.sleep(0.004)
        try:
            os.kill(pid, signal.SIGSTOP)
            time.sleep(max(end - time.monotonic(), 0))
        finally:
            os.kill(pid, signal.SIGCONT)


def machines(data):
    """the median of five rounds, each of which goes through all conditions (Linux only)"""
    busy = "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\nwhile True: pass"
    quota = "import sys, map_machines; map_machines.throttle(int(sys.argv[1]))"
    with fitter(data) as native, fitter(data, **AVX2) as narrow:

        def beside(*disturbance):
            with process(*disturbance):
                return both_times(native)

        conditions = {
            "undisturbed": lambda: both_times(native),
            "AVX2 alone": lambda: both_times(narrow),
            "one core busy": lambda: beside(busy),
            "a quota of one core": lambda: beside(quota, native.pid),
        }
        both_times(native), both_times(narrow)
        rounds = [[measure() for measure in conditions.values()] for _ in range(ROUNDS)]
    header("machine", "our seconds", "umap-learn's", "times ours", "in the worst round")
    for name, pairs in zip(conditions, zip(*rounds, strict=True), strict=True):
        own, peer = map(statistics.median, zip(*pairs, strict=True))
        row(name, own, peer, peer / own, min(b / a for a, b in pairs))


if __name__ == "__main__":
    main(__doc__, [machines], ["umap-learn", "rinnd", "numba"])
