"""A matrix of distances as square blocks, and their computation through joblib."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import joblib
import numpy as np
from joblib.parallel import ThreadingBackend, effective_n_jobs, get_active_backend
from scipy import sparse

from wassermap.arrays import Floats
from wassermap.runtime.threads import CancelScope, Workers
from wassermap.transport.pairwise.bins import check_bins
from wassermap.transport.pairwise.choice import solver_for
from wassermap.transport.pairwise.histogram_rows import Rows, as_rows
from wassermap.transport.pairwise.pair_solver import Solver
from wassermap.transport.problem.solver_options import checked_reg

Block = tuple[int, int]  # its row and its column among the blocks

_LONGEST, _SHORTEST = 0.25, 0.002  # seconds of work in a block
_BYTES_PER_SECOND = 2e7  # a block's work is long beside sending its costs to another machine
_BRIEF = 0.1  # seconds of all work; joblib looks for finished blocks only every 10 ms
_GREATEST_SIDE = 384
_MOST_ALONG_A_SIDE = 2048  # blocks
_WANTED_BLOCKS = 256  # enough to keep a large machine busy
_BLOCKS_PER_WORKER = 64  # at a time: finished ones wait in memory until they are taken


@dataclass(frozen=True, eq=False)
class Job:
    """The blocks depend on the input alone, so any machine may compute any of them."""

    solver: Solver
    a: Rows
    b: Rows
    is_mirrored: bool  # only blocks on and above the diagonal are computed
    side: int

    @classmethod
    def of(
        cls, H: Any, G: Any = None, *, cost: Any = None, positions: Any = None, p: float = 1,
        reg: float | None = 0.0,
    ) -> Job:  # fmt: skip
        """From the arguments of `pairwise_wasserstein`."""
        reg = checked_reg(reg)
        first, shape = as_rows(H, "H")
        second, other_shape = (first, shape) if G is None else as_rows(G, "G")
        bins = check_bins(cost, positions, p, shape, other_shape)
        solver = solver_for(bins, float(reg), *([first] if G is None else [first, second]))
        a = solver.prepare(first, "H")
        b = a if G is None else solver.prepare(second, "G")
        return cls.between(solver, a, b, is_mirrored=G is None and bins.is_symmetric)

    @classmethod
    def between(cls, solver: Solver, a: Rows, b: Rows, *, is_mirrored: bool) -> Job:
        """From rows that the solver has prepared."""
        return cls(solver, a, b, is_mirrored, _side(solver, a, b))

    @property
    def shape(self) -> tuple[int, int]:
        return self.a.shape[0], self.b.shape[0]

    @property
    def grid(self) -> tuple[int, int]:
        """How many blocks lie along each side."""
        return -(-self.shape[0] // self.side), -(-self.shape[1] // self.side)

    @property
    def block_count(self) -> int:
        rows, columns = self.grid
        return rows * (rows + 1) // 2 if self.is_mirrored else rows * columns

    @property
    def entry_count(self) -> int:
        """Of all blocks together. Those on the diagonal are whole squares."""
        n, m = self.shape
        on_diagonal = n // self.side * self.side**2 + (n % self.side) ** 2
        return (n * n + on_diagonal) // 2 if self.is_mirrored else n * m

    def blocks(self) -> Iterator[Block]:
        rows, columns = self.grid
        return ((i, j) for i in range(rows) for j in range(i * self.is_mirrored, columns))

    def place(self, block: Block) -> tuple[slice, slice]:
        rows, columns = (
            slice(at * self.side, min((at + 1) * self.side, size))
            for at, size in zip(block, self.shape, strict=True)
        )
        return rows, columns

    def fingerprint(self) -> bytes:
        """Equal for two jobs only if each block of one is that block of the other."""
        digest = hashlib.sha256(type(self.solver).__name__.encode())
        arrays = [self.is_mirrored, self.side, *self.solver.settings()]
        for rows in self.a, self.b:
            arrays += [rows.indptr, rows.indices, rows.data] if sparse.issparse(rows) else [rows]
        for array in arrays:
            digest.update(repr(np.shape(array)).encode())
            digest.update(np.ascontiguousarray(array, np.float64).reshape(-1).data)
        return digest.digest()

    def matrix(self, n_jobs: int | None) -> Floats:
        matrix = np.empty(self.shape)

        def enter(block: Block, distances: Floats) -> None:
            rows, columns = self.place(block)
            matrix[rows, columns] = distances
            if self.is_mirrored:
                matrix[columns, rows] = distances.T

        self.run(self.blocks(), n_jobs, enter)
        return matrix

    def run(
        self, blocks: Iterable[Block], n_jobs: int | None, take: Callable[[Block, Floats], None]
    ) -> None:
        """Compute on threads, or as `joblib.parallel_config` says. `take` gets each block."""
        backend, configured = get_active_backend(prefer="threads")
        n_jobs = configured if n_jobs is None else n_jobs
        count = (workers := Workers(n_jobs)).count
        is_brief = self.entry_count * self.solver.seconds(self.a, self.b) < _BRIEF
        if self.block_count == 1 or (is_brief and isinstance(backend, ThreadingBackend)):
            for result in workers.map(lambda block: self._task(block)(), list(blocks)):
                take(*result)
            return
        waiting = iter(blocks)
        streams = backend.supports_return_generator
        parallel = joblib.Parallel(
            n_jobs=-1 if n_jobs in (None, -1) else count,
            prefer="threads",
            batch_size=1,
            return_as="generator_unordered" if streams else "list",
        )
        # A cluster may grow, so its size is asked anew for each wave of blocks.
        while wave := list(islice(waiting, _BLOCKS_PER_WORKER * max(effective_n_jobs(-1), count))):
            scope = CancelScope()
            tasks = map(self._task, wave)
            finished = parallel(joblib.delayed(partial(scope.run, task))() for task in tasks)
            try:
                with scope:
                    for result in finished:
                        take(*result)
            except BaseException as error:
                if streams:  # joblib then cancels the rest, without a warning about waste
                    finished.throw(error)
                raise

    def _task(self, block: Block) -> Any:
        """A call that holds its own rows.

        joblib would move large arguments to Dask's workers beforehand, where they die with them.
        """
        rows, columns = self.place(block)
        on_diagonal = self.is_mirrored and block[0] == block[1]
        return partial(_compute, block, self.solver, self.a[rows], self.b[columns], on_diagonal)


def _compute(
    block: Block, solver: Solver, a: Rows, b: Rows, on_diagonal: bool
) -> tuple[Block, Floats]:
    table = solver.table(a, b, on_diagonal)
    return block, np.triu(table) + np.triu(table, 1).T if on_diagonal else table


def _side(solver: Solver, a: Rows, b: Rows) -> int:
    n = a.shape[0]
    m = b.shape[0]
    per_pair = solver.seconds(a, b)
    longest = max(_LONGEST, solver.shipped_bytes / _BYTES_PER_SECOND)
    pairs = np.clip(n * m * per_pair / _WANTED_BLOCKS, _SHORTEST, longest) / per_pair
    side = min(max(math.sqrt(pairs), pairs / max(min(n, m), 1)), _GREATEST_SIDE)
    side = max(int(side), -(-max(n, m) // _MOST_ALONG_A_SIDE), 1)
    return side if side < 64 else side // 16 * 16  # whole tiles on a line
