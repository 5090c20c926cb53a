"""Splits that keep the scans of one lot on one side."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wassermap.errors import InputError

Split = tuple[np.ndarray, np.ndarray]  # the rows to fit, and the rows held out


def linked_groups(n: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A group for each of n rows, in which `first[k]` and `second[k]` are always together."""
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(n, n))
    return connected_components(links, directed=False)[1]


def grouped_folds(
    groups: ArrayLike, n_folds: int = 5, *, classes: ArrayLike | None = None, seed: int = 0
) -> list[Split]:
    """Shuffled folds that hold out each row once and never divide a group.

    With `classes`, each class is spread evenly over the folds; a group counts under the class of
    its first row. There are no more folds than groups. One fold of four is a 3:1 split.
    """
    codes, names = pd.factorize(np.asarray(groups), use_na_sentinel=False)
    if len(names) < 2 or n_folds < 2:
        raise InputError("A split needs at least two folds and two different samples.")
    order = np.random.default_rng(seed).permutation(len(names))
    if classes is not None:
        first_rows = np.unique(codes, return_index=True)[1]
        class_of_group = pd.factorize(np.asarray(classes))[0][first_rows]
        order = order[np.argsort(class_of_group[order], kind="stable")]
    fold = (np.argsort(order) % n_folds)[codes]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
