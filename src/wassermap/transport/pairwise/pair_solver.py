"""What every way of finding the distances offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from wassermap.arrays import Floats, Ints
from wassermap.transport.pairwise.histogram_rows import Rows


class Solver(ABC):
    """Its calls run on one thread, and a pair's distance never depends on the other pairs."""

    shipped_bytes = 0  # of the solver itself, which travels with each block

    @abstractmethod
    def settings(self) -> tuple[Any, ...]:
        """The numbers and arrays that, with the prepared rows, decide the distances."""

    @abstractmethod
    def prepare(self, rows: Rows, name: str) -> Rows:
        """Checked histograms, in the form that the other methods take."""

    @abstractmethod
    def pairs(self, a: Rows, of_a: Ints, b: Rows, of_b: Ints) -> Floats:
        """The distance from `a[of_a[t]]` to `b[of_b[t]]`, for each t."""

    @abstractmethod
    def seconds(self, a: Rows, b: Rows) -> float:
        """Roughly what a pair takes, by a formula: it sizes the pieces of work."""

    def table(self, a: Rows, b: Rows, upper_only: bool) -> Floats:
        """All distances. With `upper_only`, those below the diagonal may be left at zero."""
        table = np.zeros((a.shape[0], b.shape[0]))
        wanted = np.ones(table.shape, bool)
        of_a, of_b = np.nonzero(np.triu(wanted) if upper_only else wanted)
        table[of_a, of_b] = self.pairs(a, of_a.copy(), b, of_b.copy())
        return table
