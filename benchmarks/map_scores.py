"""Scores of a map in plain NumPy, so that a benchmark does not rest on the code it judges."""

import numpy as np
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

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

    return (
        np.mean(np.array(data_ranks) <= K),
        rank_score(data_ranks),
        rank_score(map_ranks),
        np.mean(np.array(votes) == classes[queries]),
        glob(x, y, rng),
        min(_largest_piece(y[classes == c]) for c in range(classes.max() + 1)),
    )


def glob(x, y, rng=0):
    i, j = np.random.default_rng(rng).integers(0, len(x), (2, PAIRS))
    if len(x) ** 2 < PAIRS * x.shape[1]:  # then all distances cost less than these differences
        return spearmanr(*(euclidean_distances(z)[i, j] for z in (x, y)))[0]
    return spearmanr(*(np.linalg.norm(z[i] - z[j], axis=1) for z in (x, y)))[0]


def recall(x, y):
    """Over all samples."""
    return kneighbors_graph(x, K).multiply(kneighbors_graph(y, K)).sum() / (K * len(x))


def stray(x, y):
    """How much lonelier the loneliest sample is in the map than in the data; 1 is no more."""
    in_data, in_map = (NearestNeighbors(n_neighbors=3).fit(z).kneighbors()[0][:, 2] for z in (x, y))
    return np.max(in_map / np.median(in_map) / np.maximum(in_data / np.median(in_data), 1))


def tear(x, y):
    """The widest gap in the map between parts that the data joins, over the map's radius."""
    links = kneighbors_graph(x, K).tocoo()
    links.data = np.linalg.norm(y[links.row] - y[links.col], axis=1) + 1e-12
    return minimum_spanning_tree(links).max() / np.sqrt(y.var(axis=0).sum())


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
