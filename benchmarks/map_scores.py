"""Scores of a map in plain NumPy, so that a benchmark does not rest on the code it judges."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import kneighbors_graph

NAMES = "recall", "trust", "cont", "acc", "glob", "whole"
K, QUERIES, PAIRS = 10, 3000, 200_000


def scores(x, y, labels):
    """The figures in `NAMES`, on fixed query samples and pairs.

    recall, trust, cont: 10-neighbour recall, trustworthiness and continuity.
    acc: leave-one-out accuracy of a 10-neighbour vote in the map.
    glob: Spearman correlation of pair distances.
    whole: the least share of a class that lies in its largest piece.
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    classes = np.unique(labels, return_inverse=True)[1]
    n, rng = len(x), np.random.default_rng(0)
    queries = rng.permutation(n)[:QUERIES]
    data_ranks, map_ranks, votes = [], [], []
    for block in np.array_split(queries, max(1, len(queries) // 200)):
        for in_data, in_map in zip(_distances(x, block), _distances(y, block), strict=True):
            near_in_map = np.argpartition(in_map, K)[:K]
            data_ranks.append(_ranks(in_data, near_in_map))
            map_ranks.append(_ranks(in_map, np.argpartition(in_data, K)[:K]))
            votes.append(np.bincount(classes[near_in_map]).argmax())

    def rank_score(ranks):
        return 1 - 2 * np.maximum(np.array(ranks) - K, 0).mean() / (2 * n - 3 * K - 1)

    i, j = rng.integers(0, n, (2, PAIRS))
    return (
        np.mean(np.array(data_ranks) <= K),
        rank_score(data_ranks),
        rank_score(map_ranks),
        np.mean(np.array(votes) == classes[queries]),
        spearmanr(*(np.linalg.norm(z[i] - z[j], axis=1) for z in (x, y)))[0],
        min(_largest_piece(y[classes == c]) for c in range(classes.max() + 1)),
    )


def _distances(points, block):
    distances = euclidean_distances(points[block], points, squared=True)
    distances[np.arange(len(block)), block] = np.inf
    return distances


def _ranks(distances, chosen):
    return [1 + np.count_nonzero(distances < distances[c]) for c in chosen]


def _largest_piece(y):
    """Pieces are linked by mutual 30-neighbours, which lone strays cannot bridge."""
    near = kneighbors_graph(y, min(30, len(y) - 1))
    return np.bincount(connected_components(near.multiply(near.T))[1]).max() / len(y)
