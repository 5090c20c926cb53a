"""A job's finished blocks, in a file that only grows.

The file starts with the job's fingerprint, and each block carries a checksum. A crash can
therefore spoil only the file's end, which the next run cuts off.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np

from wassermap.arrays import Floats
from wassermap.transport.pairwise.job import Block, Job

_FORMAT = b"wassermap blocks 1\n"
_HEAD = struct.Struct("<III")  # a block's row, column and checksum
ENTRY = np.dtype("<f8")


class OtherJobError(Exception):
    """The file holds the blocks of other input or options."""


class BlockLog:
    def __init__(self, file: IO[bytes], job: Job) -> None:
        """`file` is open for reading and appending."""
        self._file = file
        self._job = job
        self._offsets = np.zeros(job.grid, np.int64)  # zero where a block is missing
        self.count = self.entries = 0  # of the finished blocks
        header = _FORMAT + job.fingerprint()
        file.seek(0)
        found = file.read(len(header))
        if not header.startswith(found):
            raise OtherJobError
        self._end = len(header)
        if found == header:
            self._take_stock()
        else:
            file.seek(0, 2)
            file.write(header[len(found) :])
            file.flush()

    def _take_stock(self) -> None:
        while len(head := self._file.read(_HEAD.size)) == _HEAD.size:
            row, column, checksum = _HEAD.unpack(head)
            if row >= self._job.grid[0] or column >= self._job.grid[1]:
                break
            n, m = self._shape((row, column))
            if _checksum((row, column), self._file.read(n * m * ENTRY.itemsize)) != checksum:
                break
            self._enter((row, column))
        self._file.truncate(self._end)
        self._file.seek(self._end)

    def _enter(self, block: Block) -> None:
        n, m = self._shape(block)
        self._offsets[block] = self._end + _HEAD.size
        self._end += _HEAD.size + n * m * ENTRY.itemsize
        self.count += 1
        self.entries += n * m

    def _shape(self, block: Block) -> tuple[int, int]:
        rows, columns = self._job.place(block)
        return rows.stop - rows.start, columns.stop - columns.start

    def missing(self) -> Iterator[Block]:
        return (block for block in self._job.blocks() if not self._offsets[block])

    def bytes_to_come(self) -> int:
        blocks = self._job.block_count - self.count
        return blocks * _HEAD.size + (self._job.entry_count - self.entries) * ENTRY.itemsize

    def add(self, block: Block, distances: Floats) -> None:
        data = distances.astype(ENTRY, copy=False).tobytes()
        self._file.write(_HEAD.pack(*block, _checksum(block, data)) + data)
        self._file.flush()
        self._enter(block)

    def strips(self) -> Iterator[Floats]:
        """The whole matrix, one row of blocks at a time."""
        rows, columns = self._job.grid
        for i in range(rows):
            first = i if self._job.is_mirrored else 0
            mirrored = [self._read((j, i)).T for j in range(first)]
            yield np.hstack(mirrored + [self._read((i, j)) for j in range(first, columns)])

    def _read(self, block: Block) -> Floats:
        n, m = self._shape(block)
        self._file.seek(int(self._offsets[block]))
        return np.frombuffer(self._file.read(n * m * ENTRY.itemsize), ENTRY).reshape(n, m)


def _checksum(block: Block, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(_HEAD.pack(*block, 0)))
