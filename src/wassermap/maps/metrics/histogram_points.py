"""Samples as histograms under the Wasserstein distance, where each pair is dear."""

from dataclasses import dataclass, field, replace

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.maps.metrics.unit_scale import FARTHEST
from wassermap.runtime.threads import Workers
from wassermap.transport.pairwise.histogram_rows import Rows
from wassermap.transport.pairwise.job import Job
from wassermap.transport.pairwise.pair_solver import Solver

_CHUNK_SECONDS = 0.02
_WORTH_KEEPING = 2e-6  # seconds; a quicker pair is found anew sooner than it is looked up
_ALWAYS_FEW = 256
_NEVER_FEW = 5000
_FEW_SECONDS = 2.0


@dataclass
class _Known:
    """The squared distances found so far within one set, by ascending key."""

    keys: Ints = field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))
    squared: Floats = field(default_factory=lambda: np.zeros(1, np.float32))


@dataclass(frozen=True, eq=False)
class Histograms:
    """`values` are in the solver's form. Rows of `proxy` are near where the histograms are."""

    values: Rows
    proxy: Floats
    solver: Solver
    scale: float  # a typical distance
    known: _Known = field(default_factory=_Known, init=False)

    @property
    def size(self) -> int:
        return len(self.proxy)

    def take(self, rows: Ints) -> Histograms:
        return replace(self, values=self.values[rows], proxy=self.proxy[rows])

    @property
    def seconds_per_pair(self) -> float:
        return self.solver.seconds(self.values, self.values)

    @property
    def are_few(self) -> bool:
        """Whether all pairs cost little more than a search would."""
        seconds = self.size**2 / 2 * self.seconds_per_pair
        return self.size <= _ALWAYS_FEW or (self.size <= _NEVER_FEW and seconds <= _FEW_SECONDS)

    def squared_table(self, others: Histograms, workers: Workers) -> Floats:
        job = Job.between(self.solver, self.values, others.values, is_mirrored=others is self)
        return self._squared(job.matrix(workers.count))

    def squared_pairs(
        self, rows: Ints, others: Histograms, columns: Ints, workers: Workers
    ) -> Floats:
        """From each of `rows` to its row of `columns`. Within one set, no pair is solved twice."""
        first, second = np.repeat(rows, columns.shape[1]), columns.ravel()
        if others is not self or self.seconds_per_pair < _WORTH_KEEPING:
            return self._solve(first, others, second, workers).reshape(columns.shape)
        pairs = np.minimum(first, second).astype(np.int64) * self.size + np.maximum(first, second)
        keys, of_pair = np.unique(pairs, return_inverse=True)
        known = self.known
        new = keys[known.keys[np.searchsorted(known.keys, keys)] != keys]
        found = self._solve(new // self.size, self, new % self.size, workers)
        at = np.searchsorted(known.keys, new)
        known.keys = np.insert(known.keys, at, new)
        known.squared = np.insert(known.squared, at, found)
        return known.squared[np.searchsorted(known.keys, keys)][of_pair].reshape(columns.shape)

    def _solve(self, first: Ints, others: Histograms, second: Ints, workers: Workers) -> Floats:
        out = np.empty(len(first), np.float32)

        def solve(start: int, stop: int) -> None:
            own, their = first[start:stop].astype(np.int64), second[start:stop].astype(np.int64)
            out[start:stop] = self._squared(
                self.solver.pairs(self.values, own, others.values, their)
            )

        seconds = self.solver.seconds(self.values, others.values)
        workers.over(len(out), int(np.clip(_CHUNK_SECONDS / seconds, 1, 2**14)), solve)
        return out

    def _squared(self, distances: Floats) -> Floats:
        np.minimum(distances, FARTHEST * self.scale, out=distances)
        distances /= self.scale
        return np.square(distances, out=distances).astype(np.float32)
