"""Writing a matrix of distances that may take days: the work is kept until the file is whole."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from wassermap.arrays import Floats
from wassermap.errors import InputError
from wassermap.io.samples import Samples
from wassermap.io.storage.atomic import atomic_write
from wassermap.io.storage.permissions import copy_access
from wassermap.io.transport.block_log import ENTRY, BlockLog, OtherJobError
from wassermap.io.write import write_table
from wassermap.progress import Report
from wassermap.transport.pairwise.job import Block, Job
from wassermap.wording import count

ENDINGS = (".npy", ".csv", ".tsv")
MOST_SAMPLES = 200_000
MOST_IN_A_TABLE = 5000
_TEXT_BYTES = 25  # of a number, at most
_BLOCKS = "blocks.log"
_LOCK = "blocks.lock"
_RESULT = "assembled"


def work_folder(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f"{target.name}.partial")


def check_sample_count(path: Path, n: int) -> None:
    if n > MOST_SAMPLES:
        raise InputError(
            f"{n:,} samples are past the limit of {MOST_SAMPLES:,} for a matrix of distances. "
            "A map needs no matrix: use embed --metric wasserstein."
        )
    if path.suffix.lower() != ".npy" and n > MOST_IN_A_TABLE:
        raise InputError(
            f"{path}: a table takes at most {MOST_IN_A_TABLE:,} samples, not {n:,}. "
            "Write a .npy file."
        )


class DistanceFile:
    """A file in the making, with the blocks that earlier runs have left for it."""

    def __init__(self, path: Path, job: Job, log: BlockLog) -> None:
        self._path = path
        self._job = job
        self._log = log
        self._is_array = path.suffix.lower() == ".npy"

    def summary(self) -> str:
        blocks = count(self._job.block_count, "block")
        if self._log.count:
            return f"Resuming: {self._log.count:,} of {blocks} are done."
        return f"{self._job.shape[0]:,} x {self._job.shape[1]:,} distances in {blocks}."

    def check_disk_space(self) -> None:
        n, m = self._job.shape
        result = n * m * (ENTRY.itemsize if self._is_array else _TEXT_BYTES)
        needed = self._log.bytes_to_come() + result
        free = shutil.disk_usage(work_folder(self._path)).free
        if needed > free:
            raise InputError(
                f"{self._path} and its blocks need {needed / 1e6:,.0f} MB more, but the disk has "
                f"{free / 1e6:,.0f} MB free. Make room, or write to another disk."
            )

    def compute(self, n_jobs: int | None, report: Report) -> None:
        log = self._log
        total = self._job.entry_count
        start = 0.0
        before = 0

        def keep(block: Block, distances: Floats) -> None:
            nonlocal start, before
            log.add(block, distances)
            doing = f"{log.count:,} of {self._job.block_count:,} blocks"
            if not before:  # the first block's time may be mostly the compiler's
                start = time.monotonic()
                before = log.entries
            elif (spent := time.monotonic() - start) > 1 and log.entries < total:
                left = spent * (total - log.entries) / (log.entries - before)
                doing += f", {_duration(left)} left"
            report(doing, log.entries / total)

        self._job.run(log.missing(), n_jobs, keep)

    def finish(self, samples: Samples) -> None:
        """The result is put together in the work folder, so that a crash leaves nothing outside."""
        target = self._path.resolve()
        whole = work_folder(target) / f"{_RESULT}{self._path.suffix.lower()}"
        if self._is_array:
            with atomic_write(whole) as file:
                header = {"descr": ENTRY.str, "fortran_order": False, "shape": self._job.shape}
                np.lib.format.write_array_header_1_0(file, header)
                for strip in self._log.strips():
                    file.write(np.ascontiguousarray(strip).data)
        else:
            table = pd.DataFrame(np.vstack(list(self._log.strips())), columns=samples.ids)
            table.insert(0, samples.id_name, samples.ids, allow_duplicates=True)
            write_table(table, whole)
        if target.exists():
            copy_access(target, whole)
        whole.replace(target)


@contextmanager
def distance_file(path: Path, job: Job, *, restart: bool = False) -> Iterator[DistanceFile]:
    """Take up the work on `path`. It is cleared away once the body has run without an error."""
    folder = work_folder(path)
    try:
        folder.mkdir(exist_ok=True)
        with _locked(folder, path):
            for draft in *folder.glob(".*.part"), *folder.glob(f"{_RESULT}.???"):
                draft.unlink()
            if restart:
                (folder / _BLOCKS).unlink(missing_ok=True)
            is_needed = True
            try:
                with (folder / _BLOCKS).open("a+b") as file:
                    log = BlockLog(file, job)
                    try:
                        making = DistanceFile(path, job, log)
                        making.check_disk_space()
                        yield making
                    finally:
                        is_needed = log.count > 0
                is_needed = False
            finally:
                if not is_needed:
                    (folder / _BLOCKS).unlink()
    except OtherJobError:
        raise InputError(
            f"{folder} holds unfinished work on other input or options. Repeat the command that "
            "began it, choose another output, or give --restart to discard that work."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.filename or folder}: {error.strerror}). Put that "
            "right and repeat the command: finished blocks are kept."
        ) from None


@contextmanager
def _locked(folder: Path, path: Path) -> Iterator[None]:
    """The system drops this lock when its process dies. An emptied folder is removed."""
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing {path}. Wait for it, or stop it.") from None
    try:
        yield
    finally:
        lock.release()
        if not (folder / _BLOCKS).exists():
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
