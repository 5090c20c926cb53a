"""Samples in the forms that a map accepts. `tiles` has the distances between them.

`Histograms` are too dear for tiles, and `rescoring` searches them by way of a proxy.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints
from wassermap.maps.metrics.histogram_points import Histograms


class Dense(NamedTuple):
    values: Floats

    @property
    def size(self) -> int:
        return len(self.values)

    def take(self, rows: Ints) -> Dense:
        return Dense(self.values.take(rows, axis=0))


class Sparse(NamedTuple):
    """CSR rows at squared distance |x - y|^2 - (level_x - level_y)^2.

    `level` is a row's component along (1, ..., 1). Taking it out of the distance centres the rows,
    as correlation needs, without making them dense.
    """

    values: Floats
    columns: Ints
    starts: Ints
    level: Floats
    width: int

    @classmethod
    def of(cls, matrix: sparse.csr_array, level: Floats) -> Sparse:
        columns = matrix.indices.astype(np.int32)
        starts = matrix.indptr.astype(np.int64)
        return cls(matrix.data, columns, starts, level, matrix.shape[1])

    @property
    def size(self) -> int:
        return len(self.level)

    @property
    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array((self.values, self.columns, self.starts), (self.size, self.width))

    def take(self, rows: Ints) -> Sparse:
        return Sparse.of(self.matrix[rows], self.level[rows])


class Precomputed(NamedTuple):
    """Sample i has row `rows[i]` of a table of squared distances, and that column if fitted."""

    values: Floats
    rows: Ints

    @classmethod
    def of(cls, table: Floats) -> Precomputed:
        return cls(np.ascontiguousarray(table, np.float32), np.arange(len(table)))

    @property
    def size(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> Precomputed:
        return Precomputed(self.values, self.rows[rows])


class Absolute(NamedTuple):
    """Rows at the distance h = sum min(|x - y|, cap), which is Manhattan's or Hamming's.

    `sizes` are their distances from zero. Jaccard's distance is 2 h / (h + size_x + size_y).
    """

    rows: Dense | Sparse
    cap: np.float32
    sizes: Floats
    is_jaccard: bool

    @property
    def size(self) -> int:
        return len(self.sizes)

    def take(self, rows: Ints) -> Absolute:
        return self._replace(rows=self.rows.take(rows), sizes=self.sizes[rows])


class Called(NamedTuple):
    """Rows whose distance is that of a user's function, compiled at `address`, times `factor`."""

    rows: Dense
    address: int
    factor: float

    @property
    def size(self) -> int:
        return self.rows.size

    def take(self, rows: Ints) -> Called:
        return self._replace(rows=self.rows.take(rows))


class Links(NamedTuple):
    """Samples that are known only by their squared distances to some others."""

    squared: sparse.csr_array

    @property
    def size(self) -> int:
        return self.squared.shape[0]


Points = Dense | Sparse | Precomputed | Absolute | Called | Histograms


class Discounted(NamedTuple):
    """Points at the squared distance d^2 - f_i - f_j, for the searches among themselves."""

    plain: Points
    f: Floats

    @property
    def size(self) -> int:
        return len(self.f)

    def take(self, rows: Ints) -> Discounted:
        return Discounted(self.plain.take(rows), self.f[rows])


Searched = Points | Discounted


def plain(points: Searched) -> Points:
    return points.plain if isinstance(points, Discounted) else points


def all_rows(points: Searched) -> Ints:
    return np.arange(points.size, dtype=np.int32)


def stored(points: Searched) -> Any:
    """The form that holds the points' values."""
    points = plain(points)
    return points.rows if isinstance(points, Absolute | Called) else points
