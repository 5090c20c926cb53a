import ast
import os
import re
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

import wassermap
from wassermap.runtime.process import single_blas_thread
from wassermap.runtime.threads import Workers


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_every_chunk_runs_once():
    seen = []
    Workers(5).over(103, 10, lambda start, stop: seen.extend(range(start, stop)))
    assert sorted(seen) == list(range(103))


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Workers(4).over(100, 1, lambda start, stop: 1 / (start - 57))


def test_other_threads_give_up_when_the_caller_fails():
    has_started = threading.Event()

    def endless():
        has_started.set()
        for _ in range(3000):
            Workers(1).map(time.sleep, [0.01])
        finished.append(True)

    def task():
        if threading.current_thread() is not threading.main_thread():
            return endless()
        has_started.wait(20)
        raise KeyboardInterrupt

    finished = []
    with pytest.raises(KeyboardInterrupt):
        Workers(2).run([task, task])
    assert has_started.is_set()
    assert not finished


def test_a_task_may_limit_blas_while_its_caller_does():
    both_run = threading.Barrier(2, timeout=20)

    def task(_):
        with single_blas_thread():
            return both_run.wait()

    with single_blas_thread():
        assert sorted(Workers(2).map(task, [0, 1])) == [0, 1]


def test_importing_the_package_loads_nothing_heavy():
    heavy = "{'numba', 'torch', 'matplotlib', 'sklearn', 'pandas'}"
    assert run_python(f"import sys, wassermap; print({heavy} & set(sys.modules))") == "set()"


def test_a_fit_works_where_no_cache_can_be_written():
    # Root may write anywhere, so the refusal is made where Numba tries each folder.
    printed = run_python(
        """
        import tempfile
        def refuse(*args, **options):
            raise PermissionError("read-only")
        tempfile.TemporaryFile = refuse

        import numpy as np, wassermap as wm
        from wassermap.maps.neighbours.brute_force import offer
        y = wm.TSNE().fit_transform(np.random.default_rng(0).normal(size=(30, 3)))
        print(np.isfinite(y).all(), offer.stats.cache_path)
        """
    )
    assert printed == "True None"


def test_kernels_return_numbers_only():
    """Anything else would crash on a Ctrl-C; see `kernel`."""
    for path in Path(wassermap.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if "kernel" in map(ast.unparse, getattr(node, "decorator_list", [])):
                names = set(re.findall(r"\w+", ast.unparse(node.returns)))
                assert names <= {"None", "bool", "int", "float", "tuple"}, (path.name, node.name)
