"""What the benchmarks share: timing, child processes, arguments and tables."""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

_SHORT = 5  # seconds; a call that takes less is repeated


def timed(call, repeats=3):
    """The result of `call`, and its time: the median of some calls if it is short."""
    times = []
    while len(times) < repeats and (not times or times[0] < _SHORT):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def python(*arguments, **environment):
    """What a new Python process prints."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | environment
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout


def row(*cells):
    """Print one line of a Markdown table."""
    shown = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def main(description, parts, packages):
    """Run the parts named on the command line, or all. Each takes the data folder."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(by_name))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(by_name):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    for name in arguments.parts or by_name:
        print(f"\n## {name}: {by_name[name].__doc__}\n", flush=True)
        by_name[name](arguments.data)
