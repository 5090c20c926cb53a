"""Signals that arrive at the worst moment. Each command sends them to itself."""

import signal
import subprocess
import sys

import pytest

import wassermap as wm
from wassermap.library.simulated import simulated_scans

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the signals are those of POSIX")

START = """
import contextlib, ctypes, os, signal, time
import numpy as np
from wassermap.cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
"""
IN_A_CALLBACK = """
def fsync(_):
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    for _ in range(3000):
        time.sleep(0.01)
os.fsync = fsync
"""
SWALLOWED = """
def fsync(_):
    with contextlib.suppress(BaseException):
        signal.raise_signal(signal.SIGINT)
    try:
        for _ in range(3000):
            time.sleep(0.01)
    finally:
        time.sleep(0.5)  # clearing up is not cut short
        print("cleared up")
os.fsync = fsync
"""
AS_ANOTHER_ERROR = """
def fsync(_):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt as error:
        raise ImportError("initialization failed") from error
os.fsync = fsync
"""
AFTER_ONE_ARRAY = """
write_array = np.lib.format.write_array
def write_and_die(*arguments, **options):
    write_array(*arguments, **options)
    signal.raise_signal(signal.SIGKILL)
np.lib.format.write_array = write_and_die
"""


def interrupted(trap, command, folder):
    script = f"{START}\n{trap}\nmain()"
    return subprocess.run(
        [sys.executable, "-c", script, *command.split()], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "trap",
    [
        "os.fsync = lambda _: signal.raise_signal(signal.SIGINT)",
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)",
        "os.fsync = lambda _: signal.raise_signal(signal.SIGHUP)",
        IN_A_CALLBACK,
        SWALLOWED,
        AS_ANOTHER_ERROR,
    ],
    ids=["Ctrl-C", "kill", "closed terminal", "in a callback", "swallowed", "as another error"],
)
def test_a_command_that_is_writing_ends_quietly_and_keeps_the_old_file(lots, tmp_path, trap):
    (tmp_path / "out.csv").write_text("old")
    done = interrupted(trap, "convert lots.csv -o out.csv", tmp_path)
    assert done.returncode == 130
    assert "KeyboardInterrupt" not in done.stderr
    assert ("cleared up" in done.stdout) == (trap == SWALLOWED)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"lots.csv", "out.csv"}


def test_the_demo_does_not_go_on_to_its_next_command(run, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(wm, "read_samples", interrupt)
    done = run("demo")
    assert (done.error, done.err.count("Running:")) == (130, 1)


def test_a_library_survives_a_writer_that_is_killed_midway(run, tmp_path):
    path = tmp_path / "lots.wml"
    wm.Library.build(simulated_scans(20, 1, 40)).save(path)
    before = path.read_bytes()
    done = interrupted(AFTER_ONE_ARRAY, "library remove lots.wml L001", tmp_path)
    assert done.returncode == -signal.SIGKILL
    assert path.read_bytes() == before
    assert list(tmp_path.glob(".*.part"))

    assert run("library", "remove", "lots.wml", "L002").error is None
    assert list(wm.Library.load(path).spectra.ids[:2]) == ["L001", "L003"]
    assert not list(tmp_path.glob(".*.part"))
