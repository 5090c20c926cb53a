"""How faithful a map is to its data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from wassermap.arrays import Floats, Ints, dense
from wassermap.display import summary
from wassermap.errors import InputError
from wassermap.maps.checks import checked_matrix, class_codes, seeded_generator, unfolded
from wassermap.maps.metrics.by_name import fit_metric
from wassermap.maps.metrics.histogram_points import Histograms
from wassermap.maps.metrics.points import Dense, Points, Precomputed, all_rows
from wassermap.maps.metrics.tiles import (
    clear_tile,
    load_tile,
    new_tile,
    score,
    squared_distances,
    squared_to_chosen,
)
from wassermap.maps.neighbours.brute_force import nearest_others
from wassermap.maps.neighbours.nn_descent import neighbours_of_all
from wassermap.parameters import check_number
from wassermap.runtime.compiler import kernel
from wassermap.runtime.lanes import LANES, is_less, load, maximum, store
from wassermap.runtime.threads import Workers

EXACT_UP_TO = 5000
_PAIRS = 200_000
_MOST_K = 1000
_LINKS = 10  # neighbours that join the data, for tears
_RECHECKED = 500
_BATCH = 256
_TABULATED_FROM = 200  # features; then looking a distance up beats computing it again
_LEAST_RANKED = 64  # histograms
_TRANSPORT_SECONDS = 10.0
_TABLE_ENTRIES = 2**25


@dataclass(frozen=True)
class MapQuality:
    """Figures for the k nearest neighbours. In the first five, 1 is best.

    Attributes
    ----------
    trustworthiness : whether neighbours in the map are near in the data. Chance gives about 0.5.
    continuity : whether neighbours in the data are near in the map. Chance gives about 0.5.
    recall : the share of the data's neighbours that are neighbours in the map too.
    accuracy : how often the vote of a sample's map neighbours gives its label; None without labels.
    distance_correlation : Spearman's correlation of pair distances in the data and in the map.
    tear : the widest gap in the map between parts that the data's neighbours join, over the map's
        radius. An unbroken map has about 0.1 or less. True clusters raise it too.
    stray : how many times lonelier a sample is in the map than in the data, at most, by the
        distance to its third neighbour. t-SNE's maps have about 2 to 9.
    sample_trustworthiness : each sample's trustworthiness.
    k : the number of neighbours used.
    n_queries : the number of samples that the first four figures rest on.
    """

    trustworthiness: float
    continuity: float
    recall: float
    accuracy: float | None
    distance_correlation: float
    tear: float
    stray: float
    sample_trustworthiness: Floats = field(repr=False, compare=False)
    k: int
    n_queries: int

    def __repr__(self) -> str:
        return summary(self)


def map_quality(
    X: Any,
    Y: Any,
    labels: Any = None,
    *,
    k: int = 10,
    metric: Any = "euclidean",
    metric_params: dict[str, Any] | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> MapQuality:
    """Score the map Y of the data X, whose distances are under `metric`.

    Above 5,000 samples, the figures come from 5,000 random ones, each ranked against all samples,
    and the others' `sample_trustworthiness` from ranks among those 5,000. The distance correlation
    uses all pairs, or about 200,000 random ones if there are more. `k` is lowered to stay below
    half the samples. Samples with a missing label neither vote nor count towards the accuracy.

    With `metric="wasserstein"`, as few as 64 are ranked, if their distances are dear.
    """
    check_number("k", k, 1, _MOST_K, whole=True)
    rng = seeded_generator(random_state)
    workers = Workers(n_jobs)
    X, Y = checked_matrix(unfolded(X, metric), "X"), checked_matrix(Y, "Y")
    if metric == "precomputed" and sparse.issparse(X):
        raise InputError(
            "A sparse graph lacks the far distances that a map is scored by. Pass the rows that "
            "it was made from, with their metric."
        )
    n = X.shape[0]
    if Y.shape[0] != n or n < 3:
        raise InputError(
            f"X and Y must have the same number of rows, at least 3, not {n} and {Y.shape[0]}."
        )
    classes = None if labels is None else class_codes(labels, n, "labels")
    k = min(k, (n - 1) // 2)
    Y = dense(Y)
    data = fit_metric(metric, X, metric_params).points(X, workers)
    layout = fit_metric("euclidean", Y).points(Y, workers)

    shuffled = rng.permutation(n).astype(np.int32)
    ranked = _affordable(data) if isinstance(data, Histograms) else EXACT_UP_TO
    queries = np.sort(shuffled[:ranked])
    others = np.sort(shuffled[ranked:])
    from_queries, to_queries = _tabulated(data, queries, others, workers)
    every = all_rows(data)
    width = max(k, min(_LINKS, n - 1))
    near = [nearest_others(p, queries, width, workers) for p in (from_queries, layout)]
    in_data, in_map = (found.index[:, :k] for found in near)
    of_all = [(found.index, found.squared) for found in near]
    data_ranks = 1 + _closer(from_queries, queries, in_map, every, workers)
    map_ranks = 1 + _closer(layout, queries, in_data, every, workers)

    def rank_score(ranks: Floats) -> Floats:
        return 1 - 2 * np.maximum(ranks - k, 0).mean(axis=1) / (2 * n - 3 * k - 1)

    by_sample = np.empty(n)
    by_sample[queries] = rank_score(data_ranks)
    if len(others):
        of_all[1] = neighbours_of_all(layout, width, workers, rng)
        of_all[0] = neighbours_of_all(data, min(_LINKS, n - 1), workers, rng)
        if not isinstance(data, Histograms):
            _recheck_stretched(data, *of_all[0], np.asarray(Y, float), workers)
        chosen = of_all[1][0][others, :k]
        limits = squared_to_chosen(data, others, chosen, workers)
        closer = _closer(to_queries, others, chosen, queries, workers, limits)
        by_sample[others] = np.maximum(rank_score(1 + closer * (n - 1) / len(queries)), 0)
    paired = ranked if isinstance(data, Histograms) else _PAIRS // 4
    return MapQuality(
        trustworthiness=float(by_sample[queries].mean()),
        continuity=float(rank_score(map_ranks).mean()),
        recall=float(np.mean(data_ranks <= k)),
        accuracy=None if classes is None else _vote_accuracy(classes[queries], classes[in_map]),
        distance_correlation=_distance_correlation(from_queries, layout, shuffled, paired, workers),
        tear=_widest_tear(of_all[0][0][:, :_LINKS], np.asarray(Y, float)),
        stray=_worst_stray(of_all[0][1], of_all[1][1]),
        sample_trustworthiness=by_sample,
        k=k,
        n_queries=len(queries),
    )


def _affordable(data: Histograms) -> int:
    """How many samples to rank. With all of them, the mirror half comes free."""
    count = min(_TRANSPORT_SECONDS / data.seconds_per_pair, _TABLE_ENTRIES) / data.size
    if data.size <= min(2 * max(count, _LEAST_RANKED), EXACT_UP_TO) or data.are_few:
        return data.size
    return int(np.clip(count, _LEAST_RANKED, EXACT_UP_TO))


def _tabulated(
    data: Points, queries: Ints, others: Ints, workers: Workers
) -> tuple[Points, Points]:
    """The data for distances from the queries to all samples, and from all to the queries."""
    is_wide = isinstance(data, Dense) and data.values.shape[1] >= _TABULATED_FROM
    if is_wide and not len(others):
        return (whole := Precomputed.of(squared_distances(data, data, workers))), whole
    if not isinstance(data, Histograms):
        return data, data
    ranked = data.take(queries)
    order = np.concatenate([queries, others])
    parts = [ranked, data.take(others)] if len(others) else [ranked]
    table = np.hstack([squared_distances(ranked, part, workers) for part in parts])
    place = np.argsort(order)
    return Precomputed(table, place), Precomputed(np.ascontiguousarray(table.T), place)


def _recheck_stretched(
    data: Points, index: Ints, squared: Floats, y: Floats, workers: Workers
) -> None:
    """Search exactly where the map sets neighbours far apart: a false one would pass for a tear."""
    lengths = np.linalg.norm(y[:, None] - y[index], axis=2)
    rows = np.argpartition(np.median(lengths, axis=1), -_RECHECKED)[-_RECHECKED:]
    exact = nearest_others(data, rows, index.shape[1], workers)
    index[rows], squared[rows] = exact.index, exact.squared


def _widest_tear(neighbours: Ints, y: Floats) -> float:
    """The longest link of the data's minimum spanning forest, with lengths taken in the map."""
    n, k = neighbours.shape
    radius = np.sqrt(y.var(axis=0).sum()) or 1
    lengths = np.linalg.norm(y[:, None] - y[neighbours], axis=2) / radius
    links = (lengths.ravel() + 1e-12, neighbours.ravel(), np.arange(0, n * k + 1, k))
    return float(minimum_spanning_tree(sparse.csr_array(links, (n, n))).max())


def _worst_stray(in_data: Floats, in_map: Floats) -> float:
    """From each sample's squared distances to its neighbours."""

    def loneliness(squared: Floats) -> Floats:
        third = np.sqrt(squared[:, :3].max(axis=1), dtype=float)
        return third / np.median(third[third > 0]) if third.any() else third

    return float(np.max(loneliness(in_map) / np.maximum(loneliness(in_data), 1)))


def _vote_accuracy(own: Ints, votes: Ints) -> float | None:
    """Ties go to the label that sorts first."""
    right = [
        np.argmax(np.bincount(row[row >= 0])) == label
        for label, row in zip(own, votes, strict=True)
        if label >= 0 and row.max() >= 0
    ]
    return float(np.mean(right)) if right else None


def _distance_correlation(
    data: Points, layout: Points, shuffled: Ints, count: int, workers: Workers
) -> float:
    """Pair each of the first `count` samples in a random order with the next few, or with all."""
    n = len(shuffled)
    rows = shuffled[:count]
    if len(rows) == n and n * (n - 1) // 2 <= _PAIRS:
        below = np.tri(n, k=-1, dtype=bool)
        a, b = (squared_distances(p, p, workers)[below] for p in (data, layout))
    else:
        offsets = 1 + np.arange(min(_PAIRS // len(rows), n - 1))
        partners = shuffled[(np.arange(len(rows))[:, None] + offsets) % n]
        a, b = (squared_to_chosen(p, rows, partners, workers).ravel() for p in (data, layout))
    if not (np.ptp(a) and np.ptp(b)):
        return np.nan
    a, b = workers.map(_centred_ranks, [a, b])
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))


def _centred_ranks(values: Floats) -> Floats:
    """Ties share their mean rank. SciPy's ranks take a stable sort, and five times as long."""
    _, run, lengths = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(lengths) - (lengths + len(values)) / 2)[run]


def _closer(
    points: Points,
    rows: Ints,
    chosen: Ints,
    among: Ints,
    workers: Workers,
    limits: Floats | None = None,
) -> Floats:
    """For each of `rows`, how many other points of `among` come before each of its chosen ones.

    `limits` are the squared distances to those, where `points` does not hold them.
    """
    chosen = np.ascontiguousarray(chosen)
    limits = squared_to_chosen(points, rows, chosen, workers) if limits is None else limits
    counts = np.empty(chosen.shape)

    def count(start: int, stop: int) -> None:
        _count_closer(start, stop, points, rows, among, chosen, limits, new_tile(points), counts)

    workers.over(len(rows), 16 * LANES, count)
    return counts


@kernel
def _count_closer(
    start: int, stop: int, points: Points, rows: Ints, among: Ints, chosen: Ints,
    limits: Floats, tile: Floats, counts: Floats,
) -> None:  # fmt: skip
    """Ties go to the lower index, as in the search. Else a collapsed map would look continuous."""
    k = chosen.shape[1]
    scores = np.empty((_BATCH, LANES), np.float32)
    own = np.empty(LANES, np.float32)
    by_lane = np.empty((k, 3, LANES), np.float32)  # the chosen point, its distance, the count
    for first in range(start, stop, LANES):
        for lane in range(LANES):
            i = min(first + lane, stop - 1)
            own[lane] = rows[i]
            for c in range(k):
                by_lane[c, 0, lane], by_lane[c, 1, lane] = chosen[i, c], limits[i, c]
                by_lane[c, 2, lane] = 0
        in_tile = rows[first : min(first + LANES, stop)]
        load_tile(points, in_tile, tile)
        for begin in range(0, len(among), _BATCH):
            batch = among[begin : begin + _BATCH]
            score(points, tile, batch, scores)
            for b, j in enumerate(batch):
                gap = load(own, 0) - j
                store(scores, b * LANES, load(scores, b * LANES) + 1e38 * is_less(gap * gap, 1))
            for c in range(k):
                target = load(by_lane, 3 * c * LANES)
                limit = load(by_lane, (3 * c + 1) * LANES)
                count = load(by_lane, (3 * c + 2) * LANES)
                for b, j in enumerate(batch):
                    squared = load(scores, b * LANES)
                    wins_tie = is_less(j, target) - is_less(limit, squared)
                    count += maximum(is_less(squared, limit), wins_tie)
                store(by_lane, (3 * c + 2) * LANES, count)
        clear_tile(points, in_tile, tile)
        for i in range(first, min(first + LANES, stop)):
            for c in range(k):
                counts[i, c] = by_lane[c, 2, i - first]
