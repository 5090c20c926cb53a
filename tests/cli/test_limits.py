"""Input past each limit is refused by name, in a process that could not hold it."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")

REFUSALS = {
    "embed huge.csv": "above the limit of 8,192 MiB",
    "embed long.csv": "judging by its start",
    "embed wide.csv": "2,000,000 in a row",
    "embed huge.npy": "1,000,000,000 in all",
    "embed packed.npz": "above the limit of 8,192 MiB",
    "embed packed.xlsx": "above the limit of 2,048 MiB",
    "embed sparse.mat": "1,000,000,000 in all",
    "embed struct.mat": "1,000,000,000 in all",
    "embed dense.h5ad": "1,000,000,000 in all",
    "embed sparse.h5ad": "above the limit of 1,000,000,000",
    "embed tall.npy -o map.xlsx": "larger than an Excel sheet",
    "embed tall.npy --perplexity 100000": "perplexity",
    "embed points.npy --method sne": "20,000",
    "embed points.npy --method wtsne-pure": "2,000",
    "embed points.npy --dims 17": "from 1 to 16",
    "convert huge.jdx": "above the limit of 1,024 MiB",
    "convert blocks.jdx": "above the limit of 50,000,000",
    "convert spectra.npz --resample 1e-9": "2,000,000 in a row",
    "convert spectra.npz --resample 2e-6": "1,000,000,000 in all",
    "transport nine.npy nine.npy": "pairs",
    "transport points.npy points.npy --reg 1 -o plan.csv": "more than 10,000,000",
    "distances tall.npy -o distances.npy": "200,000",
    "distances points.npy -o distances.csv": "5,000",
    "library build spectra.npz -o lots.wml": "200,000 different lots",
    "library info packed.wml": "above the limit of 8,192 MiB",
    "embed large.npy": "not enough memory",
}
CAPPED = """
import json, resource, sys
from wassermap.cli import main

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
answers = {}
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as stop:
        answers[command] = str(stop.code)
print(json.dumps(answers))
"""


def with_hole(path, start, size):
    """A file of this size that takes no room on disk beyond its start."""
    path.write_bytes(start)
    os.truncate(path, size)


def write_inputs(folder):
    with_hole(folder / "huge.csv", b"1,2\n", 9 * 2**30)
    with_hole(folder / "long.csv", (b"1," * 999 + b"1\n") * 5000, 3 * 2**30)
    with_hole(folder / "huge.jdx", b"##TITLE=\n", 2 * 2**30)
    (folder / "wide.csv").write_text("1.5," * 2_000_000 + "1.5\n")
    block = "##TITLE=\n##NPOINTS=2000000\n##XYDATA=(X++(Y..Y))\n1 A\n##END=\n"
    (folder / "blocks.jdx").write_text(block * 26)
    np.lib.format.open_memmap(folder / "huge.npy", "w+", np.uint8, (50_000, 50_000))
    np.lib.format.open_memmap(folder / "large.npy", "w+", np.float64, (20_000, 20_000))
    for name in "packed.npz", "packed.xlsx", "packed.wml":
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("X.npy", b"")
            archive.getinfo("X.npy").file_size = 9 * 2**30
    square = sparse.eye(100_000, format="csc")
    savemat(folder / "sparse.mat", {"X": square})
    savemat(folder / "struct.mat", {"data": {"X": square}})
    rng = np.random.default_rng(0)
    np.save(folder / "nine.npy", rng.random((320_000, 9), np.float32))
    np.save(folder / "tall.npy", rng.random((2**20, 2), np.float32))
    np.save(folder / "points.npy", rng.random((20_001, 2)))
    np.savez(folder / "spectra.npz", X=rng.random((200_001, 3)), axis=[1000, 1001, 1002])


def write_anndata(folder):
    anndata, h5py = pytest.importorskip("anndata"), pytest.importorskip("h5py")
    for name, place, shape in ("dense", "X", (10**5, 10**5)), ("sparse", "X/data", (2 * 10**9,)):
        counts = np.eye(3) if name == "dense" else sparse.eye(3, format="csr")
        anndata.AnnData(counts).write_h5ad(folder / f"{name}.h5ad")
        with h5py.File(folder / f"{name}.h5ad", "r+") as file:
            del file[place]
            file.create_dataset(place, shape, "f4", chunks=True)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    write_inputs(folder)
    write_anndata(folder)
    inputs = set(folder.iterdir())
    # Each thread takes memory of its own, which would count against the cap.
    threads = {"OPENBLAS_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "2"}
    printed = subprocess.check_output(
        [sys.executable, "-c", CAPPED, *REFUSALS], cwd=folder, env=os.environ | threads
    )
    assert set(folder.iterdir()) == inputs
    for path in inputs:
        path.unlink()
    return json.loads(printed)


@pytest.mark.parametrize("command", REFUSALS)
def test_input_past_a_limit_is_refused(answers, command):
    assert answers[command].startswith("Error: ")
    assert REFUSALS[command] in answers[command]
