"""Reading speed, on simulated spectra: a large table against pandas, and folders of many files.

python benchmarks/reading.py [table] [folder] [--scratch FOLDER]
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import wassermap as wm


def best_times(*jobs: Callable[[], object], repeats: int = 3) -> list[float]:
    """The jobs take turns, so that a busy moment hits them alike."""
    times = np.empty((repeats, len(jobs)))
    for repeat, job in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[job]()
        times[repeat, job] = time.perf_counter() - start
    return times.min(axis=0).tolist()


def as_text(values: np.ndarray, digits: int) -> str:
    text = io.StringIO()
    np.savetxt(text, values, fmt=f"%.{digits}g", delimiter=",")
    return text.getvalue()


def table(scratch: Path) -> None:
    n_rows, n_points = 20_000, 1_500
    values = np.random.default_rng(0).uniform(0.1, 1.5, (500, n_points))
    path = scratch / "table.csv"
    print(f"A table of {n_rows:,} x {n_points:,}")
    for digits in (7, 17):
        rows = as_text(values, digits).splitlines()
        with path.open("w") as file:
            print("id,origin", *range(1000, 1000 + n_points), sep=",", file=file)
            file.writelines(f"L{k},site {k % 4},{rows[k % len(rows)]}\n" for k in range(n_rows))
        ours, theirs = best_times(partial(wm.read_spectra, path), partial(pd.read_csv, path))
        print(
            f"  {digits:2} digits, {path.stat().st_size / 1e6:.0f} MB: read_spectra {ours:.2f} s, "
            f"pandas.read_csv {theirs:.2f} s, ratio {ours / theirs:.2f}"
        )


def folder(scratch: Path) -> None:
    axis = np.arange(1100, 2500, 2)
    scan = as_text(np.column_stack([axis, 0.5 + 0.3 * np.sin(axis / 90)]), 7)
    scans, written = scratch / "scans", 0
    scans.mkdir()
    print(f"A folder of two-column CSV files with {len(axis)} points each")
    for n_files in (100, 1_000, 10_000):
        for k in range(written, n_files):
            (scans / f"L{k}.csv").write_text(scan)
        written = n_files
        (seconds,) = best_times(partial(wm.read_spectra, scans), repeats=1)
        print(f"  {n_files:6,} files: {seconds:6.2f} s, {1000 * seconds / n_files:.2f} ms a file")


if __name__ == "__main__":
    parts = {"table": table, "folder": folder}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="table, folder, or by default both")
    parser.add_argument("--scratch", help="where to write about 600 MB of temporary files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        for part in arguments.parts or parts:
            parts[part](Path(scratch))
