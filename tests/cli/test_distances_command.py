import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

import wassermap as wm
from wassermap.io.transport import distance_file
from wassermap.transport.pairwise import cluster, job

COMMAND = "distances", "images.npy", "--shape", "7x7", "-o", "d.npy"
LOG = Path("d.npy.partial/blocks.log")
needs_signals = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture(scope="module")
def simulated():
    images = np.random.default_rng(0).random((100, 7, 7)) ** 3
    return SimpleNamespace(
        images=images,
        expected=wm.pairwise_wasserstein(images),
        blocks=job.Job.of(images).block_count,
    )


@pytest.fixture
def case(simulated, run):
    np.save("images.npy", simulated.images)
    return simulated


@pytest.fixture
def computed(monkeypatch):
    """The blocks that reached the log. With `stop_at`, Ctrl-C comes after that many."""
    state, run = SimpleNamespace(blocks=[], stop_at=None), job.Job.run

    def watched(self, blocks, n_jobs, take):
        def note(block, distances):
            take(block, distances)
            state.blocks.append(block)
            if len(state.blocks) == state.stop_at:
                raise KeyboardInterrupt

        run(self, blocks, n_jobs, note)

    monkeypatch.setattr(job.Job, "run", watched)
    return state


def is_finished(case):
    left = sorted(path.name for path in Path().iterdir())
    return left == ["d.npy", "images.npy"] and (np.load("d.npy") == case.expected).all()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def has_blocks():
    return LOG.exists() and LOG.stat().st_size > 2000


def test_spectra_lie_on_their_axis_and_a_table_names_them(run):
    axis, values = np.array([400, 410, 440, 450, 500, 520]), np.random.default_rng(0).random((5, 6))
    table = pd.DataFrame(values, pd.Index(list("abcde"), name="id"), axis)
    table.to_csv("spectra.csv")
    assert run("distances", "spectra.csv", "-o", "d.csv").error is None
    found = pd.read_csv("d.csv", index_col=0)
    assert found.loc["b", "e"] == pytest.approx(wasserstein_distance(axis, axis, *values[[1, 4]]))
    assert run("embed", "d.csv", "--metric", "precomputed").error is None


def test_a_cost_file_need_not_be_symmetric(run, case):
    grid = np.indices((7, 7)).reshape(2, -1).T
    cost = cdist(grid, grid) + (grid[:, :1] > grid[:, 0])
    np.savetxt("cost.csv", cost, delimiter=",")
    np.save("few.npy", case.images[:30])
    options = "--cost", "cost.csv", "--p", 2, "--reg", 3
    assert run("distances", "few.npy", *options, "-o", "d.npy").error is None
    expected = wm.pairwise_wasserstein(case.images[:30], cost=cost, p=2, reg=3)
    assert (np.load("d.npy") == expected).all() and (expected != expected.T).any()


def test_resuming_loses_nothing_and_repeats_nothing(run, case, computed):
    computed.stop_at = 7
    stopped = run(*COMMAND)
    assert stopped.error == 130 and "Repeat the command" in stopped.err
    assert not Path("d.npy").exists()
    resumed = run(*COMMAND, "--jobs", 1)
    assert "Resuming: 7 of" in resumed.err and "100%" in resumed.err
    assert len(computed.blocks) == len(set(computed.blocks)) == case.blocks
    assert is_finished(case)


@pytest.mark.parametrize("damage, kept", [("cut", 6), ("zeros", 7), ("flipped", 6), ("header", 0)])
def test_what_a_crash_leaves_is_mended(run, case, computed, damage, kept):
    computed.stop_at = 7
    run(*COMMAND)
    log = LOG.read_bytes()
    spoiled = {
        "cut": log[:-5],
        "zeros": log + bytes(5000),
        "flipped": log[:-1] + bytes([log[-1] ^ 1]),
        "header": log[:30],
    }
    LOG.write_bytes(spoiled[damage])
    (LOG.parent / ".0123.part").write_bytes(b"half a result")
    run(*COMMAND)
    assert len(computed.blocks) == 7 + case.blocks - kept and is_finished(case)


def test_it_refuses_to_resume_onto_anything_else(run, case, computed):
    computed.stop_at = 3
    run(*COMMAND)
    log, changed = LOG.read_bytes(), case.images.copy()
    changed[99, 6, 6] += 1e-9
    np.save("changed.npy", changed)
    for words in [*COMMAND, "--p", 2], [*COMMAND, "--reg", 1], [*COMMAND, "--shape", "49x1"]:
        assert "other input or options" in run(*words).error
    other = "distances", "changed.npy", *COMMAND[2:]
    assert "--restart" in run(*other).error and LOG.read_bytes() == log
    assert run(*other, "--restart").error is None
    assert len(computed.blocks) == 3 + case.blocks


@needs_signals
@pytest.mark.parametrize("sign", ["SIGKILL", "SIGINT"])
def test_a_real_process_is_stopped_and_resumed(run, case, sign):
    slowed = (
        "import signal, time, wassermap.cli, wassermap.transport.pairwise.job as job\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "compute = job._compute\n"
        "job._compute = lambda at, *rest: time.sleep(600 * (at[0] > 1)) or compute(at, *rest)\n"
        "wassermap.cli.main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", slowed, *COMMAND], stderr=subprocess.PIPE
    ) as child:
        try:
            wait_for(has_blocks)
            assert "Another run" in run(*COMMAND).error
            child.send_signal(getattr(signal, sign))
            assert b"Traceback" not in child.communicate(timeout=60)[1]
        finally:
            child.kill()
    assert child.returncode == {"SIGKILL": -9, "SIGINT": 130}[sign]
    assert not Path("d.npy").exists()
    assert "Resuming" in run(*COMMAND).err and is_finished(case)


def test_mistakes_are_named_and_leave_nothing(run, case, monkeypatch):
    pd.DataFrame({"id": ["a", "b", "c"], "x": [1, 0, 2], "y": [1.5, 0, -2]}).to_csv(
        "bad.csv", index=False
    )
    np.save("cost.npy", np.ones((49, 49)))
    np.save("many.npy", np.random.default_rng(0).random((200_001, 2)))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for words, message in [
        (["images.npy", "-o", "images.npy"], "never overwritten"),
        (["images.npy", "--cost", "cost.npy", "-o", "cost.npy"], "never overwritten"),
        (["images.npy", "-o", "d.txt"], "must end in .npy"),
        (["images.npy", "-o", "d.npy", "--shape", "7x8"], "56 pixels"),
        (["images.npy", "-o", "d.npy", "--shape", "seven"], "as 28x28"),
        (["images.npy", "-o", "d.npy", "--jobs", 0], "other than 0"),
        (["bad.csv", "-o", "d.npy"], "sample 'c' holds -2 at 'y'"),
        (["bad.csv", "-o", "d.npy", "--drop", "y"], "sample 'b' is all zero"),
        (["many.npy", "-o", "d.npy"], "limit of 200,000"),
    ]:
        assert message in run("distances", *words).error
    monkeypatch.setattr(distance_file, "MOST_IN_A_TABLE", 99)
    assert "Write a .npy file" in run(*COMMAND[:-1], "d.csv").error
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    assert "Make room" in run(*COMMAND).error
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_embed_takes_the_same_options(run, case):
    options = "--metric", "wasserstein", "--shape", "7x7", "-o", "map.csv", "--report", "map.html"
    assert run("embed", "images.npy", *options).error is None
    model = wm.WtSNE(metric="wasserstein", metric_params={"shape": (7, 7)})
    expected = model.fit_transform(case.images.reshape(100, -1))
    np.testing.assert_allclose(pd.read_csv("map.csv")[["map_1", "map_2"]], expected, rtol=1e-6)
    assert "wasserstein distance" in Path("map.html").read_text(encoding="utf-8")
    assert "need --metric wasserstein" in run("embed", "images.npy", "--p", 2).error


def local_cluster(workers):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=50,
    )  # fmt: skip


@needs_signals
def test_a_cluster_gives_the_same_matrix_although_a_worker_dies(run, case, monkeypatch):
    with local_cluster(2) as workers, workers.get_client() as client:
        with joblib.parallel_config(backend="dask"):
            assert (wm.pairwise_wasserstein(case.images) == case.expected).all()
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert sum(done.values()) == case.blocks

        victim, add = max(done, key=done.get), distance_file.BlockLog.add
        process = client.run(os.getpid)[victim]

        def add_and_kill(log, *block):
            add(log, *block)
            if log.count == 5:
                os.kill(process, signal.SIGKILL)

        monkeypatch.setattr(distance_file.BlockLog, "add", add_and_kill)
        assert run(*COMMAND, "--scheduler", workers.scheduler_address).error is None
        assert victim not in client.nthreads() and is_finished(case)

        def add_and_hang_up(log, *block):
            add(log, *block)
            if log.count == 5:
                for name, connection in list(workers.scheduler.client_comms.items()):
                    if name != client.id:
                        workers.loop.add_callback(connection.abort)

        client.wait_for_workers(2)
        monkeypatch.setattr(distance_file.BlockLog, "add", add_and_hang_up)
        assert "failed" in run(*COMMAND, "--scheduler", workers.scheduler_address).error
    monkeypatch.setattr(distance_file.BlockLog, "add", add)
    assert "Resuming" in run(*COMMAND).err and is_finished(case)


def test_a_cluster_that_is_idle_or_gone_is_reported(run, case, monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE", 0.5)
    with local_cluster(0) as idle:
        address = idle.scheduler_address
        assert "has no workers" in run(*COMMAND, "--scheduler", address).error
    assert "No Dask scheduler answers" in run(*COMMAND, "--scheduler", address).error
    assert not LOG.parent.exists()
