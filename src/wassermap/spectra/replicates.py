"""Repeated scans of one lot: grouping, averaging and finding the scan that went wrong."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np

from wassermap.errors import InputError
from wassermap.runtime.deferred import pd
from wassermap.spectra.axis import VALUES_IN_CACHE
from wassermap.spectra.metadata import SCAN_MARKS, text_ids
from wassermap.wording import listing

DISAGREEMENT_LIMIT = 5.0
_MAX_SIBLINGS = 12  # keeps the work linear when one ID has thousands of scans


def lot_ids(ids: np.ndarray, pattern: str) -> np.ndarray:
    """The part of each ID that `{id}` stands for in a pattern such as `{id}_*`."""
    if pattern.count("{id}") != 1:
        raise InputError(
            f"The pattern '{pattern}' must hold {{id}} once. For L001_1 and L001_2 write {{id}}_*"
        )
    wildcards = {"{id}": "(.+)", "*": ".*?", "?": "."}
    parts = re.split(r"(\{id\}|\*|\?)", pattern)
    expression = re.compile("".join(wildcards.get(p, re.escape(p)) for p in parts), re.I)
    matches = [expression.fullmatch(i) for i in ids]
    if misfits := [i for i, match in zip(ids, matches, strict=True) if not match]:
        raise InputError(
            f"The pattern '{pattern}' does not fit {listing(misfits)}. "
            "Write it for the name without its extension."
        )
    return text_ids(match[1] for match in matches if match)


def fits_pattern(names: Any, pattern: str) -> bool:
    with suppress(InputError):
        return len(lot_ids(names, pattern)) > 0
    return False


def check_not_ungrouped(ids: np.ndarray) -> None:
    """Refuse IDs such as L001_1, L001_2, L002_1... for many lots: they may be scans, or lots."""
    if len(set(ids)) < len(ids):
        return
    for mark in SCAN_MARKS:
        parts = [name.rpartition(mark) for name in ids if mark in name]
        lots = {part[0] for part in parts}
        endings = {part[2] for part in parts}
        is_usual = len(parts) >= max(0.9 * len(ids), 1.5 * len(lots))
        if is_usual and len(lots) > len(endings) and len(endings) <= _MAX_SIBLINGS:
            raise InputError(
                f"Are {listing(ids, 4)} repeated scans of fewer lots? If so, add --replicates "
                f'"{{id}}{mark}*", or a lot would be offered as its own substitute. If each is a '
                'lot, add --replicates "{id}". In Python, call .group(pattern) on the spectra '
                "and pass replicates=pattern."
            )


def groups_of(ids: np.ndarray) -> list[np.ndarray]:
    """The rows of each ID, in order of first appearance."""
    codes, _ = pd.factorize(ids)
    rows = np.argsort(codes, kind="stable")
    ends = np.cumsum(np.bincount(codes)).tolist()
    return [rows[start:stop] for start, stop in pairwise([0, *ends])]


def _batches(groups: list[np.ndarray], width: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The positions of some groups of one size, and their rows as a matrix."""
    sizes = np.array([len(rows) for rows in groups])
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        step = max(1, VALUES_IN_CACHE // (size * width))
        for start in range(0, len(alike), step):
            lots = alike[start : start + step]
            yield lots, np.array([groups[lot] for lot in lots])


def disagreement(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each scan's distance from its siblings, as a multiple of the usual one. NaN if alone.

    A scan's distance is the lower median over its siblings, so that one bad scan does not
    make the good ones look bad.
    """
    own = np.full(len(values), np.nan)
    pairs = [np.empty((0, 3))]
    for _, rows in _batches(groups_of(ids), values.shape[1]):
        if (size := rows.shape[1]) == 1:
            continue
        scans = values[rows]
        siblings = np.arange(0, size, -(-size // _MAX_SIBLINGS))
        gaps = (scans - scans[:, j, None] for j in siblings)
        distances = np.sqrt(np.stack([np.vecdot(gap, gap) for gap in gaps], axis=2))
        # A sibling's distance from itself is 0, and so comes first.
        is_sibling = np.bincount(siblings, minlength=size)
        middle = is_sibling + (len(siblings) - is_sibling - 1) // 2
        own[rows] = np.sort(distances)[:, np.arange(size), middle]
        lot, i, j = np.nonzero((np.arange(size)[:, None] > siblings) & (distances > 0))
        pairs.append(np.column_stack([rows[lot, i], rows[lot, siblings[j]], distances[lot, i, j]]))
    first, second, distance = np.concatenate(pairs).T
    if len(distance) > 100:
        return own / np.median(distance)
    # Among few pairs, a bad scan would set its own scale.
    usual = np.full(len(values), np.inf)
    for row in np.flatnonzero(np.isfinite(own)):
        if rest := distance[(first != row) & (second != row)].tolist():
            usual[row] = median(rest)
    return own / usual


def mean_and_spread(values: np.ndarray, groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    mean, spread = (np.empty((len(groups), values.shape[1])) for _ in range(2))
    for lots, rows in _batches(groups, values.shape[1]):
        scans = values[rows]
        mean[lots] = centres = scans.mean(axis=1)
        scans -= centres[:, None]
        squares = np.einsum("lsp,lsp->lp", scans, scans)
        spread[lots] = np.sqrt(squares / (rows.shape[1] - 1 or np.nan))
    return mean, spread


def merge_metadata(meta: pd.DataFrame, ids: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """One row for each ID, and the columns in which its scans differ.

    There, numbers are averaged and texts are all kept, joined by " / ".
    """
    codes = pd.factorize(ids)[0]
    first = np.unique(codes, return_index=True)[1]
    merged = meta.iloc[first].reset_index(drop=True)
    differing = []
    for name, column in meta.items():
        cells = pd.factorize(column)[0]
        if (cells == cells[first][codes]).all():
            continue
        lots = column.groupby(codes)
        if (lots.nunique() <= 1).all():  # but for empty cells
            merged[name] = lots.first()
            continue
        differing.append(str(name))
        if pd.api.types.is_numeric_dtype(column):
            merged[name] = lots.mean()
        else:
            texts: list[dict[Any, None]] = [{} for _ in first]
            for code, cell in zip(codes[cells >= 0], column[cells >= 0], strict=True):
                texts[code][cell] = None
            merged[name] = [" / ".join(map(str, own)) or None for own in texts]
    return merged, differing
