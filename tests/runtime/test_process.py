"""Whatever a call changes in the process, it gives back, however calls overlap."""

import logging
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import wassermap as wm
from wassermap.library.simulated import simulated_scans
from wassermap.runtime.process import quiet_dependencies, single_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def settings():
    return {
        "threads": threadpool_info(),
        "warnings": list(warnings.filters),
        "matplotlib": dict(dict.items(mpl.rcParams)),
        "pandas": pd.get_option("display.unicode.east_asian_width"),
        "streams": (sys.stdout, sys.stderr),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "random": np.random.get_state()[1].tobytes(),  # noqa: NPY002
    }


@pytest.mark.parametrize("hold", [single_blas_thread, quiet_dependencies])
def test_the_first_to_come_may_be_the_first_to_leave(hold):
    with hold():
        pass
    before = settings()
    both_inside, first_has_left = threading.Barrier(2, timeout=20), threading.Event()

    def second():
        with hold():
            both_inside.wait()
            first_has_left.wait(20)
            return settings()

    with ThreadPoolExecutor(1) as pool:
        with hold():
            during = settings()
            later = pool.submit(second)
            both_inside.wait()
        first_has_left.set()
        assert later.result() == during
    assert settings() == before


def test_a_users_own_limit_is_overruled_and_then_restored():
    with threadpool_limits(2, user_api="blas"):
        with single_blas_thread():
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_overlapping_calls_leave_the_process_as_they_found_it(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 20))
    scans = simulated_scans(20, 1, 40)
    wm.write_spectra(scans, tmp_path / "lots.xlsx")

    def chemist(number):
        lots = wm.read_spectra(tmp_path / "lots.xlsx")
        library = wm.Library.build(lots, properties=["sugar"], label="origin", space="pls")
        repr(library.classifier(method="knn"))
        wm.write_panel_page(tmp_path / f"{number}.html", library.search("L001"))

    calls = [
        lambda _: wm.WtSNE(verbose=True).fit(x),
        lambda _: wm.TSNE().fit(sparse.csr_array(x)),
        lambda _: wm.Charting(n_charts=4).fit(x),
        lambda _: wm.solve_sample(x, x + 1, reg=1).plan,
        chemist,
    ]
    for call in calls:  # importing a library may change what it likes
        call(0)
    before = settings()
    with ThreadPoolExecutor(4) as pool:
        for done in [pool.submit(call, number) for number in range(3) for call in calls]:
            done.result()
    assert settings() == before
