"""Costs that are given as matrices."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from wassermap.arrays import Floats, Ints, read_only
from wassermap.errors import InputError
from wassermap.runtime.threads import Workers
from wassermap.transport.arguments import (
    Shape,
    check_entries,
    item_index,
    real_array,
    without_repeats,
)
from wassermap.transport.costs.protocols import (
    CACHED_ENTRIES,
    AddItems,
    AddRows,
    CostGradient,
    Costs,
    Merge,
)
from wassermap.transport.costs.row_blocks import Blocks, CostRows, in_smaller_blocks


class HeldRows(CostRows):
    is_held = True

    def __init__(self, matrix: Floats, workers: Workers) -> None:
        self._matrix = read_only(np.ascontiguousarray(matrix))
        self.shape = matrix.shape[0], matrix.shape[1]
        self.block = len(matrix)
        self.workers = workers

    def rows(self, part: slice) -> Floats:
        return self._matrix[part]

    def columns(self, chosen: Ints) -> CostRows:
        return HeldRows(self._matrix.T[chosen], self.workers)


class MatrixCosts(Costs):
    is_held = True

    def __init__(self, given: Any) -> None:
        matrices = real_array(given, "M")
        if matrices.ndim < 2:
            raise InputError(
                f"M must have the shape (..., n, m), not {matrices.shape}. "
                "The costs come first: solve(M, a, b)."
            )
        self.input_batches = {"M": matrices.shape[:-2]}
        self.shape = (matrices.shape[-2], matrices.shape[-1])
        self.dtype = np.float64 if matrices.itemsize == 8 else np.float32
        self._given: Floats = np.ascontiguousarray(without_repeats(matrices, 2), self.dtype)

    def arrange(self, batch: Shape) -> None:
        self._of_item = item_index(self._given.shape[:-2], batch)
        self._matrices = read_only(self._given.reshape(-1, *self.shape))
        self.is_shared = len(self._matrices) == 1

    def stack(self, items: Ints) -> tuple[Floats, Ints]:
        return self._matrices, self._of_item[items]

    def rows(self, t: int, workers: Workers, for_one_pass: bool) -> CostRows:
        return HeldRows(self._matrices[self._of_item[t]], workers)

    def gradient(self, batch: Shape) -> CostGradient:
        return _MatrixGradient(self.input_batches["M"] + self.shape, batch, self.dtype)

    def refuse(self) -> None:
        rule = "Costs must be numbers, or inf to forbid a pair."
        check_entries("M", self._given, self._given > -np.inf, rule)

    def detach(self) -> bool:
        is_shared = len(self._matrices) < len(self._of_item)
        if is_shared:
            self._given = self._given.copy()
            self._matrices = read_only(self._given.reshape(self._matrices.shape))
        return is_shared

    def forbids(self, t: int) -> bool:
        return bool(self._matrices[self._of_item[t]].max() == np.inf)

    def allowed(self, t: int) -> sparse.csr_array:
        return sparse.csr_array(self._matrices[self._of_item[t]] < np.inf)


class _MatrixGradient(CostGradient):
    """Items that share a matrix add up their gradients."""

    def __init__(self, given: Shape, batch: Shape, dtype: Any) -> None:
        self._of_item = item_index(given[:-2], batch)
        self._is_shared = math.prod(given[:-2]) < len(self._of_item)
        # Where it can, each thread clears its own part, just before it adds to it.
        self.arrays = ((np.zeros if self._is_shared else np.empty)(given, dtype),)
        self._stack = self.arrays[0].reshape(-1, *given[-2:])

    def of_items(self, items: Ints, costs: Floats, add: AddItems) -> Merge | None:
        if not self._is_shared:
            self._stack[items[0] : items[-1] + 1] = 0
            add(self._stack, items)
            return None
        used, slots = np.unique(self._of_item[items], return_inverse=True)
        own = np.zeros((len(used), *self._stack.shape[1:]), self._stack.dtype)
        add(own, slots)

        def merge() -> None:
            self._stack[used] += own

        return merge

    def of_rows(self, t: int, blocks: Blocks, add: AddRows) -> Merge:
        for part, costs in in_smaller_blocks(
            blocks, max(CACHED_ENTRIES // self._stack.shape[2], 1)
        ):
            own = self._stack[self._of_item[t], part]
            if not self._is_shared:
                own[:] = 0
            add(part, costs, own)
        return lambda: None
