"""Repeated scans of one lot: grouping, averaging and finding the scan that went wrong."""

import re

import numpy as np
import pandas as pd

from wassermap.errors import InputError
from wassermap.spectra.metadata import SCAN_MARKS, text_ids
from wassermap.spectra.wording import listing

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


def check_not_ungrouped(ids: np.ndarray) -> None:
    """Refuse IDs such as L001_1, L001_2, L002_1... for many lots: they may be scans, or lots."""
    if len(set(ids)) < len(ids):
        return
    for mark in SCAN_MARKS:
        parts = [name.rpartition(mark) for name in ids if mark in name]
        lots, endings = {part[0] for part in parts}, {part[2] for part in parts}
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
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def disagreement(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each scan's distance from its siblings, as a multiple of the usual one. NaN if alone.

    A scan's distance is the lower median over its siblings, so that one bad scan does not
    make the good ones look bad.
    """
    from scipy.spatial.distance import cdist

    own = np.full(len(values), np.nan)
    pairs = [np.empty((0, 3))]
    for rows in groups_of(ids):
        if len(rows) == 1:
            continue
        siblings = rows[:: -(-len(rows) // _MAX_SIBLINGS)]
        distances = cdist(values[rows], values[siblings])
        others = np.where(rows[:, None] == siblings, np.nan, distances)
        own[rows] = np.nanquantile(others, 0.5, axis=1, method="lower")
        i, j = np.nonzero((rows[:, None] > siblings) & (distances > 0))
        pairs.append(np.column_stack([rows[i], siblings[j], distances[i, j]]))
    first, second, distance = np.concatenate(pairs).T
    if len(distance) > 100:
        return own / np.median(distance)
    # Among few pairs, a bad scan would set its own yardstick.
    usual = np.full(len(values), np.inf)
    for row in np.flatnonzero(np.isfinite(own)):
        if len(rest := distance[(first != row) & (second != row)]):
            usual[row] = np.median(rest)
    return own / usual


def mean_and_spread(values: np.ndarray, groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    mean = np.array([values[rows].mean(axis=0) for rows in groups])
    spread = np.full(mean.shape, np.nan)
    for lot, rows in enumerate(groups):
        if len(rows) > 1:
            spread[lot] = values[rows].std(axis=0, ddof=1)
    return mean, spread


def merge_metadata(meta: pd.DataFrame, ids: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """One row for each ID, and the columns in which its scans differ.

    There, numbers are averaged and texts are all kept, joined by " / ".
    """
    merged, differing = {}, []
    for name, column in meta.items():
        lots = column.groupby(ids, sort=False)
        merged[name] = lots.first()
        if (lots.nunique() > 1).any():
            differing.append(str(name))
            if pd.api.types.is_numeric_dtype(column):
                merged[name] = lots.mean()
            else:
                merged[name] = lots.agg(lambda v: " / ".join(map(str, v.dropna().unique())) or None)
    return pd.DataFrame(merged, index=pd.unique(ids)).reset_index(drop=True), differing
